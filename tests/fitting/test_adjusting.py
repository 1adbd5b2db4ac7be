import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from otoloop.config.fitting import TARGET_LEVELS_DB_SPL, Bands
from otoloop.fitting.adjusting import adjusted, band_gains_db


@given(
    st.floats(25, 60), st.floats(1, 4), st.integers(0, 7), st.integers(0, 2), st.integers(-5, 45),
    st.booleans(),
)  # fmt: skip
def test_the_chosen_gain_is_met_and_other_bands_stay(knee, ratio, band, level, gain_db, together):
    before = Bands(gain_db=30, knee_db_spl=knee, ratio=ratio)
    place = before.frequencies_hz[band], TARGET_LEVELS_DB_SPL[level]
    keys = adjusted(before, *place, min(gain_db, 35) if level else gain_db, together)
    old, new = band_gains_db(before), band_gains_db(Bands(**dict(before) | keys))
    assert abs(new[level, band] - (min(gain_db, 35) if level else gain_db)) < 0.15
    assert np.array_equal(np.delete(new, band, 1), np.delete(old, band, 1))
    moved = (new - old)[:, band]
    if together:
        assert np.ptp(moved) < 1e-9
    assert np.abs(moved).max() < abs(moved[level]) + 0.2  # the others never move further
