"""The recordings of the post-processors' benchmarks, and which of them tuned the defaults."""

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np

from otoloop.sound import read_sound

RATE_HZ = 16_000
TUNING_SONGS = ("80sRock", "Britpop", "Rockabilly")


def parser(description: str) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, required=True, help="Holds speech, noise, stems.")
    return arguments


def read(path: Path) -> np.ndarray:
    samples = read_sound(path, RATE_HZ)[0][:, 0]
    return samples / samples.std()


def talkers(data: Path) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """A third of the talkers train and a third are scored. The rest tuned the defaults."""
    files = sorted((data / "speech").iterdir())
    return [read(x) for x in files[0::3]], [read(x) for x in files[2::3]]


def best_times_s(jobs: list, rounds: int) -> np.ndarray:
    """The jobs take turns, so that a slow spell of the machine falls on all. Each runs twice in a
    turn, to warm up."""
    return np.min(
        [[min(timed(job)[1] for _ in range(2)) for job in jobs] for _ in range(rounds)], 0
    )


def timed(job):
    start = perf_counter()
    return job(), perf_counter() - start


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(cells) + " |")
    print()
