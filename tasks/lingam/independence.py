"""This is a test that a regression's residual is independent of its regressor.

It sums the squared covariances between smooth, bounded features of the two. Ranks would not do:
the least error in the slope orders the ties of a discrete residual by the regressor.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from ratesweep.tasks.lingam.residuals import Residuals, least_log_p
from ratesweep.tasks.protocol import Floats

# The features are logistic steps. These four constants were chosen by simulation on the built-in
# sources, and `make bench ONLY=confidence` measures the level and the power that they give.
_STEP_WIDTH = 0.55  # standard deviations
_STEP_CENTRES = 0.5 * np.arange(-7, 8)[:, None]
_RIDGE_ROWS = 10  # damps a product of features that only a few rows carry, whose mean is skewed
_LEAST_RIDGE = 1e-4  # bounds the degrees of freedom

# The search for a slope ends after this many, or at this p-value. Both are arbitrary.
_MOST_SLOPES = 3
_CLEARLY_FITS = math.log(0.05)


class _Components(NamedTuple):
    """These are the principal components of one variable's features."""

    values: Floats
    """An array of (component, point), with means of 0."""
    variances: Floats
    slopes: Floats
    """The mean derivative of each component."""


def independence_log_p(regressions: Sequence[Residuals]) -> float:
    """Return the log p-value of y = a + bx + noise, for some b and some noise independent of x."""
    return least_log_p([_log_p(regression) for regression in regressions])


def _log_p(regression: Residuals) -> float:
    """Return the best log p-value over a few slopes.

    A few rows can tilt least squares, so a slope that fails is corrected and tried again.
    """
    regressor, residual, masses, n = regression
    of_regressor = _components(regressor, masses)
    weighted = of_regressor.values * masses
    best = -math.inf
    tilt = 0.0
    for _ in range(_MOST_SLOPES):
        of_residual = _components(residual - tilt * regressor, masses)
        # Each pair of components has a covariance, and a variance of it under independence.
        variances = np.outer(of_regressor.variances, of_residual.variances).ravel()
        scales = np.sqrt(variances + _LEAST_RIDGE + _RIDGE_ROWS / n)
        covariances = (weighted @ of_residual.values.T).ravel() / scales

        # An error in b moves them along one line, which is left out: Neyman's C(α) test.
        drift = np.outer(weighted @ regressor, of_residual.slopes).ravel() / scales
        slope_error = drift @ covariances / (drift @ drift)
        statistic = n * np.sum((covariances - slope_error * drift) ** 2)

        best = max(best, _log_tail(statistic, variances / scales**2, drift))
        if best > _CLEARLY_FITS:
            break
        tilt = float(np.clip(tilt + slope_error, -1, 1))
    return best


def _components(z: Floats, masses: Floats) -> _Components:
    steps = np.tanh((z - _STEP_CENTRES) / _STEP_WIDTH) / 2
    mean_slopes = (0.5 - 2 * (steps**2 @ masses)) / _STEP_WIDTH
    steps -= (steps @ masses)[:, None]
    variances, axes = np.linalg.eigh((steps * masses) @ steps.T)
    return _Components(axes.T @ steps, variances.clip(0), axes.T @ mean_slopes)


def _log_tail(statistic: float, variances: Floats, dropped: Floats) -> float:
    """Return the log of the chance that a squared length of normals exceeds `statistic`.

    The normals are independent, with these variances, and the line `dropped` is projected out.
    Three cumulants are matched to a χ², whose tail is Wilson and Hilferty's and cannot underflow.
    """
    # The k-th cumulant is 2^(k−1) (k − 1)! times the trace of the k-th power of the covariance.
    powers = variances ** np.arange(1, 4)[:, None]
    a, b, c = powers @ dropped**2 / (dropped @ dropped)
    projected_out = [a, 2 * b - a**2, 3 * c - 3 * a * b + a**3]
    # One degree of freedom is added for the terms of second order in the error of the slope, which
    # are all that is left between two binary columns.
    first_trace, second_trace, third_trace = 1 + powers.sum(axis=1) - projected_out

    freedom = second_trace**3 / third_trace**2
    over_its_mean = 1 + (statistic - first_trace) * third_trace / second_trace**2
    # The cube root of a χ² over its mean is nearly normal.
    variance = 2 / (9 * freedom)
    return float(log_ndtr((1 - variance - np.cbrt(over_its_mean)) / math.sqrt(variance)))
