"""A test that a regression's residual is independent of its regressor.

It sums the squared covariances between smooth, bounded features of the two. Ranks would not do:
the least error in the slope orders the ties of a discrete residual by the regressor.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import log_ndtr

from ratesweep.tasks.lingam.residuals import Regression, least_log_p
from ratesweep.tasks.protocol import Floats

# The features are logistic steps. Their constants were chosen by simulation.
_STEP_WIDTH = 0.55
_STEP_CENTRES = 0.5 * np.arange(-7, 8)[:, None]
_RIDGE_ROWS = 10  # damps a product of features that only a few rows carry, whose mean is skewed
_LEAST_RIDGE = 1e-4  # bounds the degrees of freedom

_SLOPES_TRIED = 3
_CLEARLY_FITS = math.log(0.05)


def independence_log_p(regressions: Sequence[Regression]) -> float:
    """The log of the p-value of y = a + bx + noise, for some b and some noise independent of x."""
    return least_log_p([_log_p(regression) for regression in regressions])


def _log_p(regression: Regression) -> float:
    """A few rows can tilt least squares, so a slope that fails is corrected and tried again."""
    regressor, residual, masses, n = regression
    left, left_variances, _ = _components(regressor, masses)
    left *= masses
    best, tilt = -math.inf, 0.0
    for _ in range(_SLOPES_TRIED):
        right, right_variances, right_slopes = _components(residual - tilt * regressor, masses)
        variances = np.outer(left_variances, right_variances).ravel()
        scales = np.sqrt(variances + _LEAST_RIDGE + _RIDGE_ROWS / n)
        scores = (left @ right.T).ravel() / scales
        # An error in b moves the scores along one line, which is left out: Neyman's C(α) test.
        drift = np.outer(left @ regressor, right_slopes).ravel() / scales
        error = drift @ scores / (drift @ drift)
        statistic = n * np.sum((scores - error * drift) ** 2)
        best = max(best, _log_tail(statistic, variances / scales**2, drift))
        if best > _CLEARLY_FITS:
            break
        tilt = float(np.clip(tilt + error, -1, 1))
    return best


def _components(z: Floats, masses: Floats) -> tuple[Floats, Floats, Floats]:
    """The features' principal components as (component, point), their variances and mean slopes."""
    steps = np.tanh((z - _STEP_CENTRES) / _STEP_WIDTH) / 2
    slopes = (0.5 - 2 * (steps**2 @ masses)) / _STEP_WIDTH
    steps -= (steps @ masses)[:, None]
    variances, axes = np.linalg.eigh(steps * masses @ steps.T)
    return axes.T @ steps, variances.clip(0), axes.T @ slopes


def _log_tail(statistic: float, variances: Floats, dropped: Floats) -> float:
    """For the squared length of independent normals, once the line `dropped` is projected out.

    Three cumulants are matched to a χ², whose tail is Wilson and Hilferty's and cannot underflow.
    One degree of freedom is added for the terms of second order in the error of b, which are all
    that is left between two binary columns.
    """
    powers = variances ** np.arange(1, 4)[:, None]
    a, b, c = powers @ dropped**2 / (dropped @ dropped)
    first, second, third = 1 + powers.sum(axis=1) - [a, 2 * b - a**2, 3 * c - 3 * a * b + a**3]
    freedom = second**3 / third**2
    relative = 1 + (statistic - first) * third / second**2
    spread = 2 / (9 * freedom)
    return float(log_ndtr((1 - spread - np.cbrt(relative)) / math.sqrt(spread)))
