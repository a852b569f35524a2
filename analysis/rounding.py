"""How far two runs of one trial may differ by rounding alone."""

import math
from collections.abc import Sequence

import numpy as np

# These bound what passes for rounding. Each is an order of magnitude, and otherwise arbitrary.
_SHARE_OF_SPREAD = 1e-3  # a shift of this size in every trial is the error of a million trials
_SHARE_OF_SIZE = 1e-12  # rounding in double precision, after a long computation


def tolerance(values: Sequence[float], size: float = 0.0) -> float:
    """Return how far rounding may move a quantity that takes these values over a cell's trials.

    `size` is its usual size in other cells, since here it may be nothing but rounding.
    """
    values = [value for value in values if not math.isnan(value)] or [0.0]  # NaN is missing
    middle = float(np.median(values))
    deviation = float(np.median(np.abs(np.subtract(values, middle))))
    # With a single value, there is room for rounding in single precision.
    spread = deviation or _SHARE_OF_SPREAD * abs(middle)
    return _SHARE_OF_SPREAD * spread + _SHARE_OF_SIZE * max(abs(middle), size)
