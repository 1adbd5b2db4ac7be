"""Move talkers along arcs, and keep each one's true image beside the mixture."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.acoustics.responses import Responses, spherical_head
from otoloop.channels import mono_weights
from otoloop.errors import OtoloopError
from otoloop.offline.signals import from_array
from otoloop.sound import Samples
from otoloop.units import from_db

TALKER_RMS = 0.05
PEAK = 0.9
ECHOES_DB, MAX_REVERBERATION_S = -5, 5  # the echoes' level is against the direct sound's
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
    noise: Samples | None = None  # [frame, microphone]
    direct: Samples | None = None  # the first image without its room

    @property
    def mixture(self) -> Samples:
        return np.asarray(self.images.sum(axis=0) + (0 if self.noise is None else self.noise))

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
    if not all(responses.covers(arc.from_deg, arc.to_deg) for arc in arcs):
        responses = responses.unrolled()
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


def in_room(
    scene: Scene,
    responses: Responses,
    reverberation_s: float,
    noises: Sequence[Samples] = (),
    snr_db: float = 0,
) -> Scene:
    """With modelled echoes, and with noise from all around at `snr_db` below the first talker."""
    from scipy.fft import next_fast_len

    from otoloop.acoustics.head import Head
    from otoloop.acoustics.room import Room

    if not (0 <= reverberation_s <= MAX_REVERBERATION_S and abs(snr_db) <= 100):
        raise OtoloopError(
            f"The reverberation time must be from 0 to {MAX_REVERBERATION_S} s, and the SNR from"
            " -100 to 100 dB."
        )
    responses = responses.at_rate(scene.rate_hz)
    head = Head.of(responses)
    room, frames = Room(head, reverberation_s, np.random.default_rng(0)), scene.images.shape[1]
    ringing = round((reverberation_s + 0.05) * scene.rate_hz) + responses.impulses.shape[2]
    length = next_fast_len(frames + ringing, real=True)
    lag = int(np.abs(responses.impulses).sum((0, 1)).argmax())
    lag -= int(np.abs(head.responses).sum((0, 1)).argmax())  # which the head has left out
    images, noise = scene.images.copy(), np.zeros_like(scene.images[0])
    for dry, image in zip(scene.talkers, images, strict=True):
        echoes = room.echoes(np.pad(dry, (lag, length - frames - lag)), 0)[:, :frames].T
        image += _at_level(echoes, image.std() * from_db(ECHOES_DB))
    for sound in noises:
        mono = (sound @ mono_weights([sound]))[:, 0]
        noise += _at_level(room.around(np.resize(mono, length))[:, :frames].T, 1)
    noise = _at_level(noise, images[0].std() / from_db(snr_db))
    peak = np.abs(images.sum(axis=0) + noise).max()
    gain = np.float32(PEAK / max(peak, PEAK))
    return Scene(scene.talkers, gain * images, scene.rate_hz, gain * noise, gain * scene.images[0])


def _at_level(sound: Samples, rms: float) -> Samples:
    return np.asarray(sound * (rms / sound.std() if sound.any() else 0), np.float32)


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
