"""Hours of mixed sound and path changes through one engine, hour by hour. Prints Markdown."""

import argparse
import time
from pathlib import Path

import numpy as np

from canceller_data import OUTPUT_DBFS, ears, playlist
from otoloop import loopback
from otoloop.paths import stable_gain_db
from otoloop.units import from_db

RATE_HZ, HOUR_S, OVER_DB = 16_000, 3600, 10
# Ten minutes that repeat, so that every hour hears the same and can be compared.
PROGRAMME_S = {"speech": 300, "music": 90, "noise": 90, "solo": 60, "": 60}
CHANGE_EVERY_S = 45


def programme(data: Path) -> np.ndarray:
    return np.concatenate(
        [
            playlist(data / folder, 0, seconds) if folder else np.zeros(seconds * RATE_HZ, "f4")
            for folder, seconds in PROGRAMME_S.items()
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--config", default="default")
    parser.add_argument("--hours", type=int, default=8)
    arguments = parser.parse_args()
    free, phone = ears(arguments.data)[1]
    seconds = arguments.hours * HOUR_S
    paths = [
        loopback.PathChange(phone if n % 2 else free, n * CHANGE_EVERY_S, glide_s=n // 2 % 2)
        for n in range(seconds // CHANGE_EVERY_S)
    ]
    clock = [(0.0, time.process_time())]
    result = loopback.run(
        programme(arguments.data) * from_db(OUTPUT_DBFS - OVER_DB - stable_gain_db(free)),
        paths,
        arguments.config,
        seconds=seconds,
        over_db=OVER_DB,
        level="keep",
        keep_signals=False,
        progress=lambda done: clock.append((done * arguments.hours, time.process_time())),
    )
    cpu_s = np.diff(np.interp(range(arguments.hours + 1), *np.transpose(clock)))
    curves = {name: curve.reshape(arguments.hours, -1) for name, curve in result.curves.items()}
    print("| Hour | Median ASG (dB) | Howl (ms) | Held by the guard (ms) | CPU time (s) |")
    print("|---" * 5 + "|")
    for hour, cpu in enumerate(cpu_s):
        howl_ms = 1000 * result.frame_s * curves["howling"][hour].sum()
        held_ms = 1000 * result.frame_s * (curves["guard_db"][hour] < -0.1).sum()
        asg_db = np.median(curves["asg_db"][hour])
        print(f"| {hour + 1} | {asg_db:.1f} | {howl_ms:.0f} | {held_ms:.0f} | {cpu:.0f} |")
