"""Each source's place over time, gathered piece by piece for the report and the picture."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from otoloop.offline.stft import Array
from otoloop.offline.vem.cues import Grid
from otoloop.pictures import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STEP_FRAMES = 3
HEARD_DB = -10  # below a source's mean level, its place is only a guess between two sightings


class Movement:
    def __init__(self) -> None:
        self._pieces: list[tuple[Array, Array, Array]] = []

    def add(self, times_s: Array, grid: Grid, delays_ms: Array, powers: Array) -> None:
        """Each is [frame, source]. Pieces may come in any order."""
        starts = np.arange(0, len(times_s), STEP_FRAMES)
        self._label = f"Delay of channel {grid.microphone + 1} after channel 1 (ms)"
        if grid.geometry.is_panned:
            self._label = "Place between the channels, by level"
        piece = times_s[starts], delays_ms[starts], np.add.reduceat(powers, starts)
        self._pieces.append(piece)

    def report(self, names: list[str]) -> dict[str, Any]:
        times_s, delays_ms, is_heard = self._joined()
        return {
            "times_s": times_s.round(3),
            "delays_ms": dict(zip(names, delays_ms.T.round(3), strict=True)),
            "is_heard": dict(zip(names, is_heard.T, strict=True)),
        }

    def draw(self, names: list[str]) -> Figure:
        times_s, delays_ms, is_heard = self._joined()
        figure = new_figure(8, 3.6)
        axes = figure.subplots()
        for name, delay_ms, heard in zip(names, delays_ms.T, is_heard.T, strict=True):
            (line,) = axes.plot(times_s, np.where(heard, delay_ms, np.nan), lw=3, label=name)
            axes.plot(times_s, delay_ms, ":", color=line.get_color(), lw=1)
        axes.set(xlabel="Time (s)", ylabel=self._label)
        axes.set_title("Movement of each source, dotted where it is quiet", loc="left")
        figure.legend(loc="outside right center", frameon=False)
        return figure

    def _joined(self) -> tuple[Array, Array, Array]:
        """A piece takes over half-way through its overlap."""
        pieces = sorted(self._pieces, key=lambda piece: piece[0][0])
        edges_s = [(earlier[0][-1] + later[0][0]) / 2 for earlier, later in pairwise(pieces)]
        kept = [
            [rows[np.digitize(piece[0], edges_s) == index] for rows in piece]
            for index, piece in enumerate(pieces)
        ]
        times_s, delays_ms, powers = map(np.concatenate, zip(*kept, strict=True))
        usual = np.maximum(powers.mean(0), 0.01 * powers.mean())
        return times_s, delays_ms, powers > usual * 10 ** (HEARD_DB / 10)
