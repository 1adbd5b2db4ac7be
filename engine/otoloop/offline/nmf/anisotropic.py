"""Complex β-NMF (Magron and Virtanen, IWAENC 2018): EM for anisotropic Gaussian sources.

The paper scales a source's variance by 1 − λ². That is absorbed in H here.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ive

from otoloop.offline.nmf import beta as plain
from otoloop.offline.nmf.posterior import CHUNK, SCRATCH_ROWS, expect
from otoloop.offline.stft import Array


def anisotropy(kappa: float) -> float:
    """The relation term's size as a share of the variance. It is negative for κ below 4.5 or so."""
    mean_squared = np.pi / 4 * (ive(1, kappa) / ive(0, kappa)) ** 2
    return float((ive(2, kappa) / ive(0, kappa) - mean_squared) / (1 - mean_squared))


class AnisotropicModel:
    """The mixture's spectra[bin, frame] as a sum of sources, each with a preferred phase.

    Phases are kept relative to the mixture's. From the paper's start they then stay exactly real,
    where rounding errors would otherwise grow.
    """

    def __init__(
        self, spectra: Array, sources: Sequence[plain.Factors], kappa: float, beta: float
    ) -> None:
        self.sources, self.beta, self.anisotropy = sources, beta, anisotropy(kappa)
        magnitudes = np.abs(spectra)
        self._turn = np.where(magnitudes > 1e-20, spectra / np.maximum(magnitudes, 1e-20), 1)
        self._mixture = np.stack([magnitudes, np.zeros_like(magnitudes)])
        self.variances = np.empty((len(sources), *spectra.shape), magnitudes.dtype)
        self.powers = np.empty_like(self.variances)
        self._shapes = np.zeros((len(sources), 2, *spectra.shape), magnitudes.dtype)
        self._shapes[:, 0] = self.anisotropy
        self._means = np.empty_like(self._shapes)
        self._scratch = np.empty_like(self._mixture)

    @property
    def means(self) -> Array:
        """Each source's posterior mean, as of the last E-step. They sum to the mixture."""
        return _joined(self._means) * self._turn

    @property
    def shapes(self) -> Array:
        """Each source's relation term over its variance."""
        return np.asarray(_joined(self._shapes) * self._turn**2)

    def prefer(self, source: int, phasors: Array) -> None:
        """Set a source's preferred phase. A magnitude below one weakens the preference."""
        shape = (phasors * self._turn.conj()) ** 2 * abs(self.anisotropy)
        self._shapes[source] = shape.real, shape.imag

    def expect(self, update_phases: bool = False) -> None:
        for source, variance in zip(self.sources, self.variances, strict=True):
            np.maximum(source.model(variance), plain.FLOOR, out=variance)
        count, kind = len(self.sources), self.variances.dtype
        expect(
            self._mixture.reshape(2, -1),
            self.variances.reshape(count, -1),
            self._shapes.reshape(count, 2, -1),
            np.full(count, abs(self.anisotropy) * update_phases, kind),
            self._means.reshape(count, 2, -1),
            self.powers.reshape(count, -1),
            np.empty((SCRATCH_ROWS, CHUNK), kind),
        )

    def maximise(self, learn: bool = False) -> None:
        """Fit each source to its posterior power. This uses up `variances`."""
        spare = self._scratch[0]
        for source, power, variance in zip(self.sources, self.powers, self.variances, strict=True):
            source.update_h(*plain.gradient_parts(power, variance, self.beta, spare))
            if learn or source.always_learns:
                source.model(variance)
                source.update_w(*plain.gradient_parts(power, variance, self.beta, spare))


def _joined(parts: Array) -> Array:
    joined = np.empty(parts[:, 0].shape, np.result_type(parts, np.complex64))
    joined.real, joined.imag = parts[:, 0], parts[:, 1]
    return joined
