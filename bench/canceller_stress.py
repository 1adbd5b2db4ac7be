"""A canceller under hard conditions, as means over the measured ears. Prints Markdown.

Unless a row says otherwise: 20 s of speech, 10 dB above the uncancelled stable gain, an 8 ms loop,
and a telephone that arrives after 10 s.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from canceller_data import OUTPUT_DBFS, ears, playlist
from otoloop import load_config, loopback
from otoloop.paths import stable_gain_db
from otoloop.units import from_db, to_db

SECONDS = 20


@dataclass
class Condition:
    over_db: float = 10
    output_dbfs: float = OUTPUT_DBFS
    silence_s: float = 0
    sound: str = "speech"
    paths: Callable = lambda free, phone: (free, phone)
    config: dict = field(default_factory=dict)
    scene: dict = field(default_factory=dict)


CONDITIONS = {
    "As above": Condition(),
    "Output at −20 dBFS": Condition(output_dbfs=-20),
    "Output at −70 dBFS": Condition(output_dbfs=-70),
    "After a minute of digital silence": Condition(silence_s=60),
    "Receiver saturates softly at −10 dBFS": Condition(scene={"saturation_dbfs": -10}),
    "Path jumps by 10 dB": Condition(paths=lambda free, _: (free, free * from_db(10))),
    "Path flips its sign": Condition(paths=lambda free, _: (free, -free)),
    "Loop of 4 ms": Condition(config={"forward.loop_ms": 4}),
    "Loop of 12 ms": Condition(config={"forward.loop_ms": 12}),
    "Loop of 20 ms": Condition(config={"forward.loop_ms": 20}),
    "Round trip 8 samples longer than told": Condition(scene={"round_trip_error": -8}),
    "Round trip 8 samples shorter than told": Condition(scene={"round_trip_error": 8}),
    "32 kHz, 200 taps": Condition(config={"rate_hz": 32_000, "canceller.taps": 200}),
    "Resting path, 20 dB above": Condition(over_db=20, paths=lambda free, _: (free, free)),
    "Resting path, 28 dB above": Condition(over_db=28, paths=lambda free, _: (free, free)),
}
# The gain stays as above, but the path is so many dB weaker.
WEAK = {"Speech": ("speech", (30, 240)), "Music": ("music", (240,)), "Solo": ("solo", (240,))}
COLUMNS = ("asg_db", "start_howl_ms", "howl_ms", "held_ms", "gain_error_db")


def runs(data: Path, preset: str, condition: Condition, **scene):
    config = load_config(preset, condition.config)
    for index, (free, phone) in enumerate(ears(data, config.rate_hz)):
        gain_db = stable_gain_db(free) + condition.over_db
        sound = playlist(data / condition.sound, 4 * index + 1, SECONDS, config.rate_hz)
        sound = np.pad(sound, (config.samples(1000 * condition.silence_s), 0))
        first, second = condition.paths(free, phone)
        yield loopback.run(
            sound * from_db(condition.output_dbfs - gain_db),
            [first, loopback.PathChange(second, condition.silence_s + SECONDS / 2)],
            config.updated({"forward.gain_db": gain_db}),
            level="keep",
            **condition.scene,
            **scene,
        )


def figures(result, silence_s: float) -> list[float]:
    """ASG and the believed margin's error are taken over the second half of each path's time."""
    time_s = result.times_s - silence_s
    settled = (time_s > 0) & (time_s % (SECONDS / 2) >= SECONDS / 4)
    curves = {name: curve[settled].mean() for name, curve in result.curves.items()}
    belief_db = curves["believed_margin_db"] - curves["margin_db"]
    return [curves["asg_db"], *(result.summary[name] for name in COLUMNS[1:]), belief_db]


def print_conditions(data: Path, preset: str) -> None:
    print(
        "| Condition | ASG (dB) | Worst ear | Howl before 1 s (ms) | Howl after (ms)"
        " | Gain held down (ms) | Level error (dB) | Believed less true margin (dB) |"
    )
    print("|---" * 8 + "|")
    for name, condition in CONDITIONS.items():
        rows = np.array([figures(r, condition.silence_s) for r in runs(data, preset, condition)])
        asg, start, howl, held, level, belief = rows.mean(axis=0)
        print(
            f"| {name} | {asg:.1f} | {rows[:, 0].min():.1f} | {start:.0f} | {howl:.0f} | {held:.0f}"
            f" | {level:.2f} | {belief:+.1f} |",
            flush=True,
        )


def print_weak_paths(data: Path, preset: str, hasqi: bool) -> None:
    print("\n| Sound | Path | Worst departure from the ideal aid (dB) | Lowest HASQI |")
    print("|---" * 4 + "|")
    for name, (sound, weaker_db) in WEAK.items():
        for weaker in weaker_db:
            scale = from_db(-weaker)
            condition = Condition(sound=sound, paths=lambda *two, s=scale: [s * p for p in two])
            scored = hasqi and sound == "speech"
            departures, scores = [], []
            for result in runs(data, preset, condition, excerpt_s=(1, SECONDS)):
                ideal, played = result.excerpt["ideal"], result.excerpt["receiver"]
                departures.append(to_db((played - ideal).std() / ideal.std()))
            if scored:
                scores = [r.summary["hasqi"] for r in runs(data, preset, condition, hasqi=True)]
            path = "None" if weaker > 100 else f"{weaker} dB weaker"
            worst = f"{max(departures):.0f}" if max(departures) > -100 else "below −100"
            print(f"| {name} | {path} | {worst} | {f'{min(scores):.3f}' if scores else ''} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--config", default="default")
    parser.add_argument("--hasqi", action="store_true")
    arguments = parser.parse_args()
    print_conditions(arguments.data, arguments.config)
    print_weak_paths(arguments.data, arguments.config, arguments.hasqi)
