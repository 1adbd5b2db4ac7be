"""What the kernel and the training must agree on. A change here is a new format of weights."""

import numpy as np
from numpy.typing import NDArray

RATE_HZ = 16000
HOP, WINDOW, BINS = 32, 192, 96  # of the filter bank; bin k is centred on k + ½
FRAME = 2 * HOP  # the network runs every other hop
EDGES = (0, *range(2, 16), *range(16, 30, 2), 30, 33, 36, 39, 42, 47, 52, 59, 68, 80, 96)
BANDS = len(EDGES) - 1
SPACING_S = 55e-6  # sound's usual time from the front microphone to the rear
LEVEL_FRAMES = 250  # the time constant of the running level

# The network mixes four signals, each a front microphone or an ear's forward cardioid, and maybe
# some hops old: (ear, cardioid, hops). Layouts with fewer microphones fill up with the past.
SIGNALS = {
    "2x2": ((0, 0, 0), (0, 1, 0), (1, 0, 0), (1, 1, 0)),
    "1x2": ((0, 0, 0), (0, 1, 0), (0, 0, 3), (0, 1, 3)),
    "2x1": ((0, 0, 0), (0, 0, 3), (1, 0, 0), (1, 0, 3)),
    "1x1": ((0, 0, 0), (0, 0, 2), (0, 0, 4), (0, 0, 6)),
}
OLDEST = 6
PAIRS = ((0, 1), (2, 3), (0, 2), (1, 3), (0, 3), (1, 2))

FEATURES = 24
ENCODED, SQUEEZED, WIDE, SPREAD, NARROW, DECODED = 32, 8, 160, 16, 48, 48
OUTPUTS = 18  # for each ear, a gain and four complex weights

NARROWEST_DEG, USUAL_DEG, WIDEST_DEG = 40.0, 70.0, 180.0  # the beam's whole width

Table = NDArray[np.float64]


def radians_per_sample() -> Table:
    return np.pi * (np.arange(BINS) + 0.5) / BINS


def windows() -> tuple[Table, Table]:
    """A long window with a short fall, and a short one for its end. Their product is Hann's."""
    rise = np.sin(np.pi / 2 * (np.arange(WINDOW - HOP) + 0.5) / (WINDOW - HOP))
    hann = np.sin(np.pi * (np.arange(2 * HOP) + 0.5) / (2 * HOP)) ** 2
    analysis = np.concatenate([rise, np.sqrt(hann[HOP:])])
    return analysis, hann / analysis[-2 * HOP :]


def transforms() -> tuple[Table, Table]:
    """From a window of samples to real then imaginary parts, and back to its last two hops."""
    phase = np.arange(WINDOW)[:, None] * radians_per_sample()
    waves = np.hstack([np.cos(phase), -np.sin(phase)])
    analysis, synthesis = windows()
    return analysis[:, None] * waves, waves[-2 * HOP :].T * synthesis / BINS


def interpolation() -> Table:
    """[band, bin]: straight lines between the bands' centres."""
    centres = (np.array(EDGES[:-1]) + EDGES[1:] - 1) / 2
    return np.array([np.interp(np.arange(BINS), centres, row) for row in np.eye(BANDS)])


def cardioid() -> NDArray[np.complex128]:
    """[front or rear, bin]: weights that cancel sound from behind and keep that from ahead."""
    phase = radians_per_sample() * RATE_HZ * SPACING_S
    equaliser = -1j * np.exp(1j * phase) / np.maximum(2 * np.sin(phase), 0.25)
    equaliser /= np.where(phase > np.pi / 2, 1 / np.sin(phase), 1)  # no boost toward aliasing
    return np.array([equaliser, -equaliser * np.exp(-1j * phase)])


def banding() -> Table:
    """[bin, band]: each band's weighted mean of its bins."""
    return np.asarray(interpolation().T / interpolation().sum(1))


def mixes(layout: str) -> NDArray[np.complex128]:
    """[signal, front or rear, bin]. An old signal is turned as a tone in mid-bin would have."""
    return np.array(
        [
            (cardioid() if is_cardioid else np.array([[1], [0]]))
            * np.exp(1j * radians_per_sample() * hops * HOP)
            for _, is_cardioid, hops in SIGNALS[layout]
        ]
    )
