"""The model of the mixture, and its variational and static EM iterations."""

from typing import Any

import numpy as np

from otoloop.offline.stft import Array
from otoloop.offline.vem.kernels import e_step
from otoloop.offline.vem.spectra import Nmf, Spectra

NOISE_FLOOR = 1e-7  # of a mixture whose mean power is one


class Model:
    """x = A s + noise in every bin, and the sources' posterior given the filters A."""

    def __init__(
        self,
        mixture: Array,  # [frame, microphone, frequency]
        spectra: Spectra,
        filters: Array | float,  # [frame, source, microphone, frequency]
        noise: Array | float,
        noise_floor: float = NOISE_FLOOR,
    ) -> None:
        frames, microphones, bins = mixture.shape
        sources, kind, real = len(spectra.variances), mixture.dtype, mixture.real.dtype
        self.mixture, self.noise_floor = np.ascontiguousarray(mixture), noise_floor
        self.spectra = spectra
        self.filters = _filled((frames, sources, microphones, bins), filters, kind)
        self.uncertainty = np.zeros((frames, sources, sources, bins), kind)
        self.noise = _filled((frames, bins), noise, real)
        self.means = np.empty((frames, sources, bins), kind)
        self.moments = np.empty_like(self.uncertainty)
        self._gradients = np.empty((sources, frames, bins), real)
        self.errors, self._source_determinants = np.empty((2, frames, bins), real)

    def infer_sources(self) -> None:
        e_step(
            "infer_sources", mixture=self.mixture, filters=self.filters,
            uncertainty=self.uncertainty, variances=self.spectra.variances, noise=self.noise,
            means=self.means, moments=self.moments, gradients=self._gradients,
            errors=self.errors, determinants=self._source_determinants,
        )  # fmt: skip

    def update_spectra(self) -> None:
        self.spectra = self.spectra.updated(self._gradients, 1e-5 * self.noise_floor)

    def images(self) -> Array:
        """Each source at the microphones: [source, frame, microphone, frequency]."""
        self.infer_sources()
        return (self.filters * self.means[:, :, None]).swapaxes(0, 1)


class StaticModel(Model):
    """Ozerov and Févotte's EM, in which the filters are parameters that do not change."""

    def iterate(self) -> None:
        self.infer_sources()
        self.update_spectra()
        x = self.mixture.transpose(2, 1, 0)
        cross = x @ self.means.transpose(2, 0, 1).conj() / len(self.mixture)
        moments = self.moments.mean(0).transpose(2, 0, 1)
        filters = np.linalg.solve(moments.mT, cross.mT)
        explained = (filters * cross.mT.conj()).real.sum((1, 2))
        unexplained = (np.abs(x) ** 2).sum(1).mean(1) - explained
        self.noise[:] = np.maximum(unexplained, 0) / x.shape[1] + self.noise_floor
        self.filters[:] = filters.transpose(1, 2, 0)


class MovingModel(Model):
    """The filters take a random walk. Its expected steps are those of the starting filters."""

    def start_walk(self, step_variance: Array | float, filter_variance: float) -> None:
        frames, sources, microphones, bins = self.filters.shape
        size, kind = sources * microphones, self.filters.dtype
        self.drift = np.diff(self.filters.reshape(frames, size, bins), axis=0, prepend=kind.type(0))
        self.evolution = _filled((size, size, bins), np.eye(size)[..., None] * step_variance, kind)
        self.uncertainty[:] = np.eye(sources)[..., None] * microphones * filter_variance
        self.scatter = np.empty_like(self.evolution)
        self.filter_determinants = np.empty_like(self.errors)

    def iterate(self) -> None:
        self.infer_sources()
        self._before = self.spectra, self.evolution
        self.update_spectra()
        self.update_noise()
        self.smooth_filters()
        self.drift[0] = self.filters[0].reshape(self.drift[0].shape)
        self.evolution = self.scatter / len(self.mixture)

    def update_noise(self) -> None:
        self.noise[:] = self.errors.mean(0) / self.mixture.shape[1] + self.noise_floor

    def smooth_filters(self) -> None:
        e_step(
            "smooth_filters", mixture=self.mixture, means=self.means, moments=self.moments,
            noise=self.noise, drift=self.drift, evolution=self.evolution, filters=self.filters,
            uncertainty=self.uncertainty, scatter=self.scatter,
            determinants=self.filter_determinants,
        )  # fmt: skip

    def free_energy(self) -> float:
        """The lower bound on the log-likelihood after `iterate`. It needs double precision."""
        frames, microphones, _ = self.mixture.shape
        a, x, noise = self.filters, self.mixture, self.noise
        gram = np.einsum("tjif,trif->tjrf", a.conj(), a) + self.uncertainty
        errors = (np.abs(x) ** 2).sum(1) + np.einsum("tjrf,trjf->tf", gram, self.moments).real
        errors -= 2 * np.einsum("tif,tjif,tjf->tf", x.conj(), a, self.means).real
        fit = -(microphones * np.log(np.pi * noise) + errors / noise).sum()

        old, old_evolution = self._before
        new = self.spectra
        assert isinstance(old, Nmf) and isinstance(new, Nmf)
        h, w = old.activations / new.activations, old.patterns / new.patterns
        power = h @ w + self._gradients * ((h * old.activations) @ (w * old.patterns))
        sources = (x.shape[2] * (1 + np.log(h)).sum() + frames * np.log(w).sum() - power.sum()) - (
            np.log(self._source_determinants).sum() + np.log(old.variances).sum()
        )

        old_volume, new_volume = (
            np.linalg.slogdet(sigma.transpose(2, 0, 1))[1].sum()
            for sigma in (old_evolution, self.evolution)
        )
        filters = frames * (old_volume - new_volume) - np.log(self.filter_determinants).sum()
        return float(fit + sources + filters)


def _filled(shape: tuple[int, ...], values: Array | float, kind: np.dtype[Any]) -> Array:
    return np.array(np.broadcast_to(values, shape), kind, order="C")
