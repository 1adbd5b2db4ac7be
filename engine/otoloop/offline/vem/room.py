"""The published model, with noise that stands for a room and filters that start on tracks.

What a short filter cannot explain is mostly reverberation. That comes from all round, follows the
sources' power and belongs in their images. So the channels are whitened, the noise variance is
learned as a blend of present and past source power, and the residual is dealt back to the sources.
"""

import numpy as np

from otoloop.offline.noise import noise_power
from otoloop.offline.stft import Array
from otoloop.offline.vem.model import NOISE_FLOOR, MovingModel
from otoloop.offline.vem.spectra import Spectra, shares
from otoloop.offline.vem.tracking import Tracks
from otoloop.offline.vem.transform import Transform, power, reverberation, smoothed
from otoloop.offline.vem.whitening import mixed, whitening

REVERBERATION_TIMES_S = (0.25, 0.8)
START_WEIGHTS = (0.1, 0.05, 0.005)  # of the present power, and of each tail
LEAST_WEIGHTS = (1e-3, 1e-4, 1e-6)
NEIGHBOURHOOD_CELLS = 3.6  # directions this close share what is learned of their filters
OVERSHOOT = 1.6  # EM's steps are short


class RoomModel(MovingModel):
    def __init__(
        self, transform: Transform, tracks: Tracks, spectra: Spectra, is_noisy: bool = False
    ) -> None:
        """With `is_noisy`, the steady background is left out of the images."""
        self._is_noisy = is_noisy
        self._whiten, self._colour = whitening(transform.mixture)
        mixture, filters = (mixed(self._whiten, x) for x in (transform.mixture, tracks.filters()))
        super().__init__(mixture, spectra, filters, noise=1.0)
        self._hop_s = transform.hop_s
        self._weights = np.outer(START_WEIGHTS, np.ones(mixture.shape[2])).astype(np.float32)
        self._background = smoothed(power(mixture).mean((0, 1)), 4) * 1e-3
        if is_noisy:
            self._background = noise_power(power(mixture).mean(1).T)[:, 0]
        self._phases = np.exp(1j * tracks.log_filters.imag)
        places = tracks.delays_ms.reshape(-1, 1) / (NEIGHBOURHOOD_CELLS * tracks.grid.cell_ms)
        nodes = np.arange(places.min() - 1, places.max() + 1)
        nearness = np.exp(-0.5 * (places - nodes) ** 2)
        self._nearness = shares(np.where(nearness > 1e-6, nearness, 0).T).T.astype(np.float32)
        self.use(spectra)

    def use(self, spectra: Spectra) -> None:
        self.spectra = spectra
        self._echoes = self._with_tails(spectra.variances.sum(0))
        self.noise[:] = (self._weights[:, None] * self._echoes).sum(0)
        self.noise += self._background + NOISE_FLOOR

    @property
    def diffuseness(self) -> Array:
        """Noise over source power, by frequency."""
        return np.asarray(self._weights.sum(0))

    def update_noise(self) -> None:
        precision = 1 / self.noise
        excess = self.errors * precision**2 / self.mixture.shape[1]
        above, below = ((self._echoes * x).sum(1) for x in (excess, precision))
        ratios = (smoothed(above, 4) + 1e-20) / (smoothed(below, 4) + 1e-20)
        weights = self._weights * np.clip(ratios, 0.25, 4) ** 2
        self._weights = np.clip(weights, np.array(LEAST_WEIGHTS, np.float32)[:, None], 100)
        self._background *= smoothed(excess.sum(0), 4) / smoothed(precision.sum(0), 4)
        self.use(self.spectra)

    def update_directions(self) -> None:
        """An M-step for filters that depend on direction alone, whichever source is there."""
        frames, sources, microphones, bins = self.filters.shape
        residuals = self.mixture[:, None] * self.means.conj()[:, :, None]
        for r in range(sources):
            residuals -= self.filters[:, r, None] * self.moments[:, r, :, None]
        precision = 1 / self.noise[:, None]
        pulls = mixed(self._colour, residuals) * precision[:, None] * self._phases.conj()
        masses = np.einsum("tjjf->tjf", self.moments).real * precision
        near = self._nearness
        pull = near.T @ pulls.view(np.float32).reshape(frames * sources, -1)
        mass = smoothed(near.T @ masses.reshape(-1, bins), 0.5) + 10
        step = smoothed(pull.reshape(-1, microphones, bins, 2), 0.5, 2) / mass[:, None, :, None]
        steps = (near @ (OVERSHOOT * step).reshape(len(step), -1)).view(np.complex64)
        filters = mixed(self._colour, self.filters) + steps.reshape(pulls.shape) * self._phases
        filters *= 1 / np.sqrt(power(filters).sum(2, keepdims=True) + 1e-12)
        self.filters[:] = mixed(self._whiten, filters)

    def images(self) -> Array:
        """They sum to the mixture, less any steady noise."""
        direct = super().images()
        echoes = self._with_tails(self.spectra.variances.swapaxes(0, 1))
        blame = (self._weights[:, None, None] * echoes).sum(0).swapaxes(0, 1) + 1e-30
        owed = blame / (blame.sum(0) + self._is_noisy * self._background)
        return mixed(self._colour, direct + owed[:, :, None] * (self.mixture - direct.sum(0)))

    def _with_tails(self, powers: Array) -> Array:
        """powers[frame, ...], and what each reverberation time leaves of the earlier frames."""
        tails = (reverberation(powers, self._hop_s, time_s) for time_s in REVERBERATION_TIMES_S)
        return np.array([powers, *tails], np.float32)
