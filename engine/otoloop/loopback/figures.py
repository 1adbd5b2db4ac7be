"""The figures that sum up a run, from its curves."""

from itertools import pairwise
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

    def format(self, value: float | None) -> str:
        return "-" if value is None else f"{value:z.{self.digits}f}"


FIGURES = {
    "asg_db": Figure("Added stable gain (dB)", 1, True),
    "misalignment_db": Figure("Misalignment (dB)", 1, False),
    "max_stable_gain_db": Figure("Maximum stable gain (dB)", 1, True),
    "margin_db": Figure("True margin (dB)", 1, True),
    "believed_margin_db": Figure("Believed margin (dB)", 1, True),
    "start_howl_ms": Figure("Howl before 1 s (ms)", 0, False),
    "howl_ms": Figure("Howl after 1 s (ms)", 0, False),
    "unstable_ms": Figure("Margin below 0 (ms)", 0, False),
    "held_ms": Figure("Gain held down (ms)", 0, False),
    "guard_ms": Figure("Held by the guard (ms)", 0, False),
    "caution_ms": Figure("Held by caution (ms)", 0, False),
    "sustained_ms": Figure("Held by the sustained limit (ms)", 0, False),
    "limiter_ms": Figure("Limiting (ms)", 0, False),
    "saturation_ms": Figure("Receiver saturating (ms)", 0, False),
    "distortion_percent": Figure("Receiver distortion (%)", 1, False),
    "gain_error_db": Figure("Level error (dB)", 2, False),
    "hasqi": Figure("HASQI", 3, True),
}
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


def worse_of(ears: list[Figures]) -> Figures:
    def worse(name: str) -> float | None:
        known = [value for ear in ears if (value := ear[name]) is not None]
        return (min if FIGURES[name].higher_is_better else max)(known) if known else None

    return {name: worse(name) for name in FIGURES}


def _mean(values: Values) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.mean(dtype=float)) if len(known) else None
