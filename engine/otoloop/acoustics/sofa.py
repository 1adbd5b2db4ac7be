"""Reads the level ring of impulse responses from a SOFA file (AES69)."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otoloop.acoustics.geometry import pointing
from otoloop.errors import OtoloopError
from otoloop.sound import Samples

MAX_VALUES = 1 << 27
HIGHEST_DEG = 15  # the ring may lie this far from level


def read_sofa(path: Path) -> tuple[Samples, NDArray[np.float64], int]:
    """Responses [azimuth, microphone, tap], their azimuths in degrees, and their rate."""
    try:
        import h5py
    except ImportError:
        raise OtoloopError("Reading SOFA files needs h5py: pip install h5py") from None
    try:
        with h5py.File(path, "r") as file:
            return _ring(file)
    except OtoloopError:
        raise
    except OSError, KeyError, ValueError, TypeError, IndexError:
        raise OtoloopError(
            "It is not a SOFA file of impulse responses, with Data.IR, Data.SamplingRate and a"
            " SourcePosition for each measurement."
        ) from None


def _ring(file: Any) -> tuple[Samples, NDArray[np.float64], int]:
    measurements, microphones, taps = file["Data.IR"].shape
    forward, left, up = _metres(file["SourcePosition"]).T
    if len(up) != measurements:
        raise OtoloopError("Its source does not move: each measurement needs its own position.")
    elevation_deg = np.degrees(np.arctan2(up, np.hypot(forward, left)))
    level_deg = elevation_deg[np.abs(elevation_deg).argmin()]
    if abs(level_deg) > HIGHEST_DEG:
        raise OtoloopError(f"It has no source within {HIGHEST_DEG}° of the ears' height.")
    ring = np.flatnonzero(np.abs(elevation_deg - level_deg) < 1)
    ring = ring[np.argsort(-np.hypot(forward, left)[ring], kind="stable")]  # the farthest is kept
    azimuths_deg = (np.round(np.degrees(np.arctan2(left, forward)), 2) + 180) % 360 - 180
    ring = np.sort(ring[np.unique(azimuths_deg[ring], return_index=True)[1]])

    delays = np.asarray(file.get("Data.Delay", 0), float)
    delays = np.broadcast_to(delays, (measurements, microphones))[ring]
    delays = delays - delays.min()
    length = taps + int(np.ceil(delays.max()))
    if len(ring) * microphones * length > MAX_VALUES:
        raise OtoloopError(f"Its responses are over the limit of {MAX_VALUES:,} samples.")
    later = np.exp(-2j * np.pi * np.fft.rfftfreq(length) * delays[..., None])
    impulses = np.fft.irfft(np.fft.rfft(file["Data.IR"][ring], length) * later, length)

    order = np.arange(microphones)
    if "ReceiverPosition" in file:  # left before right, then front before rear
        forward, left, _ = _metres(file["ReceiverPosition"]).T
        order = np.lexsort((-forward.round(4), left < 0))
    rate_hz = round(float(file["Data.SamplingRate"][0]))
    return impulses[:, order].astype(np.float32), azimuths_deg[ring], rate_hz


def _metres(positions: Any) -> NDArray[np.float64]:
    """[position, (forward, left, up)]"""
    values = np.asarray(positions, float).reshape(len(positions), 3, -1)[..., 0]
    if "spherical" not in str(positions.attrs.get("Type", "")).lower():
        return values
    return np.asarray(pointing(values[:, 0], values[:, 1]) * values[:, 2:])
