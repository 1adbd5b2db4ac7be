"""A configuration put on a device: its channels, and the limits that protect the ears."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from otoloop.config import Config
from otoloop.config.fitting import AtEardrum, Calibration
from otoloop.eardrum.ear import Ear, Floats
from otoloop.eardrum.equaliser import LOUD_CASE_DB, Equaliser
from otoloop.errors import OtoloopError
from otoloop.live.calibration import ChannelCalibration
from otoloop.live.conversion import conversion_delay_ms
from otoloop.live.portaudio import Device
from otoloop.live.rig import Earpiece
from otoloop.settings import validated
from otoloop.stages.compressor.headroom import undercut_notes
from otoloop.units import from_db

OVERSHOOT_DB = 1.5  # left free under the last clamp, for peaks between the engine's samples
PROBE_BELOW_CEILING_DB = 20
LOUDEST_PROBE_DB_SPL = 70
UNMEASURED = (
    f"A receiver's response is not known, so the limits allow for resonances of {LOUD_CASE_DB} dB,"
    " and a fitting may fall 8 dB short near 3 kHz. `otoloop calibrate` takes it with"
    " --reference-input or --response."
)
LIMITS_ADVICE = (
    "The rig's peak_db_spl and sustained_db_spl set them, unless the configuration's limiter is"
    " lower."
)


@dataclass(frozen=True)
class Port:
    """A microphone or a receiver. Calibrated ones are made alike, by turning down the more
    sensitive."""

    channel: int  # the device's, from 1
    calibration: ChannelCalibration | None = None
    trim_db: float = 0
    equaliser: Equaliser | None = None

    @property
    def taps(self) -> Floats:
        return self.equaliser.taps if self.equaliser else np.ones(1)


@dataclass(frozen=True)
class Routing:
    device: Device
    config: Config  # as the engine runs it, between the converters
    microphones: tuple[Port, ...]  # in the order of the engine's channels
    receivers: tuple[Port, ...]
    calibration: Calibration | None
    ceiling_dbfs: float
    conversion_ms: float
    notes: tuple[str, ...] = ()

    @property
    def calibrated(self) -> bool:
        return self.calibration is not None

    @property
    def ceiling_db_spl(self) -> float | None:
        return self.ceiling_dbfs + self._receiver_db_spl if self.calibrated else None

    @property
    def probe_dbfs(self) -> float:
        loudest_dbfs = 0.0
        if self.calibration and self.calibration.eardrum:
            margin_db = self.calibration.eardrum.margin_db
            loudest_dbfs = LOUDEST_PROBE_DB_SPL + margin_db - self._receiver_db_spl
        return min(loudest_dbfs, self.ceiling_dbfs - PROBE_BELOW_CEILING_DB)

    @property
    def stream_channels(self) -> tuple[int, int]:
        """Whole pairs. ALSA averages a pair of inputs into a lone one, and some hosts copy an odd
        last output to its neighbour, which would be the other ear."""
        inputs = max(port.channel for port in self.microphones)
        outputs = max(port.channel for port in self.receivers)
        return (
            min(inputs + inputs % 2, self.device.input.inputs),
            min(outputs + outputs % 2, self.device.output.outputs),
        )

    def channel_settings(self) -> dict[str, Any]:
        """Its part of `oto_live_settings`."""
        return {
            "channels": len(self.microphones),
            "input_channels": self.stream_channels[0],
            "output_channels": self.stream_channels[1],
            "inputs": [port.channel - 1 for port in self.microphones],
            "outputs": [port.channel - 1 for port in self.receivers],
            "input_trims": [from_db(port.trim_db) for port in self.microphones],
            "output_trims": [from_db(port.trim_db) for port in self.receivers],
            "ceiling": np.nextafter(np.float32(from_db(self.ceiling_dbfs)), np.float32(0)),
        }

    def limited(self, config: Config) -> Config:
        """A configuration under the rig's calibration and limits, which its programs inherit. It
        can lower those limits, and never raise them."""
        overrides: dict[str, Any] = {"guard.enabled": True}
        if config.fitted:
            self._check_fitting()
        ceiling_dbfs = min(self.ceiling_dbfs, config.limiter.ceiling_dbfs)
        is_filtered = self.conversion_ms > 0 or any(len(port.taps) > 1 for port in self.receivers)
        overrides["limiter.ceiling_dbfs"] = ceiling_dbfs - OVERSHOOT_DB * is_filtered
        if self.calibration:
            sustained_dbfs = self.device.rig.sustained_db_spl - self._receiver_db_spl
            overrides["calibration"] = self.calibration.model_dump()
            overrides["limiter.sustained_dbfs"] = min(
                sustained_dbfs, config.limiter.sustained_dbfs or 0
            )
        if config.forward.delay_ms != "auto":
            if config.forward.delay_ms < self.conversion_ms + 0.25:
                raise OtoloopError(
                    f"forward.delay_ms cannot be {config.forward.delay_ms:g}: the limiter and rate"
                    f" conversion alone take {self.conversion_ms + 0.25:.2f} ms."
                )
            overrides["forward.delay_ms"] = config.forward.delay_ms - self.conversion_ms
        return config.updated(overrides)

    def describe(self, period_frames: int) -> str:
        device = self.device
        limit = (
            f"Calibrated: peaks at the eardrum are limited to {self.ceiling_db_spl:.0f} dB SPL, and"
            f" the level over a minute to {device.rig.sustained_db_spl:g}."
            if self.calibrated
            else f"Not calibrated: peaks are limited to {self.ceiling_dbfs:g} dBFS."
        )
        stream = f"{device.rate_hz} Hz, blocks of {period_frames}"
        return f"{device.name} ({device.host_api}), {stream}. {limit}"

    @property
    def _receiver_db_spl(self) -> float:
        assert self.calibration
        return self.calibration.receiver_db_spl

    def _check_fitting(self) -> None:
        if not self.calibrated:
            raise OtoloopError(
                "A fitting is in dB SPL, and this rig is not calibrated. Run `otoloop calibrate"
                f' --device "{self.device.rig.device}" --rig my-rig.yaml` for each ear, and pass'
                " --rig my-rig.yaml."
            )
        for port in self.microphones:
            if port.calibration and port.calibration.mic_in_doubt:
                raise OtoloopError(
                    f"A fitting's gain would rest on one reading of input {port.channel}, at a"
                    " level other than 94 dB SPL. Confirm it: run `otoloop calibrate"
                    " --calibrator-db-spl` again, with a tone at another level."
                )


def route(config: Config, device: Device) -> Routing:
    earpieces = _earpieces(config, device)
    routing = Routing(
        device,
        config,
        tuple(Port(channel) for earpiece in earpieces for channel in earpiece.inputs),
        tuple(Port(earpiece.output) for earpiece in earpieces),
        None,
        min(device.rig.uncalibrated_ceiling_dbfs, config.limiter.ceiling_dbfs),
        conversion_delay_ms(config.rate_hz, device.rate_hz),
    )
    if entries := _calibrations(device, earpieces):
        routing = _calibrated(routing, entries)
    config = routing.limited(config)
    return replace(
        routing, config=config, notes=(*routing.notes, *undercut_notes(config, LIMITS_ADVICE))
    )


def _earpieces(config: Config, device: Device) -> list[Earpiece]:
    rig, wanted = device.rig, config.microphones
    inputs = rig.ear_inputs(wanted, device.input.inputs)
    outputs = rig.ear_outputs(device.output.outputs)
    for kind, highest, available in (
        ("input", max(map(max, inputs)), device.input.inputs),
        ("output", max(outputs), device.output.outputs),
    ):
        if highest > available:
            raise OtoloopError(f"There is no {kind} channel {highest}: it has {available}.")
    if len(outputs) < config.ears:
        raise OtoloopError("Two ears need two output channels, but this rig has one.")
    ears = slice(-1, None) if config.sides == ("right",) else slice(config.ears)
    if len(inputs) < config.ears or min(map(len, inputs[ears])) < wanted:
        raise OtoloopError(
            f"This configuration needs {wanted} input channel{'s' * (wanted > 1)} for"
            f" {('one ear', 'each of two ears')[config.ears - 1]}, but the rig has"
            f" {' and '.join(str(list(ear)) for ear in inputs)}. Check `microphones` and --inputs."
        )
    return [Earpiece(i[:wanted], o) for i, o in zip(inputs[ears], outputs[ears], strict=True)]


def _calibrations(device: Device, earpieces: list[Earpiece]) -> list[ChannelCalibration]:
    """Each microphone's, or none. Falling back to dBFS from a calibration could be far louder."""
    stored = {entry.place: entry for entry in device.rig.calibration}
    if not any(entry.mic_db_spl and entry.receiver_db_spl for entry in stored.values()):
        return []
    entries = []
    for inputs, output in earpieces:
        for channel in inputs:
            entry = stored.get((device.name, channel, output))
            if not (entry and entry.mic_db_spl and (entry.receiver_db_spl or channel != inputs[0])):
                raise OtoloopError(
                    f"The profile has no calibration for input {channel} and output {output} of"
                    f" '{device.name}', only for others. Run `otoloop calibrate` on them, or use"
                    " another profile."
                )
            entry.check_against_readings()
            entries.append(entry)
    return entries


def _calibrated(routing: Routing, entries: list[ChannelCalibration]) -> Routing:
    rig, fronts = routing.device.rig, entries[:: routing.config.microphones]
    mic_db_spl = max(entry.mic_db_spl or 0 for entry in entries)
    equalisers = [
        Equaliser.design(e.receiver_response, e.coupler or "2cc", ear, routing.config.rate_hz)
        for e, ear in zip(fronts, Ear.each(routing.config), strict=True)
    ]
    levels_db_spl = [
        (e.receiver_db_spl or 0) + q.level_db for e, q in zip(fronts, equalisers, strict=True)
    ]
    eardrum = AtEardrum(
        measured=all(entry.receiver_response for entry in fronts),
        margin_db=max(equaliser.margin_db for equaliser in equalisers),
        bare=tuple(equaliser.bare for equaliser in equalisers),
    )
    receiver_db_spl = round(min(levels_db_spl) + eardrum.margin_db, 2)
    microphones = [Port(e.input_channel, e, (e.mic_db_spl or 0) - mic_db_spl) for e in entries]
    receivers = [
        Port(entry.output_channel, entry, min(levels_db_spl) - level, equaliser)
        for entry, level, equaliser in zip(fronts, levels_db_spl, equalisers, strict=True)
    ]
    ceiling_dbfs = min(rig.peak_db_spl - receiver_db_spl, routing.config.limiter.ceiling_dbfs)
    notes = [] if eardrum.measured else [UNMEASURED]
    for port, entry in zip(receivers, fronts, strict=True):
        lift_db = ceiling_dbfs + port.trim_db - rig.uncalibrated_ceiling_dbfs
        if lift_db > 0.05 and not entry.may_lift_ceiling:
            ceiling_dbfs -= lift_db
            notes.append(
                f"No second reading confirms the calibration of output {port.channel}, so peaks"
                f" stay under {rig.uncalibrated_ceiling_dbfs:g} dBFS, {lift_db:.1f} dB below the"
                " rig's limit. `otoloop calibrate` takes both readings."
            )
    return replace(
        routing,
        microphones=tuple(microphones),
        receivers=tuple(receivers),
        calibration=validated(
            Calibration,
            {"mic_db_spl": mic_db_spl, "receiver_db_spl": receiver_db_spl, "eardrum": eardrum},
        ),
        ceiling_dbfs=ceiling_dbfs,
        notes=tuple(notes),
    )
