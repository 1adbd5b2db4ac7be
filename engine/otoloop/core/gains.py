"""What a chain's stages give at each frequency just now, from which every margin follows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from otoloop.core.kernel import Pointer, ffi, lib
from otoloop.units import to_db

if TYPE_CHECKING:
    from otoloop.core.chain import Slot

POINTS = 513  # evenly from 0 Hz to half the rate

Decibels = NDArray[np.float32]


class StageGains:
    """The compressor counts with its present gains, and any other stage with the most it gives."""

    def __init__(self, slots: Sequence[Slot], parts: Sequence[Pointer]) -> None:
        ears = slots[0].setup.ears if slots else lib.OTO_MAX_EARS
        self.compressor = ffi.NULL
        self.most_db = np.zeros((ears, POINTS), np.float32)
        self._shapes = np.zeros((ears, lib.OTO_BANDS, POINTS), np.float32)
        for slot, part in zip(slots, parts, strict=True):
            hz = np.linspace(0, slot.setup.rate_hz / 2, POINTS)
            for ear in range(ears):
                self.most_db[ear] += slot.stage.response_db(slot.setup, ear, hz)
                if len(shapes := slot.stage.band_shapes(slot.setup, ear, hz)):
                    self.compressor, self._shapes[ear, : len(shapes)] = part, shapes

    def at(self, ear: int, band_gains_db: Decibels) -> Decibels:
        """[..., point], for [..., band] as `oto_compressor_gains` gives them."""
        return np.asarray(self.most_db[ear] + band_gains_db @ self._shapes[ear])

    def now(self, ear: int) -> Decibels:
        bands_db = np.zeros(lib.OTO_BANDS, np.float32)
        if self.compressor:
            lib.oto_compressor_gains(self.compressor, ear, ffi.from_buffer("float[]", bands_db))
        return self.at(ear, bands_db)


def believed_margin_db(margin: Decibels, stage_gain: Decibels, stages_db: Decibels) -> Decibels:
    """From a status, whose `margin` is for the most that the stages could ever give. The canceller
    tells how large its error is, but not where. It errs most where least is played, so the error
    is taken to meet the mean gain in dB, and not the highest."""
    margin_db = to_db(margin) + to_db(stage_gain) - stages_db.mean(axis=-1)
    return np.where(np.greater(margin, 0), margin_db, np.nan)
