"""Outputs that a change must leave alone unless it means not to.

`python tests/stored/golden.py NAME ...` pins those anew; say why in the commit.
"""

import sys
from pathlib import Path

import numpy as np

from otoloop import Engine, demo, load_config, loopback

FILE = Path(__file__).with_name("golden.npz")
FITTING = Path(__file__).with_name("format-1") / "fitting.yaml"
KEPT = 2000  # samples, from the end


def speech(seconds, gain):
    hiss = np.random.default_rng(0).standard_normal(16_000 * seconds)
    return (gain * (demo.speech()[: len(hiss)] + 1e-3 * hiss)).astype("f4")


def open_loop(config, gain, **keys):
    config = load_config(config, {"vector": "portable"} | keys)
    return Engine(config, 32).process(speech(2, gain))


def closed_loop(preset, over_db):
    config = load_config(preset, {"vector": "portable"})
    return loopback.run(speech(2, 0.03), "free", config, level="keep", over_db=over_db).receiver


CASES = {
    "flat": lambda: open_loop("off", 0.1),
    "limited": lambda: open_loop("off", 10),
    "fitted": lambda: open_loop(FITTING, 0.05, canceller={"rule": "off"}),
    "default": lambda: closed_loop("default", 10),
    "slms": lambda: closed_loop("slms", 3),
    "nlms": lambda: closed_loop("nlms", 3),
}

if __name__ == "__main__":
    pinned = dict(np.load(FILE)) if FILE.exists() else {}
    np.savez_compressed(FILE, **pinned | {name: CASES[name]()[-KEPT:] for name in sys.argv[1:]})
