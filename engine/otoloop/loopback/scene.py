"""The conditions of a loopback run, other than its sound, its paths and the aid's configuration."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from otoloop.acoustics.saturation import Saturation
from otoloop.metrics.scores import named
from otoloop.settings import Settings

LONGEST_S = 24 * 3600
ROUND_TRIP_MS = 2

Seconds = Annotated[float, Field(ge=0, le=LONGEST_S)]
Thresholds = Annotated[
    dict[Annotated[float, Field(ge=20, le=20_000)], Annotated[float, Field(ge=-20, le=120)]],
    Field(min_length=1),
]


class Search(Settings):
    howl_ms: float = Field(40, ge=0, description="Howl allowed after the first 2 s, in ms.")
    level_error_db: float = Field(
        1, gt=0, description="Mean level error allowed, in dB, so that the gain is delivered."
    )
    step_db: float = Field(1, ge=0.1, le=10, description="Resolution of the search, in dB.")


def _as_section(search: Any) -> Any:
    return {"true": {}, "false": None}.get(str(search).lower(), search)


SearchOrNot = Annotated[Search | None, BeforeValidator(_as_section)]


class Scene(Saturation):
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
    noise_db: Annotated[float, Field(ge=-160, le=40)] | None = Field(
        None, description="White microphone noise, in dB relative to the sound."
    )
    seed: int = Field(0, ge=0, description="Seed of the noise.")
    find_gain: SearchOrNot = Field(
        None, description="Find the highest usable gain: true, or the keys of the search."
    )
    scores: Annotated[tuple[str, ...], BeforeValidator(lambda names: named(names or ()))] = Field(
        (), description="Scores for the listener: haspi, hasqi, stoi, estoi, or all."
    )
    hasqi: bool = Field(False, description="Score HASQI against the aid with no feedback.")
    audiogram: dict[Literal["left", "right"], Thresholds] | None = Field(
        None, description="Each ear's dB HL by Hz, for the scores; by default the fitting's."
    )
    excerpt_s: tuple[Seconds, Seconds] | None = Field(
        None,
        description="Start and end of what is scored and played, in s. By default, 5 s"
        " from 2 s before the first change of path, or else the last 5 s.",
    )
