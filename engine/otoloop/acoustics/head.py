"""A head's responses from each direction to its microphones, and a model that makes them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft, special

from otoloop.acoustics.geometry import pointing
from otoloop.acoustics.responses import Responses
from otoloop.sound import Samples

RATE_HZ = 16000
SOUND_M_S = 343.0
TAPS = 64
ARRIVAL = 16  # the tap at which sound would reach the head's centre
ORDERS = 32  # of the sphere's series: enough for 10 cm at 8 kHz


@dataclass(frozen=True)
class Head:
    """The left ear's channels come first, and the front microphone leads."""

    directions: NDArray[np.float64]  # [direction, (forward, left, up)], of unit length
    responses: Samples  # [direction, channel, tap]
    rate_hz: int = RATE_HZ

    @classmethod
    def of(cls, responses: Responses) -> Head:
        """Without the time of flight before the responses, or the silence after them."""
        energy = np.cumsum((responses.impulses.astype(float) ** 2).sum((0, 1)))
        first, last = np.searchsorted(energy, energy[-1] * np.array([1e-5, 1 - 1e-5]))
        impulses = responses.impulses[..., first : last + 1]
        return cls(pointing(responses.azimuths_deg), impulses, responses.rate_hz)

    def nearest(self, azimuth_deg: ArrayLike) -> NDArray[np.intp]:
        """The index of the direction nearest to each azimuth, which is positive to the left."""
        return np.asarray((pointing(azimuth_deg) @ self.directions.T).argmax(-1))


def typical_head(microphones: int) -> Responses:
    """One of the modelled heads, with one, two or three microphones an ear."""
    azimuths_deg = np.arange(-180, 180, 4.0)
    head = modelled_head(np.random.default_rng(5))
    pairs = head.responses[head.nearest(azimuths_deg)].reshape(-1, 2, 2, TAPS)
    rearward = np.linspace(0, 1, microphones, dtype=np.float32)[:, None]
    impulses = (1 - rearward) * pairs[:, :, :1] + rearward * pairs[:, :, 1:]
    return Responses(impulses.reshape(-1, 2 * microphones, TAPS), azimuths_deg, RATE_HZ)


def modelled_head(rng: np.random.Generator) -> Head:
    """A rigid sphere of random size, with two microphones behind each of two random pinnae."""
    rings = [pointing(np.arange(0, 360, 4.0))]
    if rng.random() < 0.6:  # in some rooms little comes from above and below
        rings += [pointing(np.arange(0, 360, 12.0), up) for up in (-35, 35)]
        rings += [pointing(np.arange(0, 360, 45.0), up) for up in (-65, 65)]
    directions = np.concatenate(rings)
    radius_m = round(rng.uniform(0.075, 0.1), 3)
    apart_deg = np.degrees(rng.uniform(0.011, 0.019) / radius_m)
    middle_deg, raised_deg = rng.uniform(90, 108), rng.uniform(0, 15)
    hz = fft.rfftfreq(TAPS, 1 / RATE_HZ)
    pinna = _pinna(rng, directions, hz)
    alike = rng.uniform(0.7, 1)
    pinnae = pinna, alike * pinna + np.sqrt(1 - alike**2) * _pinna(rng, directions, hz)
    above = np.clip((hz - 1000) / 2000, 0, 1)
    shadow_db = rng.uniform(0, 5) * directions[:, :1] + rng.uniform(-1, 2.5)
    ears = []
    for side, ripple in zip((1, -1), pinnae, strict=True):
        around = middle_deg + rng.uniform(-2, 2) + apart_deg * np.array([-0.5, 0.5])
        cosines = directions @ pointing(side * around, raised_deg).T
        ear = _sphere(cosines, radius_m)
        ears.append(ear * np.exp(ripple if side == 1 else ripple[_mirrored(directions)]))
    spectra = np.concatenate(ears, 1)
    spectra *= 10 ** (np.array([0.3, -0.7, 0.3, -0.7])[:, None] * shadow_db[:, None] * above / 20)
    spectra *= np.exp(-2j * np.pi * hz * ARRIVAL / RATE_HZ) * np.clip((8000 - hz) / 750, 0, 1)
    return Head(directions, fft.irfft(spectra).astype(np.float32))


def _mirrored(directions: NDArray[np.float64]) -> NDArray[np.intp]:
    return np.asarray((directions * (1, -1, 1) @ directions.T).argmax(1))


def _sphere(cosines: NDArray[np.float64], radius_m: float) -> NDArray[np.complex128]:
    """Rayleigh's series for the pressure on a rigid sphere, at these angles from a plane wave."""
    legendre = np.polynomial.legendre.legvander(cosines, ORDERS - 1)
    return np.asarray(legendre @ _modes(radius_m))


@cache
def _modes(radius_m: float) -> NDArray[np.complex128]:
    n = np.arange(ORDERS)[:, None]
    ka = 2 * np.pi * np.maximum(fft.rfftfreq(TAPS, 1 / RATE_HZ), 1) * radius_m / SOUND_M_S
    slope = special.spherical_jn(n, ka, True) - 1j * special.spherical_yn(n, ka, True)
    return np.asarray((2 * n + 1) * 1j ** (n - 1) / (ka**2 * slope))


def _pinna(
    rng: np.random.Generator, directions: NDArray[np.float64], hz: NDArray[np.float64]
) -> NDArray[np.complex128]:
    """The log of a ripple [direction, microphone, frequency], as from a few short reflections."""
    waves, reflections = 8, 8
    shapes = np.cos(directions @ rng.normal(0, 1.6, (3, waves)) + rng.uniform(0, 7, waves))
    delays = np.exp(-2j * np.pi * hz * rng.uniform(0, 7e-4, (reflections, 1)))
    shared, front, rear = shapes @ rng.standard_normal((3, waves, reflections)) @ delays
    own = np.stack([front, rear], 1) * np.clip((hz - 200) / 3000, 0.01, 1)
    both = shared[:, None] * np.clip(hz / 2000, 0, 1)
    size = np.sqrt(4 / (waves * reflections)) / 8.686  # from dB
    return np.asarray(size * (rng.uniform(0.5, 2) * both + rng.uniform(0.2, 2) * own))
