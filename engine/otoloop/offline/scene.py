"""Move talkers along arcs, and keep each one's true image beside the mixture."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.channels import mono_weights
from otoloop.errors import OtoloopError
from otoloop.offline.scene_responses import Responses, spherical_head
from otoloop.offline.signals import from_array
from otoloop.sound import Samples

TALKER_RMS = 0.05
PEAK = 0.9
MAX_SPEED_DEG_S = 3600
MAX_SAMPLES = 1 << 28  # of all images together: 1 GB, or 35 minutes of four talkers at 16 kHz


@dataclass(frozen=True)
class Arc:
    """Back and forth between two azimuths. Without a speed, one way in the scene's length."""

    from_deg: float
    to_deg: float
    speed_deg_s: float | None = None

    def __post_init__(self) -> None:
        if not (isfinite(self.from_deg) and isfinite(self.to_deg)):
            raise OtoloopError("An arc's ends must be finite numbers of degrees.")
        if not 0 <= (self.speed_deg_s or 0) <= MAX_SPEED_DEG_S:
            raise OtoloopError(f"A talker's speed must be from 0 to {MAX_SPEED_DEG_S} degrees/s.")

    def azimuths_deg(self, times_s: NDArray[np.float64], seconds: float) -> NDArray[np.float64]:
        span_deg = self.to_deg - self.from_deg
        if self.speed_deg_s is None or span_deg == 0:
            return self.from_deg + span_deg * times_s / seconds
        passes = times_s * self.speed_deg_s / abs(span_deg)
        return np.asarray(self.from_deg + span_deg * (1 - np.abs(1 - passes % 2)))


@dataclass(frozen=True)
class Scene:
    talkers: Samples  # [talker, frame], dry, at the level at which they were played
    images: Samples  # [talker, frame, microphone]
    rate_hz: int

    @property
    def mixture(self) -> Samples:
        return np.asarray(self.images.sum(axis=0))

    def guides(self, snr_db: float) -> Samples:
        """Each dry talker, plus all the others at `snr_db` below it: [talker, frame]."""
        if not -100 <= snr_db <= 200:
            raise OtoloopError("The guides' SNR must be from -100 to 200 dB.")
        others = self.talkers.sum(axis=0) - self.talkers
        own, unwanted = (x.std(axis=1, keepdims=True) for x in (self.talkers, others))
        gains = 10 ** (-snr_db / 20) * own / np.where(unwanted > 0, unwanted, 1)
        return np.asarray(self.talkers + gains * others, np.float32)


def make_scene(
    talkers: Sequence[ArrayLike],
    arcs: Sequence[Arc],
    rate_hz: int,
    responses: Responses | None = None,
) -> Scene:
    """Play the talkers at equal power, for as long as the longest lasts."""
    if not len(talkers) or len(arcs) != len(talkers):
        raise OtoloopError(f"A scene needs one arc a talker, not {len(arcs)} for {len(talkers)}.")
    signals = [from_array(x, rate_hz, f"Talker {i}") for i, x in enumerate(talkers, 1)]
    responses = (responses or spherical_head(rate_hz)).at_rate(rate_hz)
    shape = len(signals), max(signal.frames for signal in signals), responses.microphones
    if np.prod(shape) > MAX_SAMPLES:
        raise OtoloopError(f"The images would pass the limit of {MAX_SAMPLES:,} samples in all.")
    for arc in arcs:
        responses.check_covers(arc.from_deg, arc.to_deg)
    dry, images = np.zeros(shape[:2], np.float32), np.empty(shape, np.float32)
    for signal, arc, samples, image in zip(signals, arcs, dry, images, strict=True):
        sound = signal.read()
        mono = (sound @ mono_weights([sound]))[:, 0]
        rms = np.sqrt(np.mean(np.square(mono, dtype=np.float64)))
        samples[: len(mono)] = mono * (TALKER_RMS / rms if rms else 0)
        _render(samples, arc, responses, image)
    # Measured responses have any gain, so the images are brought to the talkers' level.
    peak = max(np.abs(images.sum(axis=0)).max(), images.max(), -images.min())
    if peak:
        images *= min(dry.std() / images.std(), PEAK / peak)
    return Scene(dry, images, rate_hz)


def sector_arcs(count: int) -> list[Arc]:
    """Arcs that share the front from left to right, and never meet."""
    width_deg = 160 / count
    centres_deg = 80 - width_deg * (np.arange(count) + 0.5)
    return [Arc(centre + width_deg / 3, centre - width_deg / 3) for centre in centres_deg.tolist()]


def _render(samples: Samples, arc: Arc, responses: Responses, image: Samples) -> None:
    """At every sample the response is a blend of its two neighbours, so the outputs are too."""
    from scipy.fft import irfft, rfft

    taps, grid_deg = responses.impulses.shape[2], responses.azimuths_deg
    size = max(4096, 1 << (2 * taps).bit_length())
    block = size - taps
    spectra, padded = rfft(responses.impulses, size), np.pad(samples, (taps, 0))
    for start in range(0, len(samples), block):
        part = image[start : start + block]
        times_s = (start + np.arange(len(part))) / responses.rate_hz
        azimuths_deg = arc.azimuths_deg(times_s, len(samples) / responses.rate_hz)
        position = np.interp(azimuths_deg, grid_deg, np.arange(len(grid_deg)))
        near = np.arange(int(position.min()), int(np.ceil(position.max())) + 1)
        heard = irfft(spectra[near] * rfft(padded[start : start + size], size))
        weights = np.maximum(1 - np.abs(position - near[:, None]), 0).astype(np.float32)
        part[:] = np.einsum("at,amt->tm", weights, heard[..., taps : taps + len(part)])
