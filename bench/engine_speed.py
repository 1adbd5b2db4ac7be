"""The whole engine beside a textbook NLMS in C and padasip's, on speech with feedback in it.

python bench/engine_speed.py [--sound FILE]    needs a C compiler and the extra `bench`
"""

import argparse
import ctypes
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter_ns

import numpy as np
import padasip
from numpy.lib.stride_tricks import sliding_window_view

from otoloop import Engine, load_config, loopback
from otoloop.benchmark import latency
from otoloop.core.kernel import HOP, vector_targets

PRESETS = ("slms", "default")
TAPS, STEP = 100, 0.005
PADASIP_FRAMES = 16_000
BASELINE = "Textbook NLMS in C, -O2"

Timer = Callable[[], float]  # starts cold, and returns ns a sample


def closed_loop(preset: str, sound: str, seconds: float) -> loopback.Result:
    """Its microphone signal takes a fresh engine through the work of a real loop."""
    config = load_config(preset, {"canceller.taps": TAPS})
    scene = {"seconds": seconds, "over_db": latency.OVER_DB, "noise_db": -40}
    return loopback.run(sound, ["free", "phone@50%"], config, **scene)


def ns_a_sample(frames: int, function: Callable[..., object], *arguments: object) -> float:
    start_ns = perf_counter_ns()
    function(*arguments)
    return (perf_counter_ns() - start_ns) / frames


def reference(looped: loopback.Result) -> np.ndarray:
    """What was played, delayed by the round trip, with a filter's length of silence before it."""
    return np.pad(looped.receiver, (looped.engine.delays.round_trip + TAPS - 1, 0))


def textbook_timer(looped: loopback.Result) -> Timer:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("textbook_nlms.c"), f"{folder}/nlms.so"
        compiler = shlex.split(os.environ.get("CC", "cc"))
        subprocess.run([*compiler, "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        nlms = ctypes.CDLL(library).textbook_nlms
    floats = np.ctypeslib.ndpointer(np.float32, flags="C")
    nlms.argtypes = floats, floats, floats, ctypes.c_size_t, floats, ctypes.c_int, ctypes.c_float
    played, mic = reference(looped), looped.microphone
    signals = played, mic, np.ones_like(mic), len(mic)
    return lambda: ns_a_sample(len(mic), nlms, *signals, np.zeros(TAPS, np.float32), TAPS, STEP)


def padasip_timer(looped: loopback.Result) -> Timer:
    mic = looped.microphone[:PADASIP_FRAMES].astype(float)
    rows = sliding_window_view(reference(looped), TAPS)[: len(mic), ::-1].astype(float)
    make = partial(padasip.filters.FilterNLMS, TAPS, mu=STEP, w="zeros")
    return lambda: ns_a_sample(len(mic), make().run, mic, rows)


def engine_timer(looped: loopback.Result, target: str) -> Timer:
    config, mic = looped.config.updated({"vector": target}), looped.microphone
    make = partial(Engine, config, looped.engine.delays.round_trip)
    return lambda: ns_a_sample(len(mic), make().process, mic)


def print_throughput(timers: dict[str, Timer], repeats: int) -> None:
    """Each round times every row once, so that a drift of the machine's speed hits all alike."""
    rounds = np.array([[timer() for timer in timers.values()] for _ in range(repeats)])
    baseline = rounds[:, list(timers).index(BASELINE)]
    print(f"| {TAPS} taps | ns a sample, median | Least to most | Speed over the textbook's |")
    print("|---|--:|--:|--:|")
    for name, ns in zip(timers, rounds.T, strict=True):
        spread, ratio = f"{ns.min():.1f} to {ns.max():.1f}", np.median(baseline / ns)
        print(f"| {name} | {np.median(ns):.1f} | {spread} | {ratio:.3g} |")


def print_blocks(seconds: float, repeats: int) -> None:
    print(
        f"| Blocks of {HOP} | Median in C, µs | Median from Python, µs | Extra, µs"
        " | 99.9% in C, µs | 99.9% over median |\n|---|--:|--:|--:|--:|--:|"
    )
    for preset in PRESETS:
        setup = latency.Setup(preset, load_config(preset), HOP)
        reports = [latency.measure(setup, seconds) for _ in range(repeats)]
        figures = ("kernel", "median_us"), ("python", "median_us"), ("kernel", "p999_us")
        c, python, tail = (np.median([r[side][key] for r in reports]) for side, key in figures)
        cells = " | ".join(f"{x:.2f}" for x in (c, python, python - c, tail, tail / c))
        print(f"| `{preset}` | {cells} |")


def main(peers: dict[str, Callable[[loopback.Result], Timer]] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sound", default="speech", help="a file; by default, synthetic speech")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()

    loops = {preset: closed_loop(preset, options.sound, options.seconds) for preset in PRESETS}
    others = {BASELINE: textbook_timer, "padasip's NLMS": padasip_timer} | (peers or {})
    timers = {name: timer(loops["slms"]) for name, timer in others.items()}
    for preset, looped in loops.items():
        for target in vector_targets():
            timers[f"Whole engine, `{preset}`, {target}"] = engine_timer(looped, target)
    print_throughput(timers, options.repeats)
    print()
    print_blocks(options.seconds, options.repeats)


if __name__ == "__main__":
    main()
