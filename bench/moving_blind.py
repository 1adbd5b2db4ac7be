"""Blind separation of moving talkers, against pyroomacoustics' static methods. Prints Markdown."""

from itertools import permutations, product

import numpy as np

from moving_scenes import BLIND_ARCS, RATE_HZ, ROOMS, Baselines, argument_parser, scene_of
from otoloop.metrics.separation import image_sdr
from otoloop.offline import run
from otoloop.offline.scene import Scene
from otoloop.offline.stft import Stft

PEERS = "FastMNMF2", "ILRMA", "AuxIVA"
PEER_WINDOW, PEER_ITERATIONS = 1024, 30  # on the tuning talkers, 2048 samples did worse


def peer_images(
    peer: str, mixture: np.ndarray, count: int, window: int = PEER_WINDOW
) -> np.ndarray:
    from pyroomacoustics import bss

    stft = Stft(window, window // 2)
    x = stft.forward(mixture.astype(np.float64)).swapaxes(0, 1)
    np.random.seed(0)
    if peer == "FastMNMF2":
        images = bss.fastmnmf2(x, count, PEER_ITERATIONS, mic_index="all").transpose(2, 1, 3, 0)
    else:
        method = bss.ilrma if peer == "ILRMA" else bss.auxiva
        y = method(x, n_iter=PEER_ITERATIONS, proj_back=False).swapaxes(0, 1)
        mixing = np.linalg.pinv(y) @ x.swapaxes(0, 1)  # back to both microphones
        images = y[..., None] * mixing[:, None]
    return stft.inverse(images, len(mixture)).swapaxes(0, 1)


def best_sdr(images: np.ndarray, estimates: np.ndarray) -> float:
    """With the one order of outputs that is best over the whole recording."""
    scores = np.array([[image_sdr(image, estimate) for estimate in estimates] for image in images])
    rows = range(len(images))
    return max(scores[rows, order].mean() for order in permutations(rows))


def peer_sdr(peer: str, scene: Scene) -> float:
    return best_sdr(scene.images, peer_images(peer, scene.mixture, len(scene.images)))


def main() -> None:
    arguments = argument_parser(__doc__).parse_args()
    baselines = Baselines(arguments.keep)
    print(
        f"| Room | Talkers | Arcs | `vem` | {' | '.join(PEERS)} | Mixture shared equally | Margin |"
    )
    print("|---|--:|---|--:|--:|--:|--:|--:|--:|")
    for room, ((layout, count), arcs) in product(ROOMS, BLIND_ARCS.items()):
        peers, rows = PEERS if count == 2 else PEERS[:1], []  # the others need a microphone each
        for number in range(arguments.sets):
            scene = scene_of(arguments.data, room, arcs, 8, number)
            mixture, key = scene.mixture, f"{room} {layout} {count} {number}"
            theirs = [baselines.score(f"{x} {key}", peer_sdr, x, scene) for x in peers]
            ours = list(run("vem", mixture, RATE_HZ, sources=count).values())
            trivial = best_sdr(scene.images, [mixture / count] * count)
            rows.append([best_sdr(scene.images, ours), trivial, *theirs])
        ours, trivial, *theirs = np.mean(rows, axis=0)
        cells = [f"{x:.1f}" for x in (ours, *theirs)] + ["–"] * (len(PEERS) - len(peers))
        cells += [f"{trivial:.1f}", f"{ours - max(theirs):+.1f}"]
        print(f"| {room} | {count} | {layout} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
