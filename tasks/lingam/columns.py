"""These checks turn people's arrays into columns that the rules can take, or say what is wrong."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ratesweep.tasks.errors import InputError
from ratesweep.tasks.lingam.sample import Sample, SampleMoments

# Variances must lie between these, which leave room for sums within a double's range. Arbitrary.
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-280, 1e280


def as_column(name: str, values: ArrayLike) -> NDArray[Any]:
    """Return `values` as a flat array of real numbers, without a copy where that is possible."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Drop those rows from both columns.")
    try:
        column = np.asarray(values)
        if column.dtype.kind == "O":
            column = column.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers, with none missing: {error}.") from error
    if column.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {column.dtype}.")
    if column.ndim != 1 and column.shape[1:] != (1,):
        raise InputError(f"{name} must be one column, not an array of shape {column.shape}.")
    return column.reshape(-1)


def shift_large_integers(column: NDArray[Any]) -> NDArray[Any]:
    """Shift integers that a double would round, such as timestamps in nanoseconds, towards 0."""
    if column.dtype.kind in "iu" and len(column) > 0 and abs(int(column[0])) > 2**52:
        # A difference that overflows a signed integer is still right when read as unsigned.
        return np.asarray(column - column.min()).view(np.uint64)
    return column


def checked_moments(data: Sample, fewest_rows: int) -> SampleMoments:
    """Return the moments of two columns, and refuse a pair in which no direction can be sought."""
    if len(data.x) != len(data.y):
        raise InputError(
            f"x has {len(data.x):,} rows and y has {len(data.y):,}: the lengths differ."
        )
    if len(data) < fewest_rows:
        raise InputError(
            f"Too few rows: there are {len(data)}, and this method needs {fewest_rows}."
        )
    moments = data.moments()
    _check_variance("x", data.x, moments.xx)
    _check_variance("y", data.y, moments.yy)
    x_mean, y_mean = moments.centre
    rounding = _rounding(data.x, x_mean, moments.xx) + _rounding(data.y, y_mean, moments.yy)
    if moments.degenerate or 1 - moments.correlation**2 < rounding:
        raise InputError("x and y are collinear, up to rounding: neither leaves a residual.")
    return moments


def _check_variance(name: str, column: NDArray[Any], variance: float) -> None:
    """Refuse a column whose variance is out of range, and only then search it for the cause."""
    if _LEAST_VARIANCE < variance < _MOST_VARIANCE:
        return
    is_finite = np.isfinite(column)
    if not is_finite.all():
        raise InputError(f"{name} has NaN or infinity, first in row {is_finite.argmin()}.")
    if column.min() == column.max():
        raise InputError(f"{name} is constant.")
    raise InputError(f"The spread of {name} is outside 1e-140 to 1e140. Rescale it.")


def _rounding(column: NDArray[Any], mean: float, variance: float) -> float:
    """Return the share of a column's variance that the rounding of its values could make up."""
    dtype = column.dtype if column.dtype.kind == "f" else float
    precision = float(np.finfo(dtype).eps)
    return precision**2 * (1 + (mean / math.sqrt(variance)) ** 2)
