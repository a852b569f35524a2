"""Ratios and differences of two estimators' measures, on the draws that both completed.

An interval is built from the two measures' own intervals and their correlation. From Student's,
that is Fieller's for the ratio and the paired t for the difference. From Wilson's it stays right at
no errors. For an sd or an rms it would be too wide on skewed values, so those use the jackknife.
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
    pair = Pair(own, other, are_shares=are_shares)
    ratio, difference = pair.ratio(), pair.difference()
    ratios = np.where(is_baseline, 1.0, [ratio.value, ratio.low, ratio.high])
    differences = np.where(is_baseline, 0.0, list(difference.columns().values()))
    return dict(zip(COLUMNS, [own.done, *ratios, *differences], strict=True))


class Pair:
    """A pair is two estimates from the same trials."""

    def __init__(self, own: Estimate, other: Estimate, *, are_shares: bool = False) -> None:
        self._own, self._other, self._are_shares = own, other, are_shares
        self._decorrelation = estimates.decorrelation(own.influence, other.influence)
        self._for_intervals = self._decorrelation
        if are_shares:
            # Newcombe's continuity correction: a few shared errors prove no close correlation.
            corrected = self._decorrelation + 0.5 / ((own.done - 1) * own.done * own.se * other.se)
            self._for_intervals = np.fmax(self._decorrelation, corrected.clip(max=1))

    def difference(self) -> Estimate:
        """Return the first less the second."""
        own, other = self._own, self._other
        gap = own.value - other.value
        if own.left_out and other.left_out:
            return estimates.jackknifed(
                gap, own.left_out.map(np.subtract, other.left_out), own.done
            )
        se = _difference_error(own.se, other.se, self._decorrelation)
        down = _difference_error(own.value - own.low, other.high - other.value, self._for_intervals)
        up = _difference_error(own.high - own.value, other.value - other.low, self._for_intervals)
        return own._replace(value=gap, se=se, low=gap - down, high=gap + up)

    def ratio(self) -> Estimate:
        """Return the first over the second."""
        own, other = self._own, self._other
        value = own.value / other.value
        decorrelation = np.where(value < 0, 2 - self._decorrelation, self._decorrelation)
        se = _difference_error(own.se, abs(value) * other.se, decorrelation) / abs(other.value)
        low, high = self._ends_of_ratio()
        if own.left_out and other.left_out:
            logs = own.left_out.map(lambda top, bottom: np.log(top / bottom), other.left_out)
            log = estimates.jackknifed(np.log(value), logs, own.done)
            by_jackknife = [value * log.se, np.exp(log.low), np.exp(log.high)]
            # The log is infinite where one trial holds all of a spread.
            se, low, high = np.where(np.isfinite(log.se), by_jackknife, [se, low, high])
        return own._replace(value=value, se=se, low=low, high=high)

    def _ends_of_ratio(self) -> tuple[Floats, Floats]:
        sign = np.where(self._own.value * self._other.value < 0, -1, 1)
        top, bottom = _Size.of(self._own), _Size.of(self._other)
        low, high = _interval_of_ratio(top, bottom, sign * (1 - self._for_intervals))
        may_be_negative = bottom.value < bottom.down
        if not self._are_shares:
            may_be_negative |= bottom.value == 0
        is_open = np.isinf([top.down, top.up, bottom.down, bottom.up]).any(axis=0)
        low = np.where(may_be_negative | is_open, -math.inf, low)
        high = np.where(is_open, math.inf, high)
        return np.where(sign > 0, low, -high), np.where(sign > 0, high, -low)


def _difference_error(first: Floats, second: Floats, decorrelation: Floats) -> Floats:
    """Return the error of a difference, given those of its terms and 1 less their correlation."""
    error = np.sqrt((first - second) ** 2 + 2 * decorrelation * first * second)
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
