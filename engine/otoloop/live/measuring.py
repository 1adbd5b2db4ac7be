"""Measures the feedback path at true gain.

The engine runs at the device's own rate for this, so that the converters' band edge stays out of
the result. Both signals are then brought to the file's rate by one exact filter, which cancels.
"""

from dataclasses import dataclass, replace
from math import ceil
from threading import Event
from typing import TYPE_CHECKING, cast

import numpy as np

from otoloop.config import Config, load_config
from otoloop.config.fitting import Calibration
from otoloop.core.probes import Probe
from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.live import probing
from otoloop.live.conversion import ticks
from otoloop.live.distortion import Distortion, measure_distortion
from otoloop.live.driver import Driver
from otoloop.live.opening import open_device
from otoloop.live.portaudio import Device
from otoloop.live.response import (
    AFTER_PEAK_MS,
    Response,
    Signal,
    drift_ppm,
    find_response,
    follow,
)
from otoloop.live.rig import Rig, load_rig
from otoloop.live.routing import route
from otoloop.paths import stable_gain_db
from otoloop.pictures import literal, new_figure, save_figure
from otoloop.sound import Samples
from otoloop.units import power_to_db, to_db

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FIRST_S, LONGER_S = 3, 12
GOOD_SNR_DB = 36
ATTEMPTS = 3
LONGEST_MS, SHORTEST_MS = 64, 6.25
LEAD_MS, LEAST_LEAD_MS = 1, 0.375  # kept ahead of the onset
MOVED_SAMPLES = 0.3
PASSES = 8


@dataclass(frozen=True)
class Measurement:
    taps: Samples  # [tap, channel]; the round trip is not in it
    error: Samples  # the same shape: what the two halves of the probe disagree on
    rate_hz: int
    round_trip_ms: float
    device: str
    device_rate_hz: int
    names: tuple[str, ...]  # of the channels; empty for a lone one
    distortion: tuple[list[Distortion], ...] = ()  # for each ear, by rising level
    calibration: Calibration | None = None  # that a fitting runs under on this rig

    @property
    def fitting_options(self) -> str | None:
        """With these, a fitting meets the same loop offline as on the rig."""
        if not (self.calibration and self.calibration.eardrum):
            return None
        receiver_db_spl = self.calibration.receiver_db_spl - self.calibration.eardrum.margin_db
        return (
            f"--set calibration.mic_db_spl={self.calibration.mic_db_spl:.1f}"
            f" --set calibration.receiver_db_spl={receiver_db_spl:.1f}"
            " --set calibration.eardrum.measured=true"
        )

    @property
    def stable_gain_db(self) -> list[float]:
        return [stable_gain_db(path) for path in self.taps.T]

    @property
    def snr_db(self) -> list[float]:
        return list(power_to_db((self.taps**2).sum(0)) - power_to_db((self.error**2).sum(0)))

    def draw(self, file: PathLike) -> None:
        distorts = any(row.worst_percent for rows in self.distortion for row in rows)
        figure = new_figure(9 + 3 * distorts, 3.4 + 0.2 * (len(self.names) // 2))
        figure.suptitle(literal(f"{self.device}: round trip {self.round_trip_ms:.2f} ms"))
        impulse, spectrum, *others = figure.subplots(1, 2 + distorts)
        for axes in others:
            self._draw_distortion(axes)
        size = 4 * max(len(self.taps), 256)
        khz = np.fft.rfftfreq(size, 1000 / self.rate_hz)
        for channel, name in enumerate(self.names or [""]):
            path, error, colour = self.taps[:, channel], self.error[:, channel], f"C{channel}"
            impulse.plot(1000 * np.arange(len(path)) / self.rate_hz, path, colour)
            gain_db, snr_db = self.stable_gain_db[channel], self.snr_db[channel]
            label = f"{name or 'path'}: stable to {gain_db:.1f} dB of gain, SNR {snr_db:.0f} dB"
            spectrum.plot(khz, to_db(np.fft.rfft(path, size)), colour, label=label)
            spectrum.plot(khz, to_db(np.fft.rfft(error, size)), f"{colour}:", lw=1)
        impulse.set(xlabel="Time after the round trip (ms)", ylabel="Impulse response")
        top_db = -min(self.stable_gain_db)
        spectrum.set(
            xlabel="Frequency (kHz)",
            ylabel="Gain, and error dotted (dB)",
            ylim=(top_db - 70, top_db + 5),
        )
        figure.legend(loc="outside lower center", frameon=False, fontsize="small", ncols=2)
        save_figure(figure, file)

    def _draw_distortion(self, axes: Axes) -> None:
        for ear, rows in enumerate(self.distortion):
            levels = [row.level_db_spl or row.level_dbfs for row in rows]
            colour = f"C{ear * self.taps.shape[1] // len(self.distortion)}"
            for hz, marker in zip(rows[0].thd_percent, "os^", strict=True):
                percents = [row.thd_percent[hz] or np.nan for row in rows]
                axes.plot(
                    levels,
                    percents,
                    f"{colour}{marker}-",
                    ms=4,
                    label=f"THD at {hz} Hz" * (not ear),
                )
            axes.set_xlabel(f"Level ({'dB SPL' if rows[0].level_db_spl else 'dBFS'})")
        axes.set(yscale="log", ylabel="Receiver's distortion (%)")
        axes.set_yticks([0.03, 0.1, 0.3, 1, 3, 10], ["0.03", "0.1", "0.3", "1", "3", "10"])
        axes.minorticks_off()


def measure(
    device: str | Device | None = None,
    config: Config | PathLike = "default",
    *,
    rig: Rig | PathLike | None = None,
    distortion: bool = True,
    stopping: Event | None = None,
) -> Measurement:
    """The configuration gives the rate of the result, the layout, and any lower limit on level."""
    config = load_config(config)
    named = device is None or isinstance(device, str | int)
    with open_device(
        load_rig(rig, {"device": device}) if named else cast(Device, device), config
    ) as found:
        bare = {
            "rate_hz": found.rate_hz if found.rate_hz <= 96_000 else 96_000,
            "ears": config.ears,
            "microphones": config.microphones,
            "limiter": config.limiter.model_dump(),
            "real_ear": config.real_ear.model_dump(),
        }
        with Driver(route(load_config("off", bare), found), dc_hz=0, stopping=stopping) as driver:
            result = _measure(driver, config.rate_hz, FIRST_S)
            if result is None or min(result.snr_db) < GOOD_SNR_DB:
                result = _measure(driver, config.rate_hz, LONGER_S)
            if result and distortion:
                lag_s = (result.round_trip_ms + driver.routing.conversion_ms) / 1000
                ears = measure_distortion(driver, result.taps, result.rate_hz, lag_s)
                result = replace(result, distortion=tuple(ears))
    if result is None:
        raise OtoloopError(
            "No feedback path can be heard. That is normal for closed headphones; otherwise check"
            " the channels and the volume with `otoloop doctor`."
        )
    return replace(result, calibration=driver.routing.calibration)


def _measure(driver: Driver, rate_hz: int, seconds: float) -> Measurement | None:
    device = driver.routing.device
    # No echo comes sooner than a block, so the taps' grid starts there.
    origin = driver.block_s * rate_hz
    for _ in range(ATTEMPTS):
        probes, mics = _record(driver, rate_hz, seconds, advance=origin % 1)
        ppm, moved = _movement(probes[0], mics[0], rate_hz)
        if ppm:
            raise OtoloopError(probing.drift_message(ppm))
        if not moved:
            break
    else:
        raise OtoloopError(
            "The loop kept moving while it was measured. Hold the earpiece still; if"
            " `otoloop doctor` finds xruns, use a larger --block."
        )
    fits = [_fit(probe, mic, rate_hz) for probe, mic in zip(probes, mics, strict=True)]
    if not all(path.heard for path, _, _ in fits):
        return None

    onset = min(path.onset for path, _, _ in fits)
    start = onset - round(LEAD_MS * rate_hz / 1000)
    if start < int(origin) <= onset - LEAST_LEAD_MS * rate_hz / 1000:
        start = int(origin)
    end = max(path.first + len(path.taps) for path, _, _ in fits)
    lags = np.arange(start, max(end, start + round(SHORTEST_MS * rate_hz / 1000)))
    taps, first_half, second_half = np.transpose(
        [[_at(response, lags) for response in fit] for fit in fits], (1, 2, 0)
    ).astype(np.float32)
    round_trip_ms = 1000 * (start + origin % 1) / rate_hz - driver.routing.conversion_ms
    error = (first_half - second_half) / 2
    names = _channel_names(driver.config)
    return Measurement(
        taps, error, rate_hz, max(round_trip_ms, 0), device.name, device.rate_hz, names
    )


def _channel_names(config: Config) -> tuple[str, ...]:
    sides = [[""], ["left", "right"]][config.ears - 1]
    places = [[""], ["front", "rear"], ["front", "middle", "rear"]][config.microphones - 1]
    return tuple(filter(None, (f"{side} {place}".strip() for side in sides for place in places)))


def _record(driver: Driver, rate_hz: int, seconds: float, advance: float) -> tuple[Signal, Signal]:
    """The probe and its return as [channel, sample], the return `advance` samples on."""
    level_dbfs = driver.routing.probe_dbfs + probing.LONG_LOUDER_DB
    probe = Probe(
        duration_ms=1000 * seconds, level_dbfs=level_dbfs, seed=driver.sample, top_hz=rate_hz / 2
    )
    clipped = driver.counts.clipped
    played, mic = driver.play(probe, driver.buffered_s + probing.LONG_TAIL_S)
    if not mic.any(0).all():
        raise OtoloopError(probing.SILENCE)
    if driver.counts.clipped - clipped > len(mic) / 1000:
        raise OtoloopError("The microphone clips. Turn the input's gain down, and measure again.")

    frames, samples = ticks(rate_hz, driver.config.rate_hz)
    periods = 1 << ceil(np.log2(len(mic) / frames + 1))
    turn = np.exp(2j * np.pi * advance * np.fft.rfftfreq(periods * samples))

    def convert(signal: Samples, phase: Signal | float) -> Signal:
        spectrum = np.fft.rfft(signal.T.astype(float), periods * frames)[:, : len(turn)]
        spectrum = np.pad(spectrum, ((0, 0), (0, len(turn) - spectrum.shape[1])))
        return np.fft.irfft(spectrum * phase, periods * samples)[
            :, : len(signal) * samples // frames
        ]

    probes = convert(played, 1).repeat(driver.config.microphones, axis=0)
    return probes, convert(mic - mic.mean(0), turn)


def _movement(probe: Signal, mic: Signal, rate_hz: int) -> tuple[float, bool]:
    times, places = follow(probe, mic, rate_hz, parts=6)
    return drift_ppm(times, places), bool(len(places) and np.ptp(places) > MOVED_SAMPLES)


def _fit(probe: Signal, mic: Signal, rate_hz: int) -> tuple[Response, Response, Response]:
    """From the whole probe and from each half, as long as the path stands above the noise."""
    long = find_response(probe, mic, rate_hz, LONGEST_MS, PASSES)
    power, peak = long.taps**2, int(np.abs(long.taps).argmax())
    floor = max(3 * power[-len(power) // 4 :].mean(), 1e-5 * power.sum() / len(power))
    after_ms = max(1000 * np.cumsum(power[peak:] - floor).argmax() / rate_hz, AFTER_PEAK_MS)
    half, tail = len(probe) // 2, len(mic) - len(probe)
    spans = (probe, mic), (probe[:half], mic[: half + tail]), (probe[half:], mic[half:])
    whole, first, second = (find_response(*span, rate_hz, after_ms, PASSES) for span in spans)
    return whole, first, second


def _at(response: Response, lags: np.ndarray) -> Signal:
    own_lags = response.first + np.arange(len(response.taps))
    return np.asarray(np.interp(lags, own_lags, response.taps, 0, 0))
