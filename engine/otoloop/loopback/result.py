"""What a loopback run gives, and the files that it is saved as."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otoloop.config import Config
from otoloop.core.engine import Engine
from otoloop.eardrum import Eardrum
from otoloop.errors import OtoloopError
from otoloop.loopback.figures import (
    FIGURES,
    LISTENER,
    NEED_SOUND,
    Figures,
    level_notes,
    of_both,
    sum_up,
)
from otoloop.loopback.scene import Scene
from otoloop.loopback.schedule import Change, PathSchedule
from otoloop.loopback.search import Found
from otoloop.loopback.source import Source
from otoloop.metrics.feedback import Values, howling
from otoloop.metrics.listener import listener_scores
from otoloop.metrics.scores import score
from otoloop.sound import Samples, read_sound
from otoloop.units import to_db

EAR_NAMES = ("left", "right")
PAUSE_DB = -15  # an excerpt this far under the sound's level holds nothing to understand


@dataclass(repr=False)
class Result:
    """Signals and curves have a second axis only when they have several channels."""

    engine: Engine  # as the run left it
    canceller: str
    scene: Scene
    source: Source
    paths: PathSchedule
    changes: list[Change]
    failed: list[str]  # the stages that gave up, and "canceller" if one did
    engine_notes: list[str]
    frame_s: float
    frames: dict[str, Values]  # the curves, always as [frame, ear]
    signals: dict[str, Samples]
    excerpt: dict[str, Samples]  # "heard", "ideal" and the clean "sound", as [sample, ear]
    excerpt_s: tuple[float, float]
    found: Found | None = None
    folder: Path | None = None
    files: list[Path] = field(default_factory=list)

    def __post_init__(self) -> None:
        allowed_dbfs = self.frames["ideal_dbfs"] + self.frames["sustained_db"]
        self.frames["howling"] = howling(self.frames["receiver_dbfs"], allowed_dbfs)

    def __repr__(self) -> str:
        return f"<loopback.Result {self.summary}>"

    @property
    def config(self) -> Config:
        return self.engine.config

    @property
    def notes(self) -> list[str]:
        """What failed, what was assumed of the inputs or done to them, and what took level."""
        taken = level_notes(self.frames, self.frame_s)
        paths = dict.fromkeys(self.paths.notes.assumed + self.paths.notes.read)
        return [*self.engine_notes, *self.source.notes, *paths, *taken, *self.score_notes]

    @property
    def score_notes(self) -> list[str]:
        if not self.scene.scores:
            return []
        level_db = to_db(self.excerpt["sound"].std(axis=0).max()) - self.source.level_dbfs
        name = Path(self.source.name).name
        return [f"The excerpt of {name} is a pause, so has no scores."] * bool(level_db < PAUSE_DB)

    @property
    def headline(self) -> str:
        aid = (
            "a fitting" if self.config.fitting else f"{self.config.forward.gain_db:.1f} dB of gain"
        )
        return self._verdict + (
            f"{self.source.seconds:.1f} s through {aid}. With no canceller, the first path is"
            f" stable up to {self.paths.stable_gain_db(0):.1f} dB."
        )

    @property
    def microphone(self) -> Samples:
        return self._signal("microphone")

    @property
    def cancelled(self) -> Samples:
        return self._signal("cancelled")

    @property
    def receiver(self) -> Samples:
        return self._signal("receiver")

    @property
    def vented(self) -> Samples:
        """The receiver's sound with the vent's, as a sound for headphones."""
        if not Eardrum.vented(self.config):
            raise OtoloopError("This run had no vent: set real_ear.vent.")
        return self._signal("vented")

    @property
    def times_s(self) -> NDArray[np.float64]:
        return np.arange(len(self.frames["howling"]), dtype=np.float64) * self.frame_s

    @property
    def curves(self) -> dict[str, Values]:
        return {name: _mono_if_one(curve) for name, curve in self.frames.items()}

    @cached_property
    def unscored(self) -> list[Figures]:
        """Each ear's figures but for the scores, which are slow."""
        by_ear = ({n: c[:, ear] for n, c in self.frames.items()} for ear in range(self.config.ears))
        return [
            sum_up(curves, self.frame_s, self.paths.starts_s)
            | dict.fromkeys(NEED_SOUND if silent else ())
            for curves, silent in zip(by_ear, self.source.silent_ears, strict=True)
        ]

    @cached_property
    def ears(self) -> list[Figures]:
        scene, config = self.scene, self.config
        sound, ideal, heard = (self.excerpt[name] for name in ("sound", "ideal", "heard"))
        names, ears = () if self.score_notes else scene.scores, []
        for ear, scores in enumerate(listener_scores(names, sound, heard, config, scene.audiogram)):
            figures = self.unscored[ear] | (self.found._asdict() if self.found else {})
            figures |= score(["hasqi"] * scene.hasqi, ideal[:, ear], heard[:, ear], config.rate_hz)
            figures |= {LISTENER[name]: value for name, value in scores.items()}
            ears.append({name: figures.get(name) for name in FIGURES})
        return ears

    @property
    def summary(self) -> Figures:
        """With two ears, the worse of each figure; but a listener's scores are the better ear's."""
        return of_both(self.ears)

    def table(self) -> tuple[list[str], list[list[str]]]:
        """A header, and a row for each figure that is known."""
        header = ["", *(EAR_NAMES if len(self.ears) == 2 else [self.canceller])]
        known = [name for name, value in self.summary.items() if value is not None]
        return header, [
            [FIGURES[name].label, *(FIGURES[name].format(ear[name]) for ear in self.ears)]
            for name in known
        ]

    def describe(self) -> dict[str, Any]:
        """The figures, and with the configuration all that it takes to repeat the run."""
        paths = self.paths
        return {
            "format": 1,
            **self.summary,
            "ears": self.ears,
            "canceller": self.canceller,
            "gain_db": self.config.forward.gain_db,
            "sound": self.source.name,
            "seconds": self.source.seconds,
            "level_dbfs": self.source.level_dbfs,
            "scaled_db": self.source.scaled_db,
            "paths": [
                {
                    "path": name,
                    "at_s": paths.starts_s[index],
                    "glide_s": paths.glides_s[index],
                    "stable_gain_db": paths.stable_gain_db(index),
                }
                for index, name in enumerate(paths.names)
            ],
            "changes": [change._asdict() for change in self.changes],
            "scene": self.scene.model_dump() | {"excerpt_s": self.excerpt_s},
            "failed": self.failed,
            "notes": self.notes,
        }

    def _signal(self, name: str) -> Samples:
        if name in self.signals:
            return _mono_if_one(self.signals[name])
        if not self.folder:
            raise OtoloopError("This run was told not to keep its signals.")
        return _mono_if_one(read_sound(self.folder / f"{name}.wav")[0])

    @property
    def _verdict(self) -> str:
        if not self.found:
            return ""
        over_db, gain_db, at_limit = self.found
        if self.config.fitting:
            spare_db = gain_db - self.config.forward.gain_db
            bears = (
                f"has {spare_db:.1f} dB to spare"
                if spare_db >= 0
                else f"needs {-spare_db:.1f} dB less"
            )
            where = f"The fitting {bears}"
        else:
            where = f"That is {gain_db:.1f} dB in all"
        return (
            f"Usable gain: {'at least ' * at_limit}{over_db:g} dB more than the worst path bears"
            f" with no canceller. {where}. "
        )


def _mono_if_one(values: Values) -> Values:
    return values[:, 0] if values.shape[1] == 1 else values
