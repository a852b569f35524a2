"""A test that a regression's residual is independent of its regressor.

It sums the squared covariances between smooth, bounded features of the two. Ranks would not do:
the least error in the slope orders the ties of a discrete residual by the regressor.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from ratesweep.tasks.lingam.grid import condensed
from ratesweep.tasks.lingam.sample import Moments, Sample
from ratesweep.tasks.protocol import Floats

# The features are logistic steps. Their constants were chosen by simulation.
_STEP_WIDTH = 0.55
_STEP_CENTRES = 0.5 * np.arange(-7, 8)[:, None]
_RIDGE_ROWS = 10  # damps a product of features that only a few rows carry, whose mean is skewed
_LEAST_RIDGE = 1e-4  # bounds the degrees of freedom

_TAIL = (3.0, 6.0)  # standard deviations, between which the extreme rows are cut off
_TAIL_SHARE = 0.25  # of the variance; a tail that holds less hides nothing
_CUTS_TRIED = _SLOPES_TRIED = 3
_CLEARLY_FITS = math.log(0.05)


def independence_log_p(sample: Sample) -> float:
    """The log of the p-value of y = a + bx + noise, for some b and some noise independent of x.

    Extreme rows squeeze the others into less than a feature's width, so the others are tested on
    their own too, with Bonferroni's correction. A box cut from independent values is independent.
    """
    moments = sample.moments()
    log_ps = [_log_p(sample, moments)]
    for _ in range(_CUTS_TRIED):
        core = np.logical_and(*map(_within_tail, _regression(sample, moments)))
        if core.all():
            break
        sample = Sample(sample.x[core], sample.y[core])
        if (moments := sample.moments()).degenerate:
            break
        log_ps.append(_log_p(sample, moments))
    return min(min(log_ps) + math.log(len(log_ps)), 0.0)


def _regression(points: Sample, moments: Moments) -> Floats:
    """The standardised regressor and residual."""
    centred = np.array([points.x, points.y], float)
    centred -= np.array(moments.centre)[:, None]
    return np.asarray(moments.regressions()[0] @ centred)


def _within_tail(z: Floats) -> NDArray[np.bool_]:
    """The cut falls in the widest gap, so that it splits no atom of a discrete residual."""
    size = np.abs(z)
    tail = size[size > _TAIL[0]]
    if tail @ tail < _TAIL_SHARE * len(z):
        return np.ones(len(z), bool)
    edges = np.sort(np.concatenate([tail[tail < _TAIL[1]], _TAIL]))
    widest = np.diff(edges).argmax()
    return np.asarray(size < edges[widest : widest + 2].mean())


def _log_p(sample: Sample, moments: Moments) -> float:
    """A few rows can tilt least squares, so a slope that fails is corrected and tried again."""
    n = len(sample)
    points, moments = condensed(sample, moments)
    masses = np.full(n, 1 / n) if points.weights is None else points.weights / n
    regressor, residual = _regression(points, moments)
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
