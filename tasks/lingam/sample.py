"""A bivariate sample, its moments, and the two standardised regressions."""

import math
from dataclasses import dataclass

import numpy as np

from ratesweep.tasks.compiled import jit_sums
from ratesweep.tasks.protocol import Floats


@dataclass(frozen=True)
class Sample:
    """Points (x, y). `weights` is None when each point is one row."""

    x: Floats
    y: Floats
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.x)

    def rows(self, start: int, stop: int) -> "Sample":
        weights = None if self.weights is None else self.weights[start:stop]
        return Sample(self.x[start:stop], self.y[start:stop], weights)

    @property
    def total(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    def mean(self) -> tuple[float, float]:
        x, y, *_ = _sums(self.x, self.y, self.weights, 0.0, 0.0)
        return x / self.total, y / self.total

    def second_moments(self, centre: tuple[float, float] = (0.0, 0.0)) -> Floats:
        """The means of x², xy and y² about `centre`."""
        return np.divide(_sums(self.x, self.y, self.weights, *centre)[2:], self.total)


def regressions(moments: Floats) -> tuple[Floats, Floats]:
    """Equation 9.3: the maps from (x, y) to the standardised regressor and residual, both ways."""
    xx, xy, yy = moments.tolist()
    y_residual, x_residual = math.sqrt(yy - xy * xy / xx), math.sqrt(xx - xy * xy / yy)
    forward = [[1 / math.sqrt(xx), 0.0], [-xy / xx / y_residual, 1 / y_residual]]
    reverse = [[0.0, 1 / math.sqrt(yy)], [1 / x_residual, -xy / yy / x_residual]]
    return np.array(forward), np.array(reverse)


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
