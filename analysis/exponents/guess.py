"""The curves around which the model is made linear, and where to start them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.exponents.curves import Curves
from ratesweep.tasks.protocol import Floats

# These only choose where the iteration starts. Their values are arbitrary.
_EXPONENTS = -np.geomspace(0.1, 4, 20)  # tried above a floor, which only a curve along n has
_LEEWAY = 0.02  # for corrections, so that one precise point does not decide the start
_LEAST_FALL = 0.01  # the least decaying part, as a share of a curve's mean


class _PowerFit(NamedTuple):
    """A power fit is the weighted fit of one given power of x, above a floor for each curve."""

    misfit: float
    decay: Floats
    floors: Floats


@dataclass(frozen=True)
class Guess:
    """A guess splits each curve's values into a decaying part and a floor."""

    log_decay: Floats
    """(curve, point): the log of the part that is not the floor."""
    floor: Floats
    """(curve, 1): the floor, or 0."""

    @classmethod
    def first(cls, curves: Curves, floor: bool) -> Self:
        """Return the readings themselves, or with floors the best of a few powers above them."""
        if not floor:
            return cls(curves.readings.log_value, np.zeros((len(curves), 1)))
        unit, log_x = curves.least_value, curves.log_x[..., 0]
        value = np.exp(curves.readings.log_value) / unit
        weight = 1 / (curves.readings.steady_variance + _LEEWAY**2) / value**2
        total = weight.sum(axis=1, keepdims=True)

        def average(values: Floats) -> Floats:
            return np.asarray((weight * values).sum(axis=1, keepdims=True) / total)

        def fitted(exponent: float) -> _PowerFit:
            power = np.exp(exponent * (log_x - log_x.min(axis=1, keepdims=True)))
            centred = power - average(power)
            size = average(centred * value) / average(centred**2)
            decay = power * size.clip(_LEAST_FALL * average(value))
            floors = average(value - decay)
            misfit = float((weight * (value - decay - floors) ** 2).sum())
            return _PowerFit(misfit, decay, floors)

        best = min(map(fitted, _EXPONENTS), key=lambda fit: fit.misfit)
        return cls(np.log(unit * best.decay), unit * best.floors.clip(0))

    def take(self, curves: NDArray[np.intp]) -> Self:
        return type(self)(self.log_decay[curves], self.floor[curves])

    @cached_property
    def value(self) -> Floats:
        return np.exp(self.log_decay) + self.floor
