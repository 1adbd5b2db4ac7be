"""What a fitting costs in processor time as it runs. Prints Markdown."""

import time
from timeit import repeat

import numpy as np

from otoloop import Engine, load_config
from otoloop.fitting import fit
from otoloop.fitting.speech import speech_noise

HZ, LOSS = [250, 500, 1000, 2000, 4000, 6000], [30, 35, 45, 55, 65, 70]
AUDIOGRAM = {"frequencies": HZ, "left": LOSS, "right": LOSS}
TWELVE = [250, 500, 750, 1000, 1250, 1500, 2000, 2500, 3000, 4000, 5000, 6000]


def best_s(work, clock):
    return min(repeat(work, timer=clock, number=1, repeat=5))


def core_percent(config):
    sound = np.tile(speech_noise(config.rate_hz, 0), 3) * 10 ** ((65 - 115) / 20)
    mic, engine = np.column_stack([sound, sound[::-1]]).astype(np.float32), Engine(config, 32)
    return 100 * best_s(lambda: engine.process(mic), time.thread_time) * config.rate_hz / len(mic)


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
