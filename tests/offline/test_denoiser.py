"""The network of `denoise`, on the demo's synthetic speech."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otoloop import OtoloopError, demo, offline
from otoloop.acoustics.noises import clatter
from otoloop.metrics.separation import si_sdr
from otoloop.offline.denoiser import network
from otoloop.sound import resample, write_sound

RATE_HZ = 16_000
SPEECH = demo.speech()[: 4 * RATE_HZ]
TIME_S = np.arange(len(SPEECH)) / RATE_HZ
NOISES = {
    "white": np.random.default_rng(0).standard_normal(len(SPEECH)),
    "clatter": clatter(len(SPEECH), RATE_HZ, np.random.default_rng(0)),
    "hum": sum(np.sin(2 * np.pi * 50 * k * TIME_S) / k for k in range(1, 12)),
}


def noisy(kind):
    return SPEECH + NOISES[kind] * (0.56 * SPEECH.std() / NOISES[kind].std())


def denoised(sound, rate_hz=RATE_HZ, **options):
    return offline.run("denoise", sound, rate_hz, **options)["denoised"]


@pytest.mark.parametrize("kind", NOISES)
def test_it_gains_more_than_the_dictionary(kind):
    sound = noisy(kind)
    other = offline.run("dictionary", sound, RATE_HZ)["denoised"]
    assert si_sdr(SPEECH, denoised(sound)) > max(si_sdr(SPEECH, other), 12)


@pytest.mark.parametrize("rate_hz", [8000, 44_100])
def test_other_rates(rate_hz):
    speech, sound = (resample(x, RATE_HZ, rate_hz) for x in (SPEECH, noisy("white")))
    assert si_sdr(speech, denoised(sound, rate_hz)) > si_sdr(speech, sound) + 5


def test_clean_speech_and_an_alarm_are_kept():
    assert si_sdr(SPEECH, denoised(SPEECH)) > 30
    alarm = np.sin(2 * np.pi * 3100 * TIME_S) * np.clip(20 * np.sin(2 * np.pi * TIME_S), 0, 1)
    assert si_sdr(alarm, denoised(alarm + 0.1 * NOISES["white"])) > 20


@settings(max_examples=10)
@given(st.integers(1, 9000), st.floats(-8, 4))
def test_any_length_and_level(length, decades):
    sound = noisy("white")[8000:][:length]
    scaled = denoised(sound * 10**decades) / 10**decades
    np.testing.assert_allclose(scaled, denoised(sound), atol=2e-3 * np.abs(sound).max())


def test_its_settings():
    sound = noisy("white")
    np.testing.assert_allclose(denoised(sound, floor_db=0), sound, atol=0.1 * sound.std())
    assert denoised(sound, strength=2).std() < denoised(sound).std()
    by_dictionary = offline.run("dictionary", sound, RATE_HZ, coder="omp")["denoised"]
    np.testing.assert_array_equal(denoised(sound, coder="omp"), by_dictionary)
    with pytest.raises(OtoloopError, match="not a file of weights"):
        denoised(sound, weights=network.SHIPPED.parents[2] / "beamformer" / "weights.npz")


@pytest.mark.parametrize("start", [[], ["--tune"]])
def test_training_writes_weights_that_denoise_runs(cli, tmp_path, start):
    pytest.importorskip("torch")
    for name, sound in {"speech": SPEECH, "noise": 0.1 * NOISES["white"]}.items():
        write_sound(tmp_path / f"{name}.wav", sound, RATE_HZ)
    speech, out = tmp_path / "speech.wav", tmp_path / "own.npz"
    data = "--speech", speech, "--music", speech, "--noise", tmp_path / "noise.wav"
    options = "--minutes", 0.02, "--streams", 1, "--out", out, "--json"
    assert cli("train", "--network", "denoise", *data, *options, *start).json["steps"] >= 1
    assert si_sdr(SPEECH, denoised(noisy("white"), weights=out)) > (12 if start else 3)
