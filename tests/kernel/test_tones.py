"""A steady tone in a little noise is the classic way to fool a canceller."""

import numpy as np
import pytest

from otoloop import load_config, loopback
from otoloop.paths import modelled_path


@pytest.mark.parametrize("tone_hz", [1000, 2500, 3300])
@pytest.mark.parametrize(("path_scale", "most_error_db"), [(1e-6, 0.1), (1, 1.5)])
def test_a_steady_tone_keeps_its_level(tone_hz, path_scale, most_error_db):
    tone = 0.01 * np.sin(2 * np.pi * tone_hz * np.arange(4 * 16_000) / 16_000)
    path = path_scale * modelled_path("free", 16_000)
    config = load_config("default", {"forward.gain_db": 26, "guard.enabled": False})
    summary = loopback.run(tone, path, config, level="keep", noise_db=-30).summary
    assert summary["gain_error_db"] < most_error_db
    assert summary["howl_ms"] == 0
