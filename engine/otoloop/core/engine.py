"""The engine: microphone in, receiver out."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.cancellers.build import build_canceller
from otoloop.config import Config
from otoloop.config.model import MAX_DELAY_MS
from otoloop.core.changes import Changes
from otoloop.core.commands import Command, CommandRing, Event
from otoloop.core.delays import Delays, plan_delays
from otoloop.core.kernel import Pointer, ffi, lib, owned
from otoloop.core.status import Status
from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.fitting.build import build_compressors
from otoloop.units import from_db

MAX_ROUND_TRIP_MS = 1000

_FLOATS = ffi.typeof("float[]")
_FLOAT32 = np.dtype(np.float32)
_buffer, _process, _NULL = ffi.from_buffer, lib.oto_engine_process, ffi.NULL


class Engine:
    """Canceller, gain, compression, delay and limiter for one or two ears.

    `round_trip` is the rig's delay, in samples, from the output to the start of the acoustic path;
    it can be changed later up to `max_round_trip`. The output depends only on the input and on the
    changes made, never on how the input is cut into blocks.
    """

    def __init__(
        self,
        config: Config,
        round_trip: int = 0,
        *,
        max_round_trip: int | None = None,
        cancellers: Sequence[Pointer] | None = None,
    ) -> None:
        if not isinstance(config, Config):
            raise OtoloopError("Engine takes a configuration: pass otoloop.load_config(...).")
        longest = config.samples(MAX_ROUND_TRIP_MS)
        for samples in (round_trip, max_round_trip or 0):
            if not isinstance(samples, Integral) or not 0 <= samples <= longest:
                raise OtoloopError(
                    f"The round trip must be a whole number of samples from 0 to {longest},"
                    f" not {samples}."
                )
        round_trip = int(round_trip)
        self.config = config
        self.max_round_trip = max(round_trip, max_round_trip or round_trip + config.samples(20))
        self.streaming = False  # set while another thread processes
        ears = range(config.ears)
        cancellers = cancellers or [build_canceller(config, ear, round_trip) for ear in ears]
        lead = cancellers[0].lead if cancellers[0] else 0
        delays = plan_delays(config, round_trip, lead=lead)
        self._compressors = build_compressors(config)
        sustained_dbfs = config.limiter.sustained_dbfs
        self.kernel_settings = ffi.new(
            "oto_engine_settings *",
            {
                "rate_hz": config.rate_hz,
                "ears": config.ears,
                "lookahead": delays.limiter,
                "padding": delays.padding,
                "max_padding": config.samples(MAX_DELAY_MS),
                "round_trip": round_trip,
                "max_round_trip": self.max_round_trip,
                "gain": from_db(config.forward.gain_db),
                "ceiling": np.nextafter(np.float32(from_db(config.limiter.ceiling_dbfs)), 0),
                "sustained": 0 if sustained_dbfs is None else from_db(sustained_dbfs),
                "guard": config.guard.enabled,
                "cancellers": list(cancellers),
                "stages": self._compressors,
            },
        )
        self.kernel = owned(lib.oto_engine_create(self.kernel_settings), lib.oto_engine_destroy)
        self._commands = CommandRing(self.kernel)
        self._changes = Changes(config, delays, cancellers, self.max_round_trip)
        self._frame_shape = (2,) if config.ears == 2 else ()
        if config.canceller.frozen:
            self._commands.send(self._changes.commands("freeze", True, None))

    def process(self, mic: ArrayLike) -> NDArray[np.float32]:
        """Return the receiver signal for mic[frame], or mic[frame, ear] with two ears.

        With a fitting for two ears, both hear a mono signal, and the result has two columns.
        """
        if not (type(mic) is np.ndarray and mic.dtype is _FLOAT32 and mic.flags.c_contiguous):
            mic = _as_float32(mic)
        shape = mic.shape
        if shape[1:] != self._frame_shape or self.streaming:
            if shape[1:] in ((), (1,)) and self.config.fitting and self._frame_shape:
                mic = np.column_stack([mic, mic])
                shape = mic.shape
            self._check(shape)
        receiver = np.empty(shape, _FLOAT32)
        _process(self.kernel, _buffer(_FLOATS, mic), _buffer(_FLOATS, receiver), _NULL, shape[0])
        return receiver

    def feedback_estimate(self, ear: int = 0) -> NDArray[np.float32]:
        """The impulse response being subtracted, from `process`'s output back to its input."""
        taps = np.empty(self.max_round_trip + lib.OTO_MAX_FILTER, np.float32)
        buffer = _buffer(_FLOATS, taps)
        if self.streaming:
            reply = self._commands.ask(Command(lib.OTO_READ_ESTIMATE, self._ear(ear), 0, buffer))
            return taps[: int(reply.value)].copy()
        length = lib.oto_engine_estimate(self.kernel, self._ear(ear), buffer, 0, len(taps))
        return taps[:length].copy()

    def save_path(self, file: PathLike) -> None:
        """Write the learned path from the round trip on, as a WAV with a channel for each ear.

        `canceller.start_path` starts from such a file, and loopback replays it.
        """
        from otoloop.sound import write_sound

        start = self.delays.round_trip
        paths = [self.feedback_estimate(ear)[start:] for ear in range(self.config.ears)]
        if not all(map(len, paths)):
            raise OtoloopError("There is no path to save, because no canceller is running.")
        if Path(file).suffix.lower() != ".wav":
            raise OtoloopError(f"A learned path is saved as WAV, so {file} should end in .wav.")
        taps = np.zeros((max(map(len, paths)), len(paths)), np.float32)
        for ear, path in enumerate(paths):
            taps[: len(path), ear] = path
        write_sound(file, taps, self.config.rate_hz)

    def status(self, ear: int = 0) -> Status:
        status = ffi.new("oto_status *")
        if self.streaming:
            self._commands.ask(Command(lib.OTO_READ_STATUS, self._ear(ear), 0, status))
        else:
            lib.oto_engine_status(self.kernel, self._ear(ear), status)
        return Status.from_kernel(status)

    def change(self, name: str, value: Any, ear: int | None = None, sample: int = 0) -> None:
        """Change one thing without a click, for one ear or for all, at `sample` or when next
        possible. The names are the methods of `otoloop.core.changes.Changes`."""
        ear = None if ear is None else self._ear(ear)
        self._commands.send(self._changes.commands(name, value, ear), sample, (name, value, ear))

    def take_events(self) -> list[Event]:
        """The changes applied since the last call, each stamped with its sample."""
        return self._commands.take_events()

    @property
    def delays(self) -> Delays:
        return self._changes.delays

    @property
    def sample(self) -> int:
        """How many frames have been processed."""
        return int(lib.oto_engine_sample(self.kernel))

    def _ear(self, ear: int) -> int:
        if ear not in range(self.config.ears):
            raise OtoloopError(f"There is no ear {ear}: this engine has {self.config.ears}.")
        return int(ear)

    def _check(self, shape: tuple[int, ...]) -> None:
        if self.streaming:
            raise OtoloopError("This engine is running live, so it cannot process arrays too.")
        if shape[1:] != (self.config.ears,):
            wanted = "(frames, 2)" if self._frame_shape else "(frames,); set ears to 2 for stereo"
            if self.config.fitting and not self._frame_shape:
                wanted = "(frames,), because the fitting is for one ear"
            raise OtoloopError(f"The signal's shape is {shape}, but should be {wanted}.")


def _as_float32(mic: ArrayLike) -> NDArray[np.float32]:
    samples = np.asarray(mic)
    if samples.dtype.kind != "f" and samples.size:
        raise OtoloopError(f"Samples must be floats with full scale at 1, not {samples.dtype}.")
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(samples, np.float32)
