"""The default canceller with a receiver that distorts."""

import numpy as np
import pytest

from kernel.scenes import ROUND_TRIP, closed_loop, error_db, filtered, level_db, speech
from otoloop import Engine, load_config
from otoloop.loopback import PathChange
from otoloop.paths import modelled_path, stable_gain_db

SECONDS = 5


def at_gain(over_db, **keys):
    """The aid, and speech that it will play at −26 dBFS."""
    gain_db = stable_gain_db(modelled_path("phone")) + over_db
    sound = speech(SECONDS)
    config = load_config("default", {"forward.gain_db": gain_db} | keys)
    return sound * 10 ** ((-26 - gain_db - level_db(sound)) / 20), config


@pytest.mark.parametrize(
    "receiver",
    [
        {"saturation_dbfs": -9},
        {"saturation_dbfs": -9, "saturation_lag_us": 120, "saturation_asymmetry": 0.1},
    ],
)
def test_a_saturating_receiver_keeps_the_gain_through_a_change_of_path(receiver):
    paths = ["free", PathChange("phone", at_s=3, glide_s=0.3)]
    summary = closed_loop(*at_gain(32), paths, **receiver).summary
    assert summary["howl_ms"] <= 20
    assert summary["gain_error_db"] < 0.7


@pytest.mark.parametrize("curve", [np.arctan, lambda x: x / np.sqrt(1 + x**2) + 0.1 * x**2])
def test_the_distortion_is_subtracted_too(curve):
    sound, config = at_gain(25)
    engine, path = Engine(config, ROUND_TRIP), np.pad(modelled_path("phone"), (ROUND_TRIP, 0))
    drive, lead = np.zeros(len(sound) + 200), 200

    def distortion(drive):
        travel = filtered(drive, [0.5, 0.35, 0.15])
        return 0.25 * curve(travel / 0.25) - travel

    for at in range(0, len(sound), 32):
        past = drive[at : at + lead + 32]
        feedback = np.convolve(past + distortion(past), path)[lead : lead + 32]
        drive[lead + at : lead + at + 32] = engine.process(sound[at : at + 32] + feedback)
    gain, drive, late = 10 ** (config.forward.gain_db / 20), drive[lead:], slice(-32_000, None)
    ideal = gain * np.roll(sound, engine.delays.forward)
    uncancelled = gain * filtered(distortion(drive), path)
    assert level_db((drive - ideal)[late]) < level_db(uncancelled[late]) - 10


def test_a_linear_receiver_is_cancelled_by_the_reported_filter_alone():
    result = closed_loop(*at_gain(20), "phone")
    engine, subtracted = Engine(result.config, ROUND_TRIP), result.microphone - result.cancelled
    loudest = np.abs(result.receiver).reshape(-1, 16).max(1)[1000:].argmax() + 1003
    at = 16 * loudest
    engine.process(result.microphone[:at])
    expected = filtered(result.receiver[: at + 16], engine.feedback_estimate())
    assert error_db(subtracted[at : at + 16], expected[at:]) < -70
