"""The straight lines that step 4 of reading N* fits: to the probit of a share, or a mean's log.

Arrays are (curve, λ, point), and there is a line for each curve and λ.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from ratesweep.analysis.complexity.curves import MeanCurves, with_margin
from ratesweep.analysis.measures.moments import steadied
from ratesweep.tasks.protocol import Floats

# No one λ is exact, so the log of a mean may be off the line by this times the cube of its distance
# from the bracket in log n. That bounds the weight of a far point, however many trials it has.
_ROUGHNESS = 0.02
# The distance from which that allowance grows no more. Both are arbitrary, and the law `floor` of
# the benchmark `coverage_of_intervals` checks them.
_ROUGHEST_FROM = 1.5

# These bound the rounds of reweighting, and so the time of a fit. They are arbitrary.
_PROBIT_STEPS = 5
_LOG_STEPS = 2
# Bounds the pull of a mean far above its line in one round, as a multiple of the line's value.
# It is arbitrary too.
_MOST_RESIDUAL = 3

# These only keep the arithmetic finite, for a metric with no noise and for shares of 0 and 1.
_LEAST_RELATIVE_VARIANCE = 1e-18
_MOST_PROBIT = 6
_LEAST_SHARE = 1e-15


class StraightLines(NamedTuple):
    """Weighted least-squares lines. Each field has a last axis of length 1."""

    centre: Floats
    """The weighted mean of x, at which the errors of height and slope are independent."""
    height: Floats
    slope: Floats
    height_variance: Floats
    slope_variance: Floats

    def at(self, x: Floats) -> Floats:
        """Return the value of each line at x."""
        return self.height + self.slope * (x - self.centre)

    def variance_at(self, x: Floats) -> Floats:
        """Return the variance of each line's value at x."""
        return self.height_variance + (x - self.centre) ** 2 * self.slope_variance


def fit_probit_lines(x: Floats, curves: MeanCurves) -> tuple[StraightLines, Floats]:
    """Return the lines through the probits of shares, and their deviances.

    The fit is binomial maximum likelihood, by Fisher scoring.
    """
    done = curves.done
    # Half an event each way gives every share a finite probit, and so a vertical line a slope.
    softened = (curves.mean * done + 0.5) / (done + 1)
    share = np.where(curves.lacks_slope()[..., None], softened, curves.mean)

    probit = ndtri(softened)
    for _ in range(_PROBIT_STEPS):
        fitted = ndtr(probit)
        density = np.exp(-(probit**2) / 2) / math.sqrt(2 * math.pi)
        weight = done * density**2 / (fitted * (1 - fitted))
        lines = _least_squares(x, probit + (share - fitted) / density, weight)
        probit = lines.at(x).clip(-_MOST_PROBIT, _MOST_PROBIT)

    def log_likelihood(chance: Floats) -> Floats:
        return np.asarray(done * (share * np.log(chance) + (1 - share) * np.log1p(-chance)))

    saturated = log_likelihood(share.clip(_LEAST_SHARE, 1 - _LEAST_SHARE))
    return lines, 2 * (saturated - log_likelihood(ndtr(probit))).sum(axis=-1)


def fit_log_lines(x: Floats, curves: MeanCurves) -> tuple[StraightLines, Floats]:
    """Return the lines through the logs of means, and their deviances.

    The log of a mean of a few skewed trials is biased. So least squares on the logs is only the
    start of a fit by gamma quasi-likelihood, which is not.
    """
    present = curves.present
    mean = np.where(present, curves.mean, 1)
    weight = _weights_of_logs(curves)

    lines = _least_squares(x, np.log(mean), weight)
    for _ in range(_LOG_STEPS):
        fitted = np.where(present, lines.at(x), 0)
        residual = (mean * np.exp(-fitted) - 1).clip(max=_MOST_RESIDUAL)
        lines = _least_squares(x, fitted + residual, weight)

    misfit = np.where(present, np.log(mean) - lines.at(x), 0)
    return lines, 2 * (weight * (np.expm1(misfit) - misfit)).sum(axis=-1)


def _weights_of_logs(curves: MeanCurves) -> Floats:
    """Return one over the variance of each log mean about its line: its noise, and roughness."""
    present, freedom = curves.present, (curves.done - 1).clip(0)
    relative_variance = np.where(present, curves.variance / curves.mean**2, 0)
    pooled = np.average(relative_variance, axis=-1, weights=freedom, keepdims=True)
    relative_variance, freedom = steadied(relative_variance, freedom, pooled)
    noise = with_margin(relative_variance, freedom.sum(axis=-1, keepdims=True))
    noise += _LEAST_RELATIVE_VARIANCE

    distance = np.where(present, abs(np.log(curves.n)).clip(max=_ROUGHEST_FROM), math.inf)
    nearest = distance.min(axis=-1, keepdims=True)
    roughness = _ROUGHNESS * np.where(present, distance**3 - nearest**3, 0)
    return curves.done / (noise + curves.done * roughness**2)


def _least_squares(x: Floats, y: Floats, weight: Floats) -> StraightLines:
    """Return the lines of y on x, where each weight is one over the variance of its y."""

    def weighted_sum(values: Floats) -> Floats:
        return np.asarray(np.einsum("...i,...i->...", weight, values)[..., None])

    total_weight = weight.sum(axis=-1, keepdims=True)
    centre = weighted_sum(x) / total_weight
    centred = x - centre
    sum_of_squares = weighted_sum(centred * centred)
    return StraightLines(
        centre=centre,
        height=weighted_sum(y) / total_weight,
        slope=weighted_sum(centred * y) / sum_of_squares,
        height_variance=1 / total_weight,
        slope_variance=1 / sum_of_squares,
    )
