"""A whole session on the simulated host, with no sound server."""

import json
from dataclasses import replace

import numpy as np

from live.rigs import simulated_host, until
from otoloop import load_config
from otoloop.live import Rig, Session

BANDS = {"frequencies_hz": [250, 500, 1000, 2000, 4000, 6000], "gain_db": 0}
TONE = 0.001 * np.sin(2 * np.pi * np.arange(48) / 48)


def session(overrides=None, *, paced=False, host=None, **options):
    """The session and its host, which is calibrated."""
    device = simulated_host(**host or {})
    rig = Rig(calibration=device.acoustics.calibration("host"))
    device = replace(device, rig=rig, paced=paced)
    return Session(device, load_config("default", overrides), **options), device


def run(aid, seconds):
    """Let that much sound pass, on the host's own clock."""
    end = aid.status().seconds + seconds
    until(lambda: not aid.wait(0) or aid.status().seconds >= end)


def events(folder):
    return [json.loads(line) for line in (folder / "events.jsonl").read_text().splitlines()]
