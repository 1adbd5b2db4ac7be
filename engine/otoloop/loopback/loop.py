"""Drives the kernel's closed loop, and measures each frame beside an aid with no feedback."""

from collections import deque
from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otoloop.config import Config
from otoloop.core.chain import Chain
from otoloop.core.engine import Engine
from otoloop.core.kernel import HOP, Pointer, ffi, lib, vector_target
from otoloop.core.state import State
from otoloop.loopback.scene import ROUND_TRIP_MS, Scene
from otoloop.loopback.schedule import Change, PathSchedule
from otoloop.metrics.feedback import Values, distortion_percent, energy_db, levels_db, peak_db
from otoloop.sound import Samples
from otoloop.units import SILENCE, from_db, to_db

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
        cancellers: Sequence[Pointer] | None,
    ) -> None:
        self.frame = max(1, round(config.samples(FRAME_MS) / HOP)) * HOP
        self.round_trip = scene.round_trip or config.samples(ROUND_TRIP_MS)
        told = self.round_trip + scene.round_trip_error
        self.engine = Engine(config, told, cancellers=cancellers)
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

        self._reversed = _floats(np.ascontiguousarray(paths.taps[..., ::-1]))
        self._saturation = 0 if scene.saturation_dbfs is None else from_db(scene.saturation_dbfs)
        self._loop = ffi.new(
            "oto_loop *",
            {
                "vector": vector_target(config.vector),
                "ears": config.ears,
                "microphones": config.microphones,
                "round_trip": self.round_trip,
                "taps": paths.taps.shape[2],
                "paths": self._reversed,
                "saturation": self._saturation,
            },
        )
        self._emitted = ffi.new("float[]", config.ears * lib.oto_loop_memory(self._loop))
        self._loop.emitted = self._emitted

    def advance(self, sound: Samples) -> tuple[dict[str, Samples], dict[str, Values]]:
        """Run sound[sample, channel], of up to FRAMES_A_BLOCK frames; return signals and curves."""
        length, frames, hops = len(sound), ceil(len(sound) / self.frame), self.frame // HOP
        if length % self.frame:
            sound = np.pad(sound, [(0, -length % self.frame), (0, 0)])
        starts = self.engine.sample + HOP * np.arange(frames * hops)
        mixes = self._paths.mixes(starts / self.engine.config.rate_hz)
        self._send_changes(before=self.engine.sample + len(sound))
        ears = self.engine.config.ears
        signals = {name: np.empty_like(sound) for name in ("microphone", "cancelled")}
        signals["receiver"] = np.empty((len(sound), ears), np.float32)
        statuses = np.empty((frames, ears), _STATUS)
        lib.oto_loop_trace(
            self._loop,
            self.engine.kernel,
            ffi.from_buffer("oto_path_mix[]", mixes),
            *map(_floats, [sound, *signals.values()]),
            frames,
            hops,
            ffi.from_buffer("oto_status[]", statuses),
            _floats(self._estimates),
            self._skip,
            self._estimates.shape[2],
        )
        signals["ideal"] = self._ideal.process(sound).reshape(-1, ears)
        self._notice_failures()
        curves = self._path_curves(mixes[::hops], int(statuses["estimate_length"].max()))
        curves |= self._gain_curves(statuses, curves["max_stable_gain_db"])
        signals["heard"], heard_curves = self._heard(signals["receiver"])
        curves |= heard_curves
        curves["ideal_dbfs"] = levels_db(signals["ideal"], self.frame)
        return {name: signal[:length] for name, signal in signals.items()}, curves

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
        if "canceller" in self.engine.failed():
            self._failed, self._notes = ["canceller"], self._notes or self.engine.notes()

    def _heard(self, receiver: Samples) -> tuple[Samples, dict[str, Values]]:
        """What leaves a receiver that saturates, as in the kernel's loop."""
        heard, receiver_dbfs = receiver, levels_db(receiver, self.frame)
        lost_db, distortion = np.zeros_like(receiver_dbfs), np.zeros_like(receiver_dbfs)
        if peak := np.float32(self._saturation):
            heard = peak * np.tanh(receiver / peak)
            lost_db = levels_db(heard, self.frame) - receiver_dbfs
            distortion = distortion_percent(receiver, heard, self.frame)
        curves = {"saturation_db": lost_db, "distortion_percent": distortion}
        return heard, curves | {"receiver_dbfs": receiver_dbfs}

    def _send_changes(self, before: int) -> None:
        rate_hz = self.engine.config.rate_hz
        while self._changes and (sample := round(self._changes[0].at_s * rate_hz)) < before:
            name, value, _, ear = self._changes.popleft()
            self.engine.change(name, value, ear=ear, sample=sample)
            if name not in ("canceller", "freeze", "mark"):
                self._ideal.change(name, value, ear=ear, sample=sample)

    def _path_curves(self, mixes: NDArray[np.void], estimate_length: int) -> dict[str, Values]:
        is_new = np.r_[True, mixes[1:] != mixes[:-1]]
        new, which = mixes[is_new], np.cumsum(is_new) - 1
        start, end = self._true[new["from"]], self._true[new["to"]]
        paths = start + new["blend"][:, None, None] * (end - start)
        taps = paths.shape[2]
        residuals = self._estimates[: len(mixes), :, : max(taps, estimate_length - self._skip)]
        residuals[..., :taps] -= paths[which]
        path_db, residual_db = peak_db(paths)[which], peak_db(residuals)
        misalignment_db = energy_db(residuals) - energy_db(paths)[which]
        residuals[...] = 0  # the kernel writes only as far as each estimate reaches
        path_db[path_db <= to_db(10 * SILENCE)] = np.nan
        residual_db[residual_db <= to_db(10 * SILENCE)] = -120
        misalignment_db[np.isnan(path_db)] = np.nan

        def highest(values: Values) -> Values:
            """Of each ear's microphones."""
            by_ear = values.reshape(len(values), self.engine.config.ears, -1)
            return np.asarray(np.fmax.reduce(by_ear, axis=2))

        return {
            "misalignment_db": highest(misalignment_db),
            "asg_db": -highest(residual_db - path_db),
            "max_stable_gain_db": -highest(residual_db),
            "uncancelled_gain_db": -highest(path_db),
        }

    def _gain_curves(self, statuses: NDArray[np.void], stable_db: Values) -> dict[str, Values]:
        gain_db = to_db(statuses["gain"]) + to_db(statuses["stage_gain"])
        believed = statuses["margin"]
        return {
            "gain_db": gain_db,
            "margin_db": np.where(statuses["gain"] > 0, stable_db - gain_db, np.nan),
            "believed_margin_db": np.where(believed > 0, to_db(believed), np.nan),
            **{f"{name}_db": to_db(statuses[name]) for name in REDUCTIONS},
        }


def _unlimited(config: Config) -> Config:
    return config.updated(UNLIMITED | {"programs": dict.fromkeys(config.programs, UNLIMITED)})


def _floats(array: Samples) -> Pointer:
    return ffi.from_buffer("float[]", array)


def _record_type(struct: str) -> np.dtype[Any]:
    fields = ffi.typeof(struct).fields
    return np.dtype([(name, np.dtype(field.type.cname[0])) for name, field in fields], align=True)


_STATUS = _record_type("oto_status")  # its floats and ints are NumPy's types "f" and "i"
