"""Finds the loop's impulse response from a noise probe, while someone may be talking.

Speech fills few of the cells of a spectrogram, and least those where feedback lives. So each cell
counts by the inverse of its power.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from otoloop.units import power_to_db, to_db

Signal = NDArray[np.floating[Any]]

BEFORE_PEAK_MS, AFTER_PEAK_MS = 3, 7
LONGEST_RISE_MS = 2  # from a path's onset to its peak
HEARD_SIGMAS = 6
FEEDBACK_BAND_HZ = 1000, 7000
LEAST_OVERLAP_MS = 40
FINER = 16
TINY = 1e-30


@dataclass(frozen=True)
class Response:
    taps: Signal
    first: int  # the delay of taps[0], in samples
    rate_hz: int
    heard: bool = True
    noise: float = 0  # the RMS error of the frequency response, where feedback lives

    @classmethod
    def of_filter(cls, taps: Signal, rate_hz: int) -> Response:
        """The start of a canceller's estimate, without the zeros of the round trip."""
        first = int(np.argmax(taps != 0))
        return cls(taps[first : first + rate_hz // 50], first, rate_hz, bool(taps.any()))

    @property
    def silent(self) -> bool:
        """The microphone gave nothing at all, so this says nothing about the path."""
        return not self.heard and self.noise < 1e-10

    @property
    def spectrum(self) -> NDArray[np.complexfloating[Any, Any]]:
        return np.fft.rfft(self.taps, _power_of_two(4 * len(self.taps)))

    @property
    def stable_gain_db(self) -> float:
        """The most gain that is surely stable with no canceller, even if nothing was heard."""
        if not self.heard:
            return float(-to_db(4 * self.noise))
        return float(-to_db(np.abs(self.spectrum).max() + self.noise))

    @property
    def peak_hz(self) -> float:
        magnitude = np.abs(self.spectrum)
        return float(magnitude.argmax() / (len(magnitude) - 1) * self.rate_hz / 2)

    @property
    def return_db(self) -> float:
        """The mean gain where feedback lives; if nothing was heard, the most that it can be."""
        power = np.abs(self.spectrum) ** 2
        mean = power[_band(len(power), self.rate_hz)].mean()
        return float(power_to_db(mean if self.heard else self.noise**2))

    def return_without_db(self, equaliser: Signal) -> float:
        """`return_db` as it would be with no such filter in the loop. Noise is left out."""
        if len(equaliser) == 1:
            return self.return_db
        size = _power_of_two(4 * max(len(self.taps), len(equaliser)))
        path, cut = (np.abs(np.fft.rfft(taps, size)) ** 2 for taps in (self.taps, equaliser))
        power = np.maximum(path - 4 * self.noise**2, 0) / cut
        return float(power_to_db(power[_band(len(power), self.rate_hz)].mean()))

    @property
    def onset(self) -> int:
        """The delay at which the response first reaches a tenth of its peak."""
        size = np.abs(self.taps)
        earliest = max(0, int(size.argmax()) - LONGEST_RISE_MS * self.rate_hz // 1000)
        # Speech leaves more error below the feedback band, which the taps before any onset show.
        early = np.sqrt((size[:earliest] ** 2).sum() / max(earliest, 1))
        floor = max(4 * self.noise / np.sqrt(len(size)), min(4 * early, size.max() / 3))
        level = min(max(size.max() / 10, floor), size.max())
        return self.first + earliest + int(np.argmax(size[earliest:] >= level))

    def equal_echo_dbfs(self, background: Signal) -> float:
        """The level of white noise whose echo is as strong as this sound in its lulls."""
        size = _power_of_two(len(self.taps))
        power = np.abs(_cells(background, size)) ** 2 / (size * 3 / 8)
        lulls = np.percentile(power, 25, axis=0) / np.log(4 / 3)  # for steady noise, its power
        usual = np.maximum(lulls, power.mean(0) / 100)
        gain = np.abs(np.fft.rfft(self.taps, size)) ** 2
        return float(power_to_db((gain * usual).sum() / (gain**2).sum()))


def find_response(
    probe: Signal, mic: Signal, rate_hz: int, after_ms: float = AFTER_PEAK_MS, passes: int = 4
) -> Response:
    """`probe` and `mic` start at the same moment, and `mic` goes on for longer."""
    probe, mic = probe.astype(float), mic - mic.mean(dtype=float)
    peak, sigmas = _strongest_echo(probe, mic, rate_hz)
    heard = sigmas > HEARD_SIGMAS
    peak = peak if heard else 0
    before, after = (round(ms * rate_hz / 1000) for ms in (BEFORE_PEAK_MS, after_ms))
    size = _power_of_two(3 * (before + after))
    mic = mic[peak : peak + len(probe)]
    padded = _power_of_two(len(probe) + size)
    probe_spectrum, probe_cells = np.fft.rfft(probe, padded), _cells(probe[: len(mic)], size)

    lags = np.arange(-before, after)
    taps = np.zeros(len(lags))
    for _ in range(passes):
        echo = np.fft.irfft(probe_spectrum * _spectrum_at(taps, lags, padded))[: len(mic)]
        rest = _cells(mic - echo, size)
        weighted = probe_cells.conj() / _local_power(rest, 10, 1e-4)
        variance = 1 / ((weighted * probe_cells).real.sum(0) + TINY)
        spectrum = _spectrum_at(taps, lags, size) + variance * (weighted * rest).sum(0)
        # Where speech drowns the path, as it does at low frequencies, zero is the better guess.
        doubt = 2 * _smooth(variance, 4) / (_smooth(np.abs(spectrum) ** 2, 4) + TINY)
        taps = np.fft.irfft(spectrum * (1 - np.minimum(doubt, 1) ** 2))[lags]
    noise = np.sqrt(np.median(variance[_band(len(variance), rate_hz)]) * len(lags) / size)
    return Response(taps, peak - before, rate_hz, heard, float(noise))


def compare(old: Sequence[Response], new: Sequence[Response]) -> tuple[float, float]:
    """By how many samples the new responses lie later than the old, and how alike they are
    otherwise, up to 1. Each sequence has one response a microphone, and all move together."""
    size = _power_of_two(4 * max(len(response.taps) for response in (*old, *new)))
    band = _band(size // 2 + 1, new[0].rate_hz)
    was, now = (
        band
        * np.array(
            [
                _spectrum_at(r.taps, r.first - ears[0].first + np.arange(len(r.taps)), size)
                for r in ears
            ]
        )
        for ears in (old, new)
    )
    fits = np.fft.irfft((now * was.conj()).sum(0), FINER * size) * FINER * size / 2
    best = int(fits.argmax())
    left, top, right = fits.take([best - 1, best, best + 1], mode="wrap")
    lag = (best + (right - left) / (2 * (2 * top - left - right) + TINY)) / FINER
    likeness = top / (np.sqrt((np.abs(was) ** 2).sum() * (np.abs(now) ** 2).sum()) + TINY)
    return float(new[0].first - old[0].first + (lag + size / 2) % size - size / 2), float(likeness)


def follow(probe: Signal, mic: Signal, rate_hz: int, parts: int) -> tuple[Signal, Signal]:
    """Where the response lies in each part of a long probe: times and places, both in samples.
    Parts in which nothing is heard are left out."""
    length, tail = len(probe) // parts, len(mic) - len(probe)
    times, places, last = [], [], None
    for start in range(0, parts * length, length):
        found = find_response(probe[start:][:length], mic[start:][: length + tail], rate_hz)
        if found.heard:
            times.append(start)
            places.append(compare([last], [found])[0] if last else 0.0)
            last = found
    return np.array(times, float), np.cumsum(places)


def drift_ppm(times: Signal, places: Signal) -> float:
    """How fast the response moves, if it does so steadily, as between two clocks; else 0."""
    if len(times) < 5:
        return 0.0
    times, places = times - times.mean(), places - places.mean()
    slope = (times * places).sum() / (times**2).sum()
    error = np.sqrt(((places - slope * times) ** 2).sum() / (len(times) - 2) / (times**2).sum())
    return float(1e6 * slope) if abs(slope) > max(10 * error, 3e-6) else 0.0


def _strongest_echo(probe: Signal, mic: Signal, rate_hz: int) -> tuple[int, float]:
    """Its delay, and by how many standard deviations it stands out from chance."""
    size = _power_of_two(rate_hz // 64)
    cells = _cells(mic, size)
    power = _local_power(cells, 50, 1e-2)
    # Every frequency counts alike; within each, the quiet moments count most.
    halves = np.fft.irfft(cells * np.sqrt(power.min(0)) / power).reshape(len(cells), 2, -1)
    weighted = (halves[:-1, 1] + halves[1:, 0]).ravel()[: len(mic)]
    lags = np.arange(min(len(mic) - LEAST_OVERLAP_MS * rate_hz // 1000, rate_hz * 9 // 10))
    padded = _power_of_two(len(mic) + len(probe))
    fits = np.fft.irfft(np.fft.rfft(weighted, padded) * np.fft.rfft(probe, padded).conj())[lags]
    energy = np.r_[0, np.cumsum(weighted**2)]
    overlapping = energy[np.minimum(lags + len(probe), len(mic))] - energy[lags]
    scores = np.abs(fits) / np.sqrt(overlapping + 0.01 * energy[-1] + TINY)
    return int(scores.argmax()), float(scores.max() / (1.4826 * np.median(scores) + TINY))


def _cells(signal: Signal, size: int) -> NDArray[np.complex128]:
    padded = np.pad(signal, (size // 2, size))
    return np.fft.rfft(sliding_window_view(padded, size)[:: size // 2] * np.hanning(size + 1)[:-1])


def _local_power(cells: NDArray[np.complex128], percentile: int, share: float) -> Signal:
    """With a floor, so that a moment of digital silence does not outweigh all the rest."""
    power = _smooth(np.abs(cells) ** 2, 4)
    usual = np.sort(power, axis=0)[len(power) * percentile // 100]
    return np.asarray(np.maximum(power, usual + share * power.mean(0)) + TINY)


def _smooth(values: Signal, reach: int) -> Signal:
    padded = np.concatenate(
        [values[..., reach:0:-1], values, values[..., -2 : -reach - 2 : -1]], -1
    )
    return np.asarray(sliding_window_view(padded, 2 * reach + 1, axis=-1).mean(-1))


def _spectrum_at(taps: Signal, lags: NDArray[np.integer[Any]], size: int) -> NDArray[np.complex128]:
    placed = np.zeros(size)
    placed[lags % size] = taps
    return np.fft.rfft(placed)


def _band(bins: int, rate_hz: int) -> NDArray[np.bool_]:
    hz = np.linspace(0, rate_hz / 2, bins)
    return (hz >= FEEDBACK_BAND_HZ[0]) & (hz <= FEEDBACK_BAND_HZ[1])


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
