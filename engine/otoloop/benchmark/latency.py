"""Times each block of speech in a closed loop, inside C and through `Engine.process`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otoloop import loopback
from otoloop.config import Config
from otoloop.core.engine import Engine
from otoloop.core.kernel import HOP, ffi, lib
from otoloop.errors import OtoloopError
from otoloop.sound import Samples

OVER_DB, UNCANCELLED_OVER_DB = 10, -6
WARM_UP_S = 0.5  # the fade-in, which is left out
LONGEST_S, LARGEST_BLOCK, MOST_BLOCKS = 600, 4096, 5_000_000
OTHER_TAPS, OTHER_BLOCKS = (50, 200, 400), (4, 64, 256)
HISTOGRAM_EDGES_US = (0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


@dataclass(frozen=True)
class Setup:
    name: str
    config: Config
    block: int

    @property
    def taps(self) -> int | None:
        return None if self.config.canceller.rule == "off" else self.config.canceller.taps

    def with_taps(self, taps: int) -> Setup:
        overrides = {"canceller.taps": taps} if taps and self.taps else {}
        return Setup(self.name, self.config.updated(overrides), self.block)


def grid(configs: dict[str, Config], taps: Sequence[int], blocks: Sequence[int]) -> list[Setup]:
    for block in blocks:
        if not 1 <= block <= LARGEST_BLOCK:
            raise OtoloopError(f"A block has 1 to {LARGEST_BLOCK} samples, not {block}.")
    if min(taps, default=1) < 1:
        raise OtoloopError("A canceller has at least one tap.")
    setups = (
        Setup(name, configs[name], block).with_taps(length)
        for name, length, block in product(configs, taps or [0], blocks or [HOP])
    )
    return list({(setup.name, setup.taps, setup.block): setup for setup in setups}.values())


def tour(configs: dict[str, Config], varied: Sequence[str]) -> Iterator[Setup]:
    """Every configuration as it is, then other lengths and other blocks for a few."""
    yield from grid(configs, (), ())
    for name in varied:
        yield from grid({name: configs[name]}, OTHER_TAPS, ())
        yield from grid({name: configs[name]}, (), OTHER_BLOCKS)


def measure(setup: Setup, seconds: float) -> dict[str, Any]:
    """The closed loop runs first. Its microphone signal then takes a fresh engine through the very
    same states, so that only the engine is timed."""
    config, block = setup.config, setup.block
    blocks = round(seconds * config.rate_hz / block) if 0 < seconds <= LONGEST_S else 0
    if not 0 < blocks <= MOST_BLOCKS:
        raise OtoloopError(
            f"Time from 1 to {MOST_BLOCKS:,} blocks, in up to {LONGEST_S} s of sound."
        )
    skipped = int(np.ceil(WARM_UP_S * config.rate_hz / block))
    over_db = None if config.fitting else OVER_DB if setup.taps else UNCANCELLED_OVER_DB
    whole_s = (skipped + blocks) * block / config.rate_hz
    looped = loopback.run(
        "speech", ["free", "phone@50%"], config, seconds=whole_s, over_db=over_db, noise_db=-40
    )
    mic = looped.microphone.reshape(skipped + blocks, block, *looped.microphone.shape[1:])
    deadline_us = 1e6 * block / config.rate_hz
    report: dict[str, Any] = {"config": setup.name, "taps": setup.taps, "block": block}
    report["deadline_us"] = deadline_us
    for interface, timer in (("kernel", _in_c), ("python", _in_python)):
        times_ns = timer(Engine(looped.config, looped.engine.delays.round_trip), mic)
        report[interface] = summarise(times_ns[skipped:] / 1000, deadline_us)
    return report


def summarise(times_us: NDArray[np.floating], deadline_us: float) -> dict[str, Any]:
    """The histogram has a count below each of `HISTOGRAM_EDGES_US`, and one for the rest."""
    median, p99, p999, most = np.percentile(times_us, [50, 99, 99.9, 100], method="higher")
    return {
        "median_us": median,
        "p99_us": p99,
        "p999_us": p999,
        "max_us": most,
        "mean_share": times_us.mean() / deadline_us,
        "p999_share": p999 / deadline_us,
        "histogram": np.histogram(times_us, [0, *HISTOGRAM_EDGES_US, np.inf])[0],
    }


def _in_c(engine: Engine, mic: Samples) -> NDArray[np.int64]:
    times_ns, receiver = np.ones(len(mic), np.int64), np.ones_like(mic[0])
    lib.oto_bench_blocks(
        engine.kernel,
        engine.config.channels,
        ffi.from_buffer("float[]", mic),
        ffi.from_buffer("float[]", receiver),
        mic.shape[1],
        len(mic),
        ffi.from_buffer("int64_t[]", times_ns),
    )
    return times_ns


def _in_python(engine: Engine, mic: Samples) -> NDArray[np.int64]:
    times_ns, process = np.ones(len(mic), np.int64), engine.process
    for index, block in enumerate(mic):
        start_ns = perf_counter_ns()
        process(block)
        times_ns[index] = perf_counter_ns() - start_ns
    return times_ns
