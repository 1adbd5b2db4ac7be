"""Finds the highest gain that a listener could use."""

from collections.abc import Callable, Sequence
from math import ceil, log2
from typing import NamedTuple

import numpy as np

from otoloop.config import Config
from otoloop.config.model import MAX_GAIN_DB
from otoloop.errors import OtoloopError
from otoloop.loopback.closing import Progress, close_loop
from otoloop.loopback.loop import Loop
from otoloop.loopback.scene import Scene, Search
from otoloop.loopback.schedule import Change, PathSchedule
from otoloop.loopback.source import HEADROOM_DB, Source
from otoloop.metrics.feedback import Values, gain_error_db, howling, peak_db

SETTLING_S, LEAST_JUDGED_S = 2, 0.5
LOWEST_DB, HIGHEST_DB = -9, 55  # over the gain at which the aid would howl with no canceller
LEAST_GAIN_DB = -60


class Found(NamedTuple):
    usable_gain_db: float  # counted from where the worst path would howl with no canceller
    highest_gain_db: float  # as `forward.gain_db`
    at_limit: bool  # nothing higher was tried


class Trials:
    """The same run at other gains. Unless its level is set, the sound falls as the gain rises, so
    that only the loop changes: a fitting's compressor always hears the same."""

    def __init__(
        self,
        config: Config,
        source: Source,
        scene: Scene,
        make_loop: Callable[[Config], Loop],
        progress: Progress,
    ) -> None:
        self._config, self._source, self._level = config, source, scene.level
        self._search = scene.find_gain or Search()
        self._make_loop, self._progress = make_loop, progress
        self._done, self._runs = 0, 1 + ceil(log2((HIGHEST_DB - LOWEST_DB) / self._search.step_db))

    def search(self, loop: Loop, paths: PathSchedule, changes: Sequence[Change]) -> Found:
        config = self._config
        if self._source.seconds < SETTLING_S + LEAST_JUDGED_S:
            raise OtoloopError(
                f"To find the gain, give at least {SETTLING_S + LEAST_JUDGED_S} s of sound: the"
                f" first {SETTLING_S} s are not judged."
            )
        if any(change.name in ("gain_db", "program") for change in changes):
            raise OtoloopError("The search sets the gain, so no change of gain or program can.")
        if not paths.taps.any():
            raise OtoloopError("There is no feedback, so no gain is too high.")
        most_db = loop.engine.state.chain.gains.most_db[: config.ears].repeat(config.microphones, 0)
        bare_db = -float(peak_db(paths.taps, most_db).max())
        return bisect(self._is_usable, bare_db, self._search.step_db)

    def at(self, gain_db: float) -> tuple[Config, Source]:
        config, source = self._config, self._source
        if config.fitting:
            source = source.scaled(config.forward.gain_db - gain_db)
        elif self._level == "auto":
            played_dbfs = config.limiter.ceiling_dbfs - HEADROOM_DB
            source = source.scaled(played_dbfs - gain_db - source.level_dbfs)
        return config.updated({"forward.gain_db": gain_db}), source

    def tell(self, fraction: float) -> None:
        self._progress(min((self._done + fraction) / self._runs, 1))

    def _is_usable(self, gain_db: float) -> bool:
        config, source = self.at(gain_db)
        loop = self._make_loop(config)
        curves = close_loop(loop, source, self.tell, margins=False)
        self._done += 1
        has_failed = loop.finish()[0]
        return not has_failed and is_usable(curves, loop.frame / config.rate_hz, self._search)


def is_usable(curves: dict[str, Values], frame_s: float, search: Search) -> bool:
    """Only the sound is judged, as the aid drives its receiver, and in every ear."""
    judged = slice(round(SETTLING_S / frame_s), None)
    played_db, ideal_db = curves["receiver_dbfs"], curves["ideal_dbfs"]
    howl_ms = 1000 * frame_s * howling(played_db, ideal_db)[judged].sum(axis=0)
    error_db = gain_error_db(played_db, ideal_db)[judged].mean(axis=0)
    limited_db = -curves["limiter_db"][judged].mean(axis=0)  # the ideal aid would be limited too
    return bool(
        howl_ms.max() <= search.howl_ms + 1e-6
        and error_db.max() <= search.level_error_db
        and limited_db.max() <= search.level_error_db
    )


def bisect(usable: Callable[[float], bool], bare_db: float, step_db: float) -> Found:
    """Bisection, which takes every gain under a usable one to be usable."""
    overs_db = np.arange(LOWEST_DB, HIGHEST_DB, step_db).round(6)
    overs_db = overs_db[(bare_db + overs_db >= LEAST_GAIN_DB) & (bare_db + overs_db <= MAX_GAIN_DB)]
    if not len(overs_db):
        raise OtoloopError(f"The aid is stable up to {bare_db:.0f} dB, beyond the gain's range.")
    good, bad = 0, len(overs_db)
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if usable(float(bare_db + overs_db[middle])) else (good, middle)
    if not (good or usable(float(bare_db + overs_db[0]))):
        raise OtoloopError(
            f"No gain is usable, even at {overs_db[0]:g} dB from where the aid would howl with no"
            " canceller. Does the limiter, a mute or a failed stage take level?"
        )
    return Found(float(overs_db[good]), float(bare_db + overs_db[good]), bad == len(overs_db))
