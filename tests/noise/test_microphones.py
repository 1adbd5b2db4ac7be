"""Faulty microphones are named, and the stages go on with the rest."""

import numpy as np
import pytest

from noise.aids import RATE_HZ, aid, improvement_db, level_db, table, through
from otoloop import OtoloopError

HISS = np.random.default_rng(0).standard_normal((5 * RATE_HZ, 1))
FAULTS = {
    "left front microphone is dead": lambda x: x * [0, 1, 1, 1],
    "right rear microphone is dead": lambda x: x * [1, 1, 1, 0] + 1e-4 * HISS * [0, 0, 0, 1],
    "left rear microphone is dead or broken": lambda x: x * [1, 0, 1, 1] + HISS * [0, 0.3, 0, 0],
    "left ear's microphones are dead": lambda x: x * [0, 0, 1, 1],
    "polarity inverted": lambda x: x * [1, -1, 1, 1],
    "swapped": lambda x: x[:, [1, 0, 2, 3]],
    "right microphones are badly matched: the rear one is quieter": lambda x: x * [1, 1, 1, 0.4],
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_is_named_and_the_talker_still_gets_clearer(words):
    heard, direct = table()
    engine = aid()
    played = through(engine, FAULTS[words](heard))
    assert len(engine.notes()) == 1 and words in engine.notes()[0]
    assert improvement_db(played[:, 1:], heard[:, 2:], direct[:, 1:]) > 3


def test_a_microphone_that_dies_and_comes_back():
    heard, _ = table(seconds=3)
    engine = aid(stage="directional")
    through(engine, heard)
    played = through(engine, heard * [0, 1, 1, 1])
    assert "left front" in engine.notes()[0]
    assert level_db(played[:, 0] - heard[:, 1], heard[:, 1]) < -40
    through(engine, heard)
    assert engine.notes() == []


def test_unequal_gains_at_the_ears_cost_nothing():
    heard, direct = table()
    even, uneven = (through(aid(), heard * gains) for gains in (1, [1, 1, 0.1, 0.1]))
    assert np.abs(level_db(uneven, even) - [0, -20]).max() < 1
    assert (improvement_db(uneven, heard, direct) > improvement_db(even, heard, direct) - 1).all()


def plane_wave(azimuth_deg, rate_hz):
    """Noise from 300 Hz to 4 kHz, at two microphones 55 µs apart."""
    hz = np.fft.rfftfreq(3 * rate_hz, 1 / rate_hz)[:, None]
    spectrum = np.exp(2j * np.pi * np.random.default_rng(0).random(hz.shape))
    late_s = np.array([0, 55e-6 * np.cos(np.radians(azimuth_deg))])
    return np.fft.irfft(
        spectrum * ((hz > 300) & (hz < 4000)) * np.exp(-2j * np.pi * hz * late_s), axis=0
    )


@pytest.mark.parametrize("rate_hz", [16_000, 48_000])
@pytest.mark.parametrize(
    ("azimuth_deg", "least_db", "most_db"),
    [(0, -1.5, 1), (90, -99, -20), (130, -99, -20), (180, -99, -20)],
)
def test_directional_keeps_the_front_and_finds_a_noise(rate_hz, azimuth_deg, least_db, most_db):
    heard = plane_wave(azimuth_deg, rate_hz)
    played = through(aid("1x2", "directional", {"rate_hz": rate_hz}), heard)[:-200]
    assert least_db < level_db(played[:, 0], heard[:-200, 0]) < most_db


def test_directional_does_not_raise_wind():
    rumble = np.random.default_rng(0).standard_normal((3 * RATE_HZ + 19, 2))
    heard = 0.01 * np.lib.stride_tricks.sliding_window_view(rumble, 20, axis=0).mean(-1)
    assert level_db(through(aid("1x2", "directional"), heard), heard[:, :1]) < 3


def test_directional_takes_under_1_ms_and_two_microphones():
    delays = aid("1x2", "directional", {"fitting.left.gain_db": 10}).delays
    assert delays.stage + delays.limiter < 16
    with pytest.raises(OtoloopError, match="Set microphones to 2"):
        aid("1x1", "directional")
