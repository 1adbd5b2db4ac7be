"""The two E-steps and the Wiener filter, for one block of frequencies each.

Kounades-Bastian, Girin, Alameda-Pineda, Gannot and Horaud, "A variational EM algorithm for the
separation of time-varying convolutive audio mixtures", arXiv 1510.04595. The smoother is the
exact Rauch-Tung-Striebel one, and its random walk may be given a known drift.

Frames are the first axis and frequencies the last. A frame's filters are stacked source by
source, so source j at microphone i is entry j * microphones + i.
"""

from typing import Any

import numpy as np

from otoloop.offline.vem.lanes import compiled, kernel, view, zero, zeros


@compiled
def invert(matrices: Any, at: int, column: Any) -> Any:
    """Invert matrices[at], positive definite, from its lower triangle. Return its determinant."""
    size = len(column)
    determinant = zero(matrices) + 1.0
    for i in range(size):  # so that rounding cannot make a nearly singular matrix indefinite
        matrices[at, i, i] += 16.0 * np.spacing(matrices[at, i, i])
    for k in range(size):
        for i in range(size):
            column[i] = matrices[at, i, k] if i >= k else np.conj(matrices[at, k, i])
        determinant *= np.real(column[k])
        reciprocal = 1.0 / column[k]
        for i in range(size):
            scaled = column[i] * reciprocal
            for j in range(i + 1):
                matrices[at, i, j] -= scaled * np.conj(column[j])
            if i > k:
                matrices[at, i, k] = scaled
            elif i == k:
                for j in range(k):
                    matrices[at, k, j] = np.conj(column[j]) * reciprocal
        matrices[at, k, k] = -reciprocal
    for i in range(size):
        for j in range(i):
            entry = -matrices[at, i, j]
            matrices[at, i, j] = entry
            matrices[at, j, i] = np.conj(entry)
        matrices[at, i, i] = -np.real(matrices[at, i, i])
    return determinant


@kernel
def infer_sources(
    block: int,
    mixture: Any,  # [frame, microphone]
    filters: Any,  # [frame, source, microphone]
    uncertainty: Any,  # [frame, source, source]: what the filters' covariance adds to E[AᴴA]
    variances: Any,  # [source, frame]
    noise: Any,  # [frame]
    means: Any,  # out [frame, source]
    moments: Any,  # out [frame, source, source]: E[ssᴴ]
    gradients: Any,  # out [source, frame]: (E|s|² − variance) / variance²
    errors: Any,  # out [frame]: E|x − As|²
    determinants: Any,  # out [frame]: of the sources' posterior precision
) -> None:
    x, a, extra = view(mixture, block), view(filters, block), view(uncertainty, block)
    p, v = view(variances, block), view(noise, block)
    s, q, g = view(means, block), view(moments, block), view(gradients, block)
    e, det = view(errors, block), view(determinants, block)
    frames, sources, microphones = a.shape
    gram, covariance = zeros((1, sources, sources), x), zeros((1, sources, sources), x)
    matched, mean = zeros((sources,), x), zeros((sources,), x)
    for t in range(frames):
        precision = 1.0 / v[t]
        for j in range(sources):
            for r in range(j + 1):
                total = extra[t, j, r]
                for i in range(microphones):
                    total += np.conj(a[t, j, i]) * a[t, r, i]
                gram[0, r, j] = np.conj(total) * precision
                gram[0, j, r] = covariance[0, j, r] = total * precision
            covariance[0, j, j] += 1.0 / p[j, t]
            total = zero(x)
            for i in range(microphones):
                total += np.conj(a[t, j, i]) * x[t, i]
            matched[j] = total * precision
        det[t] = invert(covariance, 0, mean)
        for j in range(sources):
            total = zero(x)
            for r in range(sources):
                total += covariance[0, j, r] * matched[r]
            s[t, j] = mean[j] = total
        error = zero(x)
        for j in range(sources):
            explained = zero(x)
            for r in range(sources):
                explained += gram[0, j, r] * covariance[0, r, j]
                outer = mean[j] * np.conj(mean[r])
                q[t, j, r] = covariance[0, j, r] + outer
                error += extra[t, j, r] * np.conj(outer)
            ratio = mean[j] / p[j, t]
            g[j, t] = ratio * np.conj(ratio) - explained / p[j, t]
            error += explained * v[t]
        for i in range(microphones):
            total = x[t, i]
            for j in range(sources):
                total -= a[t, j, i] * mean[j]
            error += total * np.conj(total)
        e[t] = error


@kernel
def smooth_filters(
    block: int,
    mixture: Any,  # [frame, microphone]
    means: Any,  # [frame, source]
    moments: Any,  # [frame, source, source]
    noise: Any,  # [frame]
    drift: Any,  # [frame, entry]: each step's expected change; the first is the prior mean
    evolution: Any,  # [entry, entry]: each step's covariance
    filters: Any,  # out [frame, entry]
    uncertainty: Any,  # out [frame, source, source]
    scatter: Any,  # out [entry, entry]: the steps' second moments about the drift, summed
    determinants: Any,  # out [frame]: of the predicted covariance over that of the filtered one
) -> None:
    x, s, q, v = view(mixture, block), view(means, block), view(moments, block), view(noise, block)
    push, given = view(drift, block), view(evolution, block)
    a, extra = view(filters, block), view(uncertainty, block)
    steps, det = view(scatter, block), view(determinants, block)
    (frames, microphones), sources, size = x.shape, s.shape[1], a.shape[1]
    ahead, mean = zeros((frames, size, size), x), zeros((frames, size), x)
    sigma, gain, cross, total_steps, covariance = 0, 1, 2, 3, 4
    work = zeros((5, size, size), x)
    information, column = zeros((size,), x), zeros((size,), x)
    for m in range(size):
        for n in range(size):
            work[sigma, m, n] = given[m, n]

    for t in range(frames):
        for m in range(size):
            for n in range(m + 1):
                ahead[t, m, n] = work[covariance, m, n] + work[sigma, m, n]
        predicted = invert(ahead, t, column)
        for m in range(size):
            column[m] = mean[max(t - 1, 0), m] + push[t, m]
        for m in range(size):
            total = zero(x)
            for n in range(size):
                total += ahead[t, m, n] * column[n]
                work[covariance, m, n] = ahead[t, m, n]
            information[m] = total
        precision = 1.0 / v[t]
        for j in range(sources):
            for i in range(microphones):
                m = j * microphones + i
                information[m] += x[t, i] * np.conj(s[t, j]) * precision
                for r in range(j + 1):
                    work[covariance, m, r * microphones + i] += q[t, r, j] * precision
        det[t] = predicted * invert(work, covariance, column)
        for m in range(size):
            total = zero(x)
            for n in range(size):
                total += work[covariance, m, n] * information[n]
            mean[t, m] = total

    for t in range(frames - 1, -1, -1):
        for m in range(size):
            a[t, m] = mean[t, m]
        for j in range(sources):
            for r in range(sources):
                total = zero(x)
                for i in range(microphones):
                    total += work[covariance, r * microphones + i, j * microphones + i]
                extra[t, j, r] = total
        if t == 0:
            break
        # With K = Σ R⁻¹, the smoother's gain is Id − K. The step is K (a − prediction) plus
        # independent noise of covariance Σ − KΣ, and no large covariances need cancel.
        for m in range(size):
            column[m] = mean[t, m] - mean[t - 1, m] - push[t, m]
        for m in range(size):
            step = zero(x)
            for n in range(size):
                total = zero(x)
                for k in range(size):
                    total += work[sigma, m, k] * ahead[t, k, n]
                work[gain, m, n] = total
                step += total * column[n]
            information[m] = step
            mean[t - 1, m] += column[m] - step
        for m in range(size):
            for n in range(size):
                total = zero(x)
                for k in range(size):
                    total += work[gain, m, k] * work[covariance, k, n]
                work[cross, m, n] = total
        for m in range(size):
            for n in range(m + 1):
                total = work[sigma, m, n]
                for k in range(size):
                    total += (work[cross, m, k] - work[sigma, m, k]) * np.conj(work[gain, n, k])
                work[total_steps, m, n] += total + information[m] * np.conj(information[n])
                total += work[covariance, m, n] - work[cross, m, n] - np.conj(work[cross, n, m])
                work[covariance, n, m] = np.conj(total)
                work[covariance, m, n] = total
            work[covariance, m, m] = np.real(work[covariance, m, m])

    for m in range(size):
        for n in range(m + 1):
            total = work[total_steps, m, n] + work[covariance, m, n]
            steps[n, m] = np.conj(total)
            steps[m, n] = total
