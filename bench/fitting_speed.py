"""What a fitting costs: processor time as it runs, and the wait for each step. Prints Markdown."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from timeit import repeat

import numpy as np

from otoloop import Engine, load_config
from otoloop.fitting import fit
from otoloop.fitting.speech import speech_noise

HZ, LOSS = [250, 500, 1000, 2000, 4000, 6000], [30, 35, 45, 55, 65, 70]
AUDIOGRAM = {"frequencies": HZ, "left": LOSS, "right": LOSS}
TWELVE = [250, 500, 750, 1000, 1250, 1500, 2000, 2500, 3000, 4000, 5000, 6000]


def best_s(work, clock=time.perf_counter):
    return min(repeat(work, timer=clock, number=1, repeat=5))


def core_percent(config):
    sound = np.tile(speech_noise(config.rate_hz, 0), 3) * 10 ** ((65 - 115) / 20)
    mic, engine = np.column_stack([sound, sound[::-1]]).astype(np.float32), Engine(config, 32)
    return 100 * best_s(lambda: engine.process(mic), time.thread_time) * config.rate_hz / len(mic)


def command_s(*arguments):
    line = [sys.executable, "-m", "otoloop", *map(str, arguments)]
    return best_s(lambda: subprocess.run(line, check=True, capture_output=True))


if __name__ == "__main__":
    print(
        "| Two ears at 16 kHz, share of a core | No canceller | Default canceller |\n|---|---|---|"
    )
    for name, build in {
        "Flat gain": lambda base: load_config(base, {"ears": 2}),
        "NAL-R, 8 bands": lambda base: fit(AUDIOGRAM, config=base),
        "FIG6, 8 bands": lambda base: fit(AUDIOGRAM, "fig6", config=base),
        "FIG6, 12 bands": lambda base: fit(AUDIOGRAM, "fig6", frequencies_hz=TWELVE, config=base),
    }.items():
        cells = " | ".join(f"{core_percent(build(base)):.2f}%" for base in ("off", "default"))
        print(f"| {name} | {cells} |")

    fitted = fit(AUDIOGRAM, "fig6")
    print("\n| Two ears | Time |\n|---|---|")
    print(f"| `Engine(config)` | {1000 * best_s(lambda: Engine(fitted, 32)):.1f} ms |")
    pairs = ",".join(f"{hz}:{loss}" for hz, loss in zip(HZ, LOSS, strict=True))
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "aid.yaml")
        fitting = "fit", "--left", pairs, "--right", pairs, "--rule", "fig6", "--out", out
        print(f"| `otoloop fit` | {command_s(*fitting):.2f} s |")
        print(f"| `otoloop fit --path` | {command_s(*fitting, '--path', 'free'):.2f} s |")
        print(f"| `otoloop verify` | {command_s('verify', out):.2f} s |")
