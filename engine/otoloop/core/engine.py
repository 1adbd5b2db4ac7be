"""The engine: microphone in, receiver out."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.config import Config
from otoloop.config.model import MAIN, MAX_DELAY_MS
from otoloop.core.cancellers import Cancellers
from otoloop.core.chain import Chain, latency, plan_slots
from otoloop.core.changes import Planner, kernel_limits
from otoloop.core.commands import Change, Command, Event
from otoloop.core.control import Check, Control
from otoloop.core.delays import Delays, plan_delays
from otoloop.core.kernel import Pointer, ffi, lib, owned, vector_target
from otoloop.core.stage import Parameter
from otoloop.core.state import Program, State
from otoloop.core.status import Status
from otoloop.errors import OtoloopError
from otoloop.files import PathLike

MAX_ROUND_TRIP_MS = 1000

_FLOATS = ffi.typeof("float[]")
_FLOAT32 = np.dtype(np.float32)
_buffer, _process, _NULL = ffi.from_buffer, lib.oto_engine_process, ffi.NULL


class Engine:
    """Cancellers, gain, stages, limiter and delay, for one or two ears.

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
        fade_in: bool = True,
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
        programs = {name: Program.of(config.program(name)) for name in (MAIN, *config.programs)}
        slots = {name: plan_slots(program.config) for name, program in programs.items()}
        self._cancellers = Cancellers(config, round_trip, cancellers)
        slowest = max(map(latency, slots.values()))  # so that no switch makes a step in the delay
        delays = plan_delays(config, round_trip, slowest, self._cancellers.lead)
        chain = Chain.build(config, slots[MAIN], programs[MAIN].gains_db, delays.stage)
        ceiling, sustained = kernel_limits(config)
        settings = {
            "vector": vector_target(config.vector),
            "rate_hz": config.rate_hz,
            "ears": config.ears,
            "microphones": config.microphones,
            "lookahead": delays.limiter,
            "padding": delays.padding,
            "max_padding": config.samples(MAX_DELAY_MS),
            "round_trip": round_trip,
            "max_round_trip": self.max_round_trip,
            "ceiling": ceiling,
            "sustained": sustained,
            "guard": config.guard.enabled,
            "fade_in": fade_in,
            "cancellers": self._cancellers.first,
            "chain": chain.kernel,
        }
        kernel = lib.oto_engine_create(ffi.new("oto_engine_settings *", settings))
        self.kernel = owned(kernel, lib.oto_engine_destroy, (chain, self._cancellers))
        state = State(MAIN, programs, chain, (config.canceller,) * config.ears, delays)
        self._control = Control(self.kernel, Planner(self._cancellers, self.max_round_trip), state)
        self._commands = self._control.ring
        self._mic_shape = (config.channels,) if config.channels > 1 else ()
        self._joins = config.microphones > 1
        if config.canceller.frozen:
            self._control.start_frozen()

    def process(self, mic: ArrayLike) -> NDArray[np.float32]:
        """Return receiver[frame, ear] for mic[frame, channel]. An axis of length 1 may be left out.

        With a fitting for two ears, both hear a mono signal, and the result has two columns.
        """
        if not (type(mic) is np.ndarray and mic.dtype is _FLOAT32 and mic.flags.c_contiguous):
            mic = _as_float32(mic)
        shape = mic.shape
        if shape[1:] != self._mic_shape or self.streaming:
            mic = self._fitted(mic)
            shape = mic.shape
        if self._joins:
            shape = shape[:1] if self.config.ears == 1 else (shape[0], 2)
        receiver = np.empty(shape, _FLOAT32)
        _process(self.kernel, _buffer(_FLOATS, mic), _buffer(_FLOATS, receiver), _NULL, shape[0])
        return receiver

    def feedback_estimate(self, ear: int = 0, microphone: int = 0) -> NDArray[np.float32]:
        """The impulse response being subtracted, from `process`'s output back to its input."""
        ear, count = self._ear(ear), self.config.microphones
        if microphone not in range(count):
            raise OtoloopError(f"There is no microphone {microphone}: an ear has {count}.")
        taps = np.empty(self.max_round_trip + lib.OTO_MAX_FILTER, np.float32)
        buffer = _buffer(_FLOATS, taps)
        if self.streaming:
            reply = self._commands.ask(Command(lib.OTO_READ_ESTIMATE, ear, 0, buffer, microphone))
            return taps[: int(reply.value)].copy()
        channel = ear * count + microphone
        return taps[: lib.oto_engine_estimate(self.kernel, channel, buffer, 0, len(taps))].copy()

    def save_path(self, file: PathLike, *, overwrite: bool = False) -> None:
        """Write the learned path from the round trip on, as a WAV with a channel a microphone.

        `canceller.start_path` starts from such a file, and loopback replays it.
        """
        from otoloop.outputs import Output
        from otoloop.sound import write_sound

        start = self.delays.round_trip
        places = np.ndindex(self.config.ears, self.config.microphones)
        paths = [self.feedback_estimate(*place)[start:] for place in places]
        if not all(map(len, paths)):
            raise OtoloopError("There is no path to save, because no canceller is running.")
        if Path(file).suffix.lower() != ".wav":
            raise OtoloopError(f"A learned path is saved as WAV, so {file} should end in .wav.")
        if not any(map(np.any, paths)):
            raise OtoloopError("There is no path to save: the canceller has found no feedback yet.")
        taps = np.zeros((max(map(len, paths)), len(paths)), np.float32)
        for channel, path in enumerate(paths):
            taps[: len(path), channel] = path
        with Output("learned path", [file], overwrite=overwrite) as output:
            write_sound(output.draft(file), taps, self.config.rate_hz)

    def status(self, ear: int = 0) -> Status:
        status = ffi.new("oto_status *")
        if self.streaming:
            self._commands.ask(Command(lib.OTO_READ_STATUS, self._ear(ear), 0, status))
        else:
            lib.oto_engine_status(self.kernel, self._ear(ear), status)
        return Status.from_kernel(status, self.state.chain.gains.now(ear))

    def change(self, name: str, value: Any, ear: int | None = None, sample: int = 0) -> Change:
        """Change one thing without a click, for one ear or for all, at `sample` or when next
        possible. docs/engine.md lists the names. It may be called from any thread."""
        ear = None if ear is None else self._ear(ear)
        return self._control.submit(name, value, ear, sample, self.streaming)

    def wait(self, change: Change) -> int:
        """The sample at which it was applied. It waits for that if another thread processes."""
        self._commands.wait(lambda: change.sample is not None)
        return change.sample or 0

    @property
    def check(self) -> Check | None:
        """Called with the states before and after a change, which it refuses by raising."""
        return self._control.check

    @check.setter
    def check(self, check: Check | None) -> None:
        self._control.check = check

    @property
    def state(self) -> State:
        return self._control.state

    def parameters(self) -> dict[str, Parameter]:
        """The stages' parameters, by the names that `change` takes."""
        return self.state.chain.parameters()

    def meters(self) -> dict[str, float]:
        return self.state.chain.meters()

    def failed(self) -> list[str]:
        """The names of the stages that have given up, and `canceller` if one has."""
        state = self.state
        ears = enumerate(state.cancellers)
        lost = any(self._cancellers.failed(settings, ear) for ear, settings in ears)
        return state.chain.failed() + ["canceller"] * lost

    def notes(self) -> list[str]:
        """In words, what has failed, and what the stages have noticed."""
        lost = "The canceller raised an error or gave NaN, and has been taken out."
        return self.state.chain.notes() + [lost] * ("canceller" in self.failed())

    def take_events(self) -> list[Event]:
        """The changes applied since the last call, each stamped with its sample."""
        return self._commands.take_events()

    @property
    def delays(self) -> Delays:
        return self.state.delays

    @property
    def sample(self) -> int:
        """How many frames have been processed."""
        return int(lib.oto_engine_sample(self.kernel))

    def _ear(self, ear: int) -> int:
        if ear not in range(self.config.ears):
            raise OtoloopError(f"There is no ear {ear}: this engine has {self.config.ears}.")
        return int(ear)

    def _fitted(self, mic: NDArray[np.float32]) -> NDArray[np.float32]:
        """The signal with a column for each channel, if it can be given one."""
        config = self.config
        if self.streaming:
            raise OtoloopError("This engine is running live, so it cannot process arrays too.")
        if mic.shape[1:] in ((), (1,)) and config.fitting and not self._joins:
            return np.column_stack([mic] * config.ears)
        if mic.shape[1:] == (config.channels,):
            return mic
        if config.channels > 1:
            wanted = f"(frames, {config.channels}): a column for each microphone of each ear"
        elif config.fitting:
            wanted = "(frames,), because the fitting is for one ear"
        else:
            wanted = "(frames,); set ears to 2 for stereo"
        raise OtoloopError(f"The signal's shape is {mic.shape}, but should be {wanted}.")


def _as_float32(mic: ArrayLike) -> NDArray[np.float32]:
    samples = np.asarray(mic)
    if samples.dtype.kind != "f" and samples.size:
        raise OtoloopError(f"Samples must be floats with full scale at 1, not {samples.dtype}.")
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(samples, np.float32)
