"""The curves of means against n that N* is read from, held so that many are fitted at once."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.protocol import Floats

type Mask = NDArray[np.bool_]

# Bounds the trust in a variance from few trials. The thin grids of the benchmark
# `coverage_of_intervals`, with 10 or 30 trials a point, check it.
_VARIANCE_MARGIN = 4


class MeanCurves(NamedTuple):
    """The points of some curves, each in rising n.

    The arrays are (curve, point) unless a function says otherwise. Short curves are padded with
    points that have no trials.
    """

    n: Floats
    mean: Floats
    variance: Floats
    """The variance of one trial."""
    done: Floats
    """The number of trials."""

    @property
    def present(self) -> Mask:
        """Which points are not padding."""
        return self.done > 0

    def take(self, index: Any) -> Self:
        """Return these curves with a NumPy index applied to every array."""
        return type(self)(*(field[index] for field in self))

    def masked(self, keep: Mask) -> Self:
        """Return these curves with the points outside `keep` turned into padding."""
        return self._replace(done=np.where(keep, self.done, 0.0))

    def packed(self, keep: Mask) -> Self:
        """Return the points in `keep`, moved to the front of arrays that are just wide enough."""
        width = keep.sum(axis=1).max()
        columns = np.argsort(~keep, axis=1, kind="stable")[:, :width]
        rows = np.arange(len(keep))[:, None]
        return self.masked(keep).take((rows, columns))

    def lacks_slope(self) -> Mask:
        """Return, for curves of 0/1 metrics, whether fewer than two means are between 0 and 1.

        The likeliest line through such a curve is vertical.
        """
        between = self.present & (self.mean > 0) & (self.mean < 1)
        return np.asarray(between.sum(axis=-1) < 2)


def with_margin(variance: Floats, freedom: Floats) -> Floats:
    """Return an estimated variance, raised so that normal quantiles can stand in for Student's."""
    return variance * (1 + _VARIANCE_MARGIN / freedom)
