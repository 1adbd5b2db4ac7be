"""What a fitting's bands add when the engine's output is the sound at the eardrum."""

import numpy as np

from otoloop.config import Config
from otoloop.config.fitting import Bands
from otoloop.config.real_ear import between
from otoloop.eardrum.ear import Ear, Floats

RIPPLE_DB = 0.2  # of the compressor's filter, between its bins


def corrections_db(config: Config, bands: Bands, shapes: Floats) -> tuple[Floats, Floats]:
    """To each band's gain, and to its limit. shapes[band, bin] is what 1 dB in a band does.

    An insertion gain needs the open ear's gain, which the earpiece takes away. But no frequency is
    made louder than the bare receiver plays it, unless the receiver was measured and the fitting
    says that it is in insertion gain.
    """
    centres = np.array(bands.frequencies_hz, float)
    unchanged, eardrum = np.zeros(len(centres)), config.calibration.eardrum
    if eardrum is None:
        return unchanged, unchanged
    assert config.fitting
    ear = [each is bands for each in config.fitting.ears.values()].index(True)
    gain_db = Ear.each(config)[ear].reug_db(centres)
    if eardrum.measured and bands.insertion_gain:
        return gain_db + eardrum.margin_db, unchanged

    bare = eardrum.bare[min(ear, len(eardrum.bare) - 1)]
    bins_hz = np.linspace(0, config.rate_hz / 2, shapes.shape[1])
    hz = np.union1d(bins_hz, [f for f in bare.frequencies_hz if f < config.rate_hz / 2])

    def excess_db(gain_db: Floats) -> Floats:
        return np.interp(hz, bins_hz, gain_db @ shapes) - bare.at(hz)

    gain_db = np.minimum(gain_db, bare.at(centres))
    reach = np.array([between(hz, centres, row) > 0 for row in np.eye(len(centres))])
    gain_db -= np.maximum(excess_db(gain_db) * reach, 0).max(axis=1)
    gain_db -= max(excess_db(gain_db).max() + RIPPLE_DB, 0)
    gain_db += eardrum.margin_db
    return gain_db, np.minimum(gain_db, 0)
