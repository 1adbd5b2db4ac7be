"""A long live run: Python busy, recording on, a telephone coming and going. Prints Markdown."""

import argparse
import tempfile
from pathlib import Path

from live_scene import Scene, busy_python, memory_mb, print_markdown
from otoloop.live import Session, replay

TURNS = 60

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=int, default=48_000)
    parser.add_argument("--block", type=int, default=64)
    parser.add_argument("--data", type=Path, help="measured paths and speech; else modelled ones")
    given = parser.parse_args()
    scene, memory = Scene.load(given.data, given.rate), []
    with tempfile.TemporaryDirectory() as folder:
        with (
            scene.earpiece(given.block) as earpiece,
            Session("earpiece", scene.config(), record=folder) as session,
            busy_python(),
        ):
            for turn in range(TURNS):
                session.wait(60 * given.minutes / TURNS)
                memory.append(memory_mb())
                earpiece.use_path(turn % 2)
        status, exact = session.status(), replay(folder).exact
    row = {
        "Minutes": f"{status.seconds / 60:.1f}",
        "Block": f"{given.block} at {given.rate} Hz",
        "Median load": f"{status.timing.median_load:.2%}",
        "99.9%": f"{status.timing.load_99_9:.2%}",
        "Xruns": status.timing.xruns,
        "Guard cuts": status.ears[0].howls,
        "Memory, a tenth in and at the end (MB)": f"{memory[TURNS // 10]:.1f}, {memory[-1]:.1f}",
        "Replay": "exact" if exact else "DIFFERS",
    }
    print_markdown([row])
