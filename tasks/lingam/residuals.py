"""The regression of y on x, in the form that the tests of fit take."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.lingam.grid import condensed
from ratesweep.tasks.lingam.sample import Moments, Sample
from ratesweep.tasks.protocol import Floats

_TAIL = (3.0, 6.0)  # standard deviations, between which the extreme rows are cut off
_TAIL_SHARE = 0.25  # of the variance; a tail that holds less hides nothing
_CUTS_TRIED = 3


class Regression(NamedTuple):
    """A standardised regressor and residual, at points that stand for `rows` rows."""

    regressor: Floats
    residual: Floats
    masses: Floats
    """The mean over the rows of a smooth function is its sum over the points with these weights."""
    rows: int


def regressions(sample: Sample) -> list[Regression]:
    """Regress y on x in the whole sample, and again after each cut of its extreme rows.

    Extreme rows squeeze the others into less than a feature's width, so the others are tested on
    their own too. A box cut from independent values is independent.
    """
    moments = sample.moments()
    found = [_condensed_regression(sample, moments)]
    for _ in range(_CUTS_TRIED):
        core = np.logical_and(*map(_within_tail, _regression(sample, moments)))
        if core.all():
            break
        sample = Sample(sample.x[core], sample.y[core])
        if (moments := sample.moments()).degenerate:
            break
        found.append(_condensed_regression(sample, moments))
    return found


def least_log_p(log_ps: Sequence[float]) -> float:
    """Combine the logs of several p-values into one, with Bonferroni's correction."""
    return min(min(log_ps) + math.log(len(log_ps)), 0.0)


def _condensed_regression(sample: Sample, moments: Moments) -> Regression:
    n = len(sample)
    points, moments = condensed(sample, moments)
    masses = np.full(n, 1 / n) if points.weights is None else points.weights / n
    regressor, residual = _regression(points, moments)
    return Regression(regressor, residual, masses, n)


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
