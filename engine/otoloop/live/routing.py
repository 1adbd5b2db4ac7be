"""A configuration put on a device: the ears' channels, and the limits that protect them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from otoloop.config import Config
from otoloop.errors import OtoloopError
from otoloop.live.conversion import conversion_delay_ms
from otoloop.live.portaudio import Device
from otoloop.live.rig import EarCalibration
from otoloop.units import from_db

OVERSHOOT_DB = 1.5  # left free under the last clamp, for peaks between the engine's samples
PROBE_BELOW_CEILING_DB = 20
LOUDEST_PROBE_DB_SPL = 70


@dataclass(frozen=True)
class Ear:
    input_channel: int
    output_channel: int
    calibration: EarCalibration | None
    # Two calibrated ears are made alike by turning down the more sensitive parts.
    input_trim_db: float = 0
    output_trim_db: float = 0


@dataclass(frozen=True)
class Routing:
    device: Device
    config: Config  # as the engine runs it, between the converters
    ears: tuple[Ear, ...]
    ceiling_dbfs: float
    probe_dbfs: float
    conversion_ms: float

    @property
    def calibrated(self) -> bool:
        return self.ears[0].calibration is not None

    @property
    def ceiling_db_spl(self) -> float | None:
        full_scale = self.config.calibration.receiver_db_spl
        return self.ceiling_dbfs + full_scale if self.calibrated else None

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    @property
    def stream_channels(self) -> tuple[int, int]:
        """Whole pairs. ALSA averages a pair of inputs into a lone one, and some hosts copy an odd
        last output to its neighbour, which would be the other ear."""
        inputs = max(ear.input_channel for ear in self.ears)
        outputs = max(ear.output_channel for ear in self.ears)
        return (
            min(inputs + inputs % 2, self.device.input.inputs),
            min(outputs + outputs % 2, self.device.output.outputs),
        )

    def channel_settings(self) -> dict[str, Any]:
        """Its part of `oto_live_settings`."""
        return {
            "input_channels": self.stream_channels[0],
            "output_channels": self.stream_channels[1],
            "inputs": [ear.input_channel - 1 for ear in self.ears],
            "outputs": [ear.output_channel - 1 for ear in self.ears],
            "input_trims": [from_db(ear.input_trim_db) for ear in self.ears],
            "output_trims": [from_db(ear.output_trim_db) for ear in self.ears],
            "ceiling": np.nextafter(np.float32(from_db(self.ceiling_dbfs)), np.float32(0)),
        }

    def describe(self, block_frames: int) -> str:
        device = self.device
        limit = (
            f"Calibrated: peaks are limited to {self.ceiling_db_spl:.0f} dB SPL, and the level"
            f" over a minute to {device.rig.sustained_db_spl:g}."
            if self.calibrated
            else f"Not calibrated: peaks are limited to {self.ceiling_dbfs:g} dBFS."
        )
        stream = f"{device.rate_hz} Hz, blocks of {block_frames}"
        return f"{device.name} ({device.host_api}), {stream}. {limit}"


def route(config: Config, device: Device) -> Routing:
    """A configuration can lower the rig's limits, and never raise them."""
    rig = device.rig
    inputs = _channels(config, rig.input_channels, device.input.inputs, "input")
    outputs = _channels(config, rig.output_channels, device.output.outputs, "output")
    ears = tuple(Ear(i, o, None) for i, o in zip(inputs, outputs, strict=True))
    overrides: dict[str, Any] = {"guard.enabled": True}
    ceiling_dbfs, probe_dbfs = rig.uncalibrated_ceiling_dbfs, 0.0

    if entries := _calibrations(device, ears):
        mic_db_spl = max(entry.mic_db_spl or 0 for entry in entries)
        receiver_db_spl = min(entry.receiver_db_spl or 0 for entry in entries)
        ears = tuple(
            Ear(
                entry.input_channel,
                entry.output_channel,
                entry,
                (entry.mic_db_spl or 0) - mic_db_spl,
                receiver_db_spl - (entry.receiver_db_spl or 0),
            )
            for entry in entries
        )
        ceiling_dbfs = rig.peak_db_spl - receiver_db_spl
        probe_dbfs = LOUDEST_PROBE_DB_SPL - receiver_db_spl
        sustained_dbfs = rig.sustained_db_spl - receiver_db_spl
        overrides["calibration"] = {"mic_db_spl": mic_db_spl, "receiver_db_spl": receiver_db_spl}
        overrides["limiter.sustained_dbfs"] = min(
            sustained_dbfs, config.limiter.sustained_dbfs or 0
        )
    elif config.fitting:
        raise OtoloopError(
            "A fitting is in dB SPL, and this rig is not calibrated. Run `otoloop calibrate"
            f' --device "{rig.device}" --rig my-rig.yaml` for each ear, and pass --rig my-rig.yaml.'
        )

    ceiling_dbfs = min(ceiling_dbfs, config.limiter.ceiling_dbfs)
    probe_dbfs = min(probe_dbfs, ceiling_dbfs - PROBE_BELOW_CEILING_DB)
    conversion_ms = conversion_delay_ms(config.rate_hz, device.rate_hz)
    overrides["limiter.ceiling_dbfs"] = ceiling_dbfs - (OVERSHOOT_DB if conversion_ms else 0)
    if config.forward.delay_ms != "auto":
        if config.forward.delay_ms < conversion_ms + 0.25:
            raise OtoloopError(
                f"forward.delay_ms cannot be {config.forward.delay_ms:g}: the limiter and rate"
                f" conversion alone take {conversion_ms + 0.25:.2f} ms."
            )
        overrides["forward.delay_ms"] = config.forward.delay_ms - conversion_ms
    return Routing(device, config.updated(overrides), ears, ceiling_dbfs, probe_dbfs, conversion_ms)


def _channels(
    config: Config, listed: tuple[int, ...] | None, available: int, kind: str
) -> tuple[int, ...]:
    channels = listed or (1, 2)[:available]
    if max(channels) > available:
        raise OtoloopError(f"There is no {kind} channel {max(channels)}: it has {available}.")
    if len(channels) < config.ears:
        raise OtoloopError(f"Two ears need two {kind} channels, but this rig has one.")
    only_right = config.fitting is not None and list(config.fitting.ears) == ["right"]
    return channels[-1:] if only_right else channels[: config.ears]


def _calibrations(device: Device, ears: tuple[Ear, ...]) -> list[EarCalibration]:
    """Each ear's, or none. Falling back to dBFS from a calibration could be far louder."""
    complete = {e.place: e for e in device.rig.calibration if e.mic_db_spl and e.receiver_db_spl}
    places = [(device.name, ear.input_channel, ear.output_channel) for ear in ears]
    for name, source, sink in places if complete else ():
        if (name, source, sink) not in complete:
            raise OtoloopError(
                f"The profile has no calibration for input {source} and output {sink} of '{name}',"
                " only for others. Run `otoloop calibrate` on them, or use another profile."
            )
    return [complete[place] for place in places if complete]
