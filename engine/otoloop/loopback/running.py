"""One loopback run, from the user's inputs to its result."""

from collections.abc import Callable, Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from otoloop.config import Config, load_config
from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.loopback.inputs import aid_files, path_files
from otoloop.loopback.loop import FRAMES_A_BLOCK, Loop
from otoloop.loopback.own import Adapter, Canceller
from otoloop.loopback.result import Result
from otoloop.loopback.saving import Destination, Sink, columns
from otoloop.loopback.scene import Scene
from otoloop.loopback.schedule import (
    Change,
    Paths,
    PathSchedule,
    schedule_changes,
    schedule_paths,
)
from otoloop.loopback.source import Source
from otoloop.metrics.feedback import Values
from otoloop.metrics.hasqi import require_hasqi
from otoloop.offline.post import RECORDED
from otoloop.settings import validated
from otoloop.sound import Samples

EXCERPT_S, LEAD_IN_S, LONGEST_EXCERPT_S = 5, 2, 60
FADE_IN_S = 0.5

Progress = Callable[[float], None]


def run(
    sound: PathLike | ArrayLike,
    paths: Paths,
    config: PathLike | Config = "default",
    *,
    overrides: Mapping[str, Any] | None = None,
    changes: Sequence[str | Change] = (),
    canceller: Callable[[], Canceller] | None = None,
    out: PathLike | None = None,
    keep_signals: bool = True,
    picture: bool = True,
    report: bool = False,
    save_path: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **scene: Any,
) -> Result:
    """Play `sound` to the aid while `paths` feed its output back.

    `sound` is a file, an array at the engine's rate, "speech" or "noise". `paths` is one path or a
    list; each is a file, an array [tap, channel], "free" or "phone", with a time as in
    `"phone.wav@10"` or `PathChange(taps, at_s=10)`. `canceller` makes a canceller of your own for
    each microphone. `scene` takes the fields of `Scene`. With `out`, everything goes to that folder
    as it is made; without, the signals stay in memory, unless `keep_signals` is false.
    """
    named = [] if isinstance(config, Config) else [config]
    config, settings = load_config(config, overrides), validated(Scene, scene)
    if settings.hasqi:
        require_hasqi()
    source = Source(sound, config, settings)
    schedule = schedule_paths(paths, config, source.seconds)
    timed = schedule_changes(changes, source.seconds)
    if settings.over_db is not None:
        if config.fitting:
            raise OtoloopError("over_db sets a flat gain, but this configuration has a fitting.")
        gain_db = schedule.stable_gain_db(0) + settings.over_db
        config = config.updated({"forward.gain_db": gain_db})
    adapters = [Adapter(_made(canceller)) for _ in range(config.channels)] if canceller else []
    loop = Loop(config, settings, schedule, timed, [a.pointer for a in adapters] or None)
    louder = [config.updated({"forward.gain_db": c.value}) for c in timed if c.name == "gain_db"]
    chosen = {str(c.value).lower() for c in timed if c.name == "program"}
    louder += [config.program(name) for name in config.programs if name.lower() in chosen]
    source.set_level(max(c.forward.gain_db for c in [config, *louder]))
    inputs = [source.file, *named, *path_files(schedule.names), *aid_files(config, timed)]
    destination = Destination(out, config, picture, report, save_path, inputs, overwrite)

    span = _excerpt(settings, schedule, source.seconds, config.rate_hz)
    excerpt = {name: _silence(name, len(span), config) for name in ("heard", "ideal")}
    kept = RECORDED if keep_signals and out is None else ()
    signals = {name: _silence(name, source.length, config) for name in kept}
    with destination.drafting():
        with destination.signals(source.length) as write:
            sinks = [write, _into(signals, 0), _into(excerpt, span.start)]
            curves = _close_loop(loop, source, adapters, sinks, progress or (lambda done: None))
        failed, engine_notes = loop.finish()
        result = Result(
            engine=loop.engine,
            canceller=adapters[0].name if adapters else Path(config.canceller.rule).name,
            scene=settings.model_copy(update={"round_trip": loop.round_trip}),
            source=source,
            paths=schedule,
            changes=timed,
            frame_s=loop.frame / config.rate_hz,
            failed=failed,
            engine_notes=engine_notes,
            frames=curves,
            signals=signals,
            excerpt=excerpt,
            excerpt_s=(span.start / config.rate_hz, span.stop / config.rate_hz),
        )
        destination.save(result)
    return result


def _close_loop(
    loop: Loop, source: Source, adapters: list[Adapter], sinks: list[Sink], progress: Progress
) -> dict[str, Values]:
    shape = ceil(source.length / loop.frame), loop.engine.config.ears
    curves: dict[str, Values] = {}
    size = FRAMES_A_BLOCK * loop.frame
    for index, sound in enumerate(source.blocks(size)):
        signals, parts = loop.advance(sound)
        for adapter in adapters:
            adapter.check()
        curves = curves or {name: np.empty(shape, np.float32) for name in parts}
        for name, part in parts.items():
            curves[name][index * FRAMES_A_BLOCK :][: len(part)] = part
        for name, signal in signals.items():
            for sink in sinks:
                sink(name, index * size, signal)
        progress((index * size + len(sound)) / source.length)
    return curves


def _made(canceller: Callable[[], Canceller]) -> Canceller:
    if not callable(canceller):
        raise OtoloopError(
            "Pass the canceller's class, or a function that makes one for each microphone."
        )
    return canceller()


def _excerpt(scene: Scene, paths: PathSchedule, seconds: float, rate_hz: int) -> range:
    if scene.excerpt_s:
        start_s, stop_s = scene.excerpt_s[0], min(scene.excerpt_s[1], seconds)
        if not 0 < stop_s - start_s <= LONGEST_EXCERPT_S:
            raise OtoloopError(
                f"The excerpt must lie within the sound's {seconds:.4g} s, and last at most"
                f" {LONGEST_EXCERPT_S} s."
            )
    else:
        start_s = min([seconds - EXCERPT_S, *(paths.starts_s[1:2] - LEAD_IN_S)])
        start_s = max(start_s, min(FADE_IN_S, seconds / 2))
        stop_s = min(start_s + EXCERPT_S, seconds)
    return range(round(start_s * rate_hz), round(stop_s * rate_hz))


def _silence(name: str, length: int, config: Config) -> Samples:
    return np.zeros((length, columns(name, config)), np.float32)


def _into(arrays: dict[str, Samples], origin: int) -> Sink:
    """Copies the part of each signal that its array, which starts at sample `origin`, covers."""

    def copy(name: str, start: int, signal: Samples) -> None:
        if name in arrays:
            target, part = arrays[name][max(start - origin, 0) :], signal[max(origin - start, 0) :]
            target[: len(part)] = part[: len(target)]

    return copy
