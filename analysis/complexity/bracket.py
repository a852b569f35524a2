"""Steps 1 and 2 of reading N*: the two points around the level, and how sure they are.

Nothing here assumes anything of a curve's shape, except that it falls.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.complexity.curves import Mask, MeanCurves, with_margin
from ratesweep.tasks.protocol import Floats

# The standard errors between a mean and the level that make its side likely, clear or certain.
# "Likely" bounds which curves get a number: the thin grids of the benchmark `coverage_of_intervals`
# show how many do, and how well those cover. "Clear" is the manual's promise for a bound. "Certain"
# is arbitrary, but rare enough by chance to be tested at every point of a large sweep.
_LIKELY = 1.0
CLEAR = 2.0
_CERTAIN = 4.0

# Bounds the trust in nothing but zeros: a mean at the level may still come from this share of
# trials. It is arbitrary, and must be low enough for
# `test_zeros_of_a_rare_and_large_metric_prove_nothing`.
_RAREST_SHARE = 0.002
# These two only keep the arithmetic finite, for a mean near 0 and for a metric with no noise.
_MOST_SCALING = 1e6
_LEAST_VARIANCE = 1e-300


class Bracket(NamedTuple):
    """For each curve, the two neighbouring points between which it seems to pass the level."""

    last_above: Floats
    """The n of the first of them, or 0 if the curve starts below the level."""
    first_below: Floats
    """The n of the second, or infinity if the curve ends above the level."""
    place: NDArray[np.intp]
    """By curve and point: …, −2, −1 up to `last_above`, and 0, 1, … from `first_below` on."""

    @property
    def ends(self) -> Mask:
        """Which points are the two themselves."""
        return np.asarray((self.place == -1) | (self.place == 0))

    @property
    def middle(self) -> Floats:
        """The n halfway between the two, on a log scale."""
        return np.sqrt(self.last_above * self.first_below)

    @property
    def width(self) -> Floats:
        """The distance between the two in log n."""
        return np.log(self.first_below / self.last_above)


class Sides(NamedTuple):
    """For each curve, what its trials show about the side of the level that each point is on."""

    clearly_above: Floats
    """The last n that is clearly above the level, or 0."""
    clearly_below: Floats
    """The first n that is clearly below the level, or infinity."""
    passes: Mask
    """Whether some point is likely above the level, and a later one likely below."""
    bracket_is_certain: Mask
    """Whether each end of the bracket is certainly on its side, by its own trials."""
    rises: Mask
    """Whether some point is certainly below the level, and a later one certainly above."""


def find_bracket(curves: MeanCurves, level: float) -> Bracket:
    """Return where the best falling curve through the means passes the level.

    That curve is the isotonic regression. It is above the level up to the point at which the
    running total of the trials' excess over the level peaks.
    """
    excess = np.cumsum(curves.done * (curves.mean - level), axis=1)
    points_above = np.where(excess.max(axis=1) > 0, excess.argmax(axis=1) + 1, 0)
    place = np.arange(curves.n.shape[1]) - points_above[:, None]
    return Bracket(
        last_above=_last_n(curves, place < 0),
        first_below=_first_n(curves, (place >= 0) & curves.present),
        place=place,
    )


def judge_sides(curves: MeanCurves, bracket: Bracket, level: float, *, binary: bool) -> Sides:
    """Return how sure each side of the bracket is, by testing each mean against the level."""
    if binary:
        trial_variance: float | Floats = level * (1 - level)
        # A count of rare events has a long tail, on whose side up to half an event is taken off.
        discount_above, discount_below = max(0.5 - level, 0), max(level - 0.5, 0)
    else:
        trial_variance = _variance_at_level(curves, level)
        discount_above = discount_below = 0

    # The total of each point's trials less what the level would give, and its variance.
    excess = curves.done * (curves.mean - level)
    variance = curves.done * trial_variance + np.where(curves.present, _LEAST_VARIANCE, 0)

    early = bracket.place < 0
    late = ~early & curves.present
    z_below = _z_scores(-excess, variance, late, discount_below)
    backwards = np.s_[:, ::-1]  # so that this side too is walked away from the bracket
    z_above = _z_scores(excess[backwards], variance[backwards], early[backwards], discount_above)
    z_above = z_above[backwards]

    z_alone = excess / np.sqrt(variance)
    has_been_below = np.logical_or.accumulate(z_alone < -_CERTAIN, axis=1)
    return Sides(
        clearly_above=_last_n(curves, z_above > CLEAR),
        clearly_below=_first_n(curves, z_below > CLEAR),
        passes=np.asarray((z_above > _LIKELY).any(axis=1) & (z_below > _LIKELY).any(axis=1)),
        bracket_is_certain=(bracket.ends & (abs(z_alone) > _CERTAIN)).sum(axis=1) == 2,
        rises=np.asarray((has_been_below & (z_alone > _CERTAIN)).any(axis=1)),
    )


def _z_scores(excess: Floats, variance: Floats, side: Mask, discount: float) -> Floats:
    """Return the standard errors by which each point of one side is past the level, or else 0.

    The points come in order of distance from the bracket. As the curve falls, a point is past the
    level if it is so alone, or if it and those nearer to the bracket are so together.
    """
    alone = (excess - discount) / np.sqrt(variance)
    pooled_excess = np.cumsum(excess * side, axis=1)
    pooled_variance = np.cumsum(variance * side, axis=1)
    together = (pooled_excess - discount) / np.sqrt(pooled_variance)
    return np.where(side, np.fmax(together, alone), 0)


def _variance_at_level(curves: MeanCurves, level: float) -> Floats:
    """Return the variance that one trial would have at each point, if its mean were the level."""
    _, mean, variance, done = curves
    # A skewed metric's spread falls with its mean, so a mean that is low by chance looks precise.
    scaling = np.fmax(level / mean, 1).clip(0, _MOST_SCALING)
    scaled = with_margin(variance * scaling**2, freedom=(done - 1).clip(1))

    # Nothing but zeros proves little, as the other values may be rare and large. Their size,
    # E[x²]/E[x], is taken from the latest point that had any.
    latest_positive = np.maximum.accumulate(np.where(mean > 0, np.arange(mean.shape[1]), 0), axis=1)
    size = np.take_along_axis(variance / mean + mean, latest_positive, axis=1)
    size = np.where(size > 0, size, level / _RAREST_SHARE)
    only_zeros = curves.present & (mean == 0) & (variance == 0)
    return np.where(only_zeros, level * size, scaled)


def _last_n(curves: MeanCurves, among: Mask) -> Floats:
    return np.asarray(np.where(among, curves.n, 0).max(axis=1))


def _first_n(curves: MeanCurves, among: Mask) -> Floats:
    return np.asarray(np.where(among, curves.n, math.inf).min(axis=1))
