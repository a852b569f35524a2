"""Running means and variances of many cells, and their 95% intervals."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from ratesweep.tasks.protocol import Floats

Z95 = float(ndtri(0.975))


class Moments:
    """Counts, means and squared deviations, merged slab by slab without cancellation."""

    def __init__(self, rows: int) -> None:
        self.count = np.zeros(rows, int)
        self.binary = np.ones(rows, bool)
        self._mean, self._squares = np.zeros(rows), np.zeros(rows)

    def add(self, rows: NDArray[np.intp], values: Floats) -> None:
        """`values` is (row, trial), and NaN where there is none."""
        present = ~np.isnan(values)
        values = np.where(present, values, 0.0)
        count = np.count_nonzero(present, axis=1)
        mean = values.sum(axis=1) / count.clip(1)
        if self.binary[rows].any():
            self.binary[rows] &= ((values == 0) | (values == 1)).all(axis=1)
        values -= mean[:, None]
        values *= present
        share, shift = count / (self.count[rows] + count).clip(1), mean - self._mean[rows]
        self._squares[rows] += np.einsum("ij,ij->i", values, values)
        self._squares[rows] += self.count[rows] * share * shift * shift
        self._mean[rows] += share * shift
        self.count[rows] += count

    @property
    def mean(self) -> Floats:
        return np.where(self.count > 0, self._mean, np.nan)

    @property
    def variance(self) -> Floats:
        return self._squares / np.where(self.count > 1, self.count - 1, np.nan)

    def columns(self) -> dict[str, Floats]:
        """The interval is Wilson's if every value in every row is 0 or 1, and otherwise Student's.

        Student's says nothing of a row of zeros, as the other values may be rare and large.
        """
        mean, count = self.mean, np.where(self.count > 0, self.count, np.nan)
        se = np.sqrt(self.variance / count)
        distinct, which = np.unique(self.count, return_inverse=True)
        half = stdtrit(distinct - 1, 0.975)[which] * se
        half[(mean == 0) & (se == 0)] = np.nan
        binary = self.binary.all()
        return {
            "mean": mean,
            "se": se,
            "low": _wilson_low(mean.clip(0, 1), count) if binary else mean - half,
            "high": 1 - _wilson_low(1 - mean.clip(0, 1), count) if binary else mean + half,
        }


def _wilson_low(share: Floats, count: Floats) -> Floats:
    """The lower root of (share − p)² = z² p(1 − p)/count, in the form that is exactly 0 at 0."""
    c = Z95**2 / count
    low: Floats = share**2 / (share + c / 2 + np.sqrt(c * share * (1 - share) + c * c / 4))
    return low


def steadied(relative: Floats, freedom: Floats, typical: Floats) -> tuple[Floats, Floats]:
    """Squared coefficients of variation, drawn towards a typical one, and their real freedom.

    A positive metric with a large one is skewed: then its variance is known only roughly, and errs
    together with its mean. The constants are arbitrary, and checked by the coverage tests.
    """
    borrowed = 20 + 500 * typical.clip(max=4)
    smooth = (freedom * relative + borrowed * typical) / (freedom + borrowed)
    return smooth, np.maximum(freedom / (1 + 8 * typical.clip(max=4)), np.minimum(freedom, 2))
