"""Step 4 of reading N*: fit a line in n^λ for many λ, and average where they meet the level.

λ is called the bend. The probit of an error that falls like Φ(−c√n) is a line at λ = 1/2. The log
of a power law is one at λ = 0, and a floor takes λ below 0. The knee of a phase transition takes a
λ of 4 or more, so the prior on λ has a long upper tail. As the average is weighted by the
posterior, its error covers the unknown shape too.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, exprel, ndtri

from ratesweep.analysis.complexity.curves import Mask, MeanCurves
from ratesweep.analysis.complexity.lines import fit_log_lines, fit_probit_lines
from ratesweep.analysis.measures.moments import Z95
from ratesweep.tasks.protocol import Floats

_EXPECTED_PROBIT_BEND = 0.5
_EXPECTED_LOG_BEND = 0.0

# The prior: λ is the expected bend plus a normal offset, whose upper tail is stretched.
# The offset's standard deviation bounds how far λ strays. It is arbitrary, and the benchmark
# `coverage_of_intervals` checks it.
_OFFSET_SD = 0.75
# The offset from which the stretch sets in, and so the sharpest knee that a line can follow. It was
# chosen on the phase transitions of the benchmark `weak_cases`.
_STRETCH_FROM = 0.6

# The offsets that are tried first: three standard deviations each way.
_OFFSETS = np.linspace(-2.25, 2.25, 13)
# Precise points pin λ down more finely. While one offset has over this share of the weight, a grid
# so many times finer is laid around it, up to so many times. These bound the time of a fit, and
# are arbitrary.
_ZOOM_ABOVE_WEIGHT = 0.5
_ZOOM_FACTOR = 4
_MOST_ZOOMS = 3

_PARAMETERS = 3  # height, slope and λ

# The next three are arbitrary, and the thin grids of `coverage_of_intervals` check them.
# The p-value under which no λ is taken to fit, so that the interval is widened.
_MISFIT_P_VALUE = 0.02
# Bounds how far beyond its points a line may meet the level, in log n.
_MOST_EXTRAPOLATION = 0.5
# The standard errors by which a line must fall. It must be over Z95, or a variance is negative.
_CLEAR_SLOPE = 2

# The share of an unexpected bend's effect on N* that counts as error. It grows in proportion to a
# bend that is over 1 more than expected, as at a knee, up to so many times. They were chosen on the
# phase transitions of `weak_cases`.
_BEND_DOUBT = 0.2
_MOST_DOUBT_GROWTH = 4


class Roots(NamedTuple):
    """The log n at which each curve meets the level, or NaN if it does not clearly fall to it."""

    log_n: Floats
    variance: Floats


class _RootsByBend(NamedTuple):
    """`Roots` by curve and λ, with the deviance of each line from its points."""

    log_n: Floats
    variance: Floats
    deviance: Floats


def average_over_bends(curves: MeanCurves, level: float, *, binary: bool) -> Roots:
    """Return the posterior mean and variance of the log n at which each curve meets the level."""
    count = len(curves.n)
    log_n, variance = np.full((2, count), math.nan)
    rows, offsets = np.arange(count), np.tile(_OFFSETS, (count, 1))
    for zoom in range(_MOST_ZOOMS + 1):
        remaining = curves.take(rows)
        roots = _roots_by_bend(remaining, offsets, level, binary=binary)
        dispersion = _dispersion(remaining, roots.deviance)
        weights = _posterior(offsets, roots.deviance / dispersion)
        log_n[rows], variance[rows] = _average(roots, weights, dispersion)

        # A misfit too may only mean that the right λ lies between two of those tried.
        too_coarse = (weights.max(axis=1) > _ZOOM_ABOVE_WEIGHT) | (dispersion[:, 0] > 1)
        if not too_coarse.any():
            break
        likeliest = offsets[np.arange(len(rows)), weights.argmax(axis=1)]
        rows = rows[too_coarse]
        offsets = likeliest[too_coarse, None] + _OFFSETS / _ZOOM_FACTOR ** (zoom + 1)
    return Roots(log_n, variance)


def _dispersion(curves: MeanCurves, deviance: Floats) -> Floats:
    """Return the factor on each curve's variances: 1, or the misfit if no λ fits its points."""
    least = deviance.min(axis=1, keepdims=True)
    freedom = (curves.present.sum(axis=1, keepdims=True) - _PARAMETERS).clip(1)
    return np.where(chdtrc(freedom, least) < _MISFIT_P_VALUE, least / freedom, 1.0)


def _posterior(offsets: Floats, deviance: Floats) -> Floats:
    """Return the weight of each λ. A curve's weights add up to 1, or are NaN if it has no root."""
    penalty = deviance + (offsets / _OFFSET_SD) ** 2
    weights: Floats = np.exp((penalty.min(axis=1, keepdims=True) - penalty) / 2)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def _average(roots: _RootsByBend, weights: Floats, dispersion: Floats) -> Roots:
    """Return the weighted mean of the roots, with the variance within and between the λ."""
    # A λ with no root has no weight, but a NaN would still spoil the sums.
    log_n, variance = np.nan_to_num(roots.log_n), np.nan_to_num(roots.variance, posinf=0)
    centre = (weights * log_n).sum(axis=1)
    squared_error = dispersion * variance + (log_n - centre[:, None]) ** 2
    return Roots(centre, (weights * squared_error).sum(axis=1))


def _roots_by_bend(
    curves: MeanCurves, offsets: Floats, level: float, *, binary: bool
) -> _RootsByBend:
    """Return where each λ's line meets the level. One that does not has an infinite deviance."""
    if binary:
        expected_bend, fit_lines = _EXPECTED_PROBIT_BEND, fit_probit_lines
        height = float(ndtri(level))
    else:
        expected_bend, fit_lines = _EXPECTED_LOG_BEND, fit_log_lines
        height = math.log(level)
    stretched = np.maximum(offsets, _STRETCH_FROM * np.sinh(offsets / _STRETCH_FROM))

    # From here on, arrays are (curve, λ, point).
    bend = (stretched + expected_bend)[:, :, None]
    curves = curves.take(np.s_[:, None])
    present = curves.present
    log_n = np.where(present, np.log(curves.n), 0)
    x = log_n * exprel(bend * log_n)  # (n^λ − 1)/λ, which is log n at λ = 0
    lines, deviance = fit_lines(x, curves)

    root_x = lines.centre + (height - lines.height) / lines.slope
    root = np.where(bend == 0, root_x, np.log1p(bend * root_x) / bend)

    # The delta method, but with the flattest slope that the points allow, as in Fieller's interval.
    flattest_slope_squared = lines.slope**2 - Z95**2 * lines.slope_variance
    x_per_log_n = 1 + bend * root_x
    variance = lines.variance_at(root_x) / (flattest_slope_squared * x_per_log_n**2)
    variance += _error_between_points(root, log_n, present, surprise=bend - expected_bend) ** 2

    earliest = log_n.min(axis=-1, keepdims=True) - _MOST_EXTRAPOLATION
    latest = log_n.max(axis=-1, keepdims=True) + _MOST_EXTRAPOLATION
    falls = lines.slope < -_CLEAR_SLOPE * np.sqrt(lines.slope_variance)
    valid = (falls & (earliest <= root) & (root <= latest))[..., 0]
    return _RootsByBend(
        log_n=np.where(valid, root[..., 0], math.nan),
        variance=variance[..., 0],
        deviance=np.where(valid, deviance, math.inf),
    )


def _error_between_points(
    root: Floats, log_n: Floats, present: Mask, *, surprise: Floats
) -> Floats:
    """Return the standard error that a root has because the curve is unseen around it.

    A curve whose bend differs by `surprise` from the expected one need not follow n^λ between its
    points, and a knee least of all.
    """

    def nearest(distance: Floats) -> Floats:
        on_this_side = np.where(present & (distance > 0), distance, math.inf)
        return np.asarray(on_this_side.min(axis=-1, keepdims=True))

    to_left, to_right = nearest(root - log_n), nearest(log_n - root)
    # How far the surprise moves the root, to second order, or 0 if the root is beyond the points.
    shift = surprise * np.nan_to_num(to_left * to_right, posinf=0) / 2
    doubt = _BEND_DOUBT * surprise.clip(1, _MOST_DOUBT_GROWTH) * abs(shift)
    anywhere_in_the_gap = (to_left + to_right) / math.sqrt(12)  # a uniform law's deviation
    return np.asarray(np.minimum(doubt, anywhere_in_the_gap))
