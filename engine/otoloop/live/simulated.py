"""The software earpiece with no sound server: a device whose callbacks run while it is awaited."""

import time
from dataclasses import dataclass, field
from itertools import cycle
from math import inf
from typing import Self

import numpy as np

from otoloop.core.kernel import Pointer, ffi, lib
from otoloop.live.devices import Endpoint
from otoloop.live.earpiece import Acoustics
from otoloop.live.rig import Rig

OUTPUT_UNDERFLOW = 4  # PortAudio's flag


@dataclass
class SimulatedHost:
    """A device and its stream. It runs as fast as it can, or with `paced`, in real time."""

    acoustics: Acoustics
    rig: Rig = field(default_factory=Rig)
    blocks: tuple[int, ...] = (96,)  # sizes of the callbacks, in turn; the longest is the delay
    paced: bool = False
    name = "host"
    host_api = "simulated"
    threaded = False
    latency_s = 0.0
    slack_s = inf

    def open(
        self, callback: Pointer, state: Pointer, channels: tuple[int, int], needs: object
    ) -> Self:
        self._callback, self._state, self._channels, self._needs = callback, state, channels, needs
        self._microphones = np.zeros((self.input.inputs, max(self.blocks)), np.float32)
        self._receivers = np.zeros((self.output.outputs, max(self.blocks)), np.float32)
        self._buffer = ffi.callback("void *(void *, uint32_t)", lambda port, frames: port)
        self.acoustics.connect(
            self._buffer,
            [ffi.from_buffer(port) for port in self._microphones],
            [ffi.from_buffer(port) for port in self._receivers],
        )
        self._queue = np.zeros_like(self._receivers.T)
        self._sizes, self._flags = cycle(self.blocks), 0
        self._due = time.monotonic()
        return self

    def wait(self, seconds: float) -> None:
        first = self.acoustics.frames
        while self.acoustics.frames < first + seconds * self.rate_hz:
            self._run_block(next(self._sizes))
        if self.paced:
            now = time.monotonic()
            self._due = max(self._due, now - 0.1) + (self.acoustics.frames - first) / self.rate_hz
            time.sleep(max(self._due - now, 0))

    def xrun(self, shift: int | None = None) -> None:
        self._flags = OUTPUT_UNDERFLOW
        if shift is not None:
            self.acoustics.shift(shift)

    @property
    def rate_hz(self) -> int:
        return self.acoustics.rate_hz

    @property
    def input(self) -> Endpoint:
        inputs, outputs = self.acoustics.channels, self.acoustics.ears
        return Endpoint(0, self.name, self.host_api, inputs, outputs, self.rate_hz)

    output = input

    def start(self) -> None:
        pass

    close = start

    def vanished(self) -> bool:
        return False

    def _run_block(self, frames: int) -> None:
        inputs, outputs = self._channels
        self._receivers[:, :frames] = self._queue[:frames].T
        lib.oto_earpiece_process(frames, self.acoustics.kernel)
        mic = np.ascontiguousarray(self._microphones[:inputs, :frames].T)
        out = np.full((frames, outputs), np.nan, np.float32)
        buffers = ffi.from_buffer(mic), ffi.from_buffer(out)
        self._callback(*buffers, frames, ffi.NULL, self._flags, self._state)
        self._flags = 0
        self._queue[:-frames] = self._queue[frames:]
        self._queue[-frames:, :outputs] = out
