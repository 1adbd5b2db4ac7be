"""The sparse-coding post-processors: approximate a sound by a few atoms a frame, or denoise it."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from otoloop.offline.models import load_model
from otoloop.offline.pieces import part_of
from otoloop.offline.processor import Options, Piece, Plan, PostProcessor, Progress
from otoloop.offline.signals import Signal
from otoloop.offline.sparse.coding import Coder, unit_rows
from otoloop.offline.stft import Array, Stft, overlap_add, split, window_of
from otoloop.sound import Samples

SPEECH_RATE_HZ = 16_000
COSINE_ATOM_S = 0.016
FRAMES_A_CALL = 1024
NOISE_WINDOW_S = 0.064
WHITENING_RANGE = 0.01  # of the mean noise power: whiten further, and atoms lose their shape
NOISE_PENALTY = 2.0  # the lasso's, in standard deviations of the noise
NOISE_MARGIN = 1.2  # a pursuit stops at this many times the noise's energy
LOUDEST_FRAME = 60.0  # penalties: a louder frame gets a higher penalty, to keep its code sparse
NOISY = 0.03  # of the power: with less noise, a wrongly cut plosive would be the worse fault
SURELY_SOUND = 10.0  # times the noise power: what lies above is kept, whatever the code says

MODEL_HELP = "A dictionary from `otoloop learn dictionary`; cosines and sines without one."


class SparseOptions(Options):
    model: Path | None = Field(None, description=MODEL_HELP)


class CodeOptions(SparseOptions):
    overlap: int = Field(4, ge=1, le=16, description="Frames that cover each sample.")
    coder: Literal["omp", "ormp", "mp", "lasso", "vq"] = Field(
        "omp", description="OMP, its order-recursive variant, matching pursuit, lasso or one atom."
    )
    atoms: int | None = Field(
        None, ge=1, le=2048, description="The most a frame: 20, unless snr_db is given."
    )
    snr_db: float | None = Field(
        None, gt=0, le=50, description="Stop a frame's pursuit once its error is this far down."
    )
    penalty: float = Field(1, ge=1e-2, le=100, description="The lasso's, for sound at unit RMS.")


class DictionaryOptions(SparseOptions):
    overlap: int = Field(2, ge=1, le=16, description="Frames that cover each sample.")
    coder: Literal["lasso", "omp", "ormp", "mp"] = Field(
        "lasso", description="Basis pursuit, or a pursuit that stops at the noise level."
    )
    strength: float = Field(
        1, ge=0.25, le=10, description="Above 1 removes more noise, and more of the speech."
    )
    knocks: Literal["auto", "remove", "keep"] = Field(
        "auto", description="Knocks and clatter; auto removes them where the steady noise is loud."
    )
    floor_db: float = Field(-30, ge=-100, le=0, description="The most that noise is turned down.")


def cosine_atoms(size: int) -> Array:
    """Four times as many atoms as samples: a cosine and a sine at each of many frequencies."""
    phases = np.outer((np.arange(2 * size) + 0.5) / (2 * size), np.arange(size) - (size - 1) / 2)
    return unit_rows(np.vstack([np.cos(np.pi * phases), np.sin(np.pi * phases)]))


def _dictionary(options: SparseOptions) -> Callable[[Signal], tuple[Array, int]]:
    """Load the model now, if there is one; the cosines depend on the recording's rate."""
    model = load_model(options.model, "dictionary") if options.model else None

    def atoms_and_rate(recording: Signal) -> tuple[Array, int]:
        if model:
            return unit_rows(model.atoms), model.rate_hz
        rate_hz = min(recording.rate_hz, SPEECH_RATE_HZ)
        return cosine_atoms(round(COSINE_ATOM_S * rate_hz)), rate_hz

    return atoms_and_rate


def _pursue(
    coder: Coder, kind: str, frames: Array, atoms: int, max_error: ArrayLike | None
) -> Array:
    if kind == "mp":
        return coder.matching_pursuit(frames, atoms, max_error)
    return coder.omp(frames, atoms, max_error, order_recursive=kind == "ormp")


def _rebuild(
    samples: Array,
    size: int,
    overlap: int,
    approximate: Callable[[Array], Array],
    progress: Progress,
) -> Array:
    """Approximate overlapping frames, and fade each into the next so that no edge is heard."""
    hop, weight = max(1, size // overlap), window_of("sine", size) ** 2
    frames = split(samples, size, hop)
    rebuilt = np.empty(frames.shape, np.float32)
    for start in range(0, len(frames), FRAMES_A_CALL):
        part = slice(start, start + FRAMES_A_CALL)
        rebuilt[part] = approximate(np.ascontiguousarray(frames[part])) * weight
        progress(start / len(frames))
    return overlap_add(rebuilt, hop, weight, len(samples))


def _rms(samples: Array) -> float:
    return float(np.sqrt(np.mean(np.square(samples, dtype=np.float64))))


class Code(PostProcessor[CodeOptions]):
    """The sound as a few atoms a frame."""

    options_type = CodeOptions

    def __init__(self, options: CodeOptions, guide_count: int = 0) -> None:
        super().__init__(options, guide_count)
        self._dictionary = _dictionary(options)
        self._frames = self._atoms_used = 0
        self._energy = self._error = 0.0

    def names(self) -> list[str]:
        return ["coded", "residual"]

    def plan(self, recording: Signal) -> Plan:
        self.atoms, self.rate_hz = self._dictionary(recording)
        self._coder = Coder(self.atoms)
        return Plan(self.rate_hz, overlap_s=0.1, high_band="last")

    def process(self, piece: Piece) -> Sequence[Samples]:
        coded, level = np.zeros_like(piece.samples), _rms(piece.samples) or 1.0
        for channel, samples in enumerate(piece.samples.T):
            progress = part_of(piece.progress, channel, coded.shape[1])
            size, overlap = self.atoms.shape[1], self.options.overlap
            coded[:, channel] = level * _rebuild(
                samples / level, size, overlap, self._code, progress
            )
        residual = piece.samples - coded
        self._energy += float(np.square(piece.samples[piece.overlap :], dtype=float).sum())
        self._error += float(np.square(residual[piece.overlap :], dtype=float).sum())
        return [coded, residual]

    def _code(self, frames: Array) -> Array:
        options, coder = self.options, self._coder
        if options.coder == "lasso":
            codes = coder.lasso(frames, options.penalty, slack=0.01)
        elif options.coder == "vq":
            codes = coder.matching_pursuit(frames, 1)
        elif options.snr_db is None:
            codes = _pursue(coder, options.coder, frames, options.atoms or 20, None)
        else:
            errors = np.einsum("ij,ij->i", frames, frames) * 10 ** (-options.snr_db / 10)
            codes = _pursue(coder, options.coder, frames, options.atoms or frames.shape[1], errors)
        self._frames += len(frames)
        self._atoms_used += int(np.count_nonzero(codes))
        return coder.synthesise(codes)

    def report(self) -> dict[str, Any]:
        ratio = self._energy / self._error if self._error else None
        return {
            "coded_at_hz": self.rate_hz,
            "atoms_a_frame": self._atoms_used / self._frames,
            "snr_db": ratio and float(10 * np.log10(ratio)),
        }


class Dictionary(PostProcessor[DictionaryOptions]):
    """Whiten the noise, code what rises above it, and let that estimate steer a Wiener filter."""

    options_type = DictionaryOptions

    def __init__(self, options: DictionaryOptions, guide_count: int = 0) -> None:
        super().__init__(options, guide_count)
        self._dictionary = _dictionary(options)
        self._noise_powers: list[float] = []

    def names(self) -> list[str]:
        return ["denoised", "noise"]

    def plan(self, recording: Signal) -> Plan:
        self.atoms, rate_hz = self._dictionary(recording)
        hop = max(round(NOISE_WINDOW_S * rate_hz / 4), self.atoms.shape[1] // 2)
        self._stft, self._rate_hz = Stft(4 * hop, hop), rate_hz
        self._atom_spectra = (
            np.fft.rfft(self.atoms, self._stft.size) if self.options.model else None
        )
        self._coder = None if self.options.model else Coder(self.atoms)
        return Plan(rate_hz, piece_s=15, independent=True)

    def process(self, piece: Piece) -> Sequence[Samples]:
        denoised = np.zeros_like(piece.samples)
        for channel, samples in enumerate(piece.samples.T):
            if level := _rms(samples):
                progress = part_of(piece.progress, channel, denoised.shape[1])
                denoised[:, channel] = level * self._denoise(samples / level, level, progress)
        return [denoised, piece.samples - denoised]

    def _denoise(self, samples: Array, level: float, progress: Progress) -> Array:
        from otoloop.offline.knocks import without_knocks
        from otoloop.offline.noise import noise_power

        stft, size = self._stft, self.atoms.shape[1]
        spectra, window_energy = stft.forward(samples), np.sum(stft.window**2)
        power = np.abs(spectra) ** 2
        noise = noise_power(power)
        self._noise_powers.append(float(noise.mean() / window_energy) * level**2)
        is_noisy = noise.mean() > NOISY * power.mean()
        noise *= self.options.strength**2
        whitened_noise = np.maximum(noise, WHITENING_RANGE * noise.mean())
        whitening = np.sqrt(window_energy / whitened_noise)
        coder = self._coder or Coder(
            np.fft.irfft(self._atom_spectra * whitening.T)[:, :size].astype(np.float32)
        )
        approximate = partial(self._above_noise, coder, float(np.mean(noise / whitened_noise)))
        whitened = stft.inverse(spectra * whitening, len(samples))
        estimate = _rebuild(whitened, size, self.options.overlap, approximate, progress)
        sound = np.abs(stft.forward(estimate) / whitening) ** 2
        sound = np.clip(sound, power - SURELY_SOUND * noise, power)
        gains = np.maximum(sound / (sound + noise), 10 ** (self.options.floor_db / 20))
        denoised = stft.inverse(spectra * gains, len(samples))
        if self.options.knocks == "remove" or (self.options.knocks == "auto" and is_noisy):
            denoised = without_knocks(denoised, samples, self._rate_hz)
        return denoised

    def _above_noise(self, coder: Coder, variance: float, frames: Array) -> Array:
        """What noise cannot explain in whitened frames. Its variance is one where it is loud."""
        size = frames.shape[1]
        if self.options.coder != "lasso":
            codes = _pursue(
                coder, self.options.coder, frames, size // 4, NOISE_MARGIN * size * variance
            )
            return coder.synthesise(codes)
        norms = np.linalg.norm(frames, axis=1, keepdims=True)
        penalties = np.maximum(np.float32(NOISE_PENALTY), norms / LOUDEST_FRAME)
        return np.asarray(
            coder.synthesise(coder.lasso(frames / penalties, 1, slack=0.2)) * penalties
        )

    def report(self) -> dict[str, Any]:
        powers = self._noise_powers
        return {"noise_dbfs": float(10 * np.log10(np.mean(powers))) if powers else None}
