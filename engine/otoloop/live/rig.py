"""Rig profiles: the hardware that the aid runs on."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import Field, field_validator

from otoloop import devices
from otoloop.files import PathLike
from otoloop.live.calibration import Channel, ChannelCalibration
from otoloop.settings import Settings, merged, named_file, read_yaml, validated

MOST_MICROPHONES = 3  # of one ear
EarInputs = tuple[tuple[int, ...], ...]


class Earpiece(NamedTuple):
    inputs: tuple[int, ...]  # front first
    output: int


class Rig(Settings):
    format: int = Field(1, ge=1, le=1, description="Version of this file format.")
    device: str | None = Field(
        None, description="The device's name, or a part of it that no other device has."
    )
    output_device: str | None = Field(None, description="The receiver's device, if it is another.")
    host_api: str | None = Field(
        None, description="Such as ALSA, JACK, Core Audio, WASAPI or ASIO; null for the quickest."
    )
    rate_hz: Annotated[int, Field(ge=8_000, le=384_000)] | None = Field(
        None, description="The device's rate, in Hz; null to choose one."
    )
    block_frames: Annotated[int, Field(ge=8, le=8192)] | None = Field(
        None, description="Frames in a block; null for what suits the delay budget."
    )
    latency_ms: Annotated[float, Field(gt=0, le=200)] | None = Field(
        None, description="Buffering to ask for each way, in ms; null to go by the block."
    )
    input_channels: tuple[Channel | tuple[Channel, ...], ...] | None = Field(
        None,
        description="The microphones' channels, from 1: left before right, front before rear, or"
        " a list for each ear; null for 1, 2 and so on.",
    )
    output_channels: Annotated[tuple[Channel, ...], Field(min_length=1, max_length=2)] | None = (
        Field(None, description="The receivers' channels, from 1, left first; null for 1 and 2.")
    )
    uncalibrated_ceiling_dbfs: float = Field(
        -20, ge=-80, le=-1, description="Peak limit until the rig is calibrated, in dBFS."
    )
    peak_db_spl: float = Field(
        100, ge=60, le=120, description="Peak limit of a calibrated rig, in dB SPL."
    )
    sustained_db_spl: float = Field(
        85, ge=50, le=100, description="Its limit on the level of any minute, in dB SPL."
    )
    calibration: tuple[ChannelCalibration, ...] = Field(
        (), description="One entry a microphone, as `otoloop calibrate` writes them."
    )

    @field_validator("input_channels", "output_channels", mode="before")
    @classmethod
    def _as_list(cls, channels: Any) -> Any:
        if isinstance(channels, str):
            return [part for part in re.split(r"[,;\s]+", channels) if part]
        return [channels] if type(channels) is int else channels

    @field_validator("input_channels", "output_channels")
    @classmethod
    def _fit_the_ears(cls, channels: Any) -> Any:
        if channels is not None:
            ears = _by_ear(channels, 1)
            if not (1 <= len(ears) <= 2 and all(1 <= len(e) <= MOST_MICROPHONES for e in ears)):
                raise ValueError("list one or two ears, each with one to three microphones.")
            if len({channel for ear in ears for channel in ear}) < sum(map(len, ears)):
                raise ValueError("a channel is listed twice, but each part needs its own.")
        return channels

    def ear_inputs(self, microphones: int, available: int = 256) -> EarInputs:
        """Each ear's channels, for a configuration with this many `microphones` an ear."""
        if self.input_channels:
            return _by_ear(self.input_channels, microphones)
        channels = tuple(range(1, min(2 * microphones, available) + 1))
        left, right = channels[:microphones], channels[microphones:]
        return (left, right) if len(right) == microphones else (left,)

    def ear_outputs(self, available: int = 2) -> tuple[int, ...]:
        return self.output_channels or (1, 2)[:available]

    def earpieces(self) -> list[Earpiece]:
        """With no configuration to go by, two inputs are one ear's if there is one output."""
        outputs = self.ear_outputs()
        inputs = self.ear_inputs(2 if self.input_channels and len(outputs) == 1 else 1)
        return [Earpiece(*ear) for ear in zip(inputs, outputs, strict=False)]

    def one_ear(self, index: int) -> Rig:
        inputs, output = self.earpieces()[index]
        return self.model_copy(update={"input_channels": (inputs,), "output_channels": (output,)})


def _by_ear(channels: tuple[int | tuple[int, ...], ...], microphones: int) -> EarInputs:
    """A plain list of four or six is two ears', and one of three is one ear's. Two: either."""
    plain = tuple(channel for channel in channels if isinstance(channel, int))
    if len(plain) < len(channels):
        return tuple((ear,) if isinstance(ear, int) else ear for ear in channels)
    if len(plain) % 2 or (len(plain) == 2 and microphones > 1):
        return (plain,)
    return plain[: len(plain) // 2], plain[len(plain) // 2 :]


def load_rig(
    name_or_file: PathLike | Rig | None = None, overrides: Mapping[str, Any] | None = None
) -> Rig:
    """A shipped profile, a YAML file or the defaults, with the overrides that are not None."""
    given = {key: value for key, value in (overrides or {}).items() if value is not None}
    if name_or_file is None:
        return validated(Rig, given)
    if isinstance(name_or_file, Rig):
        rig = name_or_file
    else:
        data = read_yaml(named_file(name_or_file, devices, "rig profile"))
        rig = validated(Rig, data, name_or_file)
    return validated(Rig, merged(rig.model_dump(exclude_unset=True), given))
