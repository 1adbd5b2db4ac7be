"""A last pass for talkers who keep still, whose filters can then be long and exact.

Each talker gets a spatial covariance of full rank in every bin of a long window. One matrix makes
them all diagonal, as in FastFCA and FastMNMF, and iterative projection finds it. The images so far
say when and where each talker sounds, so that one's silence teaches how to cancel the others.
Arrays have frequency first. They are in double precision, because the nulls are over 60 dB deep.
"""

from itertools import combinations

import numpy as np

from otoloop.offline.stft import Array, Stft
from otoloop.offline.threads import in_threads
from otoloop.offline.vem.kernels import BLAS_THREADS
from otoloop.offline.vem.transform import power, smoothed
from otoloop.sound import Samples

HOP_S = 0.128
ITERATIONS = 8
BANDS = 8  # in each, a source's level in every frame is learned afresh
SMOOTHING_FRAMES, SMOOTHING_BINS = 2.5, 0.7
LEAST = 1e-6  # of a source's mean power
APART = 1e-6  # of their power: talkers who share less than this are left as they are
TINY = 1e-12


def refined(images: Samples, rate_hz: int) -> Samples:
    """Of images[talker, time, microphone], whose sum stays as it is."""
    talkers, length, microphones = images.shape
    hop = round(HOP_S * rate_hz)
    stft = Stft(2 * hop, hop, "sine")
    if talkers < 2 or length < 8 * hop:
        return images
    scale = float(np.sqrt(hop * np.square(images, dtype=float).mean()))
    spectra = stft.analyse(images.swapaxes(1, 2) / scale).transpose(3, 0, 1, 2).copy()
    # No one matrix suits more talkers than there are microphones, but one suits any two.
    for group in map(list, combinations(range(talkers), 2 if talkers > microphones else talkers)):
        variances = smoothed(power(spectra[:, group]).mean(2), SMOOTHING_FRAMES)
        variances = smoothed(variances, SMOOTHING_BINS, 0)
        levels = variances.sum(0)
        if np.sort(levels, 0)[-2].sum() < APART * levels.sum():
            continue
        variances += LEAST * variances.mean(2, keepdims=True) + TINY
        is_used = levels.sum(0) > LEAST * levels.mean()
        is_used[[0, -2, -1]] = False  # where the sound is cut off, no filter holds
        bands = np.array_split(np.arange(len(spectra)), BANDS)
        parts = [np.ix_(band, np.array(group), np.arange(microphones), is_used) for band in bands]
        jobs = [
            (spectra[part], variances[band][..., is_used])
            for part, band in zip(parts, bands, strict=True)
        ]
        results = in_threads(lambda job: _separated(*job), jobs, BLAS_THREADS)
        for part, result in zip(parts, results, strict=True):
            spectra[part] = result
    signals = stft.synthesise(spectra.transpose(1, 2, 3, 0), length)
    return np.asarray(signals.swapaxes(1, 2) * scale)


def _separated(images: Array, variances: Array) -> Array:
    images, variances = images.astype(complex), np.array(variances, float, order="C")
    x = images.sum(1)
    demixing, gains = _start(images, variances)
    _learn(x, demixing, gains, variances)
    whitened, mixing = demixing @ x / (gains @ variances), np.linalg.inv(demixing)
    colours = mixing[:, None] * gains.swapaxes(1, 2)[:, :, None]
    return np.asarray(colours @ whitened[:, None] * variances[:, :, None])


def _start(images: Array, variances: Array) -> tuple[Array, Array]:
    """Covariances that can all be made diagonal share the eigenvectors of any blend of them."""
    total = variances.sum(1, keepdims=True)
    covariances = images / total[:, :, None] @ _adjoint(images)
    whiten = np.linalg.inv(np.linalg.cholesky(_loaded(covariances.sum(1), 1e-9)))
    blend = np.tensordot(covariances, np.arange(images.shape[1]), (1, 0))
    demixing = _adjoint(np.linalg.eigh(whiten @ blend @ _adjoint(whiten))[1]) @ whiten
    heard = (demixing[:, None] @ covariances * demixing[:, None].conj()).real.sum(3)
    return demixing, np.maximum(heard.swapaxes(1, 2) / (variances / total).sum(2)[:, None], TINY)


def _learn(x: Array, demixing: Array, gains: Array, variances: Array) -> None:
    """In place: demixing[bin, output, microphone], gains[bin, output, source], and variances."""
    bins, microphones, frames = x.shape
    products = (x[:, :, None] * x[:, None].conj()).reshape(bins, -1, frames).swapaxes(1, 2)
    products = np.ascontiguousarray(products).view(float)
    heard = power(demixing @ x)
    for _ in range(ITERATIONS):
        precision = 1 / (gains @ variances)
        above, below = (y @ variances.swapaxes(1, 2) for y in (heard * precision**2, precision))
        gains *= np.sqrt(above / below)
        gains += TINY * (TINY + gains.max((1, 2), keepdims=True))

        precision = 1 / (gains @ variances)
        scatters = (precision @ products / frames).view(complex)
        scatters = _loaded(scatters.reshape(bins, microphones, microphones, microphones), TINY)
        for output, unit in enumerate(np.eye(microphones)):
            row = np.linalg.solve(demixing @ scatters[:, output], unit[None, :, None])
            row /= np.sqrt((_adjoint(row) @ scatters[:, output] @ row).real)
            demixing[:, output] = row[..., 0].conj()

        heard = power(demixing @ x)
        above, below = (
            np.einsum("fjt,fjt->jt", variances, gains.swapaxes(1, 2) @ y) + TINY
            for y in (heard * precision**2, precision)
        )
        variances *= above / below
        variances += TINY**2


def _adjoint(matrices: Array) -> Array:
    return np.asarray(matrices.conj().swapaxes(-1, -2))


def _loaded(matrices: Array, share: float) -> Array:
    traces = np.trace(matrices, axis1=-2, axis2=-1).real[..., None, None]
    return np.asarray(matrices + (share * traces + TINY**2) * np.eye(matrices.shape[-1]))
