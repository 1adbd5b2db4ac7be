"""Impulse responses from a ring of azimuths to some microphones: measured, or modelled."""

from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.typing import NDArray

from otoloop.acoustics.sofa import read_sofa
from otoloop.errors import OtoloopError
from otoloop.files import PathLike, existing_file
from otoloop.sound import RATES_HZ, Samples, resample

HEAD_RADIUS_S = 0.0875 / 343  # in the time that sound takes to travel it
MAX_BYTES, MAX_MICROPHONES = 512 << 20, 64
WIDEST_GAP_DEG = 45  # of a ring


@dataclass(frozen=True)
class Responses:
    impulses: Samples  # [azimuth, microphone, tap]
    azimuths_deg: NDArray[np.float64]  # rising; positive is the listener's left
    rate_hz: int

    def __post_init__(self) -> None:
        shape, azimuths_deg = self.impulses.shape, self.azimuths_deg
        if len(shape) != 3 or 0 in shape or shape[1] > MAX_MICROPHONES:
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

    @property
    def is_ring(self) -> bool:
        closed_deg = np.append(self.azimuths_deg, self.azimuths_deg[0] + 360)
        return bool(np.diff(closed_deg).max() <= WIDEST_GAP_DEG)

    def unrolled(self) -> Responses:
        """A ring, repeated so that it covers a whole turn each way from the front."""
        if not self.is_ring:
            return self
        turns_deg = (self.azimuths_deg + 360 * np.arange(-2, 3)[:, None]).ravel()
        azimuths_deg, first = np.unique(turns_deg.round(6), return_index=True)
        kept = np.abs(azimuths_deg) <= 360 + WIDEST_GAP_DEG
        impulses = self.impulses[first[kept] % len(self.impulses)]
        return Responses(impulses, azimuths_deg[kept], self.rate_hz)

    def at_rate(self, rate_hz: int) -> Responses:
        converted = resample(self.impulses.T, self.rate_hz, rate_hz).T
        return Responses(converted * (self.rate_hz / rate_hz), self.azimuths_deg, rate_hz)

    def covers(self, *azimuths_deg: float) -> bool:
        return all(self.azimuths_deg[0] <= x <= self.azimuths_deg[-1] for x in azimuths_deg)

    def check_covers(self, *azimuths_deg: float) -> None:
        first, last = self.azimuths_deg[[0, -1]]
        for azimuth_deg in azimuths_deg:
            if not self.covers(azimuth_deg):
                raise OtoloopError(
                    f"The responses cover {first:g} to {last:g} degrees, not {azimuth_deg:g}."
                )


def load_responses(path: PathLike) -> Responses:
    """Read SOFA, or an NPZ file of `ir[azimuth, microphone, tap]`, `azimuth_deg` and `rate`."""
    path = existing_file(path)
    try:
        read = read_sofa if path.suffix.lower() == ".sofa" else _read_npz
        impulses, azimuths_deg, rate_hz = read(path)
        order = np.argsort(azimuths_deg)
        impulses = impulses[order] if impulses.shape[:1] == order.shape else impulses
        return Responses(impulses, azimuths_deg[order], rate_hz)
    except OtoloopError as error:
        raise OtoloopError(f"{path}: {error}") from None


def _read_npz(path: Path) -> tuple[Samples, NDArray[np.float64], int]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            if sum(entry.file_size for entry in ZipFile(file).infolist()) > MAX_BYTES:
                raise OtoloopError(f"It is over the limit of {MAX_BYTES >> 20} MB.")
            impulses = arrays["ir"].astype(np.float32, casting="same_kind")
            azimuths_deg = arrays["azimuth_deg"].astype(np.float64).ravel()
            return impulses, azimuths_deg, round(arrays["rate"].item())
    except OtoloopError:
        raise
    except BadZipFile, ZlibError, EOFError, KeyError, ValueError, TypeError, OverflowError:
        raise OtoloopError(
            "It is not an NPZ file of numbers named ir, azimuth_deg and rate."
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
