"""Alignment, xruns and switching, in closed loop on a simulated clock."""

import numpy as np
import pytest

from live.rigs import HIGH_GAIN, STABLE_DB, SimulatedAid, simulated_host, speech
from live.sessions import BANDS
from otoloop import OtoloopError, load_config
from otoloop.live import Rig, probing
from otoloop.live.earpiece import at_level
from otoloop.live.supervisor import Phase
from otoloop.paths import modelled_path, read_path, stable_gain_db
from otoloop.sound import read_sound

GAIN_DB = HIGH_GAIN["forward.gain_db"]
NLMS = load_config("nlms").canceller


@pytest.mark.parametrize(("rate_hz", "block"), [(16_000, 32), (44_100, 441), (96_000, 4096)])
def test_it_finds_the_round_trip_while_someone_talks(rate_hz, block):
    with SimulatedAid({}, rate_hz=rate_hz, blocks=(block,), sound=100 * speech(rate_hz)) as aid:
        delay = probing.whole_delay(aid.driver, aid.limits.heard())
        assert delay.round_trip_ms == pytest.approx(1000 * block / rate_hz, abs=0.5)
        assert STABLE_DB - 4 < aid.limits.responses[0].stable_gain_db < STABLE_DB + 0.5
        assert ("period is" in aid.notes[-1]) == (block > 32)


def test_a_path_that_only_the_longer_probe_finds_is_cancelled_too():
    late = [np.r_[np.zeros(14_400), modelled_path("free", 48_000)]]
    with SimulatedAid(paths=late) as aid:
        assert probing.whole_delay(aid.driver, True).round_trip_ms == pytest.approx(302, abs=0.5)
        assert aid.run(4)[-1] == pytest.approx(GAIN_DB, abs=1)


@pytest.mark.parametrize(("rate_hz", "ear"), [(48_000, 1), (44_100, 3)])
def test_measured_paths_hold_through_a_telephone_and_shifts(data, rate_hz, ear):
    paths = [read_path(data / f"paths/bte{ear}_{kind}.wav", rate_hz) for kind in ("free", "phone")]
    gain_db = stable_gain_db(paths[0]) + 15
    talker = read_sound(sorted((data / "speech").glob("*.flac"))[-ear], rate_hz)[0][:, 0]
    sound = at_level(talker, -42 - gain_db)
    with SimulatedAid(
        {"forward.gain_db": gain_db}, rate_hz=rate_hz, paths=paths, sound=sound
    ) as aid:
        aid.run(4)
        aid.earpiece.use_path(1)
        aid.run(2)
        for shift in (64, 7):
            aid.host.xrun(shift)
            assert aid.run(1)[-1] > gain_db - 3
        assert aid.howl_ms(1).sum() <= 200


@pytest.mark.parametrize("rate_hz", [44_100, 48_000])
@pytest.mark.parametrize("reported", [True, False])
def test_a_shift_is_followed_within_a_second_with_nothing_to_relearn(rate_hz, reported):
    with SimulatedAid(rate_hz=rate_hz) as aid:
        aid.run(3.5)
        for count, shift in enumerate((100, 29), 1):
            since_s = aid.seconds
            aid.host.xrun(shift) if reported else aid.earpiece.shift(shift)
            gains_db = aid.run(1)
            assert gains_db[-20:].min() > GAIN_DB - 3
            assert aid.supervisor.alignments == 1 + count
            assert aid.howl_ms(since_s).sum() <= (20 if reported else 100)


def test_the_callback_goes_quiet_on_an_xrun_without_python():
    with SimulatedAid() as aid:
        aid.run(3.5)
        aid.host.xrun(100)
        aid.host.wait(0.5)
        assert not aid.earpiece.heard[-4800:].any()
        assert aid.howl_ms(3).sum() <= 10


def test_frequent_xruns_that_move_nothing_leave_it_usable():
    with SimulatedAid() as aid:
        aid.run(3.5)
        gains_db = []
        for _ in range(25):
            aid.host.xrun()
            gains_db.extend(aid.run(0.2))
        assert np.mean(np.array(gains_db) > GAIN_DB - 3) > 0.8
        assert aid.supervisor.alignments == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [("gain_db", GAIN_DB), ("fitting", {"left.gain_db": GAIN_DB}), ("program", "loud")],
)
def test_a_shift_at_low_gain_is_found_however_the_gain_rises(name, value):
    rig = Rig(calibration=simulated_host().acoustics.calibration("host"))
    programs = {"loud": {"like": "main", "fitting.left.gain_db": GAIN_DB}}
    with SimulatedAid({"fitting.left": BANDS, "programs": programs}, rig=rig) as aid:
        aid.run(0.5)
        aid.host.xrun(480)
        aid.run(0.5)
        aid.change(name, value)
        aid.run(1)
        assert probing.whole_delay(aid.driver, True).round_trip_ms == pytest.approx(12, abs=0.5)
        assert aid.driver.status(0).howls == 0
        assert abs(aid.earpiece.heard).max() < 0.05


@pytest.mark.parametrize("lasts", [True, False])
def test_a_mute_ends_a_probe_and_its_measurement_is_discarded(lasts):
    with SimulatedAid() as aid:
        aid.run(3)
        known, muted = aid.limits.responses, []

        def mute_during_the_probe(stretch):
            probing = aid.supervisor.phase is Phase.ALIGNING and stretch.receiver.any()
            if probing and not muted:
                muted.append(aid.earpiece.frames)
                aid.change("mute", True)
                aid.change("mute", lasts)

        aid.driver.listeners.append(mute_during_the_probe)
        aid.host.xrun(100)
        while not muted:
            aid.supervisor.step()
        assert (aid.supervisor.phase, aid.limits.responses) == (Phase.HELD, known)
        if lasts:
            aid.run(0.3)
            assert not aid.earpiece.heard[muted[0] + 48 * 15 :].any()
            aid.change("mute", False)
        assert aid.run(1)[-1] > GAIN_DB - 3
        assert aid.howl_ms(3).sum() <= 20


@pytest.mark.parametrize(
    ("preset", "excess_db", "late"), [("default", 15, 0), ("default", 5, 480), ("off", 25, 96)]
)
def test_a_path_that_appears_is_caught_ahead_of_the_guard(preset, excess_db, late):
    paths = [np.zeros(1), np.r_[np.zeros(late), modelled_path("free", 48_000)]]
    with SimulatedAid({"forward.gain_db": STABLE_DB + excess_db}, preset, paths=paths) as aid:
        assert "No feedback path" in aid.notes[0]
        assert aid.run(4.3)[-1] == pytest.approx(STABLE_DB + excess_db, abs=0.1)
        assert not aid.driver.estimate(0).any()
        since_s = aid.seconds
        aid.earpiece.use_path(1)
        aid.run(1.5)
        assert aid.limits.heard()
        assert aid.howl_ms(since_s).sum() <= 60
        assert aid.driver.status(0).howls == 0


def test_a_sound_that_swells_like_a_howl_costs_a_short_gap_and_no_probe():
    time_s = np.arange(2 * 48_000) / 48_000
    level_db = np.clip(500 * (time_s - 1.7), 0, 40) - 100
    sound = 10 ** (level_db / 20) * np.sin(2 * np.pi * 3000 * time_s)
    with SimulatedAid({}, paths=[np.zeros(1)], sound=np.r_[np.full(48_000, 1e-9), sound]) as aid:
        aid.run(2.6 - aid.seconds)
        gains_db = aid.run(0.35)
        assert aid.supervisor.alignments == 1
        assert 0 < (gains_db < -6).sum() * 6 <= 120


def test_a_path_lost_in_noise_caps_the_gain_where_it_is_stable():
    noise = np.random.default_rng(0).normal(0, 0.1, 200_000)
    with SimulatedAid(sound=noise, paths=[modelled_path("free", 48_000) / 10]) as aid:
        assert not aid.limits.heard()
        assert aid.limits.caps_db[0] < STABLE_DB + 20
        assert "capped" in aid.notes[0]


def test_with_no_canceller_the_gain_is_capped_and_the_guard_ends_a_howl_in_200_ms():
    with SimulatedAid(preset="off") as aid:
        assert aid.run(2).max() < STABLE_DB
        since_s = aid.seconds
        aid.earpiece.turn_volume(18)  # 15 dB too much
        aid.run(3)
        assert aid.driver.status(0).howls
        assert 0 < aid.howl_ms(since_s).sum() <= 200


def test_bypass_drops_the_gain_first_and_keeps_what_was_learned():
    with SimulatedAid() as aid:
        aid.run(4)
        learned = aid.driver.estimate(0)
        aid.change("bypass", True)
        assert aid.run(1)[4:].max() < STABLE_DB - 2
        aid.change("freeze", True)
        aid.change("bypass", False)
        assert aid.run(0.4)[-1] > GAIN_DB - 1
        assert np.linalg.norm(aid.driver.estimate(0) - learned) < 0.05 * np.linalg.norm(learned)
        assert aid.howl_ms(1).sum() == 0


def test_a_cold_canceller_starts_from_a_stable_gain():
    with SimulatedAid() as aid:
        aid.run(4)
        first = aid.supervisor.chosen
        aid.change("canceller", NLMS)
        assert aid.run(0.3)[4:].max() < STABLE_DB
        aid.change("canceller", first)
        assert aid.run(0.4)[-1] > GAIN_DB - 1


def test_a_canceller_frozen_cold_never_gets_the_gain():
    with SimulatedAid(HIGH_GAIN | {"canceller.frozen": True}) as aid:
        assert aid.run(3).max() < STABLE_DB


def test_muted_means_no_probe_either():
    with SimulatedAid() as aid:
        aid.run(3.5)
        aid.host.xrun(100)
        aid.change("mute", True)
        aid.run(1)
        assert not aid.earpiece.heard[-40_000:].any()


def test_two_ears_each_get_their_own_path():
    path = modelled_path("free", 48_000)
    with SimulatedAid(HIGH_GAIN | {"ears": 2}, ears=2, paths=[np.c_[path, path / 2]]) as aid:
        stable_db = [response.stable_gain_db for response in aid.limits.responses]
        assert stable_db == pytest.approx([STABLE_DB, STABLE_DB + 6], abs=1)
        aid.run(3.5)
        aid.host.xrun(50)
        aid.run(1)
        for ear in (0, 1):
            assert aid.driver.status(ear).gain_db > GAIN_DB - 3
            assert aid.howl_ms(1, ear).sum() <= 20


def test_it_waits_muted_for_a_silent_microphone():
    aid = SimulatedAid()
    aid.earpiece.scale_sound(0)
    aid.earpiece.turn_volume(-np.inf)
    with aid:
        assert aid.run(1).max() < -100
        assert "exact zeros" in aid.notes[0]
        aid.change("gain_db", GAIN_DB)
        aid.earpiece.scale_sound(1)
        aid.earpiece.turn_volume(0)
        assert aid.run(4)[-1] > GAIN_DB - 1


@pytest.mark.parametrize("ppm", [40, 300])
def test_drifting_clocks_are_refused(ppm):
    aid = SimulatedAid()
    aid.earpiece.drift(ppm)
    with pytest.raises(OtoloopError, match="drift apart") as refusal, aid:
        pass
    assert int(str(refusal.value).split(" by ")[1].split()[0]) == pytest.approx(ppm, rel=0.1)


def test_loud_music_in_the_limiter_is_not_taken_for_a_shift(data):
    music = read_sound(data / "music/strings_brahms.flac")[0][:160_000, 0]
    with SimulatedAid(rate_hz=16_000, sound=music * 0.003 / music.std()) as aid:
        aid.run(10)
    assert aid.supervisor.alignments == 1
