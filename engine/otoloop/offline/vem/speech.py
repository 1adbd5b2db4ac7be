"""What is speech and what is noise, as the network of `denoise` hears it."""

import numpy as np

from otoloop.offline.denoiser.method import Denoise, DenoiseOptions
from otoloop.offline.pieces import stream
from otoloop.offline.processor import no_progress
from otoloop.offline.signals import from_array
from otoloop.offline.stft import Array
from otoloop.offline.vem.transform import Transform, power
from otoloop.sound import Samples

WINDOW_MS = 32
RUMBLE_HZ = 30, 60  # all under the first is noise, and no voice reaches the second


def speech_gains(transform: Transform, channels: list[int]) -> Array:
    """[frame, frequency], from 0 to 1: the share of those channels' amplitude that is speech."""
    heard = from_array(transform.samples[:, channels], transform.rate_hz)
    parts = stream(Denoise(DenoiseOptions()), heard, (), no_progress)
    kept = power(transform.forward(np.concatenate([speech for speech, _ in parts]))).sum(1)
    whole = power(transform.mixture[:, channels]).sum(1)
    return np.asarray(np.sqrt(np.minimum(kept / (whole + 1e-20), 1)))


def without_rumble(samples: Samples, rate_hz: int) -> Samples:
    """Or DC, which would otherwise leak from a short window's lowest bins into the talkers."""
    gains = np.interp(np.fft.rfftfreq(len(samples), 1 / rate_hz), RUMBLE_HZ, (0, 1))[:, None]
    kept = np.fft.irfft(gains * np.fft.rfft(samples, axis=0), len(samples), axis=0)
    return np.asarray(kept, np.float32)


def denoised(images: Samples, rate_hz: int, channels: list[int]) -> Samples:
    """Of images[talker, time, microphone]. One gain for all keeps the differences between ears."""
    transform = Transform(images.sum(0), rate_hz, WINDOW_MS)
    gains = speech_gains(transform, channels)[:, None]
    return transform.inverse(np.array([gains * transform.forward(image) for image in images]))
