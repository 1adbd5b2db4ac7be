"""The scenes of the moving-talker benchmarks. Six talkers are for tuning, and never reported."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from otoloop.acoustics.responses import load_responses
from otoloop.files import write_text
from otoloop.offline.scene import Arc, Scene, make_scene
from otoloop.sound import read_sound

RATE_HZ = 16_000
ROOMS = {"anechoic": "surrey_anechoic.npz", "office": "surrey_room_a.npz"}
TUNING_TALKERS = ("f1116", "f302", "f6818", "m2136", "m4406", "m7505")
BLIND_ARCS = {
    ("apart", 2): [Arc(-75, -15, 15), Arc(15, 75, 20)],
    ("apart", 3): [Arc(-80, -40, 15), Arc(20, -20, 10), Arc(80, 40, 20)],
    ("crossing", 2): [Arc(-75, 75), Arc(75, -75)],
    ("crossing", 3): [Arc(-75, 75), Arc(75, -75), Arc(-45, 45, 37.5)],
}


def paper_arcs(speed_deg_s: float = 75) -> list[Arc]:
    slow, fast = speed_deg_s, 2 * speed_deg_s
    return [Arc(-75, 75, slow), Arc(75, -75, slow), Arc(-45, 45, fast), Arc(45, -45, fast)]


def scene_of(
    data: Path, room: str, arcs: list[Arc], seconds: float, number: int, tuning: bool = False
) -> Scene:
    """Set `number` of talkers, each from a random point of their recording."""
    files = sorted((data / "speech").glob("*.flac"))
    files = [file for file in files if file.stem.endswith(TUNING_TALKERS) == tuning]
    rng, frames, talkers = np.random.default_rng(number), round(seconds * RATE_HZ), []
    for index in rng.choice(len(files), len(arcs), replace=False):
        speech = read_sound(files[index], RATE_HZ)[0][:, 0]
        start = rng.integers(max(1, len(speech) - frames))
        talkers.append(np.resize(speech[start:], frames))
    return make_scene(talkers, arcs, RATE_HZ, load_responses(data / "brir" / ROOMS[room]))


class Baselines:
    """The scores of slow baselines, kept in a JSON file between runs if one is named."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.known = json.loads(path.read_text()) if path and path.exists() else {}

    def score(self, key: str, measure: Callable[..., float], *arguments: object) -> float:
        if key not in self.known:
            self.known[key] = float(measure(*arguments))
            if self.path:
                write_text(self.path, json.dumps(self.known))
        return self.known[key]


def argument_parser(description: str, keeps: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="Holds speech/ and brir/.")
    parser.add_argument("--sets", type=int, default=10, help="Sets of talkers.")
    if keeps:
        parser.add_argument(
            "--keep", type=Path, metavar="FILE.json", help="Reuse baselines' scores."
        )
    return parser
