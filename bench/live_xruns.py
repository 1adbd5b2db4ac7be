"""Live mode beside a pass-through C callback, at 1 ms blocks with Python busy. Prints Markdown.

Both run at the same time, each in its own process and on its own JACK server.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import Manager
from pathlib import Path
from time import sleep

from live_scene import Scene, busy_python, memory_mb, print_markdown
from otoloop import load_config
from otoloop.live import Rig, Session
from otoloop.live.driver import Driver
from otoloop.live.portaudio import find_device
from otoloop.live.routing import route

BLOCK_FRAMES, SETTLE_S = 48, 4


def watch(name, timing, seconds, together):
    """Counts only the time for which both sides run."""
    sleep(SETTLE_S)
    together.wait(60)
    with busy_python():
        before, memory = timing(), memory_mb()
        sleep(seconds)
        after, grown = timing(), memory_mb() - memory
    together.wait(60)
    return {
        "Callback": name,
        "Blocks": after.callbacks - before.callbacks,
        "Xruns": after.xruns - before.xruns,
        "Median load": f"{after.median_load:.2%}",
        "99.9%": f"{after.load_99_9:.2%}",
        "Memory grew (MB)": f"{grown:.1f}",
    }


def aid(data, seconds, together):
    scene = Scene.load(data)
    with (
        scene.earpiece(BLOCK_FRAMES, listen_s=seconds + 30) as earpiece,
        Session("earpiece", scene.config()) as session,
    ):
        started = earpiece.frames
        row = watch("Live mode", lambda: session.status().timing, seconds, together)
    howl_ms = scene.howl_ms(earpiece.heard, started)
    return row | {"Howl (ms)": howl_ms, "Realignments": session.status().realignments}


def pass_through(data, seconds, together):
    with Scene.load(data).earpiece(BLOCK_FRAMES):
        routing = route(load_config("off"), find_device(Rig(device="earpiece")))
        driver = Driver(routing, callback="oto_live_pass_through")
        with driver:
            row = watch("Pass-through", driver.timing, seconds, together)
    return row | {"Howl (ms)": "", "Realignments": ""}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--data", type=Path, help="measured paths and speech; else modelled ones")
    given = parser.parse_args()
    with Manager() as manager, ProcessPoolExecutor(2) as pool:
        arguments = given.data, 60 * given.minutes, manager.Barrier(2)
        sides = [pool.submit(side, *arguments) for side in (aid, pass_through)]
        print_markdown([side.result() for side in sides])
