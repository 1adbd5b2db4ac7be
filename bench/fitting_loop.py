"""A sloping loss in closed loop, 10 dB over each measured path's stable gain. Prints Markdown."""

import argparse
from pathlib import Path

import numpy as np

from otoloop import loopback
from otoloop.fitting import fit
from otoloop.paths import read_path

HZ, SLOPE = [250, 500, 1000, 2000, 4000, 6000], np.array([0, 5, 15, 30, 45, 50])
OVER_DB, SPEECH_DB_SPL, SECONDS, NOISE_DB = 10, 65, 12, -35


def needing_more(path: np.ndarray, rule: str, config: str):
    """The mildest loss of this slope whose gain tops the stable gain by OVER_DB somewhere."""
    path_db = 20 * np.log10(np.abs(np.fft.rfft(path, 4096)))[1:]
    log_hz = np.log(np.fft.rfftfreq(4096, 1 / 16_000)[1:])
    for loss in np.arange(-20, 70, 0.5):
        fitted = fit({"frequencies": HZ, "left": SLOPE + loss}, rule, config=config)
        bands = fitted.fitting.left
        gain_db = np.interp(log_hz, np.log(bands.frequencies_hz), bands.gain_db)
        if (gain_db + path_db).max() >= OVER_DB:
            return fitted
    raise SystemExit(f"No loss needs {OVER_DB} dB more than this path allows.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--config", default="default")
    parser.add_argument("--no-hasqi", action="store_true")
    arguments = parser.parse_args()
    paths = sorted((arguments.data / "paths").glob("*.wav"))
    talkers = sorted((arguments.data / "speech").iterdir())[1::2]
    print("| Rule | Paths | Howl, in all (ms) | Held down, worst (ms) | HASQI lost | Worst |")
    print("|---" * 6 + "|")
    for rule in ("nal-r", "fig6"):
        runs = []
        for path, talker in zip(paths, talkers, strict=False):
            config = needing_more(read_path(path, 16_000), rule, arguments.config)
            level = SPEECH_DB_SPL - config.calibration.mic_db_spl
            scene = {"seconds": SECONDS, "level": level, "noise_db": NOISE_DB}
            run = loopback.run(talker, path, config, hasqi=not arguments.no_hasqi, **scene)
            runs.append(run.summary)
        howl = sum(run["howl_ms"] + run["start_howl_ms"] for run in runs)
        held = max(run["held_ms"] for run in runs)
        lost = 1 - np.array([run["hasqi"] for run in runs], float)
        print(
            f"| {rule} | {len(runs)} | {howl:.0f} | {held:.0f}"
            f" | {lost.mean():.3f} | {lost.max():.3f} |",
            flush=True,
        )
