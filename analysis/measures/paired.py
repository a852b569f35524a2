"""Ratios of two estimators' means, on the draws that both completed."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ratesweep.analysis.measures.moments import Moments
from ratesweep.analysis.measures.slabs import RequestedCells
from ratesweep.tasks.errors import unknown
from ratesweep.tasks.protocol import Floats


def paired_ratios(
    results: xr.Dataset, metrics: Sequence[str], baseline: str
) -> dict[str, NDArray[Any]]:
    """Return the columns that a baseline adds to the table of `summarize`."""
    labels = results["estimator"].values.ravel().tolist()
    if baseline not in labels:
        raise unknown("baseline", baseline, labels)
    cells = RequestedCells(results)
    is_baseline = (cells.table()["estimator"] == baseline).to_numpy()
    pairs = {metric: _PairedMoments(len(is_baseline)) for metric in metrics}
    for slab in cells.slabs(metrics):
        of_baseline = cells.beside(slab, labels.index(baseline))
        for metric, pair in pairs.items():
            pair.add(slab.rows, slab.values[metric], of_baseline.values[metric])

    # These are (cell, metric), which is the order of the summary's rows.
    counts = np.stack([pair.top.count for pair in pairs.values()], axis=-1)
    with np.errstate(all="ignore"):
        ratio, low, high = np.stack([pair.ratio() for pair in pairs.values()], axis=-1)
    for values in (ratio, low, high):
        values[is_baseline] = 1.0
    return {
        "paired": counts.ravel(),
        "paired_ratio": ratio.ravel(),
        "paired_low": low.ravel(),
        "paired_high": high.ravel(),
    }


class _PairedMoments:
    """Paired moments are those of a ratio's top and bottom, over the trials that both completed."""

    def __init__(self, rows: int) -> None:
        self.top = Moments(rows)
        self.bottom = Moments(rows)
        self.difference = Moments(rows)

    def add(self, rows: NDArray[np.intp], top: Floats, bottom: Floats) -> None:
        """Take in values of (row, trial), which are NaN where a trial is not done."""
        difference = top - bottom
        both_done = np.isfinite(difference)
        self.top.add(rows, np.where(both_done, top, np.nan))
        self.bottom.add(rows, np.where(both_done, bottom, np.nan))
        self.difference.add(rows, difference)

    def ratio(self) -> Floats:
        """Return the ratio of the means and the two ends of its interval, along a first index.

        The interval is built from each mean's own and their correlation. From two Student
        intervals that is Fieller's. From Wilson's it stays right at no errors.
        """
        sign = np.where(self.top.mean * self.bottom.mean < 0, -1, 1)
        top, bottom = _Size.of(self.top), _Size.of(self.bottom)
        low, high = _interval_of_ratio(top, bottom, sign * self._correlation())
        may_be_negative = bottom.value < bottom.down
        if not self.bottom.binary.all():
            may_be_negative |= bottom.value == 0
        low = np.where(may_be_negative, -math.inf, low)
        ratio = sign * top.value / bottom.value
        return np.array([ratio, np.where(sign > 0, low, -high), np.where(sign > 0, high, -low)])

    def _correlation(self) -> Floats:
        top, bottom = self.top, self.bottom
        covariance = (top.variance + bottom.variance - self.difference.variance) / 2
        if top.binary.all() and bottom.binary.all():
            # Newcombe's continuity correction: a few shared errors prove no close correlation.
            covariance = np.minimum(covariance, (covariance - 0.5 / (top.count - 1)).clip(0))
        correlation = covariance / np.sqrt(top.variance * bottom.variance)
        return np.nan_to_num(correlation, posinf=0).clip(-1, 1)


class _Size(NamedTuple):
    """A size is a mean's absolute value, and how far its interval reaches down and up."""

    value: Floats
    down: Floats
    up: Floats

    @classmethod
    def of(cls, moments: Moments) -> Self:
        columns = moments.columns()
        mean = columns["mean"]
        return cls(abs(mean), mean - columns["low"], columns["high"] - mean)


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
