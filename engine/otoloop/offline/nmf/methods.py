"""The NMF post-processors: complex β-NMF, and the paper's two baselines."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from otoloop.errors import OtoloopError
from otoloop.offline.models import load_model
from otoloop.offline.nmf import beta, phase
from otoloop.offline.nmf.consistency import consistent
from otoloop.offline.pieces import part_of
from otoloop.offline.processor import Options, Piece, Plan, PostProcessor, Progress
from otoloop.offline.signals import Signal
from otoloop.offline.stft import Array, Stft
from otoloop.sound import Samples

PIECE_S = 20.0
NOISE_COMPONENTS = 4
NOISE_SMOOTHING_S = 1.0  # slower than syllables, so that the noise cannot follow the speech
NOISE_START = 0.1  # the learned part, as a share of the steady part


class NmfOptions(Options):
    model: Path = Field(description="A model from `otoloop learn nmf`, given by --model.")
    sources: int | None = Field(
        None, ge=2, description="One more than the model has adds noise, learned from the mixture."
    )
    iterations: int = Field(100, ge=0, le=100_000, description="Updates of the activations.")


class WienerOptions(NmfOptions):
    beta: float = Field(0.5, ge=0, le=2, description="0 is Itakura–Saito, 1 KL, 2 Euclidean.")
    adapt_iterations: int = Field(
        0, ge=0, description="How many of the last iterations update the dictionaries too."
    )


class ComplexOptions(WienerOptions):
    iterations: int = Field(6, ge=0, le=100_000, description="EM iterations.")
    adapt_iterations: int = Field(
        6, ge=0, description="How many of the last iterations update the dictionaries too."
    )
    warm_iterations: int = Field(18, ge=0, le=100_000, description="Plain β-NMF, before the EM.")
    kappa: float = Field(10, ge=0, le=1000, description="How strongly a source prefers its phase.")
    phase: Literal["advance", "free"] = Field(
        "advance", description="Predict phases from the partials' frequencies, or fit them freely."
    )
    consistency_iterations: int = Field(
        15, ge=0, le=1000, description="Steps from the likeliest spectra to the likeliest signals."
    )


class EuclideanOptions(NmfOptions):
    dictionaries: Literal["magnitude", "power"] = Field(
        "magnitude", description="Take the root of the model's spectra, or use them as they are."
    )


class _Nmf[OptionsT: NmfOptions](PostProcessor[OptionsT]):
    """What the three share: the model, the channels, the level and the starting point."""

    def __init__(self, options: OptionsT, guide_count: int = 0) -> None:
        super().__init__(options, guide_count)
        self.model = load_model(options.model, "nmf")
        known = len(self.model.atoms)
        self.count = options.sources or max(known, 2)
        if self.count not in (known, known + 1):
            raise OtoloopError(
                f"{options.model} holds {known} source(s), and the noise can be one more, "
                f"so it cannot find {self.count}."
            )

    def names(self) -> list[str]:
        return [f"source{number}" for number in range(1, self.count + 1)]

    def plan(self, recording: Signal) -> Plan:
        """A slower recording is met by cutting the spectra off, so no empty band is fitted."""
        atoms, rate_hz = self.model.atoms, min(recording.rate_hz, self.model.rate_hz)
        ratio = rate_hz / self.model.rate_hz
        hop = max(1, round((atoms.shape[1] - 1) / 2 * ratio))
        self.stft, self.frame_rate_hz = Stft(4 * hop, hop), rate_hz / hop
        places = np.linspace(0, ratio * (atoms.shape[1] - 1), self.stft.bins)
        lower = np.minimum(places.astype(int), atoms.shape[1] - 2)
        beyond = (places - lower).astype(np.float32)[:, None, None]
        self.atoms = atoms[:, lower] * (1 - beyond) + atoms[:, lower + 1] * beyond
        return Plan(rate_hz, PIECE_S, independent=True)

    def process(self, piece: Piece) -> Sequence[Samples]:
        length, channels = piece.samples.shape
        outputs = np.zeros((self.count, length, channels), np.float32)
        for channel, samples in enumerate(piece.samples.T):
            energy = np.mean(np.square(samples, dtype=np.float64)) * np.sum(self.stft.window**2)
            if level := float(np.sqrt(energy)):
                spectra = self.stft.forward((samples / np.float64(level)).astype(np.float32))
                progress = part_of(piece.progress, channel, channels)
                outputs[..., channel] = level * self.separate(spectra, length, progress)
        return list(outputs)

    @abstractmethod
    def separate(self, spectra: Array, length: int, progress: Progress) -> Array:
        """signals[source, time] from one channel's spectra, whose mean power is about one."""

    def report(self) -> dict[str, Any]:
        return {"sources": self.count, "learned_noise": self.count > len(self.atoms)}

    def start(self, power: Array, exponent: float = 1) -> list[beta.Factors]:
        """Factors of power^exponent, with random activations that follow each frame's level."""
        rng = np.random.default_rng(self.options.seed)
        bins, frames = power.shape
        levels = (power**exponent).sum(axis=0) + beta.FLOOR
        sources = []
        for atoms in self.atoms:
            components = atoms.shape[-1]
            w = np.ascontiguousarray(atoms.reshape(bins, -1) ** exponent)
            w.reshape(-1, components)[:] /= w.reshape(-1, components).sum(axis=0)
            h = (rng.random((components, frames), np.float32) + 0.5) * levels / components
            sources.append(beta.Factors(w, h / len(self.atoms)))
        if self.count > len(self.atoms):
            from otoloop.offline.noise import noise_power

            steady = noise_power(power) ** exponent
            w = steady * (rng.random((bins, NOISE_COMPONENTS), np.float32) + 0.5)
            h = np.full((NOISE_COMPONENTS, frames), NOISE_START / NOISE_COMPONENTS, np.float32)
            beta.normalise(w, h)
            smoothing = round(NOISE_SMOOTHING_S * self.frame_rate_hz) | 1
            sources.append(beta.Factors(w, h, steady, smoothing, always_learns=True))
        return sources

    def signals(self, spectra: Array, length: int) -> Array:
        return self.stft.synthesise(spectra.transpose(0, 2, 1), length)


def _rounds(options: WienerOptions) -> Iterator[tuple[int, bool]]:
    """Each iteration's number, and whether it updates the dictionaries."""
    for done in range(options.iterations):
        yield done, options.iterations - done <= options.adapt_iterations


def _power(spectra: Array) -> Array:
    return np.asarray(np.maximum(spectra.real**2 + spectra.imag**2, beta.FLOOR))


class WienerNmf(_Nmf[WienerOptions]):
    """β-NMF of the mixture's power, then Wiener masks."""

    options_type = WienerOptions

    def separate(self, spectra: Array, length: int, progress: Progress) -> Array:
        power = _power(spectra)
        sources, scratch = self.start(power), np.stack([power, power])
        for done, learn in _rounds(self.options):
            beta.iterate(power, sources, self.options.beta, learn, scratch)
            progress(done / self.options.iterations)
        variances = np.array([source.model() for source in sources])
        return self.signals(variances / variances.sum(axis=0) * spectra, length)


class ComplexNmf(_Nmf[ComplexOptions]):
    """Complex β-NMF, with a phase constraint and a search for consistent spectra."""

    options_type = ComplexOptions

    def separate(self, spectra: Array, length: int, progress: Progress) -> Array:
        from otoloop.offline.nmf.anisotropic import AnisotropicModel

        options, power = self.options, _power(spectra)
        sources, scratch = self.start(power), np.stack([power, power])
        steps = options.warm_iterations + options.iterations + options.consistency_iterations
        for done in range(options.warm_iterations):
            beta.iterate(power, sources, options.beta, False, scratch)
            progress(done / steps)
        model = AnisotropicModel(spectra, sources, options.kappa, options.beta)
        is_free = options.phase == "free"
        model.expect(is_free)
        turns = [] if is_free else [phase.advances(x, self.stft) for x in model.variances]
        for done, learn in _rounds(options):
            for source, (mean, turn) in enumerate(
                zip(model.means if turns else (), turns, strict=True)
            ):
                model.prefer(source, phase.predicted(mean, turn))
            model.maximise(learn)
            model.expect(is_free)
            progress((options.warm_iterations + done) / steps)
        signals = self.signals(model.means, length)
        if not options.consistency_iterations:
            return signals
        return consistent(
            signals, model.variances, model.shapes, self.stft, options.consistency_iterations
        )


class EuclideanNmf(_Nmf[EuclideanOptions]):
    """Complex NMF with a squared error (Kameoka and others, 2009). It leaves a residual."""

    options_type = EuclideanOptions

    def separate(self, spectra: Array, length: int, progress: Progress) -> Array:
        power = _power(spectra)
        sources = self.start(power, 0.5)
        if self.options.dictionaries == "power":
            for source, atoms in zip(sources, self.atoms, strict=False):
                source.w = atoms.reshape(len(power), -1)
        phasors = np.array([spectra / np.sqrt(power)] * self.count)
        for done in range(self.options.iterations):
            magnitudes = np.array([source.model() for source in sources]) + beta.FLOOR
            total = magnitudes.sum(axis=0)
            # Each source's target, its own estimate plus its share of the misfit, over that share.
            targets = total * phasors + (spectra - (magnitudes * phasors).sum(axis=0))
            sizes = np.abs(targets) + beta.FLOOR
            phasors = targets * (1 / sizes)
            for source, size in zip(sources, sizes, strict=True):
                source.update_h(size, total)
                if source.always_learns:
                    source.update_w(size, total)
            progress(done / self.options.iterations)
        return self.signals(np.array([source.model() for source in sources]) * phasors, length)
