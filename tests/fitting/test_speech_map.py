"""The SII, the speech map, vents, and the proposal of frequency lowering."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otoloop import load_config, loopback
from otoloop.eardrum import Eardrum, aided, unaided
from otoloop.fitting import fit, verify
from otoloop.fitting.sii import sii
from otoloop.fitting.speech import SPECTRUM_DB
from otoloop.fitting.speech_map import speech_maps

SLOPING = {"left": {250: 25, 500: 30, 1000: 40, 2000: 50, 4000: 60, 8000: 65}}
STEEP = "250:15,500:20,1k:30,2k:55,4k:90,8k:100"


def test_the_sii_of_the_working_groups_test_cases():
    """TO.TST and TO_1.TST, which come with the program of ANSI S3.5's working group."""
    speech = [90, 5, *[40] * 12, *[-10] * 4]
    noise = [10, -10, -10, 75, *[-10] * 10, *[10] * 4]
    thresholds = [90, *[0] * 17]
    assert sii(speech, noise, thresholds) == pytest.approx(0.445, abs=5e-4)
    importance = [*[0] * 9, *[0.1] * 7, 0.3, 0]
    assert sii(speech, noise, thresholds, importance) == pytest.approx(0.438, abs=5e-4)


@pytest.mark.parametrize(
    ("metres", "index"), [(1, 0.9969), (5, 0.9775), (10, 0.9583), (20, 0.8627)]
)
def test_the_sii_of_a_talker_at_a_distance(metres, index):
    """As Hannes Muesch's Matlab program gives it, for two ears."""
    speech = np.subtract(SPECTRUM_DB, 20 * np.log10(metres))
    assert sii(speech, thresholds_db_hl=-1.7) == pytest.approx(index, abs=1e-4)


@given(*[st.lists(st.floats(-10, 100), min_size=18, max_size=18)] * 3)
def test_more_loss_never_raises_the_sii(speech, noise, thresholds):
    assert 0 <= sii(speech, noise, np.add(thresholds, 10)) <= sii(speech, noise, thresholds) <= 1


def test_the_speech_map_of_a_linear_fitting():
    config = fit(SLOPING)
    speech = json.loads(json.dumps(speech_maps(config), allow_nan=False))["left"]
    at_2k, at_1k = map(speech["frequencies_hz"].index, (2000, 1000))
    gain_db = config.fitting.left.targets.gain_65_db[4]
    unaided_db_spl = 17.32 + 26.65 + (65 - 62.35) + 12
    assert speech["unaided_db_spl"][1][at_2k] == pytest.approx(unaided_db_spl, abs=0.01)
    assert speech["aided_db_spl"][1][at_2k] == pytest.approx(unaided_db_spl + gain_db, abs=1)
    assert speech["thresholds_db_spl"][at_1k] == 40 + 2.4 + 3
    errors = np.subtract(speech["aided_db_spl"], speech["target_db_spl"])[:2, 2:17]
    assert abs(errors).max() < 1
    assert max(speech["max_output_db_spl"]) <= max(config.fitting.left.max_output_db_spl)

    hz, loss = np.log(speech["frequencies_hz"]), SLOPING["left"]
    thresholds = np.interp(hz, np.log([*loss]), [*loss.values()])
    gains = np.subtract(speech["target_db_spl"], speech["unaided_db_spl"])[1]
    for name, gain in (("sii_unaided", 0), ("sii_aided", gains)):
        index = sii(np.add(SPECTRUM_DB, 2.65) + gain, thresholds_db_hl=thresholds)
        assert speech[name][1] == pytest.approx(index, abs=0.01)


def test_hfa_ospl90_is_read_on_the_2_cc_coupler():
    """Each band settles 1 dB under its maximum, and the coupler reads 8, 7 and 7.6 dB less."""
    config = load_config("default", {"fitting.left": {"gain_db": 30, "insertion_gain": True}})
    assert speech_maps(config)["left"]["hfa_ospl90_db_spl"] == pytest.approx(99 - 7.5, abs=0.7)


def test_a_fitting_makes_up_for_its_vent_and_fails_with_another():
    vent = {"real_ear.vent": 2}
    loss = {"left": {250: 45, 1000: 45, 4000: 45}}
    made_up = verify(fit(loss, "half-gain", max_output_db_spl=120, overrides=vent))["left"]
    assert all(check.passed for check in made_up.checks)
    assert abs(made_up.real_ear.gain_db - 22.5)[:2, 1:].max() < 1
    assert "the vent keeps" in made_up.checks[-1].finding
    checks = verify(fit(loss, "half-gain").updated(vent))["left"].checks
    assert [check.name for check in checks if not check.passed] == ["eardrum"]


def test_a_table_of_targets_takes_its_audiogram_in_verify(cli, tmp_path):
    (tmp_path / "t.csv").write_text("Hz,50,65,80\n500,10,10,10\n4000,20,20,20\n")
    (tmp_path / "a.csv").write_text("Hz,left\n500,40\n4000,50\n")
    cli("fit", tmp_path / "t.csv", "--out", tmp_path / "aid.yaml")
    outcome = cli("verify", tmp_path / "aid.yaml", "--audiogram", tmp_path / "a.csv", "--json")
    speech = outcome.json["left"]["speech_map"]
    assert speech["sii_aided"][1] > speech["sii_unaided"][1] + 0.2


def test_loopback_writes_the_comb_of_an_open_dome(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.01, 48_000).astype(np.float32)
    overrides = {"real_ear.vent": "open", "forward.gain_db": 0}
    result = loopback.run(
        noise, [np.zeros(8)], "off", overrides=overrides, out=tmp_path, picture=False
    )
    assert (tmp_path / "vented.wav").exists()
    spectra = [
        np.fft.rfft(x[16_000:].reshape(-1, 3200) * np.hanning(3200)) for x in (result.vented, noise)
    ]
    gain = abs((spectra[0] * spectra[1].conj()).sum(0)) / (abs(spectra[1]) ** 2).sum(0)
    hz = np.arange(len(gain)) * 5
    s = 1j * hz / 1500
    expected = abs((s**2 * np.exp(-2j * np.pi * hz * 0.008) + 1) / (s**2 + 2**0.5 * s + 1))
    assert abs(gain - expected)[hz < 2500].max() < 0.1
    assert gain[(hz > 1300) & (hz < 1700)].min() < 0.1


@given(st.lists(st.integers(0, 9000), max_size=4), st.sampled_from(["sealed", "open", 1]))
def test_blocks_do_not_matter_to_the_eardrum(cuts, vent):
    config = load_config("default", {"ears": 2, "microphones": 2, "real_ear.right.vent": vent})
    signals = np.random.default_rng(0).normal(0, 0.1, (9000, 6))
    ear = Eardrum(config, 32)
    parts = [ear.hear(x[:, :2], x[:, 2:]) for x in np.split(signals, sorted(cuts))]
    whole = aided(config, signals[:, 2:], signals[:, :2], 32)
    assert abs(np.concatenate(parts) - whole).max() < 1e-6


def test_the_open_ear_adds_16_db_at_3_khz():
    tone = np.sin(2 * np.pi * 3000 / 16_000 * np.arange(4000))
    config = load_config("default", {"real_ear.vent": 3})
    assert 20 * np.log10(unaided(config, tone)[2000:].std() * 2**0.5) == pytest.approx(16, abs=0.2)
    assert unaided(config, tone, free_field=True)[:, 0] == pytest.approx(tone, abs=1e-5)


def test_lowering_is_proposed_only_where_the_treble_cannot_be_heard(cli, tmp_path):
    mild = "250:25,500:30,1k:40,2k:50,4k:60,8k:65"
    assert cli("fit", "--left", mild, "--json").json["frequency_lowering"] is None
    assert cli("fit", "--left", STEEP, "--right", mild, "--json").json["frequency_lowering"] is None
    for loss, rule in ((STEEP, "fig6"), ("250:20,500:30,1k:50,2k:90,4k:110", "nal-rp")):
        assert "--lower-frequencies" in cli("fit", "--left", loss, "--rule", rule).out

    file = tmp_path / "aid.yaml"
    step = cli("fit", "--left", STEEP, "--lower-frequencies", "--out", file, "--json").json[
        "frequency_lowering"
    ]
    config = load_config(file)
    assert list(config.chain) == ["frequency-lowering", "compressor"]
    lands_hz = step["start_hz"] * (6000 / step["start_hz"]) ** (1 / step["ratio"])
    speech = speech_maps(config)["left"]
    over_db = np.subtract(speech["peaks_db_spl"][1], speech["thresholds_db_spl"])
    assert np.interp(lands_hz, speech["frequencies_hz"], over_db) > 0
    assert np.interp(6000, speech["frequencies_hz"], over_db) < 0
    assert not cli("verify", file).failed
