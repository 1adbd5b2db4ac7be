"""`otoloop measure` and `otoloop doctor`."""

import json

import numpy as np
import pytest
from scipy.signal import resample_poly

from live.rigs import STABLE_DB, SimulatedAid, levels_db, misalignment_db, speech
from otoloop import load_config
from otoloop.acoustics.saturation import Saturation
from otoloop.live import measure
from otoloop.live.earpiece import Acoustics, at_level
from otoloop.live.rig import Rig
from otoloop.paths import modelled_path, read_path
from otoloop.sound import read_sound

PROBE_DBFS = -34


@pytest.mark.parametrize(("rate_hz", "block"), [(16_000, 64), (44_100, 100), (48_000, 128)])
def test_the_file_is_the_true_path(cli, plug, tmp_path, rate_hz, block):
    plug(rate_hz=rate_hz, blocks=(block,), sound=at_level(speech(rate_hz), PROBE_DBFS - 20))
    report = cli("measure", "--device", "any", "--out", tmp_path / "path.wav", "--json").json
    error_db = misalignment_db(read_path(tmp_path / "path.wav", 16_000), modelled_path("free"))
    assert error_db < -30
    assert report["round_trip_ms"] == pytest.approx(1000 * block / rate_hz, abs=0.4)
    assert report["max_stable_gain_db"] == pytest.approx(STABLE_DB, abs=0.2)
    assert report["snr_db"] > 30
    assert (tmp_path / "path.png").stat().st_size
    assert "--overwrite" in cli("measure", "--device", "any", "--out", tmp_path / "path.wav").err


@pytest.mark.parametrize(("name", "rate_hz"), [("bte1_free", 48_000), ("bte5_free", 44_100)])
def test_measured_paths_under_real_speech(data, plug, name, rate_hz):
    talker = read_sound(sorted((data / "speech").glob("*.flac"))[0], rate_hz)[0][:, 0]
    file = data / "paths" / f"{name}.wav"
    path = resample_poly(read_path(file, 16_000), rate_hz // 100, 160) * 16_000 / rate_hz
    plug(rate_hz=rate_hz, paths=[path], sound=at_level(talker, PROBE_DBFS - 20))
    assert misalignment_db(measure("any").taps[:, 0], read_path(file, 16_000)) < -30


def test_a_measured_pair_of_microphones_under_real_speech(data, plug):
    talker = read_sound(sorted((data / "speech").glob("*.flac"))[0], 16_000)[0][:, 0]
    pair = [read_path(data / "paths" / place / "bte3_free.wav", 16_000) for place in (".", "rear")]
    sound = at_level(talker, PROBE_DBFS - 20)
    plug(rate_hz=16_000, paths=[np.column_stack(pair)], sound=sound, microphones=2)
    found = measure("any", load_config("default", {"microphones": 2})).taps.T
    assert max(map(misalignment_db, found, pair, strict=True)) < -30


def test_each_microphone_has_a_path_of_its_own(cli, plug, tmp_path):
    free, phone = (np.pad(modelled_path(kind), (0, 4)) for kind in ("free", "phone"))
    paths = np.column_stack([free, np.roll(free, 2) / 2, phone, -phone / 3])
    plug(rate_hz=16_000, paths=[paths], ears=2, microphones=2)
    layout = "--device", "any", "--set", "ears=2", "--set", "microphones=2", "--json"
    report = cli("measure", *layout, "--out", tmp_path / "path.wav").json
    found = read_sound(tmp_path / "path.wav", 16_000)[0]
    assert max(map(misalignment_db, found.T, paths.T, strict=True)) < -30
    assert np.diff(abs(found[:, :2]).argmax(0)) == 2
    assert (len(report["ears"]), len(report["channels"])) == (2, 4)
    assert cli("doctor", *layout).json["faults"] == []


def test_a_rooms_echo_is_kept(plug):
    path = np.pad(modelled_path("free"), (0, 500))
    path += np.roll(path, 400) / 10
    plug(rate_hz=16_000, paths=[path])
    assert misalignment_db(measure("any").taps[:, 0], path) < -30


def test_closed_headphones_give_no_file(cli, plug, tmp_path):
    plug(rate_hz=16_000, blocks=(512,), paths=[np.zeros(1)])
    outcome = cli("measure", "--device", "any", "--out", tmp_path / "path.wav")
    assert outcome.failed
    assert "No feedback path" in outcome.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("faults", "host"),
    [
        ([], {}),
        (["silence"], {"sound": np.zeros(1)}),
        (["clipping"], {"sound": np.r_[np.full(10, 2.0), np.full(20_000, 1e-4)]}),
        (["drift"], {"prepare": lambda earpiece: earpiece.drift(50)}),
        (["delay"], {"blocks": (512,)}),
    ],
)
def test_the_doctor_names_the_fault(cli, plug, faults, host):
    plug(**host)
    outcome = cli("doctor", "--device", "any", "--json")
    assert json.loads(outcome.out)["faults"] == faults
    assert outcome.failed == bool(faults)


def test_a_room_with_no_sound_at_all_is_not_a_dead_microphone(plug):
    plug(rate_hz=16_000, sound=np.zeros(1))
    assert misalignment_db(measure("any").taps[:, 0], modelled_path("free")) < -40
    with SimulatedAid(sound=np.zeros(1), blocks=(2048,)) as aid:
        assert aid.limits.responses[0].stable_gain_db == pytest.approx(STABLE_DB, abs=0.5)


@pytest.mark.parametrize("asymmetry", [0, 0.1])
def test_the_receivers_distortion_is_found_through_the_path(cli, plug, tmp_path, asymmetry):
    saturation = Saturation(saturation_dbfs=-18, saturation_asymmetry=asymmetry)
    hosts = plug(rate_hz=16_000, sound=speech(16_000) / 30, saturation=saturation)
    report = cli("measure", "--device", "any", "--out", tmp_path / "path.wav", "--json").json
    (rows,) = report["distortion"]
    for row in rows[1:]:
        tone = np.sqrt(2) * np.sin(2 * np.pi * np.arange(64) / 64)
        bent = np.tanh(tone * 10 ** ((row["level_dbfs"] + 18) / 20))
        spectrum = abs(np.fft.rfft(bent + asymmetry * bent**2))
        wanted = 100 * np.linalg.norm(spectrum[2:5]) / spectrum[1]
        assert row["thd_percent"]["1600"] == pytest.approx(wanted, rel=0.12)
    assert np.all(np.diff([row["allowed_gain_db"] for row in rows[1:]]) < -5)
    assert abs(hosts[0].acoustics.heard).max() < 10 ** (-20 / 20)


def test_a_talker_and_a_hum_are_not_distortion_and_the_tones_keep_to_the_limits(plug):
    hum = 1e-3 * np.sin(2 * np.pi * 3200 * np.arange(len(speech(16_000)) // 5 * 5) / 16_000)
    hosts = plug(rate_hz=16_000, sound=4 * speech(16_000)[: len(hum)] + hum)
    rig = Rig(calibration=Acoustics(rate_hz=16_000).calibration("host"), sustained_db_spl=80)
    (rows,) = measure("any", rig=rig).distortion
    assert not any(row.worst_percent for row in rows)
    assert 75 < rows[-1].level_db_spl < 80
    assert levels_db(hosts[0].acoustics.heard[:, 0], 16_000).max() < 80 - 120
