import numpy as np
import pytest

from otoloop import Engine, demo, load_config
from otoloop.errors import OtoloopError

BANDS = {"gain_db": 20, "knee_db_spl": 30, "ratio": 3}
SPEECH = np.ravel(demo.speech())[:48_000]
SPEECH = SPEECH / SPEECH.std() * 10 ** (-45 / 20)


def aid(**fitting):
    return Engine(load_config("off", {"fitting": {"left": BANDS, "right": BANDS} | fitting}))


@pytest.mark.parametrize("louder", [0, 1])
def test_linked_ears_keep_a_level_difference_that_compression_would_shrink(louder):
    mic = np.column_stack([SPEECH, SPEECH]) / 4
    mic[:, louder] *= 4
    apart, linked = aid().process(mic), aid(linked=True).process(mic)
    assert apart[:, louder].std() < 2 * apart[:, 1 - louder].std()
    assert np.array_equal(linked[:, louder], apart[:, louder])
    assert np.allclose(4 * linked[:, 1 - louder], linked[:, louder], atol=1e-6)


def test_a_running_aid_can_be_linked():
    engine = aid()
    engine.change("fitting", {"linked": True})
    left, right = engine.process(np.column_stack([SPEECH, SPEECH / 4]))[8000:].std(axis=0)
    assert left == pytest.approx(4 * right, rel=0.01)


def test_linked_ears_need_the_same_bands():
    with pytest.raises(OtoloopError, match="same frequencies_hz"):
        aid(linked=True, right={"frequencies_hz": [250, 500, 1000, 2000, 4000, 6000]})
