"""Makes one channel of several, without losing a sound whose channels cancel."""

from collections.abc import Iterable

import numpy as np

from otoloop.sound import Samples

CANCELLING = 0.5  # of the power that the mean of unrelated channels would have


def mono_weights(blocks: Iterable[Samples]) -> Samples:
    """Weights [channel, 1] for blocks[sample, channel]: the mean, or else the loudest channel."""
    products = np.atleast_2d(sum(block.T.astype(float) @ block for block in blocks))
    channels = len(products)
    if products.sum() >= CANCELLING * products.trace():
        return np.full((channels, 1), 1 / channels, np.float32)
    return np.eye(channels, dtype=np.float32)[:, [products.diagonal().argmax()]]


def mono_note(weights: Samples) -> str:
    if weights.all():
        return f"The sound's {len(weights)} channels were mixed to one."
    return (
        f"The sound's channels cancel when mixed, so only channel {weights.argmax() + 1} was used."
    )
