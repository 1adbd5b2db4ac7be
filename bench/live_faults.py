"""Faults in live mode, on each measured ear, 15 dB above its stable gain. Prints Markdown.

It runs on a simulated clock, so the figures do not depend on the machine or its load.
"""

import argparse
from pathlib import Path

import numpy as np

from live_scene import Scene, print_markdown
from otoloop.live.driver import Driver
from otoloop.live.earpiece import Acoustics
from otoloop.live.routing import route
from otoloop.live.simulated import SimulatedHost
from otoloop.live.supervisor import Supervisor

NONE, FREE, PHONE = range(3)


def run(scene: Scene, preset: str) -> dict:
    acoustics = Acoustics([np.zeros(1), *scene.paths], scene.sound, listen_s=30)
    host = SimulatedHost(acoustics)
    with Driver(route(scene.config(preset), host)) as driver:
        supervisor = Supervisor(driver, lambda note: None)

        def howl_ms(seconds: float) -> int:
            first = acoustics.frames
            while acoustics.frames < first + seconds * scene.rate_hz:
                supervisor.step()
            return scene.howl_ms(acoustics.heard, first)

        supervisor.start()
        howl_ms(4)
        opened, events = acoustics.frames, []
        driver.listeners.append(lambda stretch: events.extend(stretch.events))
        acoustics.use_path(FREE)
        with_probes_ms, heard = howl_ms(5), acoustics.heard.copy()
        for probe in (event for event in events if event.name == "probe" and event.value):
            first = probe.sample * scene.rate_hz // driver.config.rate_hz
            heard[first:][: round((probe.value["duration_ms"] + 10) * scene.rate_hz / 1000)] = 0
        row = {
            "A path appears (ms)": scene.howl_ms(heard, opened),
            "With its probes (ms)": with_probes_ms,
            "Guard cuts": driver.status(0).howls,
        }
        acoustics.use_path(PHONE)
        row["A telephone (ms)"] = howl_ms(3)
        host.xrun(shift=128)
        row["An xrun shifts the loop (ms)"] = howl_ms(2)
        muted = acoustics.frames
        supervisor.change("mute", True)
        howl_ms(0.1)
    last = np.flatnonzero(abs(acoustics.heard[:, 0]) > 1e-6)[-1]
    return row | {"Mute to silence (ms)": f"{1000 * (last - muted) / scene.rate_hz:.0f}"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--config", default="default")
    given = parser.parse_args()
    scenes = {ear: Scene.load(given.data, ear=ear) for ear in range(1, 6)}
    print_markdown([{"Ear": ear} | run(scene, given.config) for ear, scene in scenes.items()])
