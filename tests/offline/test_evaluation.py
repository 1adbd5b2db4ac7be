import numpy as np
import pytest

from otoloop import OtoloopError, offline
from otoloop.metrics.separation import image_scores
from otoloop.offline import evaluation, training
from otoloop.offline.signals import from_array
from otoloop.sound import resample, write_sound


def test_files_read_in_stretches_score_as_arrays_do(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluation, "STRETCH", 7001)
    clean, noise = np.random.default_rng(0).normal(size=(2, 30000, 2)).astype(np.float32)
    write_sound(tmp_path / "clean.wav", clean, 8000)
    write_sound(tmp_path / "noisy.wav", np.roll(clean, 40, axis=0) + clean + noise, 8000)
    [row] = offline.evaluate([tmp_path / "clean.wav"], [tmp_path / "noisy.wav"])
    expected = image_scores([clean], [np.roll(clean, 40, axis=0) + clean + noise])
    assert [row["sdr_db"], row["sar_db"]] == pytest.approx([expected.sdr[0], expected.sar[0]])
    assert row["sir_db"] is None


def test_another_rate_is_converted_and_another_length_refused(tmp_path):
    tone = np.sin(np.arange(24000) * 0.3).astype(np.float32) * np.hanning(24000)
    write_sound(tmp_path / "a.wav", tone, 8000)
    write_sound(tmp_path / "b.wav", resample(tone, 8000, 11025), 11025)
    write_sound(tmp_path / "c.wav", tone[:8000], 8000)
    assert offline.evaluate([tmp_path / "a.wav"], [tmp_path / "b.wav"])[0]["si_sdr_db"] > 60
    with pytest.raises(OtoloopError, match="must line up"):
        offline.evaluate([tmp_path / "a.wav"], [tmp_path / "c.wav"])


def test_long_training_sound_is_sampled_from_end_to_end():
    ramp = from_array(np.linspace(1, 2, 100_000), 1000)
    samples = training.sample([ramp], 1000, most_s=20, least_frames=1)
    assert len(samples) == 20_000
    assert samples[-1] / samples[0] > 1.8
