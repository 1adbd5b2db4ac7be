"""The ceiling between samples, and probes under every limit."""

import numpy as np
import pytest
from scipy.signal import resample, resample_poly

from otoloop import Engine, demo, load_config
from otoloop.core.probes import Probe

RATE = 16_000
CEILING = {"limiter.ceiling_dbfs": -12, "forward.gain_db": 0, "forward.delay_ms": 0.25}


def decibels(amplitude):
    return 20 * np.log10(amplitude)


def limited(sound, rate_hz=RATE):
    engine = Engine(load_config("off", CEILING | {"rate_hz": rate_hz}), 32, fade_in=False)
    return engine.process(np.float32(np.pad(sound, 512)))


def loud_sound(kind):
    random = np.random.default_rng(1)
    if kind == "tones":
        cycles = [1 / 16, 1 / 8, 1 / 6, 1 / 4, 1 / 3, 3 / 8, 0.4, 0.45, 0.49, 0.499, 0.5]
        waves = [np.sin(2 * np.pi * f * np.arange(1024) + np.pi / 4) for f in cycles]
        return np.concatenate([np.pad(wave, 1536) for wave in waves])
    if kind == "clicks":
        return np.concatenate([np.pad(random.choice([-1, 1], n), (0, 2048 - n)) for n in range(16)])
    if kind == "clipped speech":
        return np.clip(100 * np.ravel(demo.speech())[: 1 << 15], -1, 1)
    return random.standard_normal(1 << 15)


@pytest.mark.parametrize("rate_hz", [8000, 16_000, 48_000])
@pytest.mark.parametrize("scale", [0.25, 3])
@pytest.mark.parametrize("kind", ["tones", "noise", "clicks", "clipped speech"])
def test_the_true_peak_keeps_to_the_ceiling(kind, scale, rate_hz):
    receiver = limited(scale * loud_sound(kind), rate_hz)
    assert -16 < decibels(np.abs(resample_poly(receiver, 16, 1)).max()) < -12 + 0.1
    assert decibels(np.abs(resample(receiver, 8 * len(receiver))).max()) < -12 + 0.4


@pytest.mark.parametrize("hz", [250, 1000, 3000, 4000])
def test_a_limited_tone_reaches_the_ceiling_and_is_clean(hz):
    wave = np.sin(2 * np.pi * hz / RATE * np.arange(RATE) + np.pi / 4)
    spectrum = np.abs(np.fft.rfft(limited(wave)[8000:16_000])) / 4000
    assert -12.5 < decibels(spectrum[hz // 2]) <= -12
    assert np.linalg.norm(np.delete(spectrum, hz // 2)) < 0.005 * spectrum[hz // 2]


def loudest_db(receiver, seconds):
    energy, span = np.cumsum(np.square(receiver, dtype=float)), round(seconds * RATE)
    return 10 * np.log10((energy[span:] - energy[:-span]).max() / span)


@pytest.mark.parametrize("mic_dbfs", [-100, -10])
@pytest.mark.parametrize("tone_hz", [None, 1000])
def test_a_probe_keeps_to_the_sustained_limit(tone_hz, mic_dbfs):
    engine = Engine(load_config("off", {"limiter.sustained_dbfs": -30}))
    engine.change("probe", {"duration_ms": 70_000, "level_dbfs": -18, "tone_hz": tone_hz})
    mic = np.random.default_rng(0).standard_normal(70 * RATE) * 10 ** (mic_dbfs / 20)
    assert -32 < loudest_db(engine.process(mic), 60) <= -30


@pytest.mark.parametrize("mic_dbfs", [-100, -10])
@pytest.mark.parametrize("level_dbfs", [-3, -42])
@pytest.mark.parametrize("tone_hz", [None, 1000])
def test_a_probe_keeps_to_the_maximum_output(tone_hz, level_dbfs, mic_dbfs):
    engine = Engine(load_config("off", {"fitting.left": {"gain_db": 20, "max_output_db_spl": 80}}))
    probe = {"duration_ms": 1000, "level_dbfs": level_dbfs, "tone_hz": tone_hz}
    engine.change("probe", probe, sample=RATE)
    mic = np.sin(2 * np.pi * 1000 / RATE * np.arange(2 * RATE)) * 10 ** (mic_dbfs / 20)
    assert 72 < loudest_db(engine.process(mic), 0.1) + 115 <= 80


def test_the_loudest_noise_probe_is_played_as_it_is_reported():
    config = load_config("off", CEILING)
    probe, engine = Probe(duration_ms=5000, level_dbfs=0), Engine(config, 32)
    engine.change("probe", probe.model_dump())
    receiver = engine.process(np.zeros(5 * RATE + engine.delays.forward))
    assert np.array_equal(receiver[engine.delays.forward :], probe.within(config).samples(RATE, 0))


def test_a_probe_ends_when_the_maximum_output_is_lowered():
    engine = Engine(load_config("off", {"fitting.left": {"max_output_db_spl": 110}}))
    engine.change("probe", {"duration_ms": 1000, "level_dbfs": -20})
    engine.change("fitting", {"left.max_output_db_spl": 80}, sample=4000)
    receiver = engine.process(np.zeros(RATE))
    assert receiver[:4000].any()
    assert not receiver[4200:].any()
