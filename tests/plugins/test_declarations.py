"""The measurement of latency and gain, and every built-in stage against its declaration."""

from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pytest
from scipy import signal

from otoloop import OtoloopError, load_config
from otoloop.core.chain import Slot
from otoloop.core.registry import built_in_stages, stage_type
from otoloop.core.stage import Setup
from otoloop.plugins.measuring import GAIN_TOLERANCE_DB, measure
from otoloop.plugins.trials import StageTrial, uneven_blocks, whole_hops
from otoloop.settings import validated

RATE_HZ = 16_000


@dataclass
class Known:
    run: object
    inputs: int = 1
    rate_hz: int = RATE_HZ


def filtering(b, a=1):
    return Known(lambda sound: signal.lfilter(b, a, sound))


def delayed(taps, samples):
    return np.pad(taps, (samples, 0))


LOW_PASS = signal.butter(2, 300, fs=RATE_HZ)
RESONANCE = signal.iirpeak(3100, 30, fs=RATE_HZ)
KNOWN = {
    "gain": (filtering([2]), 0, 6.02),
    "delay": (filtering(delayed([-0.5], 37)), 37, -6.02),
    "linear phase": (filtering(signal.firwin(65, 0.4)), 32, 0),
    "recursive": (filtering(*LOW_PASS), 0, 0),
    "recursive and late": (filtering(delayed(LOW_PASS[0], 9), LOW_PASS[1]), 9, 0),
    "narrow peak": (filtering(10 * RESONANCE[0], RESONANCE[1]), 0, 20),
    "difference of two": (Known(lambda sound: sound[:1] - sound[1:], 2), 0, 6.02),
    "loudest when soft": (Known(lambda sound: np.tanh(100 * sound) / 10), 0, 20),
    "with its own sound": (Known(lambda sound: sound + np.sin(np.arange(sound.size))), 0, 0),
    "moving frequencies": (Known(lambda sound: sound * (-1) ** np.arange(sound.size)), 0, 0),
}


@pytest.mark.parametrize("name", KNOWN)
def test_the_measurement_finds_what_is_known(name):
    system, latency, gain_db = KNOWN[name]
    measured = measure(system)
    assert measured.latency == latency
    assert measured.peak_gain_db == pytest.approx(gain_db, abs=0.2)


def variants(name, microphones):
    """The stage by default, and with each parameter at each end, where that is allowed."""
    fitting = {"fitting.left.gain_db": 25, "fitting.right.gain_db": 15}
    setup = Setup(load_config("default", fitting | {"microphones": microphones}), microphones)
    kind = stage_type(name)
    ends = [
        {key: end}
        for key, parameter in kind().parameters().items()
        for end in (parameter.low, parameter.high)
        if end not in (None, parameter.value)
    ]
    for options in [{}, *ends]:
        try:
            yield Slot.of(name, validated(kind, options), setup)
        except OtoloopError:
            continue


def trial_of(slot):
    create, declared = partial(slot.stage.create, slot.setup), slot.declared
    return StageTrial(create, RATE_HZ, 2 * declared.inputs, 2 * declared.outputs)


@pytest.mark.parametrize("name", built_in_stages())
def test_a_built_in_stage_is_as_it_declares(name):
    by_default = [slot for count in (1, 2) for slot in islice(variants(name, count), 1)]
    assert by_default
    for slot in [*by_default, *list(variants(name, 2))[1:]]:
        measured, declared = measure(trial_of(slot)), slot.declared
        most_db = max(declared.peak_db(0), declared.peak_db(1))
        assert measured.peak_gain_db <= most_db + GAIN_TOLERANCE_DB, (slot.stage, measured)
        assert measured.latency <= declared.latency, (slot.stage, measured)
        if slot in by_default:
            assert measured.latency == declared.latency, (slot.stage, measured)


@pytest.mark.parametrize("name", built_in_stages())
def test_a_built_in_stage_ignores_block_sizes_and_forgets_on_reset(name):
    trial = trial_of(next(variants(name, 2)))
    sound = np.random.default_rng(0).normal(0, 0.02, (trial.inputs, 8192))
    whole = trial.run(sound, whole_hops(8192))
    assert whole.any()
    np.testing.assert_array_equal(trial.run(sound, uneven_blocks(8192)), whole)

    used = trial.create()
    trial.create = lambda: used
    trial.run(sound[:, ::-1])
    used.reset(used)
    np.testing.assert_array_equal(trial.run(sound), whole)
