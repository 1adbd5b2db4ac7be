"""An engine attached to a running stream, and the control thread's side of that."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np

from otoloop.core.commands import Change, Event, NoReplyError
from otoloop.core.engine import MAX_ROUND_TRIP_MS, Engine
from otoloop.core.kernel import HOP, ffi, lib, owned, vector_target
from otoloop.core.probes import Probe
from otoloop.core.status import Status
from otoloop.errors import OtoloopError
from otoloop.live.conversion import phase_table, ticks
from otoloop.live.routing import Routing
from otoloop.sound import Samples

SIGNALS = ("microphone", "cancelled", "receiver")
POLL_S = 0.005
WATCHDOG_S = 1.0
LOST_S = 0.9  # without a callback
SILENT_S = 0.25
LEAST_SLACK_S = 0.002
DC_HZ = 5
FADE_MS = 30
QUEUED_HOPS, TAKEN_HOPS = 1 << 15, 1 << 9
FIRST_ROUND_TRIP_MS = 4  # until it is measured; long enough to give any canceller its lead
# Each call into C gives up the interpreter, and a busy thread keeps it for 5 ms by default.
SWITCH_INTERVAL_S = 0.0003

_HOP_FIELDS = {
    "sample": np.int64,
    "alert": np.intc,
    "microphone": (np.float32, HOP * lib.OTO_MAX_CHANNELS),
    "cancelled": (np.float32, HOP * lib.OTO_MAX_CHANNELS),
    "receiver": (np.float32, HOP * lib.OTO_MAX_EARS),
}
_HOP = np.dtype(
    {
        "names": list(_HOP_FIELDS),
        "formats": list(_HOP_FIELDS.values()),
        "offsets": [ffi.offsetof("oto_live_hop", name) for name in _HOP_FIELDS],
        "itemsize": ffi.sizeof("oto_live_hop"),
    }
)
STOPPED = "stopped running: it was unplugged, or its sound server ended"
ALERTS = {lib.OTO_BRAKE_JUDGE: "xrun", lib.OTO_BRAKE_HOLD: "unattended"}


class DeviceLostError(OtoloopError):
    pass


class ProbeInterruptedError(OtoloopError):
    """A mute or a change of delay came during a measurement, which is then worthless."""


class StoppedError(Exception):
    """Unwinds the control thread's work once it has been asked to stop."""


@dataclass(frozen=True)
class Stretch:
    """Consecutive hops, with the changes and alerts that have come in since the last stretch."""

    sample: int
    microphone: Samples  # [frame, channel]
    cancelled: Samples  # [frame, channel]
    receiver: Samples  # [frame, ear]
    events: list[Event]

    @property
    def end(self) -> int:
        return self.sample + len(self.receiver)


@dataclass(frozen=True)
class Timing:
    """A load is a callback's time as a share of its block's duration."""

    callbacks: int
    xruns: int
    block_frames: int
    median_load: float
    load_99_9: float
    worst_us: float


class Driver:
    """It starts muted. `poll` must be called often, and from one thread: it is the heartbeat."""

    def __init__(
        self,
        routing: Routing,
        *,
        stopping: threading.Event | None = None,
        dc_hz: float = DC_HZ,
        callback: str = "oto_live_callback",
    ) -> None:
        config, device = routing.config, routing.device
        self.routing, self.config = routing, config
        self.first_round_trip = max(2 * HOP, config.samples(FIRST_ROUND_TRIP_MS))
        self.engine = Engine(
            config, self.first_round_trip, max_round_trip=config.samples(MAX_ROUND_TRIP_MS)
        )
        self.sample_ticks, self.frame_ticks = ticks(config.rate_hz, device.rate_hz)
        inward = phase_table(device.rate_hz, config.rate_hz, HOP)
        outward = [
            phase_table(config.rate_hz, device.rate_hz, HOP, port.taps)
            for port in routing.receivers
        ]
        channels = routing.stream_channels
        settings = {
            "engine": self.engine.kernel,
            "vector": vector_target(config.vector),
            "ears": config.ears,
            "rate_hz": config.rate_hz,
            "device_rate_hz": device.rate_hz,
            "sample_ticks": self.sample_ticks,
            "frame_ticks": self.frame_ticks,
            "inward": (ffi.from_buffer("float[]", inward), inward.shape[1]),
            "outward": [(ffi.from_buffer("float[]", table), table.shape[1]) for table in outward],
            **routing.channel_settings(),
            "dc_hz": dc_hz,
            "watchdog_s": WATCHDOG_S,
            "recorded_hops": QUEUED_HOPS,
        }
        self.kernel = owned(lib.oto_live_create(ffi.new("oto_live_settings *", settings)))
        self.listeners: list[Callable[[Stretch], None]] = []
        self.stopping = stopping or threading.Event()
        self.vector = ffi.string(lib.oto_vector_name(settings["vector"])).decode()
        self.counts = ffi.new("oto_live_counts *")
        self.sample = 0  # how far the listeners have been told
        self.alerts = 0
        self._latest = ffi.new("oto_live_hop *")
        self._taken = ffi.new("oto_live_hop[]", TAKEN_HOPS)
        self._idle_s = 0.0
        self._logged: deque[Event] = deque()
        self._mute_lock = threading.Lock()  # held only to send a mute
        self._muted_for_start = True
        self._last = self.engine.change("mute", True)
        needs = self.engine, inward, outward
        self.stream = device.open(ffi.addressof(lib, callback), self.kernel, channels, needs)

    def __enter__(self) -> Self:
        self._switch_interval_s = sys.getswitchinterval()
        sys.setswitchinterval(min(self._switch_interval_s, SWITCH_INTERVAL_S))
        self.engine.streaming = self.stream.threaded
        try:
            self.stream.start()
            self._polled = time.monotonic()
            for _ in range(2):  # the second period shows how long the first was
                callbacks = self.counts.callbacks
                while self.counts.callbacks == callbacks:
                    self.poll()
        except BaseException:
            self._close()
            raise
        lib.oto_live_set_slack(self.kernel, max(self.stream.slack_s, LEAST_SLACK_S))
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        try:
            if not isinstance(error, DeviceLostError):
                self._fade_out()
        except DeviceLostError:
            pass
        finally:
            self._close()

    def change(self, name: str, value: Any, ear: int | None = None) -> Change:
        """From any thread."""
        if name == "mute":
            with self._mute_lock:
                change = self.engine.change(name, value, ear)
                self._muted_for_start = False
            return change
        change = self.engine.change(name, value, ear)
        if name != "mark":  # as a mute does, it overtakes others
            self._last = change
        return change

    def fade_in(self) -> None:
        """End the mute that it started with, unless someone has taken that over."""
        with self._mute_lock:
            if self._muted_for_start:
                self.engine.change("mute", False)
                self._muted_for_start = False

    def log(self, name: str, value: Any) -> None:
        """Add an event that is not the engine's, after those applied and before those to come."""
        sample = max(self.engine.sample, (self._last.sample or -1) + 1)
        self._logged.append(Event(name, value, None, sample))

    def wait_for_changes(self) -> None:
        """From any thread but the one that polls."""
        self.engine.wait(self._last)

    def poll(self) -> None:
        self._poll()
        if self.stopping.is_set():
            raise StoppedError

    def wait(self, seconds: float) -> None:
        """Poll until that much more sound has passed."""
        end = self.sample + seconds * self.config.rate_hz
        while self.sample < end:
            self.poll()

    def catch_up(self) -> None:
        """Poll until the status shows every change made so far."""
        last = self._last
        while last.sample is None:
            self.poll()
        self.wait(0.01)

    def play(self, probe: Probe | None, tail_s: float) -> tuple[Samples, Samples]:
        """Play the probe, if any, and listen for `tail_s` more. Returns what left the engine, less
        any amplified sound, as [frame, ear], and what came in, as [frame, channel], on one axis."""
        config, delays, stretches = self.config, self.engine.delays, list[Stretch]()
        played = np.zeros((0, config.ears), np.float32)
        if probe:
            probe, ears = probe.within(*self.engine.state.configs), range(config.ears)
            played = np.column_stack([probe.samples(config.rate_hz, ear) for ear in ears])
        length = len(played) + round(tail_s * config.rate_hz)
        lag = delays.limiter + delays.padding

        def check() -> None:
            latest = (event for stretch in stretches[seen:] for event in stretch.events)
            muted = self.muted or any(e.name == "mute" and e.value for e in latest if e.sample)
            if probe and (muted or self.engine.delays != delays):
                self.change("probe", None)
                raise ProbeInterruptedError("The measurement was interrupted.")

        self.listeners.append(stretches.append)
        try:
            seen = 0
            check()
            sent = self.change("probe", probe and probe.model_dump(exclude_none=True))
            check()  # a mute that came just before the probe has not ended it
            while sent.sample is None or self.sample < sent.sample + lag + length:
                seen = len(stretches)
                self.poll()
                check()
        finally:
            self.listeners.remove(stretches.append)
        start = sent.sample + lag
        first = min(stretches[0].sample, start)
        mic = np.zeros((self.sample - first, stretches[0].microphone.shape[1]), np.float32)
        for stretch in stretches:
            mic[stretch.sample - first : stretch.end - first] = stretch.microphone
        return played, mic[start - first :][:length]

    def channels_of(self, ear: int) -> range:
        return range(ear * self.config.microphones, (ear + 1) * self.config.microphones)

    def estimate(self, channel: int) -> Samples:
        try:
            return self.engine.feedback_estimate(*divmod(channel, self.config.microphones))
        except NoReplyError:
            self._lose(STOPPED)

    def status(self, ear: int) -> Status:
        """As of the last poll. It never waits for the audio thread."""
        return Status.from_kernel(self._latest.status[ear], self.engine.state.chain.gains.now(ear))

    def timing(self) -> Timing:
        counts, loads = ffi.new("oto_live_counts *"), np.empty(lib.OTO_LOAD_BINS, np.int64)
        lib.oto_live_count(self.kernel, counts, ffi.from_buffer("int64_t[]", loads))
        below = loads.cumsum()
        median, high = (np.searchsorted(below, below[-1] * np.array([0.5, 0.999])) + 1) / len(loads)
        worst_us = counts.worst_ns / 1000
        return Timing(
            counts.callbacks,
            counts.xruns,
            counts.block_frames,
            float(median),
            float(high),
            worst_us,
        )

    @property
    def widths(self) -> dict[str, int]:
        """The number of columns of each signal."""
        channels = self.config.channels
        return dict(zip(SIGNALS, (channels, channels, self.config.ears), strict=True))

    @property
    def muted(self) -> bool:
        """Whether someone has muted an ear. No probe plays then."""
        return not self._muted_for_start and bool(self.engine.state.muted_ears)

    @property
    def held(self) -> bool:
        return bool(self._latest.held)

    @property
    def silent(self) -> bool:
        """Whether a microphone has been giving exact zeros, which no working one does."""
        return bool(self.counts.silent > SILENT_S * self.routing.device.rate_hz)

    @property
    def block_s(self) -> float:
        return float(self.counts.period_frames / self.routing.device.rate_hz)

    @property
    def buffered_s(self) -> float:
        """A generous guess at the round trip, from what the host reports."""
        return self.stream.latency_s + 2 * self.block_s

    def _poll(self) -> None:
        self.stream.wait(POLL_S)
        before = self.counts.callbacks
        lib.oto_live_count(self.kernel, self.counts, ffi.NULL)
        self._take()
        # Time for which this whole process stood still is not the device's fault.
        now = time.monotonic()
        passed_s, self._polled = min(now - self._polled, 0.1), now
        self._idle_s = self._idle_s + passed_s if self.counts.callbacks == before else 0
        if self._idle_s > LOST_S + self.block_s + (0 if before else 2):
            self._lose(STOPPED)
        if self.silent and self.stream.vanished():
            self._lose("has left its JACK server")

    def _lose(self, cause: str) -> NoReturn:
        raise DeviceLostError(f"The device '{self.routing.device.name}' {cause}.")

    def _take(self) -> None:
        while count := lib.oto_live_take(self.kernel, self._taken, TAKEN_HOPS):
            self._latest[0] = self._taken[count - 1]
            taken = np.frombuffer(ffi.buffer(self._taken), _HOP, count)
            events = self.engine.take_events()
            events += [self._logged.popleft() for _ in range(len(self._logged))]
            for hop in taken[taken["alert"] != 0]:
                events.append(Event("alert", ALERTS[hop["alert"]], None, int(hop["sample"])))
                self.alerts += 1
            for hops in np.split(taken, 1 + np.flatnonzero(np.diff(taken["sample"]) != HOP)):
                microphone, cancelled, receiver = (
                    hops[name][:, : HOP * width].copy().reshape(-1, width)
                    for name, width in self.widths.items()
                )
                stretch = Stretch(int(hops["sample"][0]), microphone, cancelled, receiver, events)
                self.sample, events = stretch.end, []
                for listener in tuple(self.listeners):  # other threads add and remove them
                    listener(stretch)
            if count < TAKEN_HOPS:
                break

    def _fade_out(self) -> None:
        self.change("mute", True)
        self.change("probe", None)
        fade = self.config.samples(FADE_MS + 1000 * self.buffered_s) + self.engine.delays.forward
        end = self.engine.sample + fade
        while self.sample < end and self.engine.sample:
            self._poll()

    def _close(self) -> None:
        self.stream.close()
        self._take()
        sys.setswitchinterval(self._switch_interval_s)
