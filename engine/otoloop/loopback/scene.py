"""The conditions of a loopback run, other than its sound, its paths and the aid's configuration."""

from typing import Annotated, Literal

from pydantic import Field

from otoloop.settings import Settings

LONGEST_S = 24 * 3600
ROUND_TRIP_MS = 2

Seconds = Annotated[float, Field(ge=0, le=LONGEST_S)]


class Scene(Settings):
    seconds: Annotated[float, Field(ge=0.01, le=LONGEST_S)] | None = Field(
        None, description="Cut or repeat the sound to this length, in s."
    )
    level: Literal["auto", "keep"] | Annotated[float, Field(ge=-160, le=20)] = Field(
        "auto",
        description="The sound's RMS level at the microphone, in dBFS. With auto, it is lowered"
        " only if the gain would drive it into the limiter.",
    )
    over_db: Annotated[float, Field(ge=-100, le=100)] | None = Field(
        None, description="Set the gain this far above the first path's stable gain, in dB."
    )
    round_trip: Annotated[int, Field(ge=1, le=96_000)] | None = Field(
        None, description="Samples from the engine's output to the path; 2 ms by default."
    )
    round_trip_error: int = Field(
        0,
        ge=-1000,
        le=1000,
        description="Samples to add to the round trip that the engine is told.",
    )
    saturation_dbfs: Annotated[float, Field(ge=-100, le=40)] | None = Field(
        None, description="The peak level at which the receiver saturates softly, in dBFS."
    )
    noise_db: Annotated[float, Field(ge=-160, le=40)] | None = Field(
        None, description="White microphone noise, in dB relative to the sound."
    )
    seed: int = Field(0, ge=0, description="Seed of the noise.")
    hasqi: bool = Field(False, description="Score the excerpt with HASQI. Needs pyclarity.")
    excerpt_s: tuple[Seconds, Seconds] | None = Field(
        None,
        description="Start and end of what HASQI scores and reports play, in s. By default, 5 s"
        " from 2 s before the first change of path, or else the last 5 s.",
    )
