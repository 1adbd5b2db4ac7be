import json

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from otoloop import load_config, loopback
from otoloop.config.fitting import FREQUENCIES_HZ
from otoloop.config.real_ear import Curve
from otoloop.fitting import camfit, fit, verify
from otoloop.fitting.rules import RULES
from otoloop.fitting.testbox import Box
from otoloop.paths import modelled_path, stable_gain_db

HZ = [250, 500, 1000, 2000, 4000, 6000]
SLOPING = {"frequencies": HZ, "left": [30, 35, 45, 55, 65, 70]}
TYPED = ["--left", "250:30,500:35,1k:45,2k:55,4k:65,6k:70"]
TABLE = "Hz,50,65,80,MPO\n250,8,4,1,95\n750,25,18,10,98\n1000,24,17,9,100\n4000,35,27,17,105\n"


def at(bands, row, frequencies=HZ):
    return [row[bands.frequencies_hz.index(hz)] for hz in frequencies]


def test_rules_by_hand():
    nal = fit(SLOPING).fitting.left
    assert at(nal, nal.gain_db) == pytest.approx([0, 9.6, 21.7, 22.8, 24.9, 26.45])
    severe = fit({"left": {500: 80, 2000: 80}}).fitting.left
    assert at(severe, severe.gain_db, [1000]) == pytest.approx([12 + 0.2 * 20 + 24.8 + 1])
    half = fit(SLOPING, "Half Gain").fitting.left
    assert at(half, half.gain_db) == [15, 17.5, 22.5, 27.5, 32.5, 35]
    box = Box(fit(SLOPING, "fig6"))
    assert box.tone_outputs(1000, [40, 65, 95])[:, 0] == pytest.approx([65, 80, 95.95], abs=0.2)
    assert box.tone_outputs(6000, [40, 65])[:, 0] == pytest.approx([85, 98], abs=0.2)


def test_nal_as_published():
    notch = fit({"left": "250:10,500:10,1k:10,2k:20,3k:70,4k:40,6k:30"}, "nal-r").fitting.left
    assert at(notch, notch.gain_db, [3000]) == [21.7]
    profound, hz = {"left": {500: 110, 2000: 110}}, [250, 1000, 1500, 2000, 6000]
    plain, corrected = fit(profound, "nal-r").fitting.left, fit(profound).fitting.left
    assert at(plain, plain.gain_db, hz) == [33.6, 51.6, 51.6, 49.6, 48.6]
    assert at(corrected, corrected.gain_db, hz) == [54.6, 61.6, 58.6, 53.6, 52.6]


def clarity_ears(data):
    listeners = json.loads((data / "audiograms" / "clarity_listeners.json").read_text())
    assert len(listeners) == 83
    return [
        Curve.of(own["audiogram_cfs"], own[f"audiogram_levels_{side}"])
        for own in listeners.values()
        for side in "lr"
    ]


def test_nal_rp_agrees_with_pyclarity_short_of_a_profound_loss(data, monkeypatch):
    nalr = pytest.importorskip("clarity.enhancer.nalr")
    designed = []
    monkeypatch.setattr(nalr, "firwin2", lambda taps, hz, gain: designed.append(gain))
    for ear in (ear for ear in clarity_ears(data) if ear.at(2000) < 95):
        audiogram = nalr.Audiogram(np.array(ear.values_db), np.array(ear.frequencies_hz))
        nalr.NALR(32, 16_000).build(audiogram)
        theirs = 20 * np.log10(designed[-1][np.array(HZ) // 250])
        assert RULES["nal-rp"].gains_db(ear, np.array(HZ))[1] == pytest.approx(theirs, abs=0.1)


@pytest.mark.parametrize("hz", [FREQUENCIES_HZ, (177, 297, 500, 841, 1414, 2378, 4000, 6727)])
def test_camfit_agrees_with_pyclarity(data, hz):
    theirs = pytest.importorskip("clarity.enhancer.gha.gainrule_camfit")
    hz = np.array(hz, float)
    levels = camfit.speech_db_spl(hz) + np.array([[-15], [0], [15]])
    model = {"frequencies": hz, "edge_frequencies": camfit.band_edges_hz(hz)}
    for ear in clarity_ears(data):
        own = theirs.Audiogram(np.array(ear.values_db), np.array(ear.frequencies_hz))
        table = theirs.gainrule_camfit_compr(own, own, model | {"levels": levels.ravel()})[0]
        wanted = np.diagonal(table[..., 0].reshape(3, len(hz), len(hz)), axis1=1, axis2=2)
        assert camfit.camfit(ear, hz) == pytest.approx(wanted, abs=0.01)


@pytest.mark.parametrize("rule", ["nal-rp", "half-gain", "fig6"])
@settings(max_examples=5, phases=[Phase.generate])
@given(st.integers(-10, 90), st.lists(st.integers(-15, 30), min_size=6, max_size=6))
def test_any_audiogram_verifies(rule, start, steps):
    thresholds = np.clip(start + np.cumsum(steps), -10, 120)
    ear = verify(fit({"frequencies": HZ, "right": thresholds}, rule))["right"]
    assert not [check for check in ear.checks if not check.passed]


@pytest.mark.parametrize(("attack", "release", "rate"), [(3, 40, 16_000), (50, 400, 24_000)])
def test_ansi_times_are_those_set(attack, release, rate):
    bands = {"gain_db": 20, "ratio": 3, "attack_ms": attack, "release_ms": release}
    box = Box(load_config("default", {"fitting.left": bands, "rate_hz": rate}))
    for hz in (1000, 2000, 4000):
        up, down = box.ansi_times_ms(hz)
        assert (up[0], down[0]) == pytest.approx((attack, release), rel=0.1, abs=1)


@pytest.mark.parametrize("signal", ["speech", "tone"])
def test_a_table_is_met_for_its_signal(tmp_path, signal):
    (tmp_path / "t.csv").write_text(TABLE)
    config = fit(tmp_path / "t.csv", signal=signal)
    bands, ear = config.fitting.left, verify(config)["left"]
    assert at(bands, bands.max_output_db_spl, [250, 750, 4000]) == [95, 98, 105]
    assert ear.gain_db[:, ear.frequencies_hz == 750][:, 0] == pytest.approx([25, 18, 10], abs=1)
    assert not [check for check in ear.checks if not check.passed]
    tone_gain = Box(config).tone_outputs(4000, [65])[0, 0] - 65
    assert (tone_gain < 24) == (signal == "speech")  # a band holds only a little of speech


def test_fit_then_verify(cli, tmp_path):
    out, picture, report = tmp_path / "aid.yaml", tmp_path / "a.png", tmp_path / "r.html"
    plain = ["--right", "20 30 40", "--frequencies", "500,1000,4000"]
    fitted = cli("fit", *TYPED, *plain, "--rule", "half-gain", "--out", out, "--json").json
    assert fitted["left"]["gain_db"][fitted["frequencies_hz"].index(2000)] == 27.5
    assert fitted["right"]["gain_db"][fitted["frequencies_hz"].index(2000)] == 17.5
    assert "250, 2000, 6000 Hz" in fitted["notes"][0]
    verified = cli("verify", out, "--json", "--picture", picture, "--report", report).json
    assert verified["passed"] and verified["right"]["gain_db"][1][0] == pytest.approx(10, abs=0.1)
    assert picture.read_bytes().startswith(b"\x89PNG") and "Right ear" in report.read_text("utf-8")


def test_verify_fails_a_fitting_that_misses_its_targets(cli, tmp_path):
    cli("fit", *TYPED, "--out", tmp_path / "aid.yaml")
    outcome = cli("verify", tmp_path / "aid.yaml", "--set", "forward.gain_db=3")
    assert outcome.failed and "FAIL  Gain: at worst +3.0 dB" in outcome.out
    assert "left gain" in outcome.err


def test_verify_says_how_far_the_output_limit_keeps_the_gain_from_its_target(cli, tmp_path):
    cli("fit", "--left", "500:10,2k:30,4k:95,6k:95", "--rule", "fig6", "--out", tmp_path / "a.yaml")
    said = cli("verify", tmp_path / "a.yaml").out
    # FIG6 gives 40.2 dB at 80 dB SPL, and the band settles at 109 dB SPL.
    assert "LIMITED  Gain" in said and "at worst -11.2 dB" in said


@pytest.mark.parametrize("rule", ["nal-rp", "fig6", "camfit"])
def test_an_ordinary_fitting_verifies_under_a_low_ceiling(rule):
    ear = verify(fit(SLOPING, rule, overrides={"limiter.ceiling_dbfs": -12}))["left"]
    assert not [check for check in ear.checks if not check.passed]


def test_verify_keeps_the_guard():
    assert Box(load_config("default")).config.guard.enabled


def test_only_an_earlier_fitting_is_replaced(cli, tmp_path):
    bob, aid = tmp_path / "bob.yaml", tmp_path / "aid.yaml"
    bob.write_text(json.dumps(SLOPING))
    assert "--overwrite" in cli("fit", *TYPED, "--out", bob).err
    assert not any(cli("fit", bob, "--out", aid).failed for _ in range(2))
    assert "--overwrite" in cli("verify", aid, "--report", bob).err
    assert json.loads(bob.read_text()) == SLOPING
    assert not cli("fit", *TYPED, "--out", bob, "--overwrite").failed


def test_verify_takes_flat_gain(cli):
    flat = cli("verify", "--config", "slms", "--json").json["flat"]
    assert np.array(flat["gain_db"]) == pytest.approx(10, abs=0.01)


def test_fit_builds_on_a_configuration_but_not_on_its_flat_gain(tmp_path):
    (tmp_path / "base.yaml").write_text("forward: {gain_db: 30, loop_ms: 5}\nears: 2")
    config = fit(SLOPING, config=tmp_path / "base.yaml", overrides={"fitting.left.attack_ms": 9})
    assert (config.forward.gain_db, config.forward.loop_ms, config.ears) == (0, 5, 1)
    assert config.fitting.left.attack_ms == (9,)


def test_a_path_shows_where_the_canceller_is_needed(cli, tmp_path):
    found = cli("fit", *TYPED, "--path", "free", "--picture", tmp_path / "a.png", "--json").json
    stability = found["left"]["stability"]
    least_db = min(stability["stable_gain_db"])
    assert least_db == pytest.approx(stable_gain_db(modelled_path("free", 16_000)), abs=1)
    assert stability["unstable_hz"] and not stability["cancelled_unstable_hz"]


def test_two_ears_in_closed_loop():
    config = fit(SLOPING | {"right": [10, 10, 20, 30, 40, 40]})
    result = loopback.run("speech", "free", config, level=-50)
    left, right = result.receiver.std(axis=0)
    assert left > 2 * right and result.summary["howl_ms"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give either"),
        ([*TYPED, "--rule", "NAL-NL2"], "licensed"),
        ([*TYPED, "--rule", "fog6"], "Did you mean 'fig6'"),
        ([*TYPED, "--max-output", "200"], "max_output_db_spl cannot be"),
        ([*TYPED, "--bands", "500,1000"], "6 to 12 bands"),
        ([*TYPED, "--ear", "right"], "no values for the right ear"),
        ([*TYPED, "--set", "fitting=3"], "set only its keys"),
        ([*TYPED, "--set", "fitting.left=3"], "is a section"),
        ([*TYPED, "--right", "40"], "right"),
        (["--left", "20,30,40,50,60,70"], "for no frequencies"),
        (["--left", "500:30,1000:NR,2000:40"], "no response"),
    ],
)
def test_bad_requests_write_nothing(cli, tmp_path, arguments, message):
    outcome = cli("fit", *arguments, "--out", tmp_path / "aid.yaml")
    assert outcome.failed and message in outcome.err and not list(tmp_path.iterdir())


def test_the_audiogram_is_never_overwritten(cli, tmp_path):
    file = tmp_path / "ann.yaml"
    file.write_text(json.dumps(SLOPING))
    assert "also an input" in cli("fit", file, "--out", file).err
    assert json.loads(file.read_text()) == SLOPING
