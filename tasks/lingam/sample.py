"""A bivariate sample, its moments, and the two standardised regressions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.compiled import jit_sums
from ratesweep.tasks.protocol import Floats

COLLINEAR = 1e-10
"""The 1 − r² under which a residual is mostly rounding."""

_PIECE = 2**15  # points; small enough to stay in the cache


class Moments(NamedTuple):
    centre: tuple[float, float]
    second: Floats
    """The means of x², xy and y² about `centre`."""

    @property
    def correlation(self) -> float:
        xx, xy, yy = self.second.tolist()
        return float(xy / math.sqrt(xx) / math.sqrt(yy))

    @property
    def degenerate(self) -> bool:
        """Whether a column is constant or the two are collinear, so that there is no residual."""
        return not (self.second[[0, 2]].min() > 0 and 1 - self.correlation**2 > COLLINEAR)

    def regressions(self) -> tuple[Floats, Floats]:
        """Equation 9.3: the maps from (x, y) to the standardised regressor and residual."""
        r, scales = self.correlation, np.sqrt(self.second[[0, 2]])
        q = math.sqrt(1 - r * r)
        forward, reverse = np.array([[[1, 0], [-r / q, 1 / q]], [[0, 1], [1 / q, -r / q]]]) / scales
        return forward, reverse


@dataclass(frozen=True)
class Sample:
    """Points (x, y). `weights` counts the rows at each point, and is None when each is one row."""

    x: NDArray[Any]
    y: NDArray[Any]
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.x)

    @property
    def total(self) -> float:
        """The sample size, n."""
        return float(len(self) if self.weights is None else self.weights.sum())

    def part(self, start: int, stop: int) -> "Sample":
        weights = None if self.weights is None else self.weights[start:stop]
        return Sample(self.x[start:stop], self.y[start:stop], weights)

    def pieces(self) -> Iterator[tuple[Floats, Floats, Floats | None]]:
        """For the compiled loops: contiguous float64, without ever converting the whole sample."""
        for start in range(0, len(self), _PIECE):
            piece = self.part(start, start + _PIECE)
            yield _plain(piece.x), _plain(piece.y), piece.weights

    def moments(self) -> Moments:
        """About the mean, in one pass that values near 1e10 do not spoil."""
        # Any typical point is near enough to the mean that nothing cancels.
        typical = 0 if self.weights is None else self.weights.argmax()
        near = float(self.x[typical]), float(self.y[typical])
        x, y, xx, xy, yy = self._means(near)
        return Moments((near[0] + x, near[1] + y), np.array([xx - x * x, xy - x * y, yy - y * y]))

    def second_moments(self) -> Floats:
        """The means of x², xy and y²."""
        return np.array(self._means((0.0, 0.0))[2:])

    def _means(self, centre: tuple[float, float]) -> list[float]:
        sums, total = [_sums(*piece, *centre) for piece in self.pieces()], self.total
        return [sum(column) / total for column in zip(*sums, strict=True)]


def _plain(values: NDArray[Any]) -> Floats:
    plain = np.ascontiguousarray(values, float).view()
    plain.flags.writeable = False  # Numba would compile each loop again for writeable arrays
    return plain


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
