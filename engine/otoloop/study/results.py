"""A finished study: its runs as a tidy table, and their means."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from otoloop.files import replacing
from otoloop.loopback.figures import FIGURES, LISTENER, Figure
from otoloop.sound import Samples
from otoloop.study.cases import Case
from otoloop.study.jobs import CURVES, Job, Outcome
from otoloop.study.listeners import Panel
from otoloop.study.settings import Study
from otoloop.study.statistics import Estimate, Factor, estimate, half_width
from otoloop.study.store import Store
from otoloop.study.variants import Variant

ALL_FIGURES = FIGURES | {"highest_over_db": Figure("Gain over the first path's (dB)", 1, True)}
MOST_COLUMNS = 3  # aids that fit side by side, with their differences
MAIN_FIGURES = (
    *LISTENER.values(),
    "usable_gain_db",
    "highest_gain_db",
    "asg_db",
    "misalignment_db",
    "margin_db",
    "howl_ms",
    "held_ms",
    "gain_error_db",
    "hasqi",
)


@dataclass(frozen=True)
class Run:
    job: Job
    key: str
    outcome: Outcome

    def value(self, name: str) -> float | None:
        """With two ears, their mean; but a listener's score is the better ear's."""
        known = [value for ear in self.outcome.ears if (value := ear.get(name)) is not None]
        return (max(known) if name in LISTENER.values() else fmean(known)) if known else None


@dataclass(repr=False)
class Results:
    study: Study
    variants: list[Variant]
    runs: list[Run]
    reused: int  # runs that an earlier call had finished
    store: Store
    digests: dict[Path, str]  # of every input file
    panel: Panel
    files: list[Path] = field(default_factory=list)

    @property
    def failures(self) -> list[Run]:
        return [run for run in self.runs if run.outcome.error]

    @property
    def notes(self) -> list[str]:
        notes = list(dict.fromkeys(note for run in self.runs for note in run.outcome.notes))
        if left_out := self.panel.left_out:
            notes.insert(
                0, f"Listeners that could not be fitted, and were left out: {len(left_out)}."
            )
        return notes

    @cached_property
    def figures(self) -> list[str]:
        """Those that some run has."""
        return [name for name in ALL_FIGURES if any(r.value(name) is not None for r in self.runs)]

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """One for each run and ear. `pandas.DataFrame(results.rows)` takes them as they are."""
        return [
            self._labels(run.job.variant, run.job.case.group)
            | {"sound": run.job.case.sound.label, "path": run.job.case.path.label}
            | _listener(run.job.case, ear, figures)
            | {"seed": run.job.seed, "ear": ear}
            | {name: figures.get(name) for name in ("gain_db", "level_dbfs", *self.figures)}
            | {"error": run.outcome.error}
            for run in self.runs
            for ear, figures in enumerate(run.outcome.ears or [{}])
        ]

    @cached_property
    def means(self) -> list[dict[str, Any]]:
        """One for each aid and group of paths, with the ends of each 95% interval."""
        rows = []
        for group in self.study.paths:
            for variant in self.variants:
                row = self._labels(variant, group) | {"runs": len(self.of(variant.label, group))}
                for name in self.figures:
                    found = self.estimate(name, variant.label, group)
                    row[name], row[f"{name}_ci95"] = (
                        found and found.mean,
                        found and found.half_width,
                    )
                    row[f"{name}_low"], row[f"{name}_high"] = found[1:] if found else (None, None)
                rows.append(row)
        return rows

    def of(self, label: str, group: str = "") -> list[Run]:
        """An aid's runs that did not fail."""
        return self._finished.get((label, group), [])

    def estimate(
        self, figure: str, label: str, group: str = "", *, minus: str | None = None
    ) -> Estimate | None:
        """A figure's mean, or its mean difference from another aid's, case by case."""
        values = self.values(figure, label, group)
        lowest, highest = ALL_FIGURES[figure].bounds
        if figure.endswith("_ms"):
            highest = 1000 * self._longest_s
        if minus is not None:
            others = self.values(figure, minus, group)
            values = {case: x - others[case] for case, x in values.items() if case in others}
        if not values:
            return None
        if minus is None:
            return estimate([*values.values()], *_factors(values), bounds=(lowest, highest))
        mean, low, high = estimate([*values.values()], *_factors(values))
        widest = highest - lowest
        return Estimate(mean, low and max(low, -widest), high and min(high, widest))

    def values(self, figure: str, label: str, group: str = "") -> dict[Case, float]:
        values = ((run.job.case, run.value(figure)) for run in self.of(label, group))
        return {case: value for case, value in values if value is not None}

    def table(
        self, group: str = "", figures: Iterable[str] = MAIN_FIGURES, minus: str | None = None
    ) -> tuple[list[str], list[list[str]]]:
        """A header, and a row of means with their intervals for each aid."""
        names = [name for name in figures if name in self.figures]

        def cell(name: str, label: str) -> str:
            found = self.estimate(name, label, group, minus=minus)
            return found.format(ALL_FIGURES[name].digits) if found else "-"

        labels = [variant.label for variant in self.variants if variant.label != minus]
        return ["", "Runs", *(ALL_FIGURES[name].label for name in names)], [
            [label, str(len(self.of(label, group))), *(cell(name, label) for name in names)]
            for label in labels
        ]

    def tables(
        self, group: str = "", figures: Iterable[str] = MAIN_FIGURES
    ) -> list[tuple[list[str], list[list[str]]]]:
        """The means, and the differences from the first aid. A few aids stand side by side."""
        names, first = list(figures), self.variants[0].label
        (header, means), (_, differences) = (self.table(group, names, x) for x in (None, first))
        differences = [[f"{label} − {first}", *cells] for label, *cells in differences]
        if len(means) > MOST_COLUMNS:
            return [(header, means), (header, differences)]
        top, *rows = map(list, zip(header, *means, *differences, strict=True))
        return [(top, rows)]

    def curves(self, label: str, group: str = "") -> dict[str, Samples]:
        """Means over an aid's runs, and as NAME_ci95 the half-widths of their intervals, for as
        long as the shortest lasts. Empty if all failed."""
        runs = self._arrays(self.of(label, group), "times_s", *CURVES)
        if not runs:
            return {}
        times_s = min((run["times_s"] for run in runs.values()), key=lambda times: times[-1])
        curves = {"times_s": times_s}
        for name in CURVES:
            each = [np.interp(times_s, run["times_s"], run[name]) for run in runs.values()]
            curves[name] = np.mean(each, axis=0)
            curves[f"{name}_ci95"] = half_width(each, *_factors(runs)).astype(np.float32)
        return curves

    def prescribed_db(self, label: str) -> Samples:
        """[ear, frequency]: each fitted ear's gain for 65 dB SPL, at the usual eight bands."""
        runs = (run for group in self.study.paths for run in self.of(label, group))
        stored = self._arrays(
            {run.job.case.listener: run for run in runs}.values(), "prescribed_db"
        )
        return np.array([ear for arrays in stored.values() for ear in arrays["prescribed_db"]])

    def _arrays(self, runs: Iterable[Run], *names: str) -> dict[Case, dict[str, Samples]]:
        stored = ((run.job.case, self.store.load(run.key, names)) for run in runs)
        return {case: outcome.arrays for case, outcome in stored if outcome}

    @cached_property
    def varied(self) -> list[str]:
        return list(dict.fromkeys(key for variant in self.variants for key in variant.varied))

    @cached_property
    def _finished(self) -> dict[tuple[str, str], list[Run]]:
        runs = defaultdict(list)
        for run in self.runs:
            if not run.outcome.error:
                runs[run.job.variant.label, run.job.case.group].append(run)
        return runs

    @cached_property
    def _longest_s(self) -> float:
        return max(run.value("seconds") or 0 for run in self.runs)

    def _labels(self, variant: Variant, group: str) -> dict[str, Any]:
        varied = {key: variant.varied.get(key) for key in self.varied}
        return {"config": variant.aid, **varied, "group": group}


def _factors(cases: Iterable[Case]) -> list[Factor]:
    return list(zip(*((case.sound, case.path, case.listener) for case in cases), strict=True))


def _listener(case: Case, ear: int, figures: dict[str, float | None]) -> dict[str, Any]:
    if not case.listener:
        return {}
    sides = list(case.listener.audiogram.ears)
    side = sides[ear] if figures and ear < len(sides) else None
    return {
        "listener": case.listener.label,
        "side": side,
        "average_db_hl": figures.get("average_db_hl"),
    }


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")):
            return f"'{value}"  # or a spreadsheet would run it as a formula
        return f"{value:.6g}" if isinstance(value, float) else value

    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(cell, row) for row in [rows[0], *map(dict.values, rows)])
