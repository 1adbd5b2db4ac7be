"""The `fitting` and `calibration` sections of a configuration."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from otoloop.config.real_ear import Curve, Vent
from otoloop.settings import Settings

FREQUENCIES_HZ = (250, 500, 1000, 1500, 2000, 3000, 4000, 6000)
TARGET_LEVELS_DB_SPL = (50, 65, 80)
SIDES = ("left", "right")
LEAST_BAND_GAIN_DB, MAX_BAND_GAIN_DB = -40, 80
CLOSEST_HZ = 250  # the filter is too short to tell nearer bands apart


def _as_row(value: Any) -> Any:
    row = value if isinstance(value, list | tuple) else [value]
    return [str(item).lower() if isinstance(item, bool) else item for item in row]


Row = BeforeValidator(_as_row)  # one value stands for every band
Frequencies = Annotated[tuple[Annotated[float, Field(ge=200, le=20_000)], ...], Row]
Gains = Annotated[
    tuple[Annotated[float, Field(ge=LEAST_BAND_GAIN_DB, le=MAX_BAND_GAIN_DB)], ...], Row
]
Levels = Annotated[tuple[Annotated[float, Field(ge=0, le=140)], ...], Row]
Outputs = Annotated[tuple[Annotated[float, Field(ge=60, le=132)], ...], Row]
Ratios = Annotated[tuple[Annotated[float, Field(ge=1, le=100)], ...], Row]
Attacks = Annotated[tuple[Annotated[float, Field(ge=1, le=2000)], ...], Row]
Releases = Annotated[tuple[Annotated[float, Field(ge=10, le=5000)], ...], Row]


class Targets(Settings):
    signal: Literal["tone", "speech"] = Field(
        "tone", description="The input that the targets are for."
    )
    gain_50_db: Gains = Field(description="Prescribed gain for 50 dB SPL in each band, in dB.")
    gain_65_db: Gains = Field(description="Prescribed gain for 65 dB SPL in each band, in dB.")
    gain_80_db: Gains = Field(description="Prescribed gain for 80 dB SPL in each band, in dB.")
    vent: Vent = Field(None, description="The vent whose leak the bands' gains make up for.")

    @property
    def rows(self) -> tuple[tuple[float, ...], ...]:
        return self.gain_50_db, self.gain_65_db, self.gain_80_db


class Bands(Settings):
    """One ear's compressor. Each key takes a value for every band, or one value for all."""

    frequencies_hz: Frequencies = Field(
        FREQUENCIES_HZ, description="Centres of the 6 to 12 bands, rising, in Hz."
    )
    gain_db: Gains = Field((0,), description="Gain between the expansion knee and the knee, in dB.")
    knee_db_spl: Levels = Field(
        (45,), description="Band level at which compression starts, in dB SPL."
    )
    ratio: Ratios = Field((1,), description="Input dB for each output dB above the knee.")
    loud_knee_db_spl: Levels = Field(
        (140,), description="Band level at which loud_ratio starts, in dB SPL."
    )
    loud_ratio: Ratios = Field((1,), description="Input dB for each output dB above the loud knee.")
    expansion_knee_db_spl: Levels = Field(
        (20,), description="Band level below which gain falls, in dB SPL."
    )
    expansion_ratio: Ratios = Field(
        (1,), description="Output dB for each input dB below the expansion knee; 1 for none."
    )
    attack_ms: Attacks = Field((5,), description="ANSI S3.22 attack time, in ms.")
    release_ms: Releases = Field((100,), description="ANSI S3.22 release time, in ms.")
    max_output_db_spl: Outputs = Field(
        (100,), description="Most output in the band. The highest also limits the whole output."
    )
    targets: Targets | None = Field(
        None, description="What was prescribed, for `otoloop verify`. It does not change the sound."
    )
    thresholds_db_hl: Curve | None = Field(
        None, description="The audiogram, for the speech map. It does not change the sound."
    )
    insertion_gain: bool = Field(
        False,
        description="Let a measured rig add the open ear's gain, even where that is louder than"
        " the bare receiver. `otoloop fit` sets it.",
    )

    def each(self, key: str) -> tuple[float, ...]:
        """A key's value in every band."""
        row: tuple[float, ...] = getattr(self, key)
        return row * len(self.frequencies_hz) if len(row) == 1 else row

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        count = len(self.frequencies_hz)
        if not 6 <= count <= 12:
            raise ValueError(f"frequencies_hz needs 6 to 12 bands, not {count}.")
        for low, high in pairwise(self.frequencies_hz):
            if high - low < CLOSEST_HZ:
                raise ValueError(
                    f"frequencies_hz must rise by {CLOSEST_HZ} Hz or more from band to band,"
                    f" but {high:g} follows {low:g}."
                )
        for key, row in self:
            if isinstance(row, tuple) and len(row) not in (1, count):
                raise ValueError(f"{key} has {len(row)} values for {count} bands.")
        if self.targets and any(len(row) != count for row in self.targets.rows):
            raise ValueError(f"each row of targets needs {count} values, one for each band.")
        for lower, upper in pairwise(("expansion_knee_db_spl", "knee_db_spl", "loud_knee_db_spl")):
            if any(a > b for a, b in zip(self.each(lower), self.each(upper), strict=True)):
                raise ValueError(f"{lower} cannot be above {upper}.")
        return self


class Fitting(Settings):
    left: Bands | None = Field(None, description="The left ear's bands; null if it has no aid.")
    right: Bands | None = Field(None, description="The right ear's bands; null if it has no aid.")
    linked: bool = Field(
        False,
        description="Compress both ears by the louder one's level in each band, so that level"
        " differences between the ears survive.",
    )

    @property
    def ears(self) -> dict[str, Bands]:
        """The fitted ears by side, in the order of the engine's channels."""
        return {side: getattr(self, side) for side in SIDES if getattr(self, side)}

    @model_validator(mode="after")
    def _has_an_ear(self) -> Self:
        if not self.ears:
            raise ValueError("give left, right or both; for flat gain, set fitting to null.")
        if self.linked and len({bands.frequencies_hz for bands in self.ears.values()}) > 1:
            raise ValueError("to be linked, left and right need the same frequencies_hz.")
        return self


class AtEardrum(Settings):
    measured: bool = Field(True, description="Whether the receivers' responses are known.")
    margin_db: float = Field(
        0, ge=0, le=60, description="By which receiver_db_spl is overstated for the limits, in dB."
    )
    bare: tuple[Curve, ...] = Field(
        (Curve(frequencies_hz=(1000,), values_db=(0,)),),
        min_length=1,
        description="For each ear, what the receiver would add at the eardrum with no equaliser.",
    )


class Calibration(Settings):
    """At 115 dB, a tone at the default ceiling is 111 dB SPL, the US over-the-counter limit."""

    mic_db_spl: float = Field(
        115, ge=40, le=180, description="Level at the microphone of an input of RMS 1, in dB SPL."
    )
    receiver_db_spl: float = Field(
        115, ge=40, le=180, description="Level in the ear of an output of RMS 1, in dB SPL."
    )
    eardrum: AtEardrum | None = Field(
        None,
        description="Given, the output is the sound at a sealed ear's eardrum, as on a calibrated"
        " rig. With null, it is a sound for open ears or headphones.",
    )
