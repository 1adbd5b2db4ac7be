"""The textbook Kalman filter for a path that stands still, in float64."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solve

HOP = 16


def posterior(covariance, regressor, heard):
    """The mean and covariance after each hop, given heard[n] = regressor[n ...] @ path + noise."""
    mean = np.zeros(len(covariance))
    rows = sliding_window_view(regressor, len(mean))
    for at in range(0, len(heard), HOP):
        x = rows[at : at + HOP]
        gain = solve(x @ covariance @ x.T + np.eye(HOP), x @ covariance, assume_a="pos").T
        mean = mean + gain @ (heard[at : at + HOP] - x @ mean)
        covariance = covariance - gain @ x @ covariance
    return mean, covariance
