"""Why the published settings do no better than a mask: one change at a time. Prints Markdown."""

from itertools import product

import numpy as np

from moving_scenes import RATE_HZ, ROOMS, argument_parser, paper_arcs, scene_of
from otoloop.metrics.separation import image_sdr
from otoloop.offline.vem.recipes import guide_spectra, start_published
from otoloop.offline.vem.spectra import shares
from otoloop.offline.vem.tracking import track_masks
from otoloop.offline.vem.transform import Transform

ITERATIONS = 10, 50


def as_published(model, transform):
    """Change nothing."""


def higher_noise_floor(model, transform):
    model.noise_floor = 1e-3


def slow_walk(model, transform):
    model.start_walk(1e-3, 1.0)


def tracked_start(model, transform):
    masks = shares(model.spectra.variances)
    model.filters[:] = track_masks(transform, masks).filters() * np.sqrt(2)
    model.start_walk(1.0, 1.0)


def tracked_start_and_slow_walk(model, transform):
    tracked_start(model, transform)
    model.start_walk(1e-3, 0.0)


CHANGES = as_published, higher_noise_floor, slow_walk, tracked_start, tracked_start_and_slow_walk


def scores(scene):
    """For each row of the table, the SDR after each number of iterations."""
    transform = Transform(scene.mixture, RATE_HZ, 32)
    spectra = guide_spectra(transform, scene.guides(10)[..., None], 25, 0, starts=5)

    def sdr(images):
        pairs = zip(scene.images, transform.inverse(images), strict=True)
        return np.mean([image_sdr(*pair) for pair in pairs])

    def dealt(nmf, signal):
        return shares(nmf.variances)[:, :, None] * signal

    rows = {"mask of the start": [sdr(dealt(spectra, transform.mixture))] * len(ITERATIONS)}
    for change in CHANGES:
        model, name = start_published(transform.mixture, spectra), change.__name__.replace("_", " ")
        change(model, transform)
        for done in range(1, max(ITERATIONS) + 1):
            model.iterate()
            if done in ITERATIONS:
                images = model.images()
                rows.setdefault(name, []).append(sdr(images))
                if change in (as_published, tracked_start_and_slow_walk):
                    images += dealt(model.spectra, model.mixture - images.sum(0))
                    rows.setdefault(f"{name}, residual shared out", []).append(sdr(images))
    return rows


if __name__ == "__main__":
    arguments = argument_parser(__doc__, keeps=False).parse_args()
    results = [
        [scores(scene_of(arguments.data, room, paper_arcs(), 2, n)) for n in range(arguments.sets)]
        for room in ROOMS
    ]
    columns = [f"{room.capitalize()}, {count}" for room, count in product(ROOMS, ITERATIONS)]
    print(f"| Change | {' | '.join(columns)} |\n|---|" + "--:|" * len(columns))
    for name in results[0][0]:
        means = np.mean([[rows[name] for rows in room] for room in results], axis=1).ravel()
        print(f"| {name.capitalize()} | {' | '.join(f'{x:.1f}' for x in means)} |")
