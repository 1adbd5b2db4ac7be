"""Live stages as post-processors."""

import numpy as np
import pytest

from otoloop import Engine, OtoloopError, load_config, offline
from otoloop.config.steps import PostStep
from otoloop.core.registry import built_in_stages
from otoloop.offline.post import check_post
from otoloop.sound import read_sound, write_sound


def noise(frames, channels):
    return 0.01 * np.random.default_rng(0).standard_normal((frames, channels)).astype(np.float32)


@pytest.mark.parametrize(
    ("stage", "ears", "microphones", "options"),
    [
        ("speech-in-noise", 1, 1, {"strength": 0.7}),
        ("speech-in-noise", 2, 2, {}),
        ("directional", 1, 2, {}),
        ("frequency-lowering", 2, 1, {"start_hz": 2000}),
    ],
)
def test_a_stage_gives_what_it_gives_in_the_engine(stage, ears, microphones, options):
    sound = noise(16_000, ears * microphones)
    settings = {"stages": [{"stage": stage, **options}], "ears": ears, "microphones": microphones}
    settings |= {"forward.gain_db": 0, "forward.delay_ms": "auto", "canceller.rule": "off"}
    engine = Engine(load_config("default", settings | {"guard.enabled": False}), fade_in=False)
    played = engine.process(sound).reshape(len(sound), -1)[engine.delays.forward :]
    processed = offline.run(stage, sound, 16_000, microphones=microphones, **options)["processed"]
    np.testing.assert_allclose(processed[: len(played)], played, atol=1e-6)


def test_every_stage_is_listed():
    assert set(built_in_stages()) < set(offline.methods())


def test_other_rates_and_many_channels():
    processed = offline.run("speech-in-noise", noise(9000, 5), 44_100)["processed"]
    assert processed.shape == (9000, 5)
    assert offline.run("directional", noise(9000, 4), 48_000)["processed"].shape == (9000, 2)


def test_a_stage_of_your_own_in_a_chain(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_sound("in.wav", sound := noise(3000, 2), 22_050)
    assert not cli("new", "stage", "softer").failed
    step = f"method: {tmp_path / 'softer.py'}, gain_db: -20"
    assert not cli("post", "in.wav", "--out", "out", "--step", step).failed
    np.testing.assert_allclose(read_sound("out/1-softer-processed.wav")[0], sound / 10, atol=1e-7)


def test_the_compressor_takes_a_fitting(cli, tmp_path):
    fitting = tmp_path / "aid.yaml"
    assert not cli("fit", "--left", "250:40,1k:50,4k:60", "--out", fitting).failed
    sound = noise(8000, 2) / 10
    assert offline.run("compressor", sound, 16_000, config=fitting)["processed"].std() > 0.002
    with pytest.raises(OtoloopError, match="needs a fitting"):
        offline.run("compressor", sound, 16_000)


def test_refusals():
    with pytest.raises(OtoloopError, match="Did you mean 'strength'"):
        check_post([PostStep.model_validate({"method": "speech-in-noise", "strenght": 1})])
    with pytest.raises(OtoloopError, match="Set microphones to 2"):
        offline.run("directional", noise(100, 2), 16_000)
    with pytest.raises(OtoloopError, match="of 2 microphone"):
        offline.run("directional", noise(100, 3), 16_000, microphones=2)
