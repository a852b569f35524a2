"""Running means and variances of many cells, and their 95% intervals."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from ratesweep.tasks.protocol import Floats

Z95 = float(ndtri(0.975))
"""The half-width of a normal 95% interval, in standard errors."""


class Moments:
    """Moments are each row's count, mean and variance. Slabs are merged without cancellation."""

    def __init__(self, rows: int) -> None:
        self.count = np.zeros(rows, int)
        self.binary = np.ones(rows, bool)
        """Whether every value so far is 0 or 1."""
        self._mean = np.zeros(rows)
        self._squares = np.zeros(rows)
        """The sum of the squared deviations from the mean."""

    def add(self, rows: NDArray[np.intp], values: Floats) -> None:
        """Take in more values of these rows, as (row, trial). A NaN is no value."""
        present = ~np.isnan(values)
        values = np.where(present, values, 0.0)
        count = np.count_nonzero(present, axis=1)
        mean = values.sum(axis=1) / count.clip(1)
        if self.binary[rows].any():
            self.binary[rows] &= ((values == 0) | (values == 1)).all(axis=1)

        # The values become their deviations in place, since a slab is large.
        values -= mean[:, None]
        values *= present
        self._squares[rows] += np.einsum("ij,ij->i", values, values)

        # The gap between the old mean and that of the new values adds to the squares.
        new_share = count / (self.count[rows] + count).clip(1)
        gap = mean - self._mean[rows]
        self._squares[rows] += self.count[rows] * new_share * gap * gap
        self._mean[rows] += new_share * gap
        self.count[rows] += count

    @property
    def mean(self) -> Floats:
        """Return each row's mean, which is NaN if it has no value."""
        return np.where(self.count > 0, self._mean, np.nan)

    @property
    def variance(self) -> Floats:
        """Return each row's sample variance, which is NaN if it has fewer than two values."""
        return self._squares / np.where(self.count > 1, self.count - 1, np.nan)

    def columns(self, *, wilson: bool = True) -> dict[str, Floats]:
        """Return a summary's columns `mean`, `se`, `low` and `high`.

        The interval is Wilson's if every value in every row is 0 or 1, and otherwise Student's.
        A caller that knows of other values, in rows that are not here, turns `wilson` off.
        """
        mean = self.mean
        count = np.where(self.count > 0, self.count, np.nan)
        se = np.sqrt(self.variance / count)
        if wilson and self.binary.all():
            share = mean.clip(0, 1)
            low, high = _wilson_low(share, count), 1 - _wilson_low(1 - share, count)
        else:
            # Student's quantile is slow, and most rows have the same count.
            distinct, which = np.unique(self.count, return_inverse=True)
            half = stdtrit(distinct - 1, 0.975)[which] * se
            # A row of zeros gets no interval, as the other values may be rare and large.
            half[(mean == 0) & (se == 0)] = np.nan
            low, high = mean - half, mean + half
        return {"mean": mean, "se": se, "low": low, "high": high}


def _wilson_low(share: Floats, count: Floats) -> Floats:
    """Return the lower root of (share − p)² = z² p(1 − p)/count, in a form that is 0 at 0."""
    c = Z95**2 / count
    low: Floats = share**2 / (share + c / 2 + np.sqrt(c * share * (1 - share) + c * c / 4))
    return low


def steadied(relative: Floats, freedom: Floats, typical: Floats) -> tuple[Floats, Floats]:
    """Return squared coefficients of variation drawn towards a typical one, and their freedom.

    `relative` holds each cell's own, with `freedom` degrees of freedom. A positive metric with a
    large one is skewed: then its variance is known only roughly, and errs together with its mean.
    The constants are arbitrary, and the benchmark `coverage_of_intervals` checks the result.
    """
    skew = typical.clip(max=4)
    borrowed = 20 + 500 * skew  # the degrees of freedom that the typical one counts for
    steady = (freedom * relative + borrowed * typical) / (freedom + borrowed)
    real_freedom = np.maximum(freedom / (1 + 8 * skew), np.minimum(freedom, 2))
    return steady, real_freedom
