"""Directions from a head. Azimuths are positive to the left."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def pointing(azimuth_deg: ArrayLike, elevation_deg: ArrayLike = 0.0) -> NDArray[np.float64]:
    """Unit vectors [..., (forward, left, up)]."""
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    level = np.cos(elevation)
    return np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], -1)
