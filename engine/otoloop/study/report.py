"""The HTML report of a study."""

import json
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from otoloop.core.kernel import vector_targets
from otoloop.loopback.listening import LISTENING_NOTE
from otoloop.pictures import save_figure
from otoloop.report import Report
from otoloop.settings import to_yaml
from otoloop.sound import Samples
from otoloop.study.jobs import program_digest
from otoloop.study.listener_pictures import audiograms_picture, listeners_picture
from otoloop.study.methods import describe
from otoloop.study.pictures import MOST_AIDS, curves_picture, figures_picture, has_trend
from otoloop.study.results import MAIN_FIGURES, Results
from otoloop.study.settings import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_FAILURES, MOST_GROUPS = 200, 24
VECTOR_SUFFIXES = (".svg", ".pdf")

Draw = Callable[[str, "Figure", str], None]  # with its name and its caption


def picture_names(study: Study) -> list[str]:
    """The files that stand beside the report."""
    kinds = ["figures", *["listeners"] * bool(study.listeners), "curves"]
    names = [_name(kind, study, x) for x in list(study.paths)[:MOST_GROUPS] for kind in kinds]
    names += ["audiograms"] * bool(study.listeners)
    return [name + suffix for name in names for suffix in VECTOR_SUFFIXES]


def _name(kind: str, study: Study, group: str) -> str:
    return kind if len(study.paths) == 1 else f"{kind}-{list(study.paths).index(group) + 1}"


def write_report(results: Results, path: Path) -> None:
    """And beside it, each of its pictures as SVG and PDF."""
    report, groups = Report(results.study.title), list(results.study.paths)
    numbers = count(1)

    def draw(name: str, figure: Figure, caption: str) -> None:
        report.figure(figure, f"Figure {next(numbers)}. {caption} ({name}.pdf)", captioned=True)
        figure.set_layout_engine("none")  # it is laid out now
        for suffix in VECTOR_SUFFIXES:
            save_figure(figure, path.with_name(name + suffix))

    report.heading("Method")
    for paragraph in describe(results):
        report.text(paragraph)
    for note in results.notes[:10]:
        report.text(note)
    _add_failures(report, results)
    if len(groups) > MOST_GROUPS or len(results.variants) > MOST_AIDS:
        report.text(
            f"This page shows up to {MOST_GROUPS} groups of paths, and its pictures up to"
            f" {MOST_AIDS} aids. means.csv has them all."
        )
    if results.panel.listeners:
        caption = (
            "The ears' thresholds, and the gain that each rule prescribes for them. Lines with"
            " markers are medians, and bands hold the middle half."
        )
        draw("audiograms", audiograms_picture(results), caption)
    for group in groups[:MOST_GROUPS]:
        if any(results.of(variant.label, group) for variant in results.variants):
            _add_group(report, results, group, draw)
    _add_recipe(report, results)
    report.save(path)


def _add_failures(report: Report, results: Results) -> None:
    if left_out := results.panel.left_out:
        report.listing("The listeners that were left out", "\n".join(left_out[:MOST_FAILURES]))
    if failures := results.failures:
        report.text(
            f"Failed, and left out of the means: {len(failures)} of the runs.", warning=True
        )
        lines = [f"{run.job}: {run.outcome.error}" for run in failures[:MOST_FAILURES]]
        report.listing("Why they failed", "\n".join(lines))


def _add_group(report: Report, results: Results, group: str, draw: Draw) -> None:
    study = results.study
    report.heading(group or "Results")
    for table in results.tables(group):
        report.table(*table)
    caption = "Means with 95% confidence intervals" + ", and a dot for each run" * (
        not has_trend(results)
    )
    draw(_name("figures", study, group), figures_picture(results, group), f"{caption}.")
    if results.panel.listeners:
        caption = "Each listener, against the better ear's mean threshold at 0.5, 1, 2 and 4 kHz."
        draw(_name("listeners", study, group), listeners_picture(results, group), caption)
    caption = "The canceller over time: means, with 95% confidence bands at each moment."
    draw(_name("curves", study, group), curves_picture(results, group), caption)
    report.heading("Other figures", 3)
    for table in results.tables(group, (x for x in results.figures if x not in MAIN_FIGURES)):
        report.table(*table)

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
        report.text(f"{case}. {LISTENING_NOTE}")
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
        report.listing(
            f"Configuration of {variant.label}" + ", before it is fitted" * bool(variant.rule),
            to_yaml(variant.config),
        )
