"""The E-step of complex β-NMF, compiled.

A source has variance γ and relation term E[s²] = γ·shape, where |shape| < 1. Each bin is scaled
to a total variance of one, because the cubes in these formulas would underflow single precision.
"""

import numpy as np

from otoloop.offline.compiled import compiled
from otoloop.offline.stft import Array

CHUNK = 256
SCRATCH_ROWS = 11
ZERO, ONE, TWO, TINY = np.float32(0), np.float32(1), np.float32(2), np.float32(1e-30)


@compiled
def expect(
    mixture: Array,
    variances: Array,
    shapes: Array,
    anisotropy: Array,
    means: Array,
    powers: Array,
    scratch: Array,
) -> None:
    """Write each source's posterior mean and phase-corrected posterior power.

    Arrays are [source, bin] and complex ones [source, real or imaginary, bin]. Where `anisotropy`
    is above zero, each shape is then given that size and its most likely angle.
    """
    for start in range(0, variances.shape[1], CHUNK):
        first, count = np.uint64(start), np.uint64(min(CHUNK, variances.shape[1] - start))
        for i in range(count):
            scratch[0, i], scratch[1, i], scratch[2, i] = TINY, ZERO, ZERO
        for j in range(len(variances)):
            for i in range(count):
                variance = variances[j, first + i]
                scratch[0, i] += variance
                scratch[1, i] += variance * shapes[j, 0, first + i]
                scratch[2, i] += variance * shapes[j, 1, first + i]
        for i in range(count):
            c_re, c_im = scratch[1, i] / scratch[0, i], scratch[2, i] / scratch[0, i]
            x_re, x_im = mixture[0, first + i], mixture[1, first + i]
            inverse = ONE / (ONE - c_re * c_re - c_im * c_im)
            scratch[1, i], scratch[2, i], scratch[3, i] = c_re, c_im, inverse
            scratch[4, i] = (x_re - c_re * x_re - c_im * x_im) * inverse
            scratch[5, i] = (x_im - c_im * x_re + c_re * x_im) * inverse
        for j in range(len(variances)):
            size = anisotropy[j]
            for i in range(count):
                n = first + i
                variance, a_re, a_im = variances[j, n], shapes[j, 0, n], shapes[j, 1, n]
                c_re, c_im, y_re, y_im = scratch[1, i], scratch[2, i], scratch[4, i], scratch[5, i]
                share = variance / scratch[0, i]
                m_re = share * (y_re + a_re * y_re + a_im * y_im)
                m_im = share * (y_im + a_im * y_re - a_re * y_im)
                # The posterior variance is γ(1 − k(1 + |a|² − 2Re(a c*))), and its relation term
                # γ(a − k(2a − c − a²c*)), for the source's shape a and the mixture's c.
                k, a_power = share * scratch[3, i], a_re * a_re + a_im * a_im
                b_re, b_im = a_re * c_re + a_im * c_im, a_im * c_re - a_re * c_im
                spread = variance * (ONE - k * (ONE + a_power - TWO * b_re))
                z_re = variance * (a_re - k * (TWO * a_re - c_re - a_re * b_re + a_im * b_im))
                z_im = variance * (a_im - k * (TWO * a_im - c_im - a_re * b_im - a_im * b_re))
                z_re += m_re * m_re - m_im * m_im
                z_im += TWO * m_re * m_im
                power = spread + m_re * m_re + m_im * m_im - a_re * z_re - a_im * z_im
                scratch[6, i], scratch[7, i] = z_re, z_im
                scratch[8, i], scratch[9, i] = m_re, m_im
                scratch[10, i] = max(power / (ONE - a_power), ZERO)
            for i in range(count):
                means[j, 0, first + i], means[j, 1, first + i] = scratch[8, i], scratch[9, i]
                powers[j, first + i] = scratch[10, i]
            for i in range(count if size > 0 else np.uint64(0)):
                z_re, z_im = scratch[6, i], scratch[7, i]
                scale = size / np.sqrt(z_re * z_re + z_im * z_im + TINY)
                shapes[j, 0, first + i], shapes[j, 1, first + i] = z_re * scale, z_im * scale
