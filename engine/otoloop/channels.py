"""Fits a sound's channels to an aid's microphones."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from otoloop.sound import Samples

CANCELLING = 0.5  # of the power that the mean of unrelated channels would have
FRONT_TO_REAR_S = 55e-6  # for sound from ahead, on a head
REACH = 32  # samples to each side, for a delay by a fraction of one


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


def at_microphones(blocks: Iterable[Samples], microphones: int, rate_hz: int) -> Iterator[Samples]:
    """Each channel as it reaches an ear's microphones from straight ahead: later at each."""
    if microphones == 1:
        yield from blocks
        return
    delays = np.linspace(0, FRONT_TO_REAR_S * rate_hz, microphones)[1:]
    offsets = np.arange(-REACH, REACH + 1) - delays[:, None]
    windows = np.cos(np.pi / 2 * np.clip(offsets / REACH, -1, 1)) ** 2
    filters = (np.sinc(offsets) * windows).astype(np.float32)
    first = next(blocks := iter(blocks))
    held = silence = np.zeros((REACH, first.shape[1]), np.float32)
    for block in chain([first], blocks, [silence]):
        held = np.concatenate([held, block])
        if len(held) > 2 * REACH:
            columns = [
                column
                for front in held.T
                for column in (
                    front[REACH:-REACH],
                    *(np.convolve(front, f, "valid") for f in filters),
                )
            ]
            yield np.column_stack(columns)
            held = held[-2 * REACH :]
