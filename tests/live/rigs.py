"""What the live tests share: a skip rule, sounds, scores, and a host on a simulated clock."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest

from otoloop import load_config
from otoloop.live import jack, portaudio
from otoloop.live.driver import Driver
from otoloop.live.earpiece import Acoustics, default_sound
from otoloop.live.rig import Rig
from otoloop.live.routing import route
from otoloop.live.simulated import SimulatedHost
from otoloop.live.supervisor import Supervisor
from otoloop.paths import modelled_path, stable_gain_db

STABLE_DB = stable_gain_db(modelled_path("free"))
HIGH_GAIN = {"forward.gain_db": STABLE_DB + 15}
FLAT = {
    "coupler": "711",
    "receiver_response": {"frequencies_hz": [20, 48_000], "values_db": [0, 0]},
}
speech = cache(lambda rate_hz: default_sound(rate_hz) / 2)


def lacking(reason):
    if reason and os.environ.get("OTOLOOP_REQUIRE_ALL") == "1":
        pytest.fail(reason)
    if reason:
        pytest.skip(reason)


def need_jack():
    lacking(jack.missing())
    try:
        portaudio.list_endpoints()
    except ValueError as error:
        lacking(str(error))


def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


@contextmanager
def command(*arguments, **options):
    """`otoloop` in a process of its own."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    line = [sys.executable, "-m", "otoloop", *map(str, arguments)]
    with subprocess.Popen(line, text=True, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def levels_db(signal, rate_hz):
    frame = rate_hz // 100
    frames = signal[: len(signal) // frame * frame].reshape(-1, frame)
    return 10 * np.log10((frames**2).mean(1) + 1e-24)


def howl_ms(receiver, sound, gain_db, rate_hz):
    """Time for which the output is audible, and 6 dB over what an ideal aid could be playing."""
    heard = levels_db(receiver, rate_hz)
    ideal = levels_db(np.resize(sound, len(receiver)), rate_hz) + gain_db
    recent = np.max([np.roll(ideal, late) for late in range(-1, 4)], axis=0)
    audible = heard > 20 * np.log10(sound.std()) + gain_db - 20
    return 10 * (audible & (heard > recent + 6))


def simulated_host(rate_hz=48_000, blocks=(96,), rig=None, sound=None, **acoustics):
    sound = speech(rate_hz) if sound is None else sound
    earpiece = Acoustics(sound=sound, rate_hz=rate_hz, **{"listen_s": 30} | acoustics)
    return SimulatedHost(earpiece, rig or Rig(), blocks)


class SimulatedAid:
    """The driver and the supervisor on a simulated host, as a session runs them."""

    def __init__(self, overrides=HIGH_GAIN, preset="default", **host):
        self.host = simulated_host(**host)
        self.earpiece, self.notes = self.host.acoustics, []
        self.driver = Driver(route(load_config(preset, overrides), self.host))
        self.supervisor = Supervisor(self.driver, self.notes.append)
        self.change, self.limits = self.supervisor.change, self.supervisor.limits
        self.gains_db = []  # about every 5 ms
        self.driver.listeners.append(lambda _: self.gains_db.append(self.driver.status(0).gain_db))

    def __enter__(self):
        self.driver.__enter__()
        try:
            self.supervisor.start()
        except ValueError:
            self.driver.__exit__(None, None, None)
            raise
        return self

    def __exit__(self, *error):
        self.driver.__exit__(*error)

    @property
    def seconds(self):
        return self.earpiece.frames / self.host.rate_hz

    def run(self, seconds):
        """Returns the gains in force meanwhile."""
        end, self.gains_db = self.seconds + seconds, []
        while self.seconds < end:
            self.supervisor.step()
        return np.array(self.gains_db)

    def howl_ms(self, since_s, ear=0):
        rate_hz, gain_db = self.host.rate_hz, self.driver.engine.state.gains_db[ear]
        sound = self.earpiece._sound[:, ear]
        return howl_ms(self.earpiece.heard[:, ear], sound, gain_db, rate_hz)[int(100 * since_s) :]


def misalignment_db(found, true):
    """At the whole shift that fits best, since a path's file does not hold the round trip."""
    found, true = (np.pad(taps, (20, 2000 - len(taps))) for taps in (found, true))
    error = min(((np.roll(found, shift) - true) ** 2).sum() for shift in range(-20, 21))
    return 10 * np.log10(error / (true**2).sum())
