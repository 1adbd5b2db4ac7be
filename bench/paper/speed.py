"""Time loopback and sweeps, and print a Markdown table. It needs no data.

python bench/paper/speed.py
"""

import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np

from otoloop import demo, loopback

STUDY = "configs: [nlms, slms]\nsounds: speech\npaths: free then phone@50%\nover_db: 10\n"
STUDY += "seconds: 300\nnoise_db: -40\nrepeats: 20\n"


def best_s(work, times=3):
    def once():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(times))


def command(*arguments):
    line = [sys.executable, "-m", "otoloop", *map(str, arguments)]
    subprocess.run(line, check=True, capture_output=True)


def in_python(sound, preset):
    return loopback.run(sound, ["free", "phone@50%"], preset, over_db=10).summary


def row(what, seconds, remark=""):
    print(f"| {what} | {seconds:.2f} | {remark} |", flush=True)


def main():
    print("| What | Time (s) | Speed |\n| --- | --: | --: |")
    minute = np.resize(demo.speech(), 60 * 16_000)
    for preset in ("slms", "default"):
        taken_s = best_s(partial(in_python, minute, preset), 5)
        row(
            f"`loopback.run`, `{preset}`, 1 min with metrics",
            taken_s,
            f"{60 / taken_s:.0f}× real time",
        )
    Path("study.yaml").write_text(STUDY)
    one_s, two_s = (
        best_s(partial(command, "sweep", "study.yaml", "--jobs", jobs, "--out", f"on-{jobs}"), 1)
        for jobs in (1, 2)
    )
    row("`otoloop sweep`, 40 runs of 5 min, one core", one_s)
    row("The same on two cores", two_s, f"{one_s / two_s:.2f}× one core")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main()
