"""The figures that sum up a run, from its curves."""

from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from otoloop.metrics.feedback import Values, gain_error_db

START_S = 1.0
HELD_DB = -0.1


class Figure(NamedTuple):
    label: str
    digits: int
    higher_is_better: bool
    bounds: tuple[float, float] = (-inf, inf)

    def format(self, value: float | None) -> str:
        return "-" if value is None else f"{value:z.{self.digits}f}"


def _time(label: str) -> Figure:
    return Figure(f"{label} (ms)", 0, False, (0, inf))


FIGURES = {
    "asg_db": Figure("Added stable gain (dB)", 1, True),
    "misalignment_db": Figure("Misalignment (dB)", 1, False),
    "max_stable_gain_db": Figure("Maximum stable gain (dB)", 1, True),
    "margin_db": Figure("True margin (dB)", 1, True),
    "believed_margin_db": Figure("Believed margin (dB)", 1, True),
    "start_howl_ms": _time("Howl before 1 s"),
    "howl_ms": _time("Howl after 1 s"),
    "unstable_ms": _time("Margin below 0"),
    "held_ms": _time("Gain held down"),
    "guard_ms": _time("Held by the guard"),
    "caution_ms": _time("Held by caution"),
    "sustained_ms": _time("Held by the sustained limit"),
    "limiter_ms": _time("Limiting"),
    "saturation_ms": _time("Receiver saturating"),
    "distortion_percent": Figure("Receiver distortion (%)", 1, False, (0, 100)),
    "gain_error_db": Figure("Level error (dB)", 2, False, (0, inf)),
    "hasqi": Figure("HASQI", 3, True, (0, 1)),
    "haspi": Figure("HASPI", 3, True, (0, 1)),
    "listener_hasqi": Figure("HASQI for the listener", 3, True, (0, 1)),
    "stoi": Figure("STOI", 3, True, (0, 1)),
    "estoi": Figure("ESTOI", 3, True, (0, 1)),
    "usable_gain_db": Figure("Usable gain over no canceller (dB)", 1, True),
    "highest_gain_db": Figure("Highest usable gain (dB)", 1, True),
}
LISTENER = {"haspi": "haspi", "hasqi": "listener_hasqi", "stoi": "stoi", "estoi": "estoi"}
SETTLED = ("asg_db", "misalignment_db", "max_stable_gain_db", "margin_db", "believed_margin_db")
NEED_SOUND = ("start_howl_ms", "howl_ms", "distortion_percent", "gain_error_db")
TAKERS = {  # all that can take level, each with a curve NAME_db and a figure NAME_ms
    "guard": "The howl guard",
    "caution": "The canceller's caution",
    "sustained": "The sustained limit",
    "limiter": "The limiter",
    "saturation": "The receiver's saturation",
}

Figures = dict[str, float | None]


def sum_up(curves: dict[str, Values], frame_s: float, starts_s: NDArray[np.float64]) -> Figures:
    """One ear's figures. A path has settled in the second half of the time for which it lasts."""
    count, start = len(curves["howling"]), round(START_S / frame_s)
    edges = np.ceil(np.r_[starts_s / frame_s - 1e-6, count]).astype(int)
    settled = np.zeros(count, bool)
    for first, end in pairwise(edges):
        settled[(first + end) // 2 : end] = True
    taking = {name: curves[f"{name}_db"] < HELD_DB for name in TAKERS}
    flags = {
        "start_howl_ms": curves["howling"][:start],
        "howl_ms": curves["howling"][start:],
        "unstable_ms": curves["margin_db"] < 0,
        "held_ms": taking["guard"] | taking["caution"] | taking["sustained"],
        **{f"{name}_ms": on for name, on in taking.items()},
    }
    heard_db = curves["receiver_dbfs"] + curves["saturation_db"]
    errors_db = gain_error_db(heard_db, curves["ideal_dbfs"])
    powers = 10 ** (heard_db.astype(float) / 10)
    distortion = np.sqrt(np.average(curves["distortion_percent"] ** 2, weights=powers))
    return {
        **{name: _mean(curves[name][settled]) for name in SETTLED},
        **{name: round(1000 * frame_s * float(on.sum()), 3) for name, on in flags.items()},
        "distortion_percent": float(distortion),
        "gain_error_db": _mean(errors_db[start:]),
    }


def level_notes(curves: dict[str, Values], frame_s: float) -> list[str]:
    """Names all that took level in curves[frame, ear]."""
    lowest_db = {label: curves[f"{name}_db"].min(axis=1) for name, label in TAKERS.items()}
    return [
        f"{label} took up to {-db.min():.1f} dB, for {frame_s * (db < HELD_DB).sum():.2f} s in all."
        for label, db in lowest_db.items()
        if db.min() < HELD_DB
    ]


def of_both(ears: list[Figures]) -> Figures:
    """The worse of each figure, but the better of the listener's scores."""

    def chosen(name: str) -> float | None:
        known = [value for ear in ears if (value := ear.get(name)) is not None]
        is_lowest = FIGURES[name].higher_is_better != (name in LISTENER.values())
        return (min if is_lowest else max)(known) if known else None

    return {name: chosen(name) for name in FIGURES}


def _mean(values: Values) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.mean(dtype=float)) if len(known) else None
