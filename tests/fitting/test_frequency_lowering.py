import numpy as np
import pytest
from scipy.signal import periodogram

from otoloop import Engine, demo, load_config

RATE = 16_000


def lowering(keys=None, **options):
    stages = [{"stage": "frequency-lowering", **options}]
    config = load_config("off", {"forward.gain_db": 0, "stages": stages} | (keys or {}))
    return Engine(config, 32, fade_in=False)


def tone(hz):
    return np.float32(0.1 * np.sin(2 * np.pi * hz / RATE * np.arange(RATE + 2000)))


def spectrum(sound):
    return periodogram(sound[-RATE:], RATE, "blackmanharris")[1]  # a bin for each Hz


@pytest.mark.parametrize(("start_hz", "ratio"), [(2000, 2), (1500, 3), (3000, 1.5), (2000, 1)])
@pytest.mark.parametrize("hz", [500, 1450, 2100, 3210, 4000, 6543])
def test_a_tone_lands_where_it_should_and_keeps_its_level(hz, start_hz, ratio):
    power = spectrum(lowering(start_hz=start_hz, ratio=ratio).process(tone(hz)))
    expected_hz = round(min(hz, start_hz * (hz / start_hz) ** (1 / ratio)))
    assert abs(power.argmax() - expected_hz) <= 1
    assert 10 * np.log10(power.sum() / 0.005) == pytest.approx(0, abs=0.3)
    assert power[expected_hz - 5 : expected_hz + 6].sum() > 0.999 * power.sum()


def test_speech_below_the_start_is_left_alone():
    engine, speech = lowering(), np.ravel(demo.speech())[: 3 * RATE] / 10
    lowered = engine.process(speech)[engine.delays.forward :]
    hz, error = periodogram(lowered - speech[: len(lowered)], RATE)
    assert error[hz < 1500].sum() < 1e-3 * periodogram(speech[: len(lowered)], RATE)[1].sum()


def test_it_fits_in_the_default_loop_with_a_fitting():
    assert lowering({"fitting.left.gain_db": 20}).delays.forward + 32 == 128


def test_the_ratio_changes_while_it_runs():
    engine = lowering(ratio=1)
    engine.change("frequency-lowering.ratio", 2)
    engine.process(tone(4500))
    assert spectrum(engine.process(np.tile(tone(4500)[:RATE], 2))).argmax() == 3000


def test_the_ears_stay_apart_however_blocks_are_cut():
    sound = np.column_stack([tone(4000), tone(5000)])[:3000]
    engine = lowering({"ears": 2})
    both = np.concatenate([engine.process(part) for part in np.array_split(sound, 271)])
    for ear in range(2):
        assert np.allclose(both[:, ear], lowering().process(sound[:, ear]), atol=1e-4)
    assert np.array_equal(both, lowering({"ears": 2}).process(sound))
