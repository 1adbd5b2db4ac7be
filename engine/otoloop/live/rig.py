"""Rig profiles: the hardware that the aid runs on."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field, field_validator

from otoloop import devices
from otoloop.files import PathLike, read_text, write_text
from otoloop.settings import Settings, merged, named_file, parse_yaml, read_yaml, validated

Channel = Annotated[int, Field(ge=1, le=256)]
Channels = Annotated[tuple[Channel, ...], Field(min_length=1, max_length=2)]
FullScale = Annotated[float, Field(ge=40, le=180)]


class EarCalibration(Settings):
    """It holds only for the device and channels that it names, with the knobs left alone."""

    device: str = Field(description="The device that was calibrated.")
    input_channel: Channel = Field(1, description="The microphone's channel, from 1.")
    output_channel: Channel = Field(1, description="The receiver's channel, from 1.")
    mic_db_spl: FullScale | None = Field(
        None, description="Level at the microphone of an input of RMS 1, in dB SPL."
    )
    receiver_db_spl: FullScale | None = Field(
        None, description="Level in the ear of an output of RMS 1, in dB SPL."
    )
    probe_return_db: float | None = Field(
        None, ge=-300, le=60, description="How loudly the start-up probe came back, in dB."
    )

    @property
    def place(self) -> tuple[str, int, int]:
        return self.device, self.input_channel, self.output_channel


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
        None, description="The device's rate, in Hz; null for its own."
    )
    block_frames: Annotated[int, Field(ge=8, le=8192)] | None = Field(
        None, description="Frames in a block; null for the host's own, which may vary."
    )
    latency_ms: Annotated[float, Field(gt=0, le=200)] | None = Field(
        None, description="Buffering to ask for each way, in ms; null for the host's low setting."
    )
    input_channels: Channels | None = Field(
        None, description="The microphones' channels, from 1, left first; null for 1 and 2."
    )
    output_channels: Channels | None = Field(
        None, description="The receivers' channels, from 1, left first; null for 1 and 2."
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
    calibration: tuple[EarCalibration, ...] = Field(
        (), description="One entry an ear, as `otoloop calibrate` writes them."
    )

    @field_validator("input_channels", "output_channels", mode="before")
    @classmethod
    def _one_or_two(cls, channels: Any) -> Any:
        if isinstance(channels, str):
            return [part for part in re.split(r"[,;\s]+", channels) if part]
        return [channels] if type(channels) is int else channels

    @field_validator("input_channels", "output_channels")
    @classmethod
    def _distinct(cls, channels: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if channels and len(set(channels)) < len(channels):
            raise ValueError("each ear needs a channel of its own.")
        return channels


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


def store_calibration(file: Path, rig: Rig, entry: EarCalibration) -> None:
    """Put the entry in the profile, keeping its comments. A missing profile is made from `rig`."""
    if file.exists():
        text = re.sub(r"(?m)^calibration:.*\n?(?:(?:[ \t-].*)?\n|[ \t-].*)*", "", read_text(file))
    else:
        text = _to_yaml({"format": 1} | rig.model_dump(mode="json", exclude_defaults=True))
    entries = [*(other for other in rig.calibration if other.place != entry.place), entry]
    text = text.rstrip() + "\n" + _to_yaml({"calibration": [e.model_dump() for e in entries]})
    validated(Rig, parse_yaml(text, file), file)
    write_text(file, text)


def _to_yaml(data: object) -> str:
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
