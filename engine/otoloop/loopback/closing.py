"""Feeds a whole sound through a loop, block by block."""

from collections.abc import Callable, Sequence
from math import ceil

import numpy as np

from otoloop.eardrum import Eardrum
from otoloop.loopback.loop import FRAMES_A_BLOCK, Loop
from otoloop.loopback.source import Source
from otoloop.metrics.feedback import Values
from otoloop.sound import Samples

Progress = Callable[[float], None]
Sink = Callable[[str, int, Samples], None]  # a signal's name, a sample, and what starts there


def close_loop(
    loop: Loop, source: Source, progress: Progress, sinks: Sequence[Sink] = (), margins: bool = True
) -> dict[str, Values]:
    config, size = loop.engine.config, FRAMES_A_BLOCK * loop.frame
    shape = ceil(source.length / loop.frame), config.ears
    curves: dict[str, Values] = {}
    ear = None
    if sinks and Eardrum.vented(config):
        ear = Eardrum(config, loop.round_trip - loop.lateness, free_field=True)
    for index, (clean, sound) in enumerate(source.blocks(size)):
        signals, parts = loop.advance(sound, margins)
        if ear:
            signals["vented"] = ear.hear(signals["heard"][: len(clean)], clean)
        curves = curves or {name: np.empty(shape, np.float32) for name in parts}
        for name, part in parts.items():
            curves[name][index * FRAMES_A_BLOCK :][: len(part)] = part
        for name, signal in (signals | {"sound": clean[:, :: config.microphones]}).items():
            for sink in sinks:
                sink(name, index * size - loop.lateness * (name == "heard"), signal)
        progress((index * size + len(sound)) / source.length)
    return curves
