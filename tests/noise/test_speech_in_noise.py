"""The stage helps in noise, and does no harm elsewhere."""

import numpy as np
import pytest
from scipy.signal import welch

from noise.aids import (
    LAYOUTS,
    RATE_HZ,
    SETTLED,
    aid,
    improvement_db,
    level_db,
    room,
    share_and_snr_db,
    table,
    through,
    voice,
)
from noise.reference import COLUMNS
from otoloop import Engine, OtoloopError, load_config

LEAST_DB = {"2x2": 7, "1x2": 5, "2x1": 3, "1x1": 1, "2x3": 7}


@pytest.mark.parametrize("layout", LEAST_DB)
def test_the_talker_gets_clearer_and_keeps_their_level(layout):
    heard, direct = table(layout)
    engine = aid(layout)
    played = through(engine, heard)
    assert improvement_db(played, heard, direct).mean() > LEAST_DB[layout]
    assert np.abs(share_and_snr_db(played, direct)[0]).max() < (6 if layout == "1x1" else 3)
    assert engine.notes() == [] and engine.meters()["speech-in-noise.engaged"] == 1


@pytest.mark.parametrize(("layout", "azimuth_deg"), [*zip(LAYOUTS, [180, 90, -60, 0], strict=True)])
def test_a_lone_talker_is_left_alone(layout, azimuth_deg):
    heard = room().heard(voice(), azimuth_deg, -7)[COLUMNS[layout]].T
    engine, fronts = aid(layout), heard[:, :: int(layout[2])]
    assert level_db(through(engine, heard) - fronts, fronts).max() < -40
    assert engine.notes() == []


def test_a_talker_who_breaks_a_silence_is_heard_at_once():
    talker = np.pad(room().heard(voice(1.5), 180, -7).T, [(2 * RATE_HZ, 0), (0, 0)])
    heard = talker + 5e-5 * np.random.default_rng(0).standard_normal(talker.shape)
    assert level_db(through(aid(), heard), heard[:, ::2]).min() > -1


def test_no_band_of_noise_falls_by_over_20_db_or_rises_by_over_3():
    time = np.arange(4 * RATE_HZ) / RATE_HZ
    alarm = np.sin(2 * np.pi * 3100 * time) * (time % 0.5 < 0.25)
    hiss = np.random.default_rng(0).standard_normal(len(time)).astype(np.float32)
    heard = 0.003 * (room().around(hiss, 4) + room().heard(3 * alarm, 150, -10)).T
    engine = aid()
    played = through(engine, heard)
    before, after = (welch(x[SETTLED], nperseg=128, axis=0)[1] for x in (heard[:, ::2], played))
    change_db = 10 * np.log10(after / before)[1:-4]
    assert -20 < change_db.min() < -15 and change_db.max() < 3


def test_noise_stays_audible_in_the_talkers_pauses():
    talking = np.arange(4 * RATE_HZ) % RATE_HZ < RATE_HZ // 2
    hiss = np.random.default_rng(0).standard_normal(len(talking)).astype(np.float32)
    heard = (room().direct(voice() * talking, 0) + 0.01 * room().heard(hiss, 150, -10)).T
    after, before = (
        x[SETTLED].reshape(-1, 1600, 2).std(1) for x in (through(aid(), heard), heard[:, ::2])
    )
    assert -20 < 20 * np.log10(after / before).min() < -15


def test_strength_changes_while_running_and_zero_is_no_change():
    heard, _ = table(seconds=4)
    engine = aid()
    engine.change("speech-in-noise.strength", 0, sample=3 * RATE_HZ)
    change = np.abs(through(engine, heard) - heard[:, ::2])
    assert change[2 * RATE_HZ : 3 * RATE_HZ].max() > 1e-2 > 1e-5 > change[-RATE_HZ // 2 :].max()


def test_a_wider_beam_keeps_a_talker_to_the_side():
    direct = room().direct(voice(), 70)
    heard = (direct + room().direct(voice(8)[4 * RATE_HZ :], 0)).T
    engines = aid(), aid()
    engines[1].change("speech-in-noise.width_deg", 180)
    usual, wide = (share_and_snr_db(through(x, heard), direct[::2].T)[0] for x in engines)
    assert wide.min() > -6 and usual.max() < -10


def test_it_engages_once_and_lets_go_once():
    alone = room().heard(voice(), 120, -7).T
    heard = np.concatenate([alone[: 2 * RATE_HZ], table(seconds=4)[0], alone])
    engine, engaged = aid(), []
    for block in np.split(heard, 100):
        engine.process(np.ascontiguousarray(block))
        engaged.append(engine.meters()["speech-in-noise.engaged"])
    top = int(np.argmax(engaged))
    assert (engaged[19], engaged[top], engaged[-1]) == (0, 1, 0) and top < 55
    assert np.diff(engaged[:top]).min() >= 0 >= np.diff(engaged[top:]).max()


@pytest.mark.parametrize("stage", ["speech-in-noise", "directional"])
def test_blocks_make_no_difference(stage):
    heard, _ = table(seconds=1.2)
    cuts = np.sort(np.random.default_rng(0).integers(len(heard), size=700))
    engine = aid(stage=stage)
    pieces = [engine.process(block) for block in np.split(heard, cuts)]
    assert np.array_equal(np.concatenate(pieces), aid(stage=stage).process(heard))


@pytest.mark.parametrize("stage", ["speech-in-noise", "directional"])
def test_silence_and_nonsense_leave_it_sound(stage):
    heard, direct = table()
    nonsense = np.resize([np.nan, np.inf, 60, -60, 1e-30], (800, 4))
    silence, engine = np.zeros((RATE_HZ, 4)), aid(stage=stage)
    assert not through(engine, silence).any()
    assert np.isfinite(through(engine, np.concatenate([nonsense, silence, heard]))).all()
    after, fresh = (
        improvement_db(through(x, heard), heard, direct) for x in (engine, aid(stage=stage))
    )
    assert after.mean() > fresh.mean() - 1 and engine.notes() == []


def test_the_preset_with_a_fitting_fits_in_5_ms():
    fitting = {"fitting.left.gain_db": 10, "fitting.right.gain_db": 10, "microphones": 2}
    assert Engine(load_config("speech-in-noise", fitting), round_trip=32).delays.forward <= 80


def test_another_rate_is_refused():
    with pytest.raises(OtoloopError, match="rate_hz of 16000"):
        aid(settings={"rate_hz": 48_000})
