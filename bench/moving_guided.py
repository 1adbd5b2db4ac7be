"""The paper's experiments: four moving talkers, two ears, 2 s, guided. Prints Markdown."""

from itertools import product
from pathlib import Path

import numpy as np

from moving_scenes import RATE_HZ, ROOMS, Baselines, argument_parser, paper_arcs, scene_of
from otoloop.metrics.separation import image_sdr
from otoloop.offline import run
from otoloop.offline.scene import Scene
from otoloop.offline.vem.methods import GUIDED, PUBLISHED
from otoloop.offline.vem.recipes import guide_spectra
from otoloop.offline.vem.spectra import shares
from otoloop.offline.vem.transform import Transform
from otoloop.pictures import new_figure, save_figure

SPEEDS_DEG_S = 0, 25, 75, 150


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


def sdr(name: str, scene: Scene, guide_db: float) -> float:
    estimates = METHODS[name](scene.mixture, scene.guides(guide_db))
    return np.mean([image_sdr(*pair) for pair in zip(scene.images, estimates, strict=True)])


def mean_sdrs(arguments, names, room: str, guide_db: float, speed_deg_s: float = 75) -> np.ndarray:
    baselines, rows = Baselines(arguments.keep), []
    for number in range(arguments.sets):
        scene = scene_of(arguments.data, room, paper_arcs(speed_deg_s), 2, number)
        key = f"{room} {guide_db} {speed_deg_s} {number}"
        theirs = [baselines.score(f"{x} {key}", sdr, x, scene, guide_db) for x in names[1:]]
        rows.append([sdr(names[0], scene, guide_db), *theirs])
    return np.mean(rows, axis=0)


def print_table(arguments) -> None:
    print(f"| Room | Guides | {' | '.join(METHODS)} | Over block-wise | Over the better mask |")
    print("|---|" + "--:|" * (len(METHODS) + 3))
    for room, guide_db in product(ROOMS, (20, 10, 0)):
        row = mean_sdrs(arguments, list(METHODS), room, guide_db)
        ours, our_mask, blocks, _, their_mask = row
        margins = f"{ours - blocks:+.1f} | {ours - max(our_mask, their_mask):+.1f}"
        cells = " | ".join(f"{x:.1f}" for x in row)
        print(f"| {room} | {guide_db} dB | {cells} | {margins} |", flush=True)


def draw_curve(arguments) -> None:
    names, figure = list(METHODS)[:3], new_figure(8, 3.2)
    print(f"| Room | Speed (°/s) | {' | '.join(names)} |\n|---|" + "--:|" * (len(names) + 1))
    for room, axes in zip(ROOMS, figure.subplots(1, 2, sharey=True), strict=True):
        rows = []
        for speed in SPEEDS_DEG_S:
            rows.append(mean_sdrs(arguments, names, room, 20, speed))
            print(f"| {room} | {speed} | {' | '.join(f'{x:.1f}' for x in rows[-1])} |", flush=True)
        lines = axes.plot(SPEEDS_DEG_S, rows, "o-")
        axes.set(title=room.capitalize(), xlabel="Speed of the slower pair (°/s)")
    figure.axes[0].set_ylabel("Image SDR (dB)")
    figure.legend(lines, names, loc="outside upper center", ncols=len(names), frameon=False)
    save_figure(figure, arguments.curve)


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--curve", type=Path, metavar="FILE.png", help="Vary the speed instead.")
    arguments = parser.parse_args()
    (draw_curve if arguments.curve else print_table)(arguments)
