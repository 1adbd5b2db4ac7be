"""The STFT as the kernels want it: frequency last, in whole blocks, at a mean power of one."""

import numpy as np

from otoloop.offline.stft import Array, Stft
from otoloop.offline.vem.kernels import WIDTH
from otoloop.sound import Samples


class Transform:
    """Of one mixture, and of whatever goes with it."""

    def __init__(self, samples: Samples, rate_hz: int, window_ms: float) -> None:
        hop = max(WIDTH, round(window_ms * rate_hz / 2000))
        self._stft, self.samples, self.rate_hz = Stft(2 * hop, hop, "sine"), samples, rate_hz
        self.scale = float(np.sqrt(hop * np.square(samples, dtype=np.float64).mean())) or 1.0
        self.mixture = self.forward(samples)
        frames, _, bins = self.mixture.shape
        self.hop_s = hop / rate_hz
        self.times_s = np.arange(frames) * self.hop_s
        self.frequencies_hz = np.arange(bins, dtype=np.float32) / (2 * self.hop_s)

    def with_window(self, window_ms: float) -> Transform:
        return Transform(self.samples, self.rate_hz, window_ms)

    def forward(self, samples: Samples) -> Array:
        """samples[time, channel] to [frame, channel, frequency]."""
        scaled = (samples / np.float64(self.scale)).astype(np.float32)
        spectra = self._stft.forward(scaled).transpose(1, 2, 0)
        padding = [(0, 0), (0, 0), (0, -self._stft.bins % WIDTH)]
        return np.ascontiguousarray(np.pad(spectra, padding, "reflect"), np.complex64)

    def inverse(self, images: Array) -> Samples:
        """images[source, frame, channel, frequency] to [source, time, channel]."""
        spectra = images[..., : self._stft.bins].transpose(3, 1, 0, 2)
        signals = self._stft.inverse(spectra, len(self.samples))
        return np.asarray(signals.swapaxes(0, 1) * self.scale)


def power(spectra: Array) -> Array:
    return np.asarray(spectra.real**2 + spectra.imag**2)


def reverberation(powers: Array, hop_s: float, time_s: float) -> Array:
    """What that reverberation time leaves of the earlier powers[frame, ...], at the same mean."""
    decay, lag = 10 ** (-6 * hop_s / time_s), 1
    tail = np.zeros_like(powers)
    tail[1:] = (1 - decay) * powers[:-1]
    while decay**lag > 1e-4:  # each pass doubles the frames that are summed
        tail[lag:] += decay**lag * tail[:-lag]
        lag *= 2
    return tail


def smoothed(values: Array, width: float, axis: int = -1) -> Array:
    """By a Gaussian with a standard deviation of `width` entries."""
    from scipy.ndimage import gaussian_filter1d

    return np.asarray(gaussian_filter1d(values, width, axis))
