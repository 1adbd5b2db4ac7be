"""One run of a study: what identifies it, and what it leaves behind."""

import hashlib
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from math import ceil
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from otoloop import loopback
from otoloop.config.fitting import FREQUENCIES_HZ
from otoloop.config.steps import CODE_SUFFIXES
from otoloop.core.registry import built_in_stages
from otoloop.errors import OtoloopError
from otoloop.files import file_digest, to_json
from otoloop.loopback.figures import Figures
from otoloop.loopback.inputs import aid_files, path_files
from otoloop.loopback.listening import for_listening
from otoloop.loopback.schedule import untimed_changes
from otoloop.plugins.building import files_read
from otoloop.sound import Samples
from otoloop.stages.compressor.design import between
from otoloop.study.cases import Case
from otoloop.study.imports import imported_files
from otoloop.study.variants import Variant

CURVES = ("misalignment_db", "asg_db")
CURVE_POINTS = 500


@dataclass
class Outcome:
    ears: list[dict[str, float | None]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    arrays: dict[str, Samples] = field(default_factory=dict)  # curves, and sound to listen to
    imports: dict[str, str] = field(default_factory=dict)  # a stamp for each file behind own code
    error: str = ""


@dataclass(frozen=True)
class Job:
    variant: Variant
    case: Case
    changes: list[str]
    listened: bool  # the report plays it

    def __str__(self) -> str:
        return f"{self.variant.label} with {self.case}"

    @property
    def seed(self) -> int:
        return self.variant.scene.seed + self.case.repeat

    @cached_property
    def files(self) -> list[Path]:
        named = [Path(self.case.sound.texts[0]), *path_files(self.case.path.texts)]
        own = [self.variant.own.file] if self.variant.own and self.variant.own.file else []
        return (
            [file for file in named if file.is_absolute()]
            + own
            + aid_files(self.variant.config, untimed_changes(self.changes))
        )

    @property
    def runs_own_code(self) -> bool:
        config = self.variant.config
        programs = [config, *map(config.program, config.programs)]
        stages = {step.stage for program in programs for step in program.stages}
        has_code = any(file.suffix.lower() in CODE_SUFFIXES for file in self.files)
        return bool(self.variant.own or has_code or stages - set(built_in_stages()))

    def key(self, digest: Callable[[Path], str]) -> str:
        """Changes with anything that could change the outcome, the inputs' contents included."""
        variant, own, listener = self.variant, self.variant.own, self.case.listener
        identity = [
            variant.config.model_dump(mode="json"),
            variant.scene.model_dump() | {"seed": self.seed},
            own and [own.name, own.source, joblib.hash(own.options)],
            [self.case.sound.label, self.case.path.label, *map(digest, self.files)],
            self.changes,
            listener and [listener.audiogram.thresholds(), variant.rule, variant.fitting],
        ]
        return hashlib.sha256(to_json(identity).encode()).hexdigest()[:24]


def program_digest() -> str:
    """Stored runs are used again only by the same version with the same compiled kernel."""
    from otoloop import _kernel

    return f"{version('otoloop')}-{file_digest(Path(_kernel.__file__))[:8]}"


def run_job(job: Job) -> Outcome:
    """Never raises for a fault of the run, so that the other runs go on."""
    try:
        result = _run(job)
        return Outcome(
            _figures(job, result),
            result.engine_notes
            + result.source.channel_notes
            + result.paths.notes.assumed
            + result.score_notes,
            _arrays(job, result),
            imported_files() | files_read() if job.runs_own_code else {},
        )
    except OtoloopError as error:
        return Outcome(error=str(error))
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}, line {place.lineno}"
        return Outcome(error=f"{type(error).__name__}: {error} ({where})")


def _run(job: Job) -> loopback.Result:
    variant, listener = job.variant, job.case.listener
    scene: dict[str, Any] = variant.scene.model_dump() | {"seed": job.seed}
    if listener:
        scene["audiogram"] = listener.audiogram.thresholds()
    result = loopback.run(
        job.case.sound.texts[0],
        job.case.path.texts,
        variant.config_for(listener),
        changes=job.changes,
        canceller=variant.own.factory() if variant.own else None,
        keep_signals=False,
        **scene,
    )
    if result.failed:
        raise OtoloopError(" ".join(result.engine_notes))
    return result


def _figures(job: Job, result: loopback.Result) -> list[Figures]:
    """Each ear's, with the conditions that it had."""
    config, source, listener = result.config, result.source, job.case.listener
    used: Figures = {
        "gain_db": config.forward.gain_db,
        "level_dbfs": source.level_dbfs,
        "level_db_spl": source.level_dbfs + config.calibration.mic_db_spl,
        "seconds": source.seconds,
        "scored_s": result.excerpt_s[1] - result.excerpt_s[0],
    }
    if result.found:
        used["highest_over_db"] = result.found.highest_gain_db - result.paths.stable_gain_db(0)
    averages = list(listener.averages_db_hl.values()) if listener else []
    return [
        used | figures | {"average_db_hl": average}
        for figures, average in zip(result.ears, [*averages, None, None], strict=False)
    ]


def _arrays(job: Job, result: loopback.Result) -> dict[str, Samples]:
    times_s = result.times_s
    kept = slice(None, None, ceil(len(times_s) / CURVE_POINTS))
    arrays = {name: result.frames[name][kept].mean(axis=1) for name in CURVES}
    arrays["times_s"] = times_s[kept].astype(np.float32)
    if job.variant.rule and result.config.fitting:
        ears = result.config.fitting.ears.values()
        gains = [
            between(FREQUENCIES_HZ, x.frequencies_hz, x.targets.gain_65_db)
            for x in ears
            if x.targets
        ]
        arrays["prescribed_db"] = np.array(gains, np.float32)
    if job.listened:
        ideal, rate_hz = result.excerpt["ideal"], result.config.rate_hz
        arrays |= {x: for_listening(result.excerpt[x], ideal, rate_hz) for x in ("ideal", "heard")}
    return arrays
