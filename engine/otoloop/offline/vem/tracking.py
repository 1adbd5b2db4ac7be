"""Where each source is in every frame, for every microphone: from masks, or from a survey."""

from dataclasses import dataclass

import numpy as np

from otoloop.offline.stft import Array
from otoloop.offline.vem.cues import Cues, Grid, fit_grid, vote_masks, widest_grid
from otoloop.offline.vem.paths import Motion
from otoloop.offline.vem.transform import Transform, power
from otoloop.offline.vem.turns import WINDOW_MS


@dataclass(frozen=True)
class Tracks:
    grid: Grid
    delays_ms: Array  # [frame, source], from the first microphone to the grid's
    log_filters: Array  # [frame, source, microphone, frequency]

    def filters(self) -> Array:
        filters = np.exp(self.log_filters)
        return np.asarray(filters / np.sqrt(power(filters).sum(2, keepdims=True)))


def track_masks(transform: Transform, masks: Array) -> Tracks:
    grid = widest_grid(transform)
    cues = Cues(transform, grid)
    return _tracks(transform, transform, grid, _follow(cues, masks[..., cues.band]), masks)


def track_places(transform: Transform, grid: Grid, cells: Array, presence: Array) -> Tracks:
    """From cells and presence, each [source, frame]. They give the masks for the other pairs."""
    if transform.mixture.shape[1] == 2:
        return _tracks(transform, transform, grid, cells, presence[..., None])
    heard = transform.with_window(WINDOW_MS)
    cells, presence = (_retimed(x, transform, heard) for x in (cells, presence))
    cues = Cues(heard, grid)
    masks = np.ones((len(cells), *heard.mixture.shape[::2]), np.float32)
    votes = np.array([cues.along(row) for row in cells])
    masks[..., cues.band] = vote_masks(votes * presence[..., None]) * presence[..., None]
    return _tracks(transform, heard, grid, cells, masks)


def _tracks(
    transform: Transform, heard: Transform, grid: Grid, cells: Array, masks: Array
) -> Tracks:
    """The cells and masks are in the frames of `heard`."""
    frames, microphones, bins = transform.mixture.shape
    log_filters = np.zeros((frames, len(cells), microphones, bins), np.complex64)

    def place(pair: Grid, cells: Array) -> Array:
        delays_ms = pair.delays_ms[0] + pair.cell_ms * _retimed(cells, heard, transform).T
        ratios = pair.geometry.log_ratios(delays_ms, transform.frequencies_hz)
        log_filters[:, :, pair.microphone] = ratios
        return np.asarray(delays_ms)

    delays_ms = place(grid, cells)
    for microphone in set(range(1, microphones)) - {grid.microphone}:
        pair = fit_grid(heard, microphone)
        cues = Cues(heard, pair)
        place(pair, _follow(cues, masks[..., cues.band]))
    return Tracks(grid, delays_ms, log_filters - log_filters.mean(2, keepdims=True))


def _retimed(rows: Array, old: Transform, new: Transform) -> Array:
    return np.array([np.interp(new.times_s, old.times_s, row) for row in rows], np.float32)


def _follow(cues: Cues, masks: Array) -> Array:
    """Twice round, so that a source whose mask leaks gives way to the one that it leaks from."""
    motion = Motion(
        max(1, round(0.064 / cues.hop_s)),
        top_speed=32,
        acceleration_cost=0.1,
        turn_cost=2,
        speed_cost=0.02,
    )
    weights = masks**2
    claims, cells = np.zeros_like(weights), np.zeros(masks.shape[:2])
    for source in [*range(len(masks))] * 2:
        claims[source] = 0
        path = motion.best_path(cues.evidence(claims.max(0), weights[source]))
        cells[source] = motion.by_frame(path, masks.shape[1])
        claims[source] = cues.along(cells[source]) * weights[source]
    return cells
