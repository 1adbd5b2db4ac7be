"""A finished study: its runs as a tidy table, and their means."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from otoloop.files import replacing
from otoloop.loopback.figures import FIGURES, Figure
from otoloop.sound import Samples
from otoloop.study.cases import Case
from otoloop.study.jobs import CURVES, Job, Outcome
from otoloop.study.settings import Study
from otoloop.study.statistics import Estimate, estimate
from otoloop.study.store import Store
from otoloop.study.variants import Variant

ALL_FIGURES = FIGURES | {"highest_over_db": Figure("Gain over the first path's (dB)", 1, True)}
MAIN_FIGURES = (
    "usable_gain_db",
    "highest_gain_db",
    "asg_db",
    "misalignment_db",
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
        """With two ears, their mean."""
        known = [value for ear in self.outcome.ears if (value := ear.get(name)) is not None]
        return sum(known) / len(known) if known else None


@dataclass(repr=False)
class Results:
    study: Study
    variants: list[Variant]
    runs: list[Run]
    reused: int  # runs that an earlier call had finished
    store: Store
    digests: dict[Path, str]  # of every input file
    files: list[Path] = field(default_factory=list)

    @property
    def failures(self) -> list[Run]:
        return [run for run in self.runs if run.outcome.error]

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for run in self.runs for note in run.outcome.notes))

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
            | {"seed": run.job.seed, "ear": ear}
            | {name: figures.get(name) for name in ("gain_db", "level_dbfs", *self.figures)}
            | {"error": run.outcome.error}
            for run in self.runs
            for ear, figures in enumerate(run.outcome.ears or [{}])
        ]

    @cached_property
    def means(self) -> list[dict[str, Any]]:
        """One for each aid and group of paths, with the half-width of each 95% interval."""
        rows = []
        for group in self.study.paths:
            for variant in self.variants:
                row = self._labels(variant, group) | {"runs": len(self.of(variant.label, group))}
                for name in self.figures:
                    found = self.estimate(name, variant.label, group)
                    row[name], row[f"{name}_ci95"] = found or (None, None)
                rows.append(row)
        return rows

    def of(self, label: str, group: str = "") -> list[Run]:
        """An aid's runs that did not fail."""
        return self._finished.get((label, group), [])

    def estimate(
        self, figure: str, label: str, group: str = "", *, minus: str | None = None
    ) -> Estimate | None:
        """A figure's mean, or its mean difference from another aid's, case by case."""
        values = self._values(figure, label, group)
        if minus is not None:
            others = self._values(figure, minus, group)
            values = {case: x - others[case] for case, x in values.items() if case in others}
        sounds, paths = [case.sound for case in values], [case.path for case in values]
        return estimate(list(values.values()), sounds, paths) if values else None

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

    def curves(self, label: str, group: str = "") -> dict[str, Samples]:
        """Means over an aid's runs, for as long as the shortest lasts; empty if all failed."""
        stored = (self.store.load(run.key, ("times_s", *CURVES)) for run in self.of(label, group))
        runs = [outcome.arrays for outcome in stored if outcome]
        if not runs:
            return {}
        times_s = min((run["times_s"] for run in runs), key=lambda times: times[-1])
        return {"times_s": times_s} | {
            name: np.mean([np.interp(times_s, run["times_s"], run[name]) for run in runs], axis=0)
            for name in CURVES
        }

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

    def _values(self, figure: str, label: str, group: str) -> dict[Case, float]:
        values = ((run.job.case, run.value(figure)) for run in self.of(label, group))
        return {case: value for case, value in values if value is not None}

    def _labels(self, variant: Variant, group: str) -> dict[str, Any]:
        varied = {key: variant.varied.get(key) for key in self.varied}
        return {"config": variant.aid, **varied, "group": group}


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")):
            return f"'{value}"  # or a spreadsheet would run it as a formula
        return f"{value:.6g}" if isinstance(value, float) else value

    with replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(cell, row) for row in [rows[0], *map(dict.values, rows)])
