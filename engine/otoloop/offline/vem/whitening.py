"""Mix the channels, frequency by frequency, so that sound from all round has no direction."""

import numpy as np

from otoloop.offline.stft import Array
from otoloop.offline.vem.transform import power, smoothed


def whitening(mixture: Array) -> tuple[Array, Array]:
    """The matrices and their inverses. The frames' mean direction stands for the diffuse field."""
    units = (mixture / np.sqrt(power(mixture).sum(1, keepdims=True) + 1e-12)).transpose(2, 1, 0)
    covariance = smoothed(units @ units.conj().swapaxes(1, 2) / len(mixture), 2, axis=0)
    covariance += 0.005 * np.eye(mixture.shape[1])
    covariance /= np.trace(covariance, axis1=1, axis2=2).real[:, None, None]
    colour = np.linalg.cholesky(covariance)
    return np.linalg.inv(colour).transpose(1, 2, 0).copy(), colour.transpose(1, 2, 0).copy()


def mixed(triangle: Array, vectors: Array) -> Array:
    """A lower-triangular [row, column, frequency] times vectors[..., column, frequency]."""
    result = triangle[:, 0] * vectors[..., :1, :]
    for i in range(1, len(triangle)):
        result[..., i:, :] += triangle[i:, i] * vectors[..., i : i + 1, :]
    return np.asarray(result)
