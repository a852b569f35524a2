"""This module regresses y on x, and gives the result in the form that the tests of fit take."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.lingam.grid import condensed
from ratesweep.tasks.lingam.sample import Sample, SampleMoments
from ratesweep.tasks.protocol import Floats

# These say when and where extreme rows are cut off. They are arbitrary, and
# `make bench ONLY=confidence` measures what they do to outliers and heavy tails.
_NEAREST_CUT, _FARTHEST_CUT = 3.0, 6.0  # standard deviations
_TAIL_SHARE = 0.25  # of the variance, beyond the nearest cut; a tail that holds less hides nothing
_MOST_CUTS = 3


class Residuals(NamedTuple):
    """These are a standardised regressor and residual, at points that stand for `rows` rows."""

    regressor: Floats
    residual: Floats
    masses: Floats
    """The mean over the rows of a smooth function is its sum over the points with these weights."""
    rows: int


def regressions(sample: Sample) -> list[Residuals]:
    """Regress y on x in the whole sample, and again after each cut of its extreme rows.

    Extreme rows squeeze the others into less than a feature's width, so the others are tested on
    their own too. A box cut from independent values is independent.
    """
    moments = sample.moments()
    results = [_condensed_residuals(sample, moments)]
    for _ in range(_MOST_CUTS):
        kept = _inside_tails(sample, moments)
        if kept.all():
            break
        sample = Sample(sample.x[kept], sample.y[kept])
        moments = sample.moments()
        if moments.degenerate:
            break
        results.append(_condensed_residuals(sample, moments))
    return results


def least_log_p(log_ps: Sequence[float]) -> float:
    """Combine the logs of several p-values into one, with Bonferroni's correction."""
    return min(min(log_ps) + math.log(len(log_ps)), 0.0)


def _condensed_residuals(sample: Sample, moments: SampleMoments) -> Residuals:
    n = len(sample)
    points, moments = condensed(sample, moments)
    masses = np.full(n, 1 / n) if points.weights is None else points.weights / n
    regressor, residual = _regress(points, moments)
    return Residuals(regressor, residual, masses, n)


def _regress(points: Sample, moments: SampleMoments) -> Floats:
    """Return the standardised regressor and residual, as two rows."""
    centred = np.array([points.x, points.y], float)
    centred -= np.array(moments.centre)[:, None]
    return np.asarray(moments.forward_transform() @ centred)


def _inside_tails(sample: Sample, moments: SampleMoments) -> NDArray[np.bool_]:
    """Say, for each row, whether neither its regressor nor its residual is extreme."""
    regressor, residual = _regress(sample, moments)
    return _inside_tail(regressor) & _inside_tail(residual)


def _inside_tail(z: Floats) -> NDArray[np.bool_]:
    """Say, for each standardised value, whether it lies inside the cut, if one is needed."""
    size = np.abs(z)
    tail = size[size > _NEAREST_CUT]
    if tail @ tail < _TAIL_SHARE * len(z):
        return np.ones(len(z), bool)
    # The cut falls in the widest gap, so that it splits no atom of a discrete residual.
    edges = np.sort(np.concatenate([tail[tail < _FARTHEST_CUT], [_NEAREST_CUT, _FARTHEST_CUT]]))
    widest = np.diff(edges).argmax()
    cut = (edges[widest] + edges[widest + 1]) / 2
    return np.asarray(size < cut)
