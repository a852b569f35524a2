"""These are tests for a curve and for uneven spread in a regression's residual.

The test of independence looks for any departure, so it needs many rows to see a given one. These
two departures are common, and with fewer rows they can make the wrong direction look right.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import log_ndtr

from ratesweep.tasks.lingam.residuals import Residuals, least_log_p
from ratesweep.tasks.protocol import Floats

_BOUND = 3.0  # standard deviations, at which a feature levels off; arbitrary, from 2 to 5


def curve_log_p(regressions: Sequence[Residuals]) -> float:
    """Return the log p-value of a straight line, against a bend or an S."""
    log_ps = []
    for regression in regressions:
        regressor, residual, masses, _ = regression
        bounded = _bounded(regressor)
        for curve in (bounded**2, bounded**3):
            # Without its linear part, a curve is blind to an error in the slope.
            bend = curve - (masses @ (curve * regressor)) * regressor
            log_ps.append(_uncorrelated_log_p(bend, _bounded(residual), regression))
    return least_log_p(log_ps)


def spread_log_p(regressions: Sequence[Residuals]) -> float:
    """Return the log p-value of even spread, against one that changes towards one end or both."""
    log_ps = []
    for regression in regressions:
        regressor, residual, masses, _ = regression
        place, error = _bounded(regressor), _bounded(residual)
        # About this centre, a shift of the residual leaves the mean size as it is, to first
        # order. So the size is blind to an error in the slope, even where the noise is skewed.
        derivative = 1 - (error / _BOUND) ** 2
        centre = masses @ (error * derivative) / (masses @ derivative)
        size = (error - centre) ** 2
        for trend in (place, place**2):
            log_ps.append(_uncorrelated_log_p(trend, size, regression))
    return least_log_p(log_ps)


def _bounded(z: Floats) -> Floats:
    """Leave ordinary values nearly as they are, and hold extreme ones within the bound."""
    return _BOUND * np.tanh(z / _BOUND)


def _uncorrelated_log_p(first: Floats, second: Floats, regression: Residuals) -> float:
    """Return the log of the two-sided p-value of a covariance of 0 between two features.

    Under independence, the variance of their product is the product of their variances. Where a
    few rows carry the covariance, the product's own variance is the larger. Taking the larger
    keeps the level under heavy tails and rare values.
    """
    masses, n = regression.masses, regression.rows
    first, second = first - masses @ first, second - masses @ second
    product = first * second
    covariance = masses @ product
    variance_if_independent = (masses @ first**2) * (masses @ second**2)
    sample_variance = masses @ product**2 - covariance**2
    variance = max(variance_if_independent, sample_variance)
    # A feature of a binary column can be constant, so one row's worth of variance is added.
    score = abs(covariance) * math.sqrt(n / (variance + 1 / n))
    return math.log(2) + float(log_ndtr(-score))
