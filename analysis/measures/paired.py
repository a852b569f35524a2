"""Ratios and differences of two estimators' measures, on the draws that both completed.

Each interval is built from the two measures' own intervals and their correlation. From Student's,
that is Fieller's for the ratio and the paired t for the difference. From Wilson's it stays right at
no errors.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ratesweep.analysis.measures import estimates
from ratesweep.analysis.measures.estimates import Estimate
from ratesweep.analysis.measures.samples import Batch, Sample
from ratesweep.tasks.errors import unknown
from ratesweep.tasks.protocol import Floats

RATIO = ("paired_ratio", "paired_low", "paired_high")
DIFFERENCE = tuple(f"paired_difference{end}" for end in ("", "_se", "_low", "_high"))
COLUMNS = ("paired", *RATIO, *DIFFERENCE)
"""The columns that a baseline adds to a table."""


class Baseline(NamedTuple):
    """The baseline is the estimator with which each is compared."""

    label: str
    position: int
    """Where it lies among the Dataset's estimators."""

    @classmethod
    def among(cls, results: xr.Dataset, label: str) -> Self:
        labels = results["estimator"].values.ravel().tolist()
        if label not in labels:
            raise unknown("baseline", label, labels)
        return cls(label, labels.index(label))

    def rows_in(self, batch: Batch) -> NDArray[np.bool_]:
        """Return which rows of a batch are the baseline's own."""
        return (batch.table["estimator"] == self.label).to_numpy()


def compared(
    estimate: Callable[[Sample], Estimate],
    sample: Sample,
    of_baseline: Sample,
    *,
    is_baseline: NDArray[np.bool_],
    are_shares: bool,
) -> dict[str, NDArray[Any]]:
    """Return the `COLUMNS` of one measure. `are_shares` says that it is a mean of 0s and 1s."""
    own, other = estimate(sample.beside(of_baseline)), estimate(of_baseline.beside(sample))
    correlation = estimates.correlation(own, other)
    se = _difference_error(own.se, other.se, correlation)
    if are_shares:
        # Newcombe's continuity correction: a few shared errors prove no close correlation.
        correction = 0.5 / ((own.done - 1) * own.done * own.se * other.se)
        correlation = np.fmin(correlation, (correlation - correction).clip(0))
    gap = own.value - other.value
    down = _difference_error(own.value - own.low, other.high - other.value, correlation)
    up = _difference_error(own.high - own.value, other.value - other.low, correlation)
    ratios = np.where(is_baseline, 1.0, ratio(own, other, correlation, are_shares=are_shares))
    differences = np.where(is_baseline, 0.0, [gap, se, gap - down, gap + up])
    return dict(zip(COLUMNS, [own.done, *ratios, *differences], strict=True))


def ratio(own: Estimate, other: Estimate, correlation: Floats, *, are_shares: bool) -> Floats:
    """Return the ratio of two estimates and the two ends of its interval, along a first index."""
    sign = np.where(own.value * other.value < 0, -1, 1)
    top, bottom = _Size.of(own), _Size.of(other)
    low, high = _interval_of_ratio(top, bottom, sign * correlation)
    may_be_negative = bottom.value < bottom.down
    if not are_shares:
        may_be_negative |= bottom.value == 0
    is_open = np.isinf([top.down, top.up, bottom.down, bottom.up]).any(axis=0)
    low = np.where(may_be_negative | is_open, -math.inf, low)
    high = np.where(is_open, math.inf, high)
    value = sign * top.value / bottom.value
    return np.array([value, np.where(sign > 0, low, -high), np.where(sign > 0, high, -low)])


def _difference_error(first: Floats, second: Floats, correlation: Floats) -> Floats:
    """Return the error of a difference, given those of its two terms."""
    error = np.sqrt((first - second) ** 2 + 2 * (1 - correlation) * first * second)
    return np.where(np.isinf(first + second), math.inf, error)


class _Size(NamedTuple):
    """A size is an estimate's absolute value, and how far its interval reaches down and up."""

    value: Floats
    down: Floats
    up: Floats

    @classmethod
    def of(cls, estimate: Estimate) -> Self:
        arms = [estimate.value - estimate.low, estimate.high - estimate.value]
        return cls(abs(estimate.value), *np.where(estimate.value < 0, arms[::-1], arms))


def _interval_of_ratio(top: _Size, bottom: _Size, correlation: Floats) -> tuple[Floats, Floats]:
    """Return the least and the greatest ratio r that two sizes a ± da and b ± db allow.

    Each solves (a − r·b)² = da² + r²·db² − 2r·correlation·da·db, with the arms da and db that move
    the ratio its way. In powers of r, that is constant − 2·linear·r + square·r² = 0.
    """
    a, b = top.value, bottom.value

    def coefficients(da: Floats, db: Floats) -> tuple[Floats, Floats, Floats]:
        return a**2 - da**2, a * b - correlation * da * db, b**2 - db**2

    constant, linear, square = coefficients(top.down, bottom.up)
    root = np.sqrt((linear**2 - constant * square).clip(0))
    low = np.where(constant == 0, 0, constant / (linear + root))

    constant, linear, square = coefficients(top.up, bottom.down)
    root = np.sqrt((linear**2 - constant * square).clip(0))
    high = np.where(square <= 0, math.inf, (linear + root) / square)
    return low, high
