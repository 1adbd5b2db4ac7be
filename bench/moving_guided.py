"""The paper's experiments: four moving talkers, two ears, 2 s, guided. Prints Markdown."""

import argparse
from itertools import product
from pathlib import Path

import numpy as np

from moving_scenes import RATE_HZ, ROOMS, paper_arcs, scene_of
from otoloop.metrics.separation import image_sdr
from otoloop.offline import run
from otoloop.offline.scene import Scene
from otoloop.offline.vem.methods import GUIDED, PUBLISHED
from otoloop.offline.vem.recipes import guide_spectra
from otoloop.offline.vem.spectra import shares
from otoloop.offline.vem.transform import Transform
from otoloop.pictures import new_figure, save_figure

SPEEDS_DEG_S = 0, 15, 37.5, 75, 150


def method(name, **options):
    return lambda mixture, guides: run(name, mixture, RATE_HZ, guides=guides, **options).values()


def mask(settings, starts):
    """The Wiener mask of the very NMF that a recipe starts from."""

    def separate(mixture, guides):
        transform = Transform(mixture, RATE_HZ, settings["window_ms"])
        spectra = guide_spectra(transform, guides[..., None], settings["components"], 0, starts)
        return transform.inverse(shares(spectra.variances)[:, :, None] * transform.mixture)

    return separate


METHODS = {
    "Default": method("vem"),
    "Mask of its start": mask(GUIDED, starts=1),
    "Block-wise EM": method("em", blocks=4),
    "Published VEM": method("vem", recipe="published"),
    "Mask of their start": mask(PUBLISHED, starts=5),
}


def mean_sdr(name: str, scenes: list[Scene], guide_db: float) -> float:
    return np.mean(
        [
            image_sdr(image, estimate)
            for scene in scenes
            for image, estimate in zip(
                scene.images, METHODS[name](scene.mixture, scene.guides(guide_db)), strict=True
            )
        ]
    )


def print_table(data: Path, sets: int) -> None:
    print(f"| Room | Guides | {' | '.join(METHODS)} | Over block-wise | Over the better mask |")
    print("|---|" + "--:|" * (len(METHODS) + 3))
    for room, guide_db in product(ROOMS, (20, 10, 0)):
        scenes = [scene_of(data, room, paper_arcs(), 2, number) for number in range(sets)]
        ours, our_mask, blocks, _, their_mask = row = [
            mean_sdr(x, scenes, guide_db) for x in METHODS
        ]
        margins = f"{ours - blocks:+.1f} | {ours - max(our_mask, their_mask):+.1f}"
        cells = " | ".join(f"{x:.1f}" for x in row)
        print(f"| {room} | {guide_db} dB | {cells} | {margins} |", flush=True)


def draw_curve(data: Path, sets: int, picture: Path) -> None:
    names, figure = list(METHODS)[:4], new_figure(8, 3.2)
    print(f"| Room | Speed (°/s) | {' | '.join(names)} |\n|---|" + "--:|" * (len(names) + 1))
    for room, axes in zip(ROOMS, figure.subplots(1, 2, sharey=True), strict=True):
        rows = []
        for speed in SPEEDS_DEG_S:
            scenes = [scene_of(data, room, paper_arcs(speed), 2, number) for number in range(sets)]
            rows.append([mean_sdr(name, scenes, 20) for name in names])
            print(f"| {room} | {speed} | {' | '.join(f'{x:.1f}' for x in rows[-1])} |", flush=True)
        lines = axes.plot(SPEEDS_DEG_S, rows, "o-")
        axes.set(title=room.capitalize(), xlabel="Speed of the slower pair (°/s)")
    figure.axes[0].set_ylabel("Image SDR (dB)")
    figure.legend(lines, names, loc="outside upper center", ncols=4, frameon=False)
    save_figure(figure, picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", type=int, default=10)
    parser.add_argument("--curve", type=Path, metavar="FILE.png", help="Vary the speed instead.")
    arguments = parser.parse_args()
    if arguments.curve:
        draw_curve(arguments.data, arguments.sets, arguments.curve)
    else:
        print_table(arguments.data, arguments.sets)


if __name__ == "__main__":
    main()
