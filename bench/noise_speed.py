"""The whole speech-in-noise aid beside the textbook NLMS, in a closed loop in the restaurant.

python bench/noise_speed.py    needs a C compiler and the extra `bench`
"""

from statistics import median
from time import perf_counter_ns

import numpy as np

from engine_speed import closed_loop, textbook_timer
from otoloop import Engine, loopback
from otoloop.core.kernel import HOP, vector_targets

RUNS = 5


def block_times_us(engine: Engine, microphones: np.ndarray) -> np.ndarray:
    times_ns = []
    for block in np.split(microphones, range(HOP, len(microphones), HOP)):
        start_ns = perf_counter_ns()
        engine.process(block)
        times_ns.append(perf_counter_ns() - start_ns)
    return np.array(times_ns) / 1000


def main() -> None:
    textbook = textbook_timer(closed_loop("slms", "speech", 4))
    rig = {"ears": 2, "microphones": 2}
    looped = loopback.run("restaurant", "free", "speech-in-noise", overrides=rig, over_db=15)
    microphones, round_trip = looped.microphone, looped.engine.delays.round_trip
    print("target    canceller  ns a sample  over the textbook's  1 ms blocks: median, 99.9% in µs")
    for vector in vector_targets():
        for rule in ("kalman", "off"):
            config, times_ns = looped.config.updated({"vector": vector, "canceller.rule": rule}), []
            for _ in range(RUNS):
                engine = Engine(config, round_trip=round_trip)
                start_ns = perf_counter_ns()
                engine.process(microphones)
                times_ns.append(((perf_counter_ns() - start_ns) / len(microphones), textbook()))
            own_ns, textbook_ns = map(median, zip(*times_ns, strict=True))
            blocks_us = block_times_us(Engine(config, round_trip=round_trip), microphones)
            print(
                f"{vector:9} {rule:9} {own_ns:12.0f} {own_ns / textbook_ns:20.1f}"
                f" {np.median(blocks_us):20.0f} {np.percentile(blocks_us, 99.9):6.0f}"
            )


if __name__ == "__main__":
    main()
