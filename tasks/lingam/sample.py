"""This module has a bivariate sample, its moments, and the two standardised regressions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.compiled import jit_sums
from ratesweep.tasks.protocol import Floats

_COLLINEAR = 1e-10  # the 1 − r² under which a residual is taken for rounding; arbitrary

# A piece has at most this many points, so that it stays in the cache. The size is arbitrary, but
# it sets the order of the sums, and so their last digits.
_PIECE = 2**15


class SampleMoments(NamedTuple):
    """These are the means of x², xy and y², with x and y measured from `centre`."""

    centre: tuple[float, float]
    xx: float
    xy: float
    yy: float

    @property
    def correlation(self) -> float:
        """Return r, the correlation of x and y."""
        return self.xy / math.sqrt(self.xx) / math.sqrt(self.yy)

    @property
    def degenerate(self) -> bool:
        """Say whether there is no residual, as a column is constant or the two are collinear."""
        return not (self.xx > 0 and self.yy > 0 and 1 - self.correlation**2 > _COLLINEAR)

    def swapped(self) -> SampleMoments:
        """Return the moments of the sample (y, x)."""
        x_centre, y_centre = self.centre
        return SampleMoments((y_centre, x_centre), xx=self.yy, xy=self.xy, yy=self.xx)

    def forward_transform(self) -> Floats:
        """Return the matrix from centred (x, y) to x and the residual of y, both standardised.

        This and `reverse_transform` are Equation 9.3.
        """
        r = self.correlation
        q = math.sqrt(1 - r * r)
        return self._in_units([[1, 0], [-r / q, 1 / q]])

    def reverse_transform(self) -> Floats:
        """Return the matrix from centred (x, y) to y and the residual of x, both standardised."""
        r = self.correlation
        q = math.sqrt(1 - r * r)
        return self._in_units([[0, 1], [1 / q, -r / q]])

    def _in_units(self, matrix: list[list[float]]) -> Floats:
        """Adapt a matrix for standardised columns to the columns as they are."""
        adapted: Floats = np.array(matrix) / np.sqrt([self.xx, self.yy])
        return adapted


@dataclass(frozen=True)
class Sample:
    """A sample is a set of points (x, y), each of which stands for some number of rows."""

    x: NDArray[Any]
    y: NDArray[Any]
    weights: Floats | None = None
    """The number of rows at each point, or None if each point is one row."""

    def __len__(self) -> int:
        return len(self.x)

    @property
    def total(self) -> float:
        """Return n, the number of rows."""
        return float(len(self) if self.weights is None else self.weights.sum())

    def swapped(self) -> Sample:
        """Return the sample (y, x)."""
        return Sample(self.y, self.x, self.weights)

    def part(self, start: int, stop: int) -> Sample:
        """Return a slice of the points."""
        weights = None if self.weights is None else self.weights[start:stop]
        return Sample(self.x[start:stop], self.y[start:stop], weights)

    def pieces(self) -> Iterator[Sample]:
        """Yield the points in the form that compiled loops take, without converting all at once."""
        for start in range(0, len(self), _PIECE):
            piece = slice(start, start + _PIECE)
            weights = None if self.weights is None else self.weights[piece]
            yield Sample(_for_numba(self.x[piece]), _for_numba(self.y[piece]), weights)

    def moments(self) -> SampleMoments:
        """Return the moments about the mean, from one pass that values near 1e10 do not spoil."""
        # Any typical point is near enough to the mean that nothing cancels.
        typical = 0 if self.weights is None else self.weights.argmax()
        x_near, y_near = float(self.x[typical]), float(self.y[typical])
        x, y, xx, xy, yy = self._means(x_near, y_near)
        return SampleMoments((x_near + x, y_near + y), xx - x * x, xy - x * y, yy - y * y)

    def moments_about_zero(self) -> SampleMoments:
        """Return the moments of a sample that is taken as centred already."""
        _, _, xx, xy, yy = self._means(0.0, 0.0)
        return SampleMoments((0.0, 0.0), xx, xy, yy)

    def _means(self, x_centre: float, y_centre: float) -> list[float]:
        """Return the means of x, y, x², xy and y², measured from a centre."""
        by_piece = [
            _sums(piece.x, piece.y, piece.weights, x_centre, y_centre) for piece in self.pieces()
        ]
        total = self.total
        return [sum(sums) / total for sums in zip(*by_piece, strict=True)]


def _for_numba(values: NDArray[Any]) -> Floats:
    """Return contiguous, read-only float64. Numba would compile a loop again for any other kind."""
    converted = np.ascontiguousarray(values, float).view()
    converted.flags.writeable = False
    return converted


@jit_sums
def _sums(
    x: Floats, y: Floats, weights: Floats | None, x_centre: float, y_centre: float
) -> tuple[float, float, float, float, float]:
    sx = sy = xx = xy = yy = 0.0
    for i in range(len(x)):
        weight = 1.0 if weights is None else weights[i]
        u, v = x[i] - x_centre, y[i] - y_centre
        sx += weight * u
        sy += weight * v
        xx += weight * u * u
        xy += weight * u * v
        yy += weight * v * v
    return sx, sy, xx, xy, yy
