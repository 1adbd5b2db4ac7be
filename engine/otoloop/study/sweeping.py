"""Runs a study from start to report, going on from where an earlier call stopped."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from otoloop.errors import OtoloopError
from otoloop.files import PathLike, existing_file, file_digest
from otoloop.metrics.scores import require
from otoloop.outputs import Output
from otoloop.settings import merged, read_yaml, validated
from otoloop.study.cases import find_cases
from otoloop.study.imports import INSTALLED, unchanged
from otoloop.study.jobs import Job, program_digest
from otoloop.study.listeners import Panel, read_panel
from otoloop.study.report import picture_names, write_report
from otoloop.study.results import Results, Run, write_csv
from otoloop.study.settings import Study
from otoloop.study.store import Store
from otoloop.study.variants import find_variants
from otoloop.study.workers import run_here, run_on_cluster

FILES = ("results.csv", "means.csv", "report.html")
MOST_PLAYERS, MOST_PLAYED_GROUPS = 11, 6


def sweep(
    study: PathLike | Mapping[str, Any],
    out: PathLike,
    *,
    overrides: Mapping[str, Any] | None = None,
    data: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    overwrite: bool = False,
) -> Results:
    """Run a study file, or the same keys as a dictionary, and write its results to `out`.

    Sounds and paths are looked for in `data`, then beside the study. `jobs` is the number of
    processes, one a core by default; `scheduler` is a Dask scheduler's address. `progress` is told
    how many runs are done, and of how many. A run that fails is listed in `failures`.
    """
    source = None if isinstance(study, Mapping) else Path(study)
    keys = dict(study) if isinstance(study, Mapping) else read_yaml(study)
    settings = validated(Study, _overridden(keys, overrides or {}), source)
    if jobs is not None and not 1 <= jobs <= 1024:
        raise OtoloopError(f"The number of jobs must be from 1 to 1024, not {jobs}.")
    folder, out = source.parent if source else Path(), Path(out)
    folders = [Path(data), folder] if data else [folder]
    panel = read_panel(settings.listeners, folders)
    planned = _plan(settings, folders, panel)
    inputs = dict.fromkeys(file for job in planned for file in job.files)
    inputs |= dict.fromkeys([panel.file] if panel.file else [])
    files = [out / name for name in (*FILES, *picture_names(settings))]
    output = Output("sweep", files, folder=out, inputs=[*inputs, source], overwrite=overwrite)
    digests = {file: file_digest(existing_file(file)) for file in inputs}
    named = [(job.key(digests.__getitem__), job) for job in planned]

    store = Store(out / "runs" / program_digest())
    distinct = dict(named) | {key: job for key, job in named if job.listened}
    stored = {key: store.load(key, ("ideal",) * job.listened) for key, job in distinct.items()}
    outcomes = {
        key: outcome for key, outcome in stored.items() if outcome and unchanged(outcome.imports)
    }
    pending = {key: job for key, job in distinct.items() if key not in outcomes}
    reused = sum(key in outcomes for key, _ in named)
    tell = progress or (lambda done, total: None)
    tell(len(outcomes), len(distinct))
    for key, outcome in (
        run_on_cluster(pending, scheduler) if scheduler else run_here(pending, jobs)
    ):
        if not outcome.error:
            store.save(key, outcome)
        outcomes[key] = replace(outcome, arrays={})
        tell(len(outcomes), len(distinct))

    variants = list({job.variant.label: job.variant for job in planned}.values())
    runs = [Run(job, key, outcomes[key]) for key, job in named]
    imports = (item for outcome in outcomes.values() for item in outcome.imports.items())
    digests |= {Path(file): stamp for file, stamp in imports if not stamp.startswith(INSTALLED)}
    results = Results(settings, variants, runs, reused, store, digests, panel)
    with output:
        write_csv(output.draft(out / "results.csv"), results.rows)
        write_csv(output.draft(out / "means.csv"), results.means)
        write_report(results, output.draft(out / "report.html"))
    results.files = [file for file in files if file.exists()]
    return results


def _overridden(keys: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """An override names a key of the study, or else a setting for every aid."""
    keys = {str(key): value for key, value in keys.items()}
    for key, value in overrides.items():
        name, dot, rest = key.partition(".")
        if name not in Study.model_fields:
            name, dot, rest = "set", ".", key
        section = keys[name] if isinstance(keys.get(name), dict) else {}
        if name == "listeners" and isinstance(keys.get(name), str):
            section = {"file": keys[name]}
        if name == "set" and dot:
            keys[name] = merged(merged({}, section), {rest: value})
        else:
            keys[name] = section | {rest: value} if dot else value
    return keys


def _plan(study: Study, folders: list[Path], panel: Panel) -> list[Job]:
    cases = find_cases(study, folders, panel.listeners)
    variants = find_variants(study, folders[-1], cases)
    require({name for x in variants for name in (*x.scene.scores, *["hasqi"] * x.scene.hasqi)})
    firsts = {case.group: case for case in reversed(cases)}
    played = {firsts[group] for group in list(study.paths)[:MOST_PLAYED_GROUPS]}
    return [
        Job(variant, case, study.changes, index < MOST_PLAYERS and case in played)
        for case in cases
        for index, variant in enumerate(variants)
    ]
