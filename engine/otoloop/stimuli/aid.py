"""One sound through an aid with no feedback, in blocks, at its own rate and with no delay."""

from collections.abc import Iterable, Iterator
from itertools import chain
from math import ceil, gcd

import numpy as np

from otoloop.channels import at_microphones
from otoloop.config import Config
from otoloop.core.engine import Engine
from otoloop.core.kernel import ffi, lib
from otoloop.errors import OtoloopError
from otoloop.sound import Samples
from otoloop.units import to_db

MARGIN_S = 0.02  # of silence around a sound whose rate is converted, for the filters to ring in
NOTED_DB = 0.1
NOTED_SHARE = 0.001


class Aid:
    """For one sound. An aid for one ear is copied for as many ears as the sound has."""

    def __init__(self, config: Config, channels: int, rate_hz: int, name: str) -> None:
        self._config, self._rate_hz, self._name = config, rate_hz, name
        per_microphone = config.ears == 1 and channels % config.microphones == 0
        per_microphone |= channels == config.channels
        if not (per_microphone or channels in (1, 2)):
            raise OtoloopError(
                f"{name} has {channels} channels, but this aid takes 1, 2 or one for each of its"
                f" {config.channels} microphones."
            )
        self._spread = 1 if per_microphone else config.microphones
        copies = ceil(channels * self._spread / config.channels)
        self.channels = copies * config.ears
        self._engines = [engine_for(config) for _ in range(copies)]
        self._lowest = ffi.new("oto_reductions *", (1, 1))
        self._energies = [0.0, 0.0]  # before and after the conversion to the engine's rate
        self._is_pair = channels == config.channels == config.microphones == 2

    def run(self, blocks: Iterable[Samples]) -> Iterator[Samples]:
        """As many frames come out as go in."""
        own_hz, engine_hz = self._rate_hz, self._config.rate_hz
        period = own_hz // gcd(own_hz, engine_hz)
        margin = 0 if own_hz == engine_hz else ceil(MARGIN_S * own_hz / period) * period
        frames = 0

        def counted() -> Iterator[Samples]:
            nonlocal frames
            for block in blocks:
                frames += len(block)
                yield block

        sound = self._metered(_padded(counted(), margin, margin), 0, own_hz)
        sound = self._metered(_converted(sound, own_hz, engine_hz), 1, engine_hz)
        delay = self._engines[0].delays.forward
        heard = _padded(at_microphones(sound, self._spread, engine_hz), 0, delay)
        played = _converted(_after(map(self._process, heard), delay), engine_hz, own_hz)
        given = 0
        for block in _after(played, margin):
            yield (block := block[: frames - given])
            given += len(block)
        if failed := [engine for engine in self._engines if engine.failed()]:
            raise OtoloopError(f"{self._name}: {' '.join(failed[0].notes())}")

    def notes(self) -> list[str]:
        """After `run`: all that made the result other than the aid's gain."""
        notes = list(dict.fromkeys(note for engine in self._engines for note in engine.notes()))
        if self._is_pair:
            notes.append("Its 2 channels went to the front and rear microphones.")
        before, after = self._energies
        if before - after > NOTED_SHARE * before:
            notes.append(
                f"{1 - after / before:.1%} of its power lay near or above"
                f" {min(self._config.rate_hz, self._rate_hz) / 2000:g} kHz, and is gone."
                + " A higher rate_hz keeps more."
                * (self._config.rate_hz < self._rate_hz)
            )
        lowest = {"limiter": self._lowest.limiter, "sustained limit": self._lowest.sustained}
        taken_db = {name: -float(to_db(share)) for name, share in lowest.items()}
        return notes + [
            f"The {x} took up to {db:.1f} dB." for x, db in taken_db.items() if db > NOTED_DB
        ]

    def _process(self, block: Samples) -> Samples:
        ears, channels = self._config.ears, self._config.channels
        block = np.tile(block, ceil(channels / block.shape[1]))  # both ears hear a mono sound
        played = np.empty((len(self._engines), len(block), ears), np.float32)
        for engine, mic, receiver in zip(
            self._engines, np.hsplit(block, len(played)), played, strict=True
        ):
            buffers = (ffi.from_buffer("float[]", x) for x in (np.ascontiguousarray(mic), receiver))
            lib.oto_stimulus_run(engine.kernel, ears, channels, *buffers, len(block), self._lowest)
        return np.hstack(list(played))

    def _metered(self, blocks: Iterable[Samples], index: int, rate_hz: int) -> Iterator[Samples]:
        for block in blocks:
            self._energies[index] += float(energies(block).sum()) / rate_hz
            yield block


def engine_for(config: Config) -> Engine:
    return Engine(config, cancellers=[ffi.NULL] * config.channels, fade_in=False)


def without_feedback(config: Config) -> Config:
    """With no loop there is no howl to guard against, and any delay will do."""
    return config.updated({"guard.enabled": False, "forward.delay_ms": "auto"})


def energies(block: Samples) -> np.ndarray[tuple[int], np.dtype[np.float64]]:
    return np.asarray(np.einsum("sc,sc->c", block, block, dtype=float))


def _padded(blocks: Iterable[Samples], before: int, after: int) -> Iterator[Samples]:
    first = next(blocks := iter(blocks))
    lead, tail = (np.zeros((n, first.shape[1]), np.float32) for n in (before, after))
    return chain([lead, first], blocks, [tail])


def _after(blocks: Iterable[Samples], skipped: int) -> Iterator[Samples]:
    for block in blocks:
        yield block[skipped:]
        skipped = max(0, skipped - len(block))


def _converted(blocks: Iterator[Samples], from_hz: int, to_hz: int) -> Iterator[Samples]:
    """Flat to 90% of the lower rate's band, with no aliases and no delay."""
    if from_hz == to_hz:
        yield from blocks
        return
    import soxr

    first = next(blocks)
    stream = soxr.ResampleStream(from_hz, to_hz, first.shape[1])
    for block in chain([first], blocks):
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(first[:0].copy(), last=True)
