"""The default canceller against its statement in NumPy, on the same closed-loop signals."""

import numpy as np
import pytest

from kernel import kalman_reference
from kernel.scenes import RATE, ROUND_TRIP, closed_loop, delayed, error_db, noise, speech, tone
from otoloop import load_config
from otoloop.loopback import PathChange
from otoloop.paths import modelled_path

SECONDS, LEAD, STATES, TAIL_TAPS = 2, 8, 112, 768
SOUNDS = {
    "speech": lambda: speech(SECONDS),
    "noise": lambda: noise(SECONDS, -60),
    "chord": lambda: sum(tone(SECONDS, 220 * k, -65) for k in range(1, 20)) + noise(SECONDS, -65),
}


def in_a_room(kind):
    path = np.pad(modelled_path(kind), (0, 300))
    return path + 0.03 * np.roll(path, 200)


@pytest.mark.parametrize(
    ("preset", "sound"), [("default", "speech"), ("default", "chord"), ("low-latency", "noise")]
)
def test_the_kernel_agrees_through_a_cold_start_and_a_change_of_path(preset, sound):
    config = load_config(preset, {"guard.enabled": False})
    paths = [in_a_room("free"), PathChange(in_a_room("phone"), at_s=SECONDS / 2)]
    result = closed_loop(SOUNDS[sound](), config, paths, over_db=10)
    mic, engine = result.microphone, result.engine
    cancelled, path = kalman_reference.cancel(
        mic,
        delayed(result.receiver, ROUND_TRIP - LEAD),
        rate_hz=RATE,
        states=STATES,
        lead=LEAD,
        tail_taps=TAIL_TAPS,
        loop=engine.delays.forward + ROUND_TRIP - LEAD,
        gain=10 ** (result.config.forward.gain_db / 20),
    )
    estimate = engine.feedback_estimate()[ROUND_TRIP - LEAD :]
    assert result.summary["asg_db"] > 10
    for part in np.split(np.arange(len(mic)), 8):
        assert error_db((mic - result.cancelled)[part], (mic - cancelled)[part]) < -40
    assert error_db(estimate, path) < -40
    assert error_db(estimate[STATES:], path[STATES:]) < -30
