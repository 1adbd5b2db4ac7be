"""The HTML report of a study."""

import json
from pathlib import Path

import yaml

from otoloop.core.kernel import vector_targets
from otoloop.loopback.listening import LISTENING_NOTE
from otoloop.report import Report
from otoloop.settings import to_yaml
from otoloop.sound import Samples
from otoloop.study.jobs import program_digest
from otoloop.study.pictures import MOST_AIDS, curves_picture, figures_picture
from otoloop.study.results import MAIN_FIGURES, Results

MOST_FAILURES, MOST_GROUPS = 200, 24


def write_report(results: Results, path: Path) -> None:
    report, groups = Report(results.study.title), list(results.study.paths)
    report.text(
        f"{len(results.runs)} closed-loop simulations. Cells are means with 95% confidence"
        " intervals, which allow for runs that share a sound or a path. Gains, margins and"
        " misalignment are taken over the second half of the time for which each path lasts."
    )
    for note in results.notes[:10]:
        report.text(note)
    _add_failures(report, results)
    if len(groups) > MOST_GROUPS or len(results.variants) > MOST_AIDS:
        report.text(
            f"This page shows up to {MOST_GROUPS} groups of paths, and its pictures up to"
            f" {MOST_AIDS} aids. means.csv has them all."
        )
    for group in groups[:MOST_GROUPS]:
        if any(results.of(variant.label, group) for variant in results.variants):
            _add_group(report, results, group)
    _add_recipe(report, results)
    report.save(path)


def _add_failures(report: Report, results: Results) -> None:
    if failures := results.failures:
        report.text(
            f"Failed, and left out of the means: {len(failures)} of the runs.", warning=True
        )
        lines = [f"{run.job}: {run.outcome.error}" for run in failures[:MOST_FAILURES]]
        report.listing("Why they failed", "\n".join(lines))


def _add_group(report: Report, results: Results, group: str) -> None:
    report.heading(group or "Results")
    report.table(*results.table(group))
    report.figure(figures_picture(results, group), "The main figures of each aid")
    report.figure(curves_picture(results, group), "Mean misalignment and added stable gain")
    if len(results.variants) > 1:
        first = results.variants[0].label
        report.heading(f"Difference from {first}, case by case", 3)
        report.table(*results.table(group, minus=first))
    report.heading("Other figures", 3)
    report.table(*results.table(group, (f for f in results.figures if f not in MAIN_FIGURES)))

    played = [run for run in results.runs if run.job.listened and run.job.case.group == group]
    sounds: dict[str, Samples] = {}
    rates_hz: dict[str, int] = {}
    for run in played:
        if stored := results.store.load(run.key, ("ideal", "heard")):
            for label, name in (("With no feedback", "ideal"), (run.job.variant.label, "heard")):
                sounds.setdefault(label, stored.arrays[name])
                rates_hz.setdefault(label, run.job.variant.config.rate_hz)
    if sounds:
        case = played[0].job.case
        report.heading("Listen", 3)
        report.text(f"{case.sound.label} on {case.path.label}. {LISTENING_NOTE}")
        report.players(sounds, rates_hz)


def _add_recipe(report: Report, results: Results) -> None:
    study = json.loads(json.dumps(results.study.model_dump(), default=repr))
    report.heading("To repeat it")
    report.text(
        f"Version and kernel {program_digest()}, on {next(iter(vector_targets()))} vector code."
        f" The first seed is {results.study.seed}."
    )
    report.listing("The study", yaml.safe_dump(study, sort_keys=False, allow_unicode=True))
    sums = "\n".join(f"{digest}  {file.name}" for file, digest in results.digests.items())
    if sums:
        report.listing("SHA-256 of each input", sums)
    for variant in results.variants[:MOST_AIDS]:
        report.listing(f"Configuration of {variant.label}", to_yaml(variant.config))
