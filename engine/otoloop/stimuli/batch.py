"""Processes many files side by side, or one array."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from otoloop.config import Config, load_config
from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.metrics.listener import Audiogram, thresholds_by_ear
from otoloop.metrics.scores import Scores, named, require
from otoloop.offline.evaluation import pooled
from otoloop.offline.signals import MAX_AMPLITUDE, from_array
from otoloop.outputs import Output
from otoloop.sound import Samples, create_sound, open_sound, read_blocks
from otoloop.stimuli.aid import Aid, energies, engine_for, without_feedback
from otoloop.stimuli.finding import find_sounds
from otoloop.stimuli.scoring import score_stimulus
from otoloop.units import from_db, power_to_db

BLOCK_FRAMES = 1 << 16
LEVELS_DB_SPL = 0, 140
LOUD_DB_SPL = 85
MOST_NAMED = 10
PROGRESS_S = 0.1


@dataclass(frozen=True)
class Stimulus:
    """Levels are RMS over the whole file, by the configuration's calibration; None for silence."""

    sound: Path
    file: Path
    seconds: float
    rate_hz: int
    channels: int
    input_db_spl: float | None
    output_db_spl: float | None
    notes: list[str]
    scores: Scores = field(default_factory=dict)  # the better ear's
    ears: list[Scores] = field(default_factory=list)


def process(
    sounds: PathLike | Iterable[PathLike],
    config: PathLike | Config = "default",
    *,
    out: PathLike,
    overrides: Mapping[str, Any] | None = None,
    db_spl: float | None = None,
    scores: str | Sequence[str] = (),
    audiogram: Audiogram | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    progress: Callable[[float], None] | None = None,
) -> list[Stimulus]:
    """Run files, or folders of them, through the aid, and write `out/STEM.wav` for each.

    `db_spl` sets each one's level at the microphone. `jobs` is the number of threads, one a core by
    default. If some files fail, the others are written, and then the failures are raised.
    `scores` are for `audiogram`, or else for the one that the fitting was made for.
    """
    aid = _checked(load_config(config, overrides), db_spl)
    require(names := named(scores))
    ears = thresholds_by_ear(audiogram, aid) if names else []
    if jobs is not None and not 1 <= jobs <= 1024:
        raise OtoloopError(f"The number of jobs must be from 1 to 1024, not {jobs}.")
    targets = find_sounds([sounds] if isinstance(sounds, str | os.PathLike) else sounds, Path(out))
    output = Output("stimulus", targets.values(), inputs=targets, apart=True, overwrite=overwrite)
    engine_for(aid)  # a fault of the aid is told once, and users' code is compiled once
    sizes = {sound: sound.stat().st_size + 1 for sound in targets}
    done, stopping = dict.fromkeys(targets, 0.0), threading.Event()

    def work(sound: Path) -> Stimulus | str:
        def tell(fraction: float) -> None:
            done[sound] = fraction * sizes[sound]
            if stopping.is_set():
                raise OtoloopError("Stopped.")

        draft = output.draft(targets[sound])
        try:
            return _process_file(sound, targets[sound], draft, aid, db_spl, tell)
        except (OtoloopError, OSError) as error:
            draft.unlink(missing_ok=True)
            return str(error).replace(str(draft), str(targets[sound]))

    with output, ThreadPoolExecutor(jobs or _cores()) as pool:
        try:  # the kernel and the codecs release the interpreter, so threads use every core
            futures = {x: pool.submit(work, x) for x in sorted(targets, key=lambda x: -sizes[x])}
            pending = set(futures.values())
            while pending := wait(pending, PROGRESS_S).not_done:
                if progress:
                    progress(sum(done.values()) / sum(sizes.values()))
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)
        outcomes = [futures[sound].result() for sound in targets]
        made = [x for x in outcomes if isinstance(x, Stimulus)]
        failures = [x for x in outcomes if isinstance(x, str)]
        if not made:
            raise _failed(failures, 0)
    for index, stimulus in enumerate(made if names else ()):  # one at a time: they seed NumPy
        scale = float(_scale(_blocks(stimulus.sound), aid, db_spl))
        by_ear = score_stimulus(names, stimulus.sound, stimulus.file, scale, aid, ears)
        made[index] = replace(stimulus, scores=pooled(by_ear, max), ears=by_ear)
        if progress:
            progress((index + 1) / len(made))
    if progress:
        progress(1.0)
    if failures:
        raise _failed(failures, len(made))
    return made


def process_array(
    samples: ArrayLike,
    rate_hz: int,
    config: PathLike | Config = "default",
    *,
    db_spl: float | None = None,
) -> Samples:
    """What `process` would write for samples[frame] or samples[frame, channel]."""
    config = _checked(load_config(config), db_spl)
    if np.asarray(samples).dtype.kind != "f":
        raise OtoloopError("Samples must be floats with full scale at 1.")
    signal = from_array(samples, rate_hz)

    def blocks() -> Iterator[Samples]:
        return (signal.read(x, x + BLOCK_FRAMES) for x in range(0, signal.frames, BLOCK_FRAMES))

    aid = Aid(config, signal.channels, signal.rate_hz, signal.name)
    scale = _scale(blocks(), config, db_spl)
    played = np.concatenate(list(aid.run(block * scale for block in blocks())))
    return played[:, 0] if np.ndim(samples) == aid.channels == 1 else played


class _Meter:
    def __init__(self) -> None:
        self.frames, self._energies = 0, np.zeros(1)

    def __call__(self, block: Samples) -> Samples:
        self.frames, self._energies = self.frames + len(block), self._energies + energies(block)
        return block

    def db_spl(self, full_scale_db_spl: float) -> float | None:
        """Of the channels that hold sound."""
        sounding = self._energies[self._energies > 0]
        if not len(sounding):
            return None
        return float(power_to_db(sounding.mean() / self.frames)) + full_scale_db_spl


def _process_file(
    sound: Path,
    target: Path,
    draft: Path,
    config: Config,
    db_spl: float | None,
    tell: Callable[[float], None],
) -> Stimulus:
    def blocks(tell: Callable[[float], None]) -> Iterator[Samples]:
        with open_sound(sound) as file:
            for index, block in enumerate(read_blocks(file, BLOCK_FRAMES)):
                if np.abs(block).max() > MAX_AMPLITUDE:
                    raise OtoloopError(f"{sound} holds samples far beyond full scale.")
                yield block
                tell(min(1, (index + 1) * BLOCK_FRAMES / file.frames))

    with open_sound(sound) as file:
        frames, channels, rate_hz = file.frames, file.channels, file.samplerate
    aid, heard, played = Aid(config, channels, rate_hz, str(sound)), _Meter(), _Meter()
    scale = _scale(blocks(lambda fraction: tell(0)), config, db_spl)
    with create_sound(draft, rate_hz, (frames, aid.channels)) as writer:
        for block in aid.run(heard(block * scale) for block in blocks(tell)):
            writer.write(played(block))
    input_db_spl, notes = heard.db_spl(config.calibration.mic_db_spl), aid.notes()
    if config.fitting and db_spl is None and (input_db_spl or 0) > LOUD_DB_SPL:
        notes.append("To the fitting it is louder than a shout. --db-spl 65 makes it talk.")
    output_db_spl = played.db_spl(config.calibration.receiver_db_spl)
    seconds = played.frames / rate_hz
    return Stimulus(
        sound, target, seconds, rate_hz, aid.channels, input_db_spl, output_db_spl, notes
    )


def _blocks(sound: Path) -> Iterator[Samples]:
    with open_sound(sound) as file:
        yield from read_blocks(file, BLOCK_FRAMES)


def _checked(config: Config, db_spl: float | None) -> Config:
    low, high = LEVELS_DB_SPL
    if db_spl is not None and not low <= db_spl <= high:
        raise OtoloopError(f"The level must be from {low} to {high} dB SPL, not {db_spl:g}.")
    return without_feedback(config)


def _scale(blocks: Iterable[Samples], config: Config, db_spl: float | None) -> np.float32:
    """What brings the sound to `db_spl`. Only then is it read."""
    if db_spl is None:
        return np.float32(1)
    meter = _Meter()
    for block in blocks:
        meter(block)
    own_db_spl = meter.db_spl(config.calibration.mic_db_spl)
    return np.float32(1 if own_db_spl is None else from_db(db_spl - own_db_spl))


def _failed(failures: list[str], written: int) -> OtoloopError:
    if len(failures) + written == 1:
        return OtoloopError(failures[0])
    heading = (
        f"{len(failures)} of {len(failures) + written} files failed, and {written} were written."
    )
    return OtoloopError("\n".join([heading, *failures[:MOST_NAMED]]))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
