"""What PyTorch makes of the shipped weights. Run this file after they change, to store it anew."""

from pathlib import Path

import numpy as np

from otoloop.beamformer import design, weights

STORED = Path(__file__).with_name("reference.npz")
LENGTH = 64 * design.FRAME
COLUMNS = {"2x2": [0, 1, 2, 3], "1x2": [0, 1], "2x1": [0, 2], "1x1": [0]}


def sound():
    """[channel, sample]: a buzz that all microphones share, in noise that they do not."""
    time = np.arange(LENGTH) / design.RATE_HZ
    buzz = (140 * time % 1 - 0.5) * np.sin(2 * np.pi * 5 * time) ** 2
    noise = np.random.RandomState(0).standard_normal((4, LENGTH))
    return (0.1 * buzz + 0.004 * noise).astype(np.float32)


def in_torch(layers, layout):
    import torch

    from otoloop.beamformer.network import Network, State

    network, heard = Network(), torch.tensor(sound()[None, COLUMNS[layout]])
    network.take(layout, layers)
    state, width_deg = State.start(1, heard.shape[1]), torch.tensor([design.USUAL_DEG])
    with torch.no_grad():  # in two pieces, as in training
        pieces = [network(layout, piece, width_deg, state) for piece in heard.chunk(2, -1)]
    return torch.cat([played[0] for played, _ in pieces], -1).numpy(), pieces[-1][1][-1, 0].item()


if __name__ == "__main__":
    arrays = {}
    for layout, layers in weights.load(weights.SHIPPED).items():
        played, arrays[f"{layout}/odds"] = in_torch(layers, layout)
        arrays[layout] = played.astype(np.float16)
    np.savez(STORED, **arrays)
