"""What a loopback run gives, and the files that it is saved as."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otoloop.config import Config
from otoloop.core.engine import Engine
from otoloop.errors import OtoloopError
from otoloop.loopback.figures import FIGURES, NEED_SOUND, Figures, level_notes, sum_up, worse_of
from otoloop.loopback.scene import Scene
from otoloop.loopback.schedule import Change, PathSchedule
from otoloop.loopback.source import Source
from otoloop.metrics.feedback import Values, howl_threshold_db
from otoloop.metrics.hasqi import SHORTEST_S, hasqi
from otoloop.sound import Samples, read_sound

EAR_NAMES = ("left", "right")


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
    excerpt: dict[str, Samples]  # "heard" and "ideal", as [sample, ear]
    excerpt_s: tuple[float, float]
    folder: Path | None = None
    files: list[Path] = field(default_factory=list)

    def __post_init__(self) -> None:
        allowed_dbfs = self.frames["ideal_dbfs"] + self.frames["sustained_db"]
        howling = self.frames["receiver_dbfs"] > howl_threshold_db(allowed_dbfs)
        self.frames["howling"] = howling.astype(np.float32)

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
        return [*self.engine_notes, *self.source.notes, *paths, *taken]

    @property
    def headline(self) -> str:
        aid = (
            "a fitting" if self.config.fitting else f"{self.config.forward.gain_db:.1f} dB of gain"
        )
        return (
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
    def times_s(self) -> NDArray[np.float64]:
        return np.arange(len(self.frames["howling"]), dtype=np.float64) * self.frame_s

    @property
    def curves(self) -> dict[str, Values]:
        return {name: _mono_if_one(curve) for name, curve in self.frames.items()}

    @cached_property
    def unscored(self) -> list[Figures]:
        """Each ear's figures but for HASQI, which is slow."""
        by_ear = ({n: c[:, ear] for n, c in self.frames.items()} for ear in range(self.config.ears))
        return [
            sum_up(curves, self.frame_s, self.paths.starts_s)
            | dict.fromkeys(NEED_SOUND if silent else ())
            for curves, silent in zip(by_ear, self.source.silent_ears, strict=True)
        ]

    @cached_property
    def ears(self) -> list[Figures]:
        return [figures | {"hasqi": self._hasqi(ear)} for ear, figures in enumerate(self.unscored)]

    @property
    def summary(self) -> Figures:
        """With two ears, the worse of each figure."""
        return worse_of(self.ears)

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

    def _hasqi(self, ear: int) -> float | None:
        ideal, heard = self.excerpt["ideal"][:, ear], self.excerpt["heard"][:, ear]
        rate_hz = self.config.rate_hz
        can_score = len(ideal) >= SHORTEST_S * rate_hz and ideal.std() > 0
        return hasqi(ideal, heard, rate_hz) if self.scene.hasqi and can_score else None


def _mono_if_one(values: Values) -> Values:
    return values[:, 0] if values.shape[1] == 1 else values
