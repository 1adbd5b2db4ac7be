"""Drives the kernel's closed loop, and measures each frame beside an aid with no feedback."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otoloop.config import Config
from otoloop.core.chain import Chain
from otoloop.core.engine import Engine
from otoloop.core.gains import POINTS, believed_margin_db
from otoloop.core.kernel import HOP, Pointer, ffi, floats, lib, owned, vector_target
from otoloop.core.state import State
from otoloop.loopback.own import Canceller, adapters_for
from otoloop.loopback.scene import ROUND_TRIP_MS, Scene
from otoloop.loopback.schedule import Change, PathSchedule
from otoloop.metrics.feedback import Values, distortion_percent, energy_db, levels_db, peak_db
from otoloop.sound import Samples
from otoloop.units import SILENCE, to_db

FRAME_MS = 10
FRAMES_A_BLOCK = 256
MOST_LEAD = 32  # taps by which a canceller may start ahead of the round trip
REDUCTIONS = ("guard", "caution", "sustained", "limiter")
UNLIMITED = {"guard.enabled": False, "limiter.ceiling_dbfs": 0, "limiter.sustained_dbfs": None}


class Loop:
    def __init__(
        self,
        config: Config,
        scene: Scene,
        paths: PathSchedule,
        changes: Sequence[Change],
        canceller: Callable[[], Canceller] | None,
    ) -> None:
        self.frame = max(1, round(config.samples(FRAME_MS) / HOP)) * HOP
        self.round_trip = scene.round_trip or config.samples(ROUND_TRIP_MS)
        told = self.round_trip + scene.round_trip_error
        self.adapters = adapters_for(canceller, config.channels)
        self.engine = Engine(config, told, cancellers=[x.pointer for x in self.adapters] or None)
        self._ideal = Engine(_unlimited(config), told, cancellers=[ffi.NULL] * config.channels)
        self._paths, self._changes = paths, deque(changes)
        self._chains: dict[Pointer, Chain] = {}  # all that have played, or will
        self._keep_chain(self.engine.state)
        self.engine.check = lambda before, after: self._keep_chain(after)
        self._failed: list[str] = []
        self._notes: list[str] = []

        moves = any(change.name == "round_trip" for change in changes)
        self._skip = 0 if moves else max(0, min(told, self.round_trip) - MOST_LEAD)
        self._true = np.pad(paths.taps, [(0, 0), (0, 0), (self.round_trip - self._skip, 0)])
        longest = self.engine.max_round_trip + lib.OTO_MAX_FILTER - self._skip
        width = max(longest, self._true.shape[2])
        self._estimates = np.zeros((FRAMES_A_BLOCK, config.channels, width), np.float32)

        reach = min(lib.OTO_SATURATION_REACH, (self.round_trip - 1) // 2)
        saturation = scene.kernel_settings(config.rate_hz, reach)
        self._saturates = scene.saturation_dbfs is not None
        self.lateness = 2 * int(saturation["reach"])  # of "heard"; it is part of the round trip
        self._unheard = np.zeros((self.lateness, config.ears), np.float32)
        settings = {
            "vector": vector_target(config.vector),
            "ears": config.ears,
            "microphones": config.microphones,
            "round_trip": self.round_trip - self.lateness,
            "taps": paths.taps.shape[2],
            "paths": floats(np.ascontiguousarray(paths.taps[..., ::-1])),
            "saturation": saturation,
        }
        kernel = lib.oto_loop_create(ffi.new("oto_loop_settings *", settings))
        self._loop = owned(kernel, needs=settings)

    def advance(
        self, sound: Samples, margins: bool = True
    ) -> tuple[dict[str, Samples], dict[str, Values]]:
        """Run sound[sample, channel], of up to FRAMES_A_BLOCK frames; return signals and curves.
        "heard" starts `lateness` samples early, and the next block puts its last ones right."""
        length, frames, hops = len(sound), ceil(len(sound) / self.frame), self.frame // HOP
        if length % self.frame:
            sound = np.pad(sound, [(0, -length % self.frame), (0, 0)])
        config = self.engine.config
        mixes = self._paths.mixes(
            (self.engine.sample + HOP * np.arange(frames * hops)) / config.rate_hz
        )
        signals = {name: np.empty_like(sound) for name in ("microphone", "cancelled")}
        for name in ("receiver", "emitted"):
            signals[name] = np.empty((len(sound), config.ears), np.float32)
        statuses, stages_db = self._trace(signals | {"sound": sound}, mixes, frames)
        signals["ideal"] = self._ideal.process(sound).reshape(-1, config.ears)
        self._notice_failures()
        curves = self._path_curves(mixes[::hops], statuses, stages_db) if margins else {}
        curves |= {f"{name}_db": to_db(statuses[name]) for name in REDUCTIONS}
        heard, heard_curves = self._heard(signals["receiver"], signals.pop("emitted"))
        curves |= heard_curves | {"ideal_dbfs": levels_db(signals["ideal"], self.frame)}
        signals = {name: signal[:length] for name, signal in signals.items()}
        return signals | {"heard": heard[: self.lateness + length]}, curves

    def finish(self) -> tuple[list[str], list[str]]:
        """What failed at any time, by name; and that in words, with what the stages noticed."""
        self.engine.check = None
        chains = self._chains.values()
        failed = [*(name for chain in chains for name in chain.failed()), *self._failed]
        notes = [*(note for chain in chains for note in chain.notes()), *self._notes]
        return list(dict.fromkeys(failed)), list(dict.fromkeys(notes))

    def _keep_chain(self, state: State) -> None:
        self._chains[state.chain.kernel] = state.chain

    def _notice_failures(self) -> None:
        """The engine forgets a canceller that failed once another takes its place."""
        for adapter in self.adapters:
            adapter.check()
        if "canceller" in self.engine.failed():
            self._failed, self._notes = ["canceller"], self._notes or self.engine.notes()

    def _trace(
        self, signals: dict[str, Samples], mixes: NDArray[np.void], frames: int
    ) -> tuple[NDArray[np.void], Values]:
        """Statuses[frame, ear], and the stages' gains as [frame, ear, point]. It stops at each
        change, which may bring another chain."""
        config, start = self.engine.config, self.engine.sample
        statuses = np.empty((frames, config.ears), _STATUS)
        bands_db = np.zeros((frames, config.ears, lib.OTO_BANDS), np.float32)
        stages_db = np.zeros((frames, config.ears, 1), np.float32)  # widened if there are stages
        buffers = {name: floats(signal) for name, signal in signals.items()}
        trace = {
            "statuses": ffi.from_buffer("oto_status[]", statuses),
            "estimates": floats(self._estimates),
            "skip": self._skip,
            "taps": self._estimates.shape[2],
            "band_gains_db": floats(bands_db),
        }
        due = ((round(c.at_s * config.rate_hz) - start) // self.frame for c in self._changes)
        for first, end in pairwise(sorted({0, frames, *takewhile(lambda x: x < frames, due)})):
            self._send_changes(before=start + end * self.frame)
            gains = self.engine.state.chain.gains
            lib.oto_loop_run(
                self._loop,
                self.engine.kernel,
                ffi.from_buffer("oto_path_mix[]", mixes),
                ffi.new("oto_loop_signals *", buffers),
                ffi.new("oto_loop_trace *", trace | {"compressor": gains.compressor}),
                first,
                end,
                self.frame // HOP,
            )
            if self.engine.state.chain.slots:
                stages_db = stages_db.repeat(POINTS // stages_db.shape[2], axis=2)
                for ear in range(config.ears):
                    stages_db[first:end, ear] = gains.at(ear, bands_db[first:end, ear])
        return statuses, stages_db

    def _heard(self, receiver: Samples, emitted: Samples) -> tuple[Samples, dict[str, Values]]:
        receiver_dbfs = levels_db(receiver, self.frame)
        lost_db, distortion = np.zeros_like(receiver_dbfs), np.zeros_like(receiver_dbfs)
        if self._saturates:
            driven, self._unheard = np.split(np.r_[self._unheard, receiver], [len(receiver)])
            lost_db = levels_db(emitted, self.frame) - levels_db(driven, self.frame)
            lost_db[levels_db(driven, self.frame) < -200] = 0  # the filters ring before an onset
            distortion = distortion_percent(driven, emitted, self.frame)
        curves = {"saturation_db": lost_db, "distortion_percent": distortion}
        return np.r_[emitted, self._unheard], curves | {"receiver_dbfs": receiver_dbfs}

    def _send_changes(self, before: int) -> None:
        rate_hz = self.engine.config.rate_hz
        while self._changes and (sample := round(self._changes[0].at_s * rate_hz)) < before:
            name, value, _, ear = self._changes.popleft()
            self.engine.change(name, value, ear=ear, sample=sample)
            if name not in ("canceller", "freeze", "mark"):
                self._ideal.change(name, value, ear=ear, sample=sample)

    def _path_curves(
        self, mixes: NDArray[np.void], statuses: NDArray[np.void], stages_db: Values
    ) -> dict[str, Values]:
        estimate_length = int(statuses["estimate_length"].max())
        is_new = np.r_[True, mixes[1:] != mixes[:-1]]
        new, which = mixes[is_new], np.cumsum(is_new) - 1
        start, end = self._true[new["from"]], self._true[new["to"]]
        paths = start + new["blend"][:, None, None] * (end - start)
        taps = paths.shape[2]
        residuals = self._estimates[: len(mixes), :, : max(taps, estimate_length - self._skip)]
        residuals[..., :taps] -= paths[which]
        path_db, residual_db = peak_db(paths)[which], peak_db(residuals)
        misalignment_db = energy_db(residuals) - energy_db(paths)[which]
        peak_gain_db = stages_db.max(axis=2)
        shape_db = (stages_db - peak_gain_db[..., None]).repeat(self.engine.config.microphones, 1)
        shaped_path_db, shaped_residual_db = (
            (peak_db(paths[which], shape_db), peak_db(residuals, shape_db))
            if shape_db.any()
            else (path_db.copy(), residual_db.copy())
        )
        residuals[...] = 0  # the kernel writes only as far as each estimate reaches
        path_db[path_db <= to_db(10 * SILENCE)] = np.nan
        residual_db[residual_db <= to_db(10 * SILENCE)] = -120
        misalignment_db[np.isnan(path_db)] = shaped_path_db[np.isnan(path_db)] = np.nan
        gain_db = to_db(statuses["gain"]) + peak_gain_db
        loop_gain_db = np.where(statuses["gain"] > 0, gain_db, np.nan)

        def highest(values: Values) -> Values:
            """Of each ear's microphones."""
            by_ear = values.reshape(len(values), self.engine.config.ears, -1)
            return np.asarray(np.fmax.reduce(by_ear, axis=2))

        return {
            "misalignment_db": highest(misalignment_db),
            "asg_db": -highest(residual_db - path_db),
            "max_stable_gain_db": -highest(residual_db),
            "uncancelled_gain_db": -highest(path_db),
            "gain_db": gain_db,
            "margin_db": -highest(np.maximum(shaped_residual_db, -120)) - loop_gain_db,
            "believed_margin_db": believed_margin_db(
                statuses["margin"], statuses["stage_gain"], stages_db
            ),
            "uncancelled_margin_db": -highest(shaped_path_db) - loop_gain_db,
        }


def _unlimited(config: Config) -> Config:
    return config.updated(UNLIMITED | {"programs": dict.fromkeys(config.programs, UNLIMITED)})


def _record_type(struct: str) -> np.dtype[Any]:
    fields = ffi.typeof(struct).fields
    return np.dtype([(name, np.dtype(field.type.cname[0])) for name, field in fields], align=True)


_STATUS = _record_type("oto_status")  # its floats and ints are NumPy's types "f" and "i"
