"""One loopback run, from the user's inputs to its result."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from otoloop.config import Config, load_config
from otoloop.eardrum import Eardrum, aided
from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.loopback.closing import Progress, Sink, close_loop
from otoloop.loopback.inputs import aid_files, path_files
from otoloop.loopback.loop import Loop
from otoloop.loopback.own import Canceller
from otoloop.loopback.result import Result
from otoloop.loopback.saving import Destination, columns, signal_names
from otoloop.loopback.scene import Scene
from otoloop.loopback.schedule import (
    Change,
    Paths,
    PathSchedule,
    schedule_changes,
    schedule_paths,
)
from otoloop.loopback.search import Trials
from otoloop.loopback.source import Source
from otoloop.metrics.listener import thresholds_by_ear
from otoloop.metrics.scores import require
from otoloop.settings import validated
from otoloop.sound import Samples

EXCERPT_S, LEAD_IN_S, LONGEST_EXCERPT_S = 5, 2, 60
FADE_IN_S = 0.5
SEARCH_NOISE_DB = -40  # no microphone is silent, and a canceller learns from its noise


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

    `sound` is a file, an array at the engine's rate, "speech", "noise" or "restaurant". `paths` is
    one path or a list; each is a file, an array [tap, channel], "free" or "phone", timed as in
    `"phone.wav@10"` or `PathChange(taps, at_s=10)`. `canceller` makes a canceller of your own for
    each microphone. `scene` takes the fields of `Scene`. With `out`, everything goes to that folder
    as it is made; without, the signals stay in memory, unless `keep_signals` is false.
    """
    named = [] if isinstance(config, Config) else [config]
    config, settings = load_config(config, overrides), validated(Scene, scene)
    require({*settings.scores, *["hasqi"] * settings.hasqi})
    if settings.scores:
        thresholds_by_ear(settings.audiogram, config)
    if settings.find_gain and settings.noise_db is None:
        settings = settings.model_copy(update={"noise_db": SEARCH_NOISE_DB})
    source = Source(sound, config, settings)
    schedule = schedule_paths(paths, config, source.seconds)
    timed = schedule_changes(changes, source.seconds)
    if settings.over_db is not None:
        if config.fitting:
            raise OtoloopError("over_db sets a flat gain, but this configuration has a fitting.")
        gain_db = schedule.stable_gain_db(0) + settings.over_db
        config = config.updated({"forward.gain_db": gain_db})
    louder = [config.updated({"forward.gain_db": c.value}) for c in timed if c.name == "gain_db"]
    chosen = {str(c.value).lower() for c in timed if c.name == "program"}
    louder += [config.program(name) for name in config.programs if name.lower() in chosen]
    if not (settings.find_gain and settings.level == "auto") or config.fitting:
        source.set_level(max(c.forward.gain_db for c in [config, *louder]))
    make_loop = partial(Loop, scene=settings, paths=schedule, changes=timed, canceller=canceller)
    loop = make_loop(config)
    inputs = [source.file, *named, *path_files(schedule.names), *aid_files(config, timed)]
    destination = Destination(out, config, picture, report, save_path, inputs, overwrite)

    span = _excerpt(settings, schedule, source.seconds, config.rate_hz)
    found, tell = None, progress or (lambda done: None)
    if settings.find_gain:
        trials = Trials(config, source, settings, make_loop, tell)
        found, tell = trials.search(loop, schedule, timed), trials.tell
        if not config.fitting:  # which is run as prescribed
            config, source = trials.at(found.highest_gain_db)
            loop = make_loop(config)
    excerpt = {name: _silence(name, len(span), config) for name in ("heard", "ideal", "sound")}
    kept = signal_names(config) if keep_signals and out is None else ()
    signals = {name: _silence(name, source.length, config) for name in kept}
    with destination.drafting():
        with destination.signals(source.length) as write:
            sinks = [write, _into(signals, 0), _into(excerpt, span.start)]
            curves = close_loop(loop, source, tell, sinks)
        failed, engine_notes = loop.finish()
        if Eardrum.vented(config) or config.calibration.eardrum:
            at_ear = partial(aided, config, excerpt["sound"], round_trip=loop.round_trip)
            excerpt |= {x: at_ear(excerpt[x], free_field=True) for x in ("heard", "ideal")}
        result = Result(
            engine=loop.engine,
            canceller=loop.adapters[0].name if canceller else Path(config.canceller.rule).name,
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
            found=found,
            excerpt_s=(span.start / config.rate_hz, span.stop / config.rate_hz),
        )
        destination.save(result)
    return result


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
