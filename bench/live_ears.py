"""Each measured ear on the software earpiece, 15 dB above its stable gain. Prints Markdown.

The path is measured under speech; then the aid runs through a telephone arriving and two forced
xruns that shift the loop. It takes about 20 s an ear and rate.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.signal import resample_poly

from live_scene import Scene, print_markdown
from otoloop.live import Session, SoftwareEarpiece, measure
from otoloop.live.earpiece import at_level
from otoloop.paths import read_path
from otoloop.units import power_to_db

BLOCK_FRAMES, SHIFTS = 128, (128, 37)
PROBE_DBFS = -34


def misalignment_db(data: Path, scene: Scene, ear: int) -> float:
    true = read_path(data / f"paths/bte{ear}_free.wav", 16_000)
    path = resample_poly(true, scene.rate_hz // 100, 160) * 16_000 / scene.rate_hz
    sound = at_level(scene.sound, PROBE_DBFS - 20)
    with SoftwareEarpiece([path], sound, rate_hz=scene.rate_hz, block_frames=BLOCK_FRAMES):
        found = measure("earpiece").taps[:, 0]
    found, true = (np.pad(taps, (20, 2000 - len(taps))) for taps in (found, true))
    error = min(((np.roll(found, shift) - true) ** 2).sum() for shift in range(-20, 21))
    return power_to_db(error / (true**2).sum())


def recovery_s(session: Session, earpiece: SoftwareEarpiece, shift: int, gain_db: float) -> float:
    """From the xrun until it has realigned and the gain is within 3 dB; at most 5 s."""
    before, began = session.status().realignments, time.monotonic()
    earpiece.shift(shift, stall_ms=20)
    while session.wait(0.01) and time.monotonic() < began + 5:
        status = session.status()
        if status.realignments > before and status.ears[0].gain_db > gain_db - 3:
            break
    return time.monotonic() - began


def run(scene: Scene, preset: str) -> dict:
    with (
        scene.earpiece(BLOCK_FRAMES, listen_s=30) as earpiece,
        Session("earpiece", scene.config(preset)) as session,
    ):
        started, recoveries_s = earpiece.frames, []
        session.wait(5)
        earpiece.use_path(1)
        session.wait(3)
        shifted = earpiece.frames
        for shift in SHIFTS:
            recoveries_s.append(recovery_s(session, earpiece, shift, scene.gain_db))
            session.wait(1.5)
    return {
        "Howl, telephone (ms)": scene.howl_ms(earpiece.heard[:shifted], started),
        "Howl, shifts (ms)": scene.howl_ms(earpiece.heard, shifted),
        "Back after (s)": f"{max(recoveries_s):.2f}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--config", default="default")
    parser.add_argument("--rates", type=int, nargs="+", default=[48_000, 44_100])
    parser.add_argument("--ears", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    given = parser.parse_args()
    rows = []
    for rate_hz in given.rates:
        for ear in given.ears:
            scene = Scene.load(given.data, rate_hz, ear)
            row = {"Rate (Hz)": rate_hz, "Ear": ear} | run(scene, given.config)
            rows.append(row | {"`measure` (dB)": f"{misalignment_db(given.data, scene, ear):.1f}"})
    print_markdown(rows)
