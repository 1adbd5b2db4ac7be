"""Every key of a configuration. The defaults are the `default` preset."""

from collections.abc import Mapping
from os import PathLike
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from otoloop.config.canceller import Canceller
from otoloop.config.fitting import SIDES, Calibration, Fitting
from otoloop.config.real_ear import RealEars
from otoloop.config.sources import read_source
from otoloop.config.steps import COMPRESSOR, PostStep, StageStep
from otoloop.errors import OtoloopError, nearest
from otoloop.settings import Settings, merged, validated

MAX_DELAY_MS = 100
MAX_GAIN_DB = 90
MAIN = "main"  # the program that the configuration itself is
LAYOUT = ("rate_hz", "ears", "microphones")


class Forward(Settings):
    gain_db: float = Field(
        10,
        ge=-60,
        le=MAX_GAIN_DB,
        description="Flat gain from microphone to receiver, in dB. With a fitting it is a volume"
        " control ahead of the compressor, and defaults to 0.",
    )
    delay_ms: Literal["auto"] | Annotated[float, Field(ge=0.25, le=MAX_DELAY_MS)] = Field(
        "auto",
        description="The engine's whole input-to-output delay, in ms. With auto it is padded"
        " until the loop is loop_ms long.",
    )
    loop_ms: float = Field(
        8,
        ge=0,
        le=MAX_DELAY_MS,
        description="Delay plus round trip that auto aims for, in ms. A longer loop tells feedback"
        " from sound better.",
    )


class Limiter(Settings):
    ceiling_dbfs: float = Field(
        -1, ge=-100, le=0, description="No output sample passes this peak level, in dBFS."
    )
    sustained_dbfs: Annotated[float, Field(ge=-120, le=0)] | None = Field(
        None, description="Limit on the RMS level of any minute, in dBFS; null for none."
    )

    def under(self, other: Limiter) -> Limiter:
        """The lower of each limit."""
        sustained = [x.sustained_dbfs for x in (self, other) if x.sustained_dbfs is not None]
        ceiling_dbfs = min(self.ceiling_dbfs, other.ceiling_dbfs)
        return Limiter(ceiling_dbfs=ceiling_dbfs, sustained_dbfs=min(sustained, default=None))


class Guard(Settings):
    enabled: bool = Field(
        True,
        description="Lower the gain when the output howls or stays at the ceiling. Live mode"
        " always does.",
    )


class Config(Settings):
    format: int = Field(1, ge=1, le=1, description="Version of this file format.")
    rate_hz: int = Field(16_000, ge=8_000, le=96_000, description="Processing rate, in Hz.")
    ears: int = Field(1, ge=1, le=2, description="Number of ears. With two, left comes first.")
    microphones: int = Field(1, ge=1, le=3, description="Microphones of each ear, front first.")
    vector: Literal["auto", "avx512", "avx2", "neon", "portable"] = Field(
        "auto", description="Vector instructions to use. With auto, the fastest that there are."
    )
    forward: Forward = Field(default_factory=Forward, description="Gain and delay.")
    stages: tuple[StageStep, ...] = Field(
        (),
        max_length=15,
        description="The chain, in order. A fitting acts where `compressor` stands, or else last.",
    )
    fitting: Fitting | None = Field(
        None, description="Multiband compression, as `otoloop fit` writes it; null for flat gain."
    )
    calibration: Calibration = Field(
        default_factory=Calibration,
        description="Ties a fitting's dB SPL to digital levels. Live mode takes it from the rig.",
    )
    real_ear: RealEars = Field(
        default_factory=RealEars, description="The listener's own ears, and any vent."
    )
    canceller: Canceller = Field(default_factory=Canceller, description="The feedback canceller.")
    limiter: Limiter = Field(default_factory=Limiter, description="The last stage, always on.")
    guard: Guard = Field(default_factory=Guard, description="The howl guard.")
    post: tuple[PostStep, ...] = Field(
        (), description="Post-processors for what loopback and live mode record, in order."
    )

    programs: dict[str, dict[str, Any]] = Field(
        {},
        max_length=32,
        description="Other configurations to switch to, by name: each a preset, a file or keys.",
    )

    @field_validator("stages", mode="before")
    @classmethod
    def _one_or_none(cls, stages: Any) -> Any:
        return () if stages is None else [stages] if isinstance(stages, str | dict) else stages

    @field_validator("programs", mode="before")
    @classmethod
    def _read_programs(cls, programs: Any) -> Any:
        """They are kept as data, so that a saved configuration holds them whole."""

        def as_data(program: Any) -> Any:
            if isinstance(program, Config):
                return program.model_dump(mode="json", exclude_unset=True)
            return read_source(program) if isinstance(program, str | PathLike) else program

        if not isinstance(programs, Mapping):
            return programs or {}
        return {str(name): as_data(item) for name, item in programs.items() if item is not None}

    @model_validator(mode="after")
    def _follow_the_fitting(self) -> Self:
        """A fitting brings its own defaults. They stay unset, so that they follow it if changed."""
        if self.fitting is None:
            return self
        fitted = self.fitting.ears
        if "ears" in self.model_fields_set and self.ears != len(fitted):
            fix = (
                "To use one ear, set fitting.right or fitting.left to null."
                if self.ears == 1
                else "Fit both ears, or set ears to 1."
            )
            raise ValueError(f"ears is {self.ears}, but the fitting has {len(fitted)}. {fix}")
        highest_hz = max(bands.frequencies_hz[-1] for bands in fitted.values())
        if highest_hz > 0.45 * self.rate_hz:
            raise ValueError(
                f"The fitting's band at {highest_hz:g} Hz needs a rate_hz of at least"
                f" {highest_hz / 0.45:.0f}, not {self.rate_hz}."
            )
        vars(self)["ears"] = len(fitted)
        if "gain_db" not in self.forward.model_fields_set:
            vars(self)["forward"] = self.forward.model_copy(update={"gain_db": 0.0})
        return self

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if sum(step.stage == COMPRESSOR for step in self.stages) > 1:
            raise ValueError("stages: the compressor can have only one place.")
        if len({name.lower() for name in (MAIN, *self.programs)}) <= len(self.programs):
            raise ValueError(f"programs: each needs a name of its own, and '{MAIN}' is taken.")
        programs: list[Config] = [self, *map(self.program, self.programs)]
        if len({tuple(each.fitting.ears) for each in programs if each.fitting}) > 1:
            raise ValueError("programs: one is fitted to the left ear, and one to the right.")
        given = {each.real_ear for each in programs if each.real_ear.given}
        if len(given) > 1:
            raise ValueError("programs: their real_ear differs, but all play into the same ears.")
        if given:
            vars(self)["real_ear"] = given.pop()
            self.model_fields_set.add("real_ear")
        return self

    @property
    def channels(self) -> int:
        """Microphones in all: the left ear's, front first, then the right's."""
        return self.ears * self.microphones

    @property
    def fitted(self) -> bool:
        """Whether it or any of its programs has a fitting."""
        return bool(self.fitting) or any(self.program(name).fitting for name in self.programs)

    @property
    def sides(self) -> tuple[str, ...]:
        """Of the engine's ears. A lone one is the left, unless a program fits the right."""
        programs = (self,) if self.fitting else map(self.program, self.programs)
        return next((tuple(p.fitting.ears) for p in programs if p.fitting), SIDES[: self.ears])

    @property
    def chain(self) -> dict[str, StageStep]:
        """The stages that run, by name. A second one of a name is NAME-2."""
        steps = list(self.stages)
        if all(step.stage != COMPRESSOR for step in steps):
            steps.append(StageStep(stage=COMPRESSOR))
        named = {COMPRESSOR: StageStep(stage=COMPRESSOR)}  # no other may take its name
        for step in steps:
            if step.stage == COMPRESSOR:
                del named[COMPRESSOR]
                named[COMPRESSOR] = step
            else:
                names = (step.label, *(f"{step.label}-{n}" for n in range(2, len(steps) + 2)))
                named[next(name for name in names if name not in named)] = step
        return {name: step for name, step in named.items() if self.fitting or name != COMPRESSOR}

    def program(self, name: str) -> Config:
        """As it runs: on this configuration's layout, with its delay, and under its limits."""
        if name == MAIN:
            return self.model_copy(update={"programs": {}}) if self.programs else self
        if name not in self.programs:
            hint = nearest(name, [MAIN, *self.programs])
            raise OtoloopError(f"There is no program '{name}'. {hint}")
        where, main = f"programs.{name}", self.model_dump(exclude_unset=True, exclude={"programs"})
        own = merged({}, self.programs[name])
        if own.get("like") == MAIN:
            own = merged(main, {key: value for key, value in own.items() if key != "like"})
        if own.get("programs"):
            raise OtoloopError(f"{where} has programs of its own. List them beside it.")
        for key in LAYOUT:
            if own.get(key, value := getattr(self, key)) != value:
                raise OtoloopError(f"{where} sets {key} to {own[key]}, but all must have {value}.")
        shared = {key: getattr(self, key) for key in (*LAYOUT, "vector")} | {
            "forward.delay_ms": self.forward.delay_ms,
            "forward.loop_ms": self.forward.loop_ms,
            "guard.enabled": self.guard.enabled,
        }
        if "calibration" in main:
            shared["calibration"] = self.calibration.model_dump()
        config = validated(Config, merged(own, shared), where)
        real_ear = config.real_ear if config.real_ear.given else self.real_ear
        limiter = config.limiter.under(self.limiter)
        return config.model_copy(update={"limiter": limiter, "real_ear": real_ear})

    def updated(self, overrides: Mapping[str, Any]) -> Config:
        """A checked copy with dotted `overrides` laid over it."""
        return validated(Config, merged(self.model_dump(exclude_unset=True), overrides))

    def samples(self, duration_ms: float) -> int:
        return round(duration_ms * self.rate_hz / 1000)
