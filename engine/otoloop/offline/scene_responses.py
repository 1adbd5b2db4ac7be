"""Impulse responses from a ring of azimuths to some microphones: measured, or modelled."""

from dataclasses import dataclass
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.typing import NDArray

from otoloop.errors import OtoloopError
from otoloop.files import PathLike, existing_file
from otoloop.offline.signals import MAX_CHANNELS
from otoloop.sound import RATES_HZ, Samples, resample

HEAD_RADIUS_S = 0.0875 / 343  # in the time that sound takes to travel it
MAX_BYTES = 512 << 20


@dataclass(frozen=True)
class Responses:
    impulses: Samples  # [azimuth, microphone, tap]
    azimuths_deg: NDArray[np.float64]  # rising; positive is the listener's left
    rate_hz: int

    def __post_init__(self) -> None:
        shape, azimuths_deg = self.impulses.shape, self.azimuths_deg
        if len(shape) != 3 or 0 in shape or shape[1] > MAX_CHANNELS:
            raise OtoloopError(f"Responses must be [azimuth, microphone, tap], not {shape}.")
        if azimuths_deg.shape != shape[:1] or not (np.diff(azimuths_deg) > 0).all():
            raise OtoloopError(
                f"The {shape[0]} responses need {shape[0]} distinct, rising azimuths."
            )
        if not (np.isfinite(self.impulses).all() and self.impulses.any()):
            raise OtoloopError("The responses are silent, or hold NaN or infinity.")
        if self.rate_hz not in RATES_HZ:
            raise OtoloopError(f"The responses have a rate of {self.rate_hz} Hz: not audio.")

    @property
    def microphones(self) -> int:
        return int(self.impulses.shape[1])

    def at_rate(self, rate_hz: int) -> "Responses":
        converted = resample(self.impulses.T, self.rate_hz, rate_hz).T
        return Responses(converted * (self.rate_hz / rate_hz), self.azimuths_deg, rate_hz)

    def check_covers(self, *azimuths_deg: float) -> None:
        first, last = self.azimuths_deg[[0, -1]]
        for azimuth_deg in azimuths_deg:
            if not first <= azimuth_deg <= last:
                raise OtoloopError(
                    f"The responses cover {first:g} to {last:g} degrees, not {azimuth_deg:g}."
                )


def load_responses(path: PathLike) -> Responses:
    """Read an NPZ file of `ir[azimuth, microphone, tap]`, `azimuth_deg` and `rate`."""
    path = existing_file(path)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            if sum(entry.file_size for entry in ZipFile(file).infolist()) > MAX_BYTES:
                raise OtoloopError(f"It is over the limit of {MAX_BYTES >> 20} MB.")
            impulses = arrays["ir"].astype(np.float32, casting="same_kind")
            azimuths_deg = arrays["azimuth_deg"].astype(np.float64).ravel()
            rate_hz = round(arrays["rate"].item())
        order = np.argsort(azimuths_deg)
        impulses = impulses[order] if impulses.shape[:1] == order.shape else impulses
        return Responses(impulses, azimuths_deg[order], rate_hz)
    except OtoloopError as error:
        raise OtoloopError(f"{path}: {error}") from None
    except (BadZipFile, ZlibError, EOFError, KeyError, ValueError, TypeError, OverflowError):
        raise OtoloopError(
            f"{path} is not an NPZ file of numbers named ir, azimuth_deg and rate."
        ) from None


def spherical_head(rate_hz: int) -> Responses:
    """Two ears on a rigid sphere, with no room: Brown and Duda's delay and shadow filter."""
    azimuths_deg = np.arange(-180, 181, 2.5)
    from_ear = np.abs((azimuths_deg[:, None, None] - [[90], [-90]] + 180) % 360 - 180)
    angle = np.radians(from_ear)
    delay = np.where(from_ear < 90, -np.cos(angle), angle - np.pi / 2)
    treble_gain = 1.05 + 0.95 * np.cos(angle * 180 / 150)
    taps = 2 * round(0.004 * rate_hz)
    s = 2j * np.pi * np.fft.rfftfreq(taps, 1 / rate_hz) * HEAD_RADIUS_S
    spectra = (2 + treble_gain * s) / (2 + s) * np.exp(-s * delay)
    impulses = np.roll(np.fft.irfft(spectra), taps // 4, axis=-1)
    return Responses(impulses.astype(np.float32), azimuths_deg, rate_hz)
