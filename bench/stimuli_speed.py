"""Times `otoloop process` from a cold start: one file, and a folder on one core and on all."""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

from otoloop import demo
from otoloop.sound import resample, write_sound

FILES, RATE_HZ = 200, 44_100


def seconds(folder: str, *arguments: str) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "otoloop", *arguments]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main() -> None:
    speech = resample(demo.speech(), 16_000, RATE_HZ)
    with TemporaryDirectory() as folder:
        for index in range(FILES):
            write_sound(f"{folder}/in/{index}.wav", speech, RATE_HZ)
        seconds(folder, "fit", "--left", "500:30,1000:45,4000:60", "--out", "aid.yaml")
        many = f"{FILES} files, {FILES * len(speech) / RATE_HZ / 60:.0f} min in all"
        cases = {
            "One file": ["in/0.wav"],
            f"{many}, one core": ["in", "--jobs", "1"],
            f"The same on {os.cpu_count()} cores": ["in"],
        }
        print("| What | Time (s) |\n| --- | --: |")
        for index, (label, arguments) in enumerate(cases.items()):
            options = ["--config", "aid.yaml", "--db-spl", "65", "--out", f"out{index}"]
            print(f"| {label} | {seconds(folder, 'process', *arguments, *options):.2f} |")


if __name__ == "__main__":
    main()
