"""Runs a recording's microphone signal and events through a new engine."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otoloop.config import load_config
from otoloop.config.steps import names_code
from otoloop.core.commands import Event
from otoloop.core.engine import Engine
from otoloop.core.kernel import HOP, lib, vector_targets
from otoloop.errors import OtoloopError
from otoloop.files import PathLike, existing_file
from otoloop.live.code import CODE, WorkingCopies, digest, map_code, map_strings, with_code
from otoloop.live.driver import ALERTS
from otoloop.live.recorded import Recording
from otoloop.live.recording import CONFIG, EVENTS, maker
from otoloop.outputs import Output
from otoloop.sound import Samples, create_sound, open_sound
from otoloop.units import power_to_db

PIECE = 1 << 16
PATH_EVERY = 32 * HOP  # samples between looks at the canceller's estimate
_MODES = {name: mode for mode, name in ALERTS.items()}


@dataclass(frozen=True)
class Replay:
    seconds: float
    events: int
    exact: bool
    largest_difference: float  # from the recorded receiver signal, with full scale at 1
    difference_db: float | None  # its energy over that of the recorded signal; None if exact
    same_vector_target: bool
    why_inexact: str | None  # what is known to change the output, such as another version
    whole: bool
    why_cut: str | None
    marks: list[tuple[int, str]]  # each with its sample


def replay(
    folder: PathLike,
    out: PathLike | None = None,
    progress: Callable[[float], None] = lambda fraction: None,
    *,
    code: Iterable[PathLike] = (),
    overwrite: bool = False,
) -> Replay:
    """Compare the replayed receiver signal with the recorded one, and write it to `out`. A user's
    stage or canceller runs only if the same file is among `code`, which may list folders."""
    recording = Recording.read(folder)
    folder, details = recording.folder, recording.details
    output = Output("replay", [out], inputs=folder.rglob("*"), overwrite=overwrite)
    why_inexact = _why_inexact(recording)
    largest, error_energy, energy = 0.0, 0.0, 0.0
    with ExitStack() as stack:
        copies = stack.enter_context(closing(WorkingCopies()))
        player = _Player(recording, copies, _named_sources(code))
        engine, config = player.engine, player.engine.config
        mic = stack.enter_context(open_sound(folder / "microphone.wav"))
        recorded = stack.enter_context(open_sound(folder / "receiver.wav"))
        if (mic.channels, recorded.channels) != (config.channels, config.ears):
            raise OtoloopError(f"The sounds in {folder} do not have the channels of its {CONFIG}.")
        frames = min(mic.frames, recorded.frames)
        if out:
            stack.enter_context(output)
            shape = frames, config.ears
            file = stack.enter_context(create_sound(output.draft(out), config.rate_hz, shape))
        loop = _ClosedLoop(engine) if why_inexact else None
        for length in player.pieces(frames):
            sound, wanted = (x.read(length, "float32", always_2d=True) for x in (mic, recorded))
            receiver = loop.process(sound, wanted) if loop else engine.process(sound)
            error = receiver.reshape(wanted.shape) - wanted.astype(float)
            largest = max(largest, float(np.nan_to_num(np.abs(error).max(), nan=1)))
            error_energy += (error**2).sum()
            energy += (wanted.astype(float) ** 2).sum()
            if out:
                file.write(receiver)
            progress(engine.sample / frames)
    why_cut = recording.why_cut(frames)
    return Replay(
        frames / config.rate_hz,
        len(recording.events),
        not largest,
        largest,
        float(power_to_db(error_energy) - power_to_db(energy)) if largest else None,
        details.vector in vector_targets(),
        why_inexact,
        why_cut is None,
        why_cut,
        [(event.sample, event.value) for event in recording.events if event.name == "mark"],
    )


def _why_inexact(recording: Recording) -> str | None:
    details, here = recording.details, maker()
    if details.version != here["version"]:
        made = f"otoloop {details.version}" if details.version else "an earlier version of otoloop"
        return f"It was made with {made}, and this is {here['version']}."
    if details.machine != here["machine"]:
        return f"It was made on {details.machine}, and this is {here['machine']}."
    if details.vector not in vector_targets():
        return f"It was made with {details.vector} instructions, which this processor lacks."
    if details.first_sample:
        return "It began while the aid was running, so what the canceller had learned is not in it."
    return None


def _named_sources(code: Iterable[PathLike]) -> dict[str, bytes]:
    files: list[Path] = []
    for path in map(Path, code):
        inside = (file for file in path.rglob("*") if names_code(file.name) and file.is_file())
        files += inside if path.is_dir() else [existing_file(path)]
    return {digest(source): source for source in map(Path.read_bytes, files)}


class _Player:
    """An engine, and the recorded events that it is given as it runs."""

    def __init__(
        self, recording: Recording, copies: WorkingCopies, sources: dict[str, bytes]
    ) -> None:
        self._folder, details = recording.folder, recording.details
        self._copies, self._sources = copies, sources
        self._events = deque(recording.events)
        self._slots: dict[str, str] = {}  # a recording's own names are never used as paths
        versions = [*details.code.items(), *map(self._version, recording.code_events)]
        if missing := sorted({Path(name).name for name, sha in versions if sha not in sources}):
            raise OtoloopError(
                f"This recording ran {', '.join(missing)}, and replay runs only code that you name."
                " Pass --code with each file as it was then. If you trust the recording's own"
                f" copies, pass --code {self._folder / CODE}"
            )
        for name, sha256 in details.code.items():
            self._load(name, sha256)
        vector = details.vector if details.vector in vector_targets() else "auto"
        config = with_code(load_config(self._folder / CONFIG, {"vector": vector}), self._copy_of)
        self.engine = Engine(
            config, details.first_round_trip, max_round_trip=details.max_round_trip
        )

    def pieces(self, frames: int) -> Iterator[int]:
        """Apply the events that are due, and yield how far the engine may then run."""
        events = self._events
        while (done := self.engine.sample) < frames:
            while events and events[0].sample <= done:
                self._apply(events.popleft())
            yield min(PIECE, frames - done, events[0].sample - done if events else PIECE)
            self.engine.take_events()

    def _apply(self, event: Event) -> None:
        """A change waits for the engine's next hop, so an alert at the same sample goes first."""
        name, value = event.name, event.value
        if name == "code":
            self._load(*self._version(event))
        elif name == "alert" and value in ALERTS.values():
            lib.oto_engine_brake(self.engine.kernel, _MODES[value])
        elif name in ("alert", "canceller") and not isinstance(value, dict):
            raise self._damaged(event)  # a canceller's file name could lead on to code
        elif name != "mark":
            value = map_strings(map_code(value, self._copy_of), self._start_path)
            self.engine.change(name, value, event.ear, event.sample)

    def _version(self, event: Event) -> tuple[str, str]:
        try:
            return str(event.value["file"]), str(event.value["sha256"])
        except KeyError, TypeError:
            raise self._damaged(event) from None

    def _load(self, name: str, sha256: str) -> None:
        if not names_code(name):
            raise OtoloopError(f"{self._folder} lists '{name}' as code, which it is not.")
        slot = self._slots.setdefault(name, f"{CODE}/{len(self._slots) + 1}/{Path(name).name}")
        self._copies.write(slot, self._sources[sha256])

    def _copy_of(self, file: str) -> str:
        for name, slot in self._slots.items():
            if (self._folder / file).absolute() == (self._folder / name).absolute():
                return self._copies.path(slot)
        raise OtoloopError(f"{self._folder} names {file}, which was not recorded with it.")

    def _start_path(self, key: str, text: str) -> str:
        stored = key == "start_path" and text.startswith("start/")
        return str(self._folder / text) if stored else text

    def _damaged(self, event: Event) -> OtoloopError:
        return OtoloopError(f"{self._folder / EVENTS}: {event.name} cannot be {event.value}.")


class _ClosedLoop:
    """The microphone holds the feedback of the recorded output, and the canceller subtracts that of
    the new one. At high gain their least difference would grow into a howl that never was. So the
    difference is fed back too, through the path as the canceller knows it."""

    def __init__(self, engine: Engine) -> None:
        self._engine, config = engine, engine.config
        self._places = list(np.ndindex(config.ears, config.microphones))
        self._past = np.zeros((config.ears, engine.max_round_trip + lib.OTO_MAX_FILTER), np.float32)

    def process(self, mic: Samples, recorded: Samples) -> Samples:
        engine, kept = self._engine, self._past.shape[1]
        difference = np.pad(self._past, ((0, 0), (0, len(mic))))
        receiver = np.empty_like(recorded)
        for first in range(0, len(mic), HOP):
            if first % PATH_EVERY == 0:
                paths = [engine.feedback_estimate(*place) for place in self._places]
            hop, now = mic[first : first + HOP].copy(), kept + first
            for channel, ((ear, _), path) in enumerate(zip(self._places, paths, strict=True)):
                recent = difference[ear, now - len(path) + 1 : now + len(hop)]
                hop[:, channel] += np.convolve(recent, path, "valid")
            span = slice(first, first + len(hop))
            receiver[span] = engine.process(hop).reshape(len(hop), -1)
            difference[:, now : now + len(hop)] = (receiver[span] - recorded[span]).T
        self._past = difference[:, -kept:]
        return receiver
