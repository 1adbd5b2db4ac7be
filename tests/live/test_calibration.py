"""`otoloop calibrate`, and what keeps a slip in it from an ear."""

import io

import numpy as np
import pytest

from live.rigs import SimulatedAid, simulated_host
from otoloop import OtoloopError, load_config
from otoloop.live import load_rig
from otoloop.live.routing import route

FITTED = load_config(
    "default",
    {"fitting.left": {"frequencies_hz": [250, 500, 1000, 2000, 4000, 6000], "gain_db": 10}},
)
READINGS = "--meter-db-spl", 87.5, "--second-meter-db-spl", 74.5
LOUD_CASE_DB = 13  # over the reading on a 2 cc coupler, with no response known
ONE_READING = """format: 1
device: host
calibration:
- device: host
  input_channel: 1
  output_channel: 1
  mic_db_spl: 118.0
  receiver_db_spl: {receiver_db_spl}
  probe_return_db: {probe_return_db}
  coupler: 711
  receiver_response: {{frequencies_hz: [20, 20000], values_db: [0, 0]}}
"""


def tone(rms=0.05):
    return rms * np.sqrt(2) * np.sin(2 * np.pi * np.arange(48) / 48)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "rig.yaml"


@pytest.fixture
def calibrate(cli, plug, file):
    def run(*arguments, **host):
        run.hosts = plug(**host)
        return cli(
            "calibrate", "--rig", file, "--device", "any", "--out-of-ear", "--json", *arguments
        )

    return run


def routed(file, config=None, **host):
    return route(config or load_config(), simulated_host(rig=load_rig(file), **host))


def test_calibrating_and_then_turning_the_knob(calibrate, file):
    file.write_text("device: any  # my note\ncalibration: []\n# another\npeak_db_spl: 100\n")
    first = calibrate("--calibrator-db-spl", 94, sound=tone()).json
    assert first["mic_db_spl"] == pytest.approx(94 - 20 * np.log10(0.05), abs=0.1)
    assert not first["calibrated"]

    meter_db_spl = []
    for which in ([], ["--second-tone"]):
        calibrate("--tone-seconds", 0.5, *which)
        meter_db_spl.append(
            110 + 20 * np.log10(calibrate.hosts[0].acoustics.heard[9600:19_200].std())
        )
    second = calibrate("--meter-db-spl", meter_db_spl[0], "--second-meter-db-spl", meter_db_spl[1])
    assert second.json["receiver_db_spl"] == pytest.approx(110, abs=0.1)
    assert second.json["calibrated"]
    assert [file.read_text().count(text) for text in ("my note", "another", "calibration:")] == [
        1
    ] * 3

    with SimulatedAid(rig=load_rig(file)) as aid:
        assert aid.driver.routing.ceiling_db_spl == pytest.approx(100)
    aid = SimulatedAid(rig=load_rig(file))
    aid.earpiece.turn_volume(12)
    with pytest.raises(OtoloopError, match=r"Stayed muted.* 12 dB louder"), aid:
        pass
    assert max(aid.gains_db) < -100


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--meter-db-spl", 8], "from 25 to 140"),
        (["--calibrator-db-spl", 94], "no steady tone"),
        (["--meter-db-spl", 57.5], "lift the ceiling by 32.5 dB"),
        (["--meter-db-spl", 57.5, "--second-meter-db-spl", 74.5], "disagree by 30.0 dB"),
        (["--meter-db-spl", 57.5, "--second-meter-db-spl", 57.5], "disagree by 13.0 dB"),
        (["--meter-db-spl", 57.5, "--second-meter-db-spl", 44.5], "louder than the coupler"),
        (["--second-meter-db-spl", 74.5], "together with"),
        (["--microphone", 2, "--calibrator-db-spl", 94], "no microphone 2"),
    ],
)
def test_a_doubtful_calibration_is_not_stored(calibrate, file, arguments, cause):
    calibrate("--calibrator-db-spl", 94, sound=tone())
    before = file.read_text()
    outcome = calibrate(*arguments)
    assert outcome.failed
    assert cause in outcome.err
    assert file.read_text() == before


def test_it_plays_nothing_until_told_that_it_is_out_of_the_ear(cli, plug, file):
    hosts = plug()
    assert "--out-of-ear" in cli("calibrate", "--rig", file, "--device", "any", *READINGS).err
    assert not hosts


def test_a_file_that_is_no_profile_is_left_alone(calibrate, file):
    file.write_text("forward: {gain_db: 20}\n")
    assert calibrate(*READINGS).failed
    assert file.read_text() == "forward: {gain_db: 20}\n"


def test_one_reading_may_lower_the_ceiling_and_never_lift_it(calibrate, file):
    assert calibrate("--calibrator-db-spl", 94, "--meter-db-spl", 105, sound=tone()).json[
        "calibrated"
    ]
    assert routed(file).ceiling_dbfs == pytest.approx(-35 - LOUD_CASE_DB, abs=0.1)
    assert "lift the ceiling" in calibrate("--meter-db-spl", 95).err
    file.write_text(file.read_text() + "peak_db_spl: 120\nuncalibrated_ceiling_dbfs: -30\n")
    assert routed(file).ceiling_dbfs == -30


def test_a_level_that_no_calibrator_makes_needs_a_second(calibrate, file):
    calibrate(*READINGS)
    assert not calibrate("--calibrator-db-spl", 99, sound=tone()).json["calibrated"]
    with pytest.raises(OtoloopError, match="one reading of input 1"):
        routed(file, FITTED)
    assert not calibrate("--calibrator-db-spl", 74, sound=tone(0.005)).json["calibrated"]
    assert calibrate("--calibrator-db-spl", 80, sound=tone(0.01)).json["calibrated"]
    assert routed(file, FITTED).config.calibration.mic_db_spl == pytest.approx(120, abs=0.1)


def test_114_typed_for_94_runs_no_fitting(calibrate, file):
    calibrate("--meter-db-spl", 107.5, "--second-meter-db-spl", 94.5)  # the echo cannot show it
    assert not calibrate("--calibrator-db-spl", 114, sound=tone()).json["calibrated"]
    with pytest.raises(OtoloopError, match="one reading of input 1"):
        routed(file, FITTED)
    assert calibrate("--calibrator-db-spl", 94, sound=tone()).json["calibrated"]
    assert calibrate("--calibrator-db-spl", 114, sound=tone(0.5)).json["calibrated"]
    assert routed(file, FITTED).config.calibration.mic_db_spl == pytest.approx(120, abs=0.1)


@pytest.mark.parametrize(
    ("old", "new"),
    [("receiver_db_spl: 11", "receiver_db_spl: 8"), ("mic_db_spl: 12", "mic_db_spl: 14")],
)
def test_an_edit_that_leaves_the_readings_behind_is_refused(calibrate, file, old, new):
    calibrate("--calibrator-db-spl", 94, *READINGS, sound=tone())
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(OtoloopError, match="Undo the edit"):
        routed(file)
    calibrate("--calibrator-db-spl", 94, *READINGS, sound=tone())
    assert routed(file).ceiling_dbfs == pytest.approx(-17.5 - LOUD_CASE_DB, abs=0.1)


@pytest.mark.parametrize(
    ("receiver_db_spl", "probe_return_db", "ceiling_dbfs"),
    [(117.5, -23, -17.5), (87.5, -23, -20), (87.5, "null", -20), (130, "null", -30)],
)
def test_a_profile_with_no_readings_lifts_the_ceiling_only_if_its_probe_agrees(
    file, receiver_db_spl, probe_return_db, ceiling_dbfs
):
    file.write_text(
        ONE_READING.format(receiver_db_spl=receiver_db_spl, probe_return_db=probe_return_db)
    )
    routing = routed(file, FITTED)
    assert routing.ceiling_dbfs == ceiling_dbfs
    assert any("second reading" in note for note in routing.notes) == (ceiling_dbfs == -20)


@pytest.mark.parametrize(
    ("turns", "inputs"),
    [
        (["", "--inputs 2 --outputs 2"], [1, 2]),
        (["", "--ear right"], [1, 2]),
        (["--inputs 1 --outputs 1", "--inputs 2 --outputs 2"], [1, 2]),
        (["--inputs 4 --outputs 2", "--inputs 3 --outputs 1"], [3, 4]),
        (["", "--inputs 3 --outputs 2"], [1, 3]),
    ],
)
def test_each_ear_in_turn_makes_a_rig_of_two(calibrate, file, turns, inputs):
    host = {"ears": 2, "microphones": 2}
    for turn in turns:
        step = *turn.split(), "--calibrator-db-spl", 94, *READINGS
        assert calibrate(*step, sound=tone(), **host).json["calibrated"]
    routing = routed(file, load_config("default", {"ears": 2}), **host)
    assert [port.channel for port in routing.microphones] == inputs
    assert [port.channel for port in routing.receivers] == [1, 2]
    assert routing.ceiling_db_spl == 100


def test_it_guides_through_two_microphones_an_ear_and_matches_them(calibrate, file, monkeypatch):
    host = {"ears": 2, "microphones": 2}
    sound = np.outer(tone(), [1, 0.5, 1, 2])
    for turn in ("--inputs 1,2 --outputs 1", "--inputs 3,4 --outputs 2"):
        answers = io.StringIO("\n\n94\n\n\n87.5\n74.5\n\n")
        answers.isatty = lambda: True
        monkeypatch.setattr("sys.stdin", answers)
        assert not calibrate(*turn.split(), sound=sound, **host).failed
    routing = routed(file, load_config("default", host), **host)
    assert [port.trim_db for port in routing.microphones] == pytest.approx(
        [-6, 0, -6, -12], abs=0.1
    )
    routing = routed(file, load_config("default", {"ears": 2}), **host)
    assert [port.channel for port in routing.microphones] == [1, 3]
