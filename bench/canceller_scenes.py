"""Stable gain and usable gain in closed-loop scenes, as means over measured ears. Prints Markdown.

python bench/canceller_scenes.py --data DIR [--table stable|usable] [--scenes day,loud] [--hasqi]

DIR holds paths/NAME_free.wav with NAME_phone.wav, FLAC files in speech/, music/ and solo/,
noise/restaurant_babble.flac, and a room's responses in brir/surrey_room_a.npz, all at 16 kHz.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.signal import oaconvolve, resample_poly

from canceller_data import OUTPUT_DBFS, ears, playlist
from otoloop import load_config, loopback
from otoloop.loopback import PathChange
from otoloop.paths import stable_gain_db
from otoloop.units import from_db

RATE_HZ, SECONDS, ROUND_TRIP = 16_000, 20, 32


@dataclass(frozen=True)
class Scene:
    title: str
    sound: str = "speech"
    over_db: float = 10
    movement: str = "jump"
    babble: bool = False
    octave_lower: bool = False
    office: bool = False  # the sound comes through a measured room
    echoes: tuple[float, float, float] | None = None  # of the path: dB, length and T60 in s
    distorts: bool = False


IN_A_ROOM = {"office": True, "echoes": (-35, 0.1, 0.4)}
STABLE = {
    "speech": Scene("Speech"),
    "high-gain": Scene("Speech, 20 dB above the stable gain", over_db=20),
    "babble": Scene("Speech in babble", babble=True),
    "moving": Scene("The telephone comes and goes every 3 s", movement="swing"),
    "low-peak": Scene("Paths an octave lower", octave_lower=True),
    "room": Scene("A room's echoes, 30 dB down", echoes=(-30, 0.05, 0.3)),
    "music": Scene("Music", "music"),
    "solo": Scene("Solo instruments and an alarm", "solo"),
}
USABLE = {
    "plain": Scene("Speech, and a telephone after 10 s", movement="arrive"),
    "office": Scene("The same in an office, with echoes", movement="arrive", **IN_A_ROOM),
    "loud": Scene("A receiver that distorts", movement="arrive", distorts=True),
    "chewing": Scene("Chewing", movement="chew"),
    "hands": Scene("A hand that comes and goes every 4 s", movement="hand"),
    "concert": Scene("Music in the office", "music", movement="arrive", **IN_A_ROOM),
    "day": Scene("Office, hand and distortion", movement="hand", distorts=True, **IN_A_ROOM),
}


def moves(movement: str, free, phone, rng) -> list[PathChange]:
    if movement in ("jump", "arrive"):
        glide_s = 0.2 * (movement == "arrive")
        return [PathChange(free), PathChange(phone, (SECONDS - glide_s) / 2, glide_s)]
    if movement == "chew":
        phone, period_s = free + 0.3 * (phone - free), rng.uniform(0.5, 1)
        there_s, back_s, glide_s = period_s / 20, period_s * 11 / 20, period_s * 0.4
    else:
        period_s, there_s, back_s, glide_s = {"swing": (3, 1, 2.5, 0.49), "hand": (4, 2, 3.2, 0.3)}[
            movement
        ]
    changes = [
        PathChange(path, start_s + at_s, glide_s)
        for start_s in np.arange(0, SECONDS, period_s)
        for path, at_s in ((phone, there_s), (free, back_s))
    ]
    return [PathChange(free), *(change for change in changes if change.at_s < SECONDS)]


def with_echoes(paths, level_db: float, length_s: float, decay_s: float, rng):
    """A diffuse tail, from 6 ms on."""
    time_s = np.arange(round(length_s * RATE_HZ)) / RATE_HZ
    tail = rng.standard_normal(len(time_s)) * from_db(-60 * time_s / decay_s)
    room = np.pad(tail * from_db(level_db) / np.linalg.norm(tail), (100, 0))
    room[0] = 1
    return [np.convolve(path, room) for path in paths]


def runs(data: Path, preset: str, scene: Scene, **options) -> Iterator[loopback.Result]:
    for index, paths in enumerate(ears(data)):
        rng = np.random.default_rng(index)
        first = index * (4 if scene.sound == "speech" else 1)
        sound = playlist(data / scene.sound, first, SECONDS, noise_db=-200)
        if scene.office:
            responses = np.load(data / "brir" / "surrey_room_a.npz")["ir"]
            sound = oaconvolve(sound, rng.choice(responses)[0])[: len(sound)]
        if scene.babble:
            sound = sound + playlist(data / "noise", 0, SECONDS, name="restaurant_babble")
        if scene.octave_lower:
            paths = [resample_poly(path, 2, 1)[: len(path)] / 2 for path in paths]
        if scene.echoes:
            paths = with_echoes(paths, *scene.echoes, rng)
        if scene.distorts:
            options["saturation_dbfs"] = rng.uniform(-10.5, -6)
            options["saturation_lag_us"] = rng.uniform(40, 90)
            options["saturation_asymmetry"] = rng.uniform(-0.08, 0.08)
        gain_db = stable_gain_db(paths[0]) + scene.over_db
        yield loopback.run(
            sound / sound.std() * from_db(OUTPUT_DBFS - gain_db),
            moves(scene.movement, *paths, rng),
            load_config(preset, {"forward.gain_db": gain_db}),
            round_trip=ROUND_TRIP,
            noise_db=-40,
            keep_signals=False,
            **options,
        )


def stable_cell(data: Path, preset: str, scene: Scene, hasqi: bool) -> str:
    rows = []
    for result in runs(data, preset, scene, level="keep", hasqi=hasqi, excerpt_s=(8, 13)):
        settled = result.times_s % (SECONDS / 2) >= SECONDS / 4
        summary = result.summary
        asg_db = result.curves["asg_db"][settled].mean()
        rows.append([asg_db, summary["howl_ms"], summary["hasqi"] if hasqi else 0])
    (asg_db, howl_ms, quality), worst_db = np.mean(rows, axis=0), np.min(rows, axis=0)[0]
    return f"{asg_db:.1f} ({worst_db:.1f}) / {howl_ms:.0f}" + f" / {quality:.2f}" * hasqi


def usable_cell(data: Path, preset: str, scene: Scene, _: bool) -> str:
    gains_db = [run.summary["usable_gain_db"] for run in runs(data, preset, scene, find_gain=True)]
    return f"{np.mean(gains_db):.1f} ({min(gains_db):.0f})"


TABLES = {
    "stable": ("ASG in dB (worst ear) / howl in ms / HASQI", STABLE, stable_cell),
    "usable": ("Usable gain in dB (worst ear)", USABLE, usable_cell),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--table", choices=TABLES)
    parser.add_argument("--scenes", default=",".join(STABLE | USABLE))
    parser.add_argument("--configs", default="default,slms")
    parser.add_argument("--hasqi", action="store_true")
    arguments = parser.parse_args()
    presets, wanted = arguments.configs.split(","), arguments.scenes.split(",")
    for table in [arguments.table] if arguments.table else TABLES:
        heading, scenes, cell = TABLES[table]
        print(f"\n| {heading} | `{'` | `'.join(presets)}` |\n|---|" + "--:|" * len(presets))
        for name in filter(wanted.__contains__, scenes):
            cells = (cell(arguments.data, p, scenes[name], arguments.hasqi) for p in presets)
            print(f"| `{name}`: {scenes[name].title} | {' | '.join(cells)} |", flush=True)
