"""Ratios of two estimators' means, on the draws that both completed."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from ratesweep.analysis.measures.moments import Moments
from ratesweep.analysis.measures.slabs import Cells
from ratesweep.tasks.errors import unknown
from ratesweep.tasks.protocol import Floats


def paired_ratios(
    results: xr.Dataset, metrics: Sequence[str], baseline: str
) -> dict[str, NDArray[Any]]:
    """Columns for the rows of `summarize`."""
    labels = results["estimator"].values.ravel().tolist()
    if baseline not in labels:
        raise unknown("baseline", baseline, labels)
    cells = Cells(results)
    is_baseline = (cells.table()["estimator"] == baseline).to_numpy()
    moments = {metric: [Moments(len(is_baseline)) for _ in range(3)] for metric in metrics}
    for slab in cells.slabs(metrics):
        other = cells.beside(slab, labels.index(baseline))
        for metric, (own, theirs, difference) in moments.items():
            gap = slab.values[metric] - other.values[metric]  # NaN unless both are done
            own.add(slab.rows, slab.values[metric] + 0 * gap)
            theirs.add(slab.rows, other.values[metric] + 0 * gap)
            difference.add(slab.rows, gap)
    with np.errstate(all="ignore"):
        ratio, low, high = np.stack([_ratio(*three) for three in moments.values()], axis=-1)
    for values in (ratio, low, high):
        values[is_baseline] = 1.0
    return {
        "paired": np.stack([three[0].count for three in moments.values()], axis=-1).ravel(),
        "paired_ratio": ratio.ravel(),
        "paired_low": low.ravel(),
        "paired_high": high.ravel(),
    }


def _ratio(top: Moments, bottom: Moments, difference: Moments) -> Floats:
    """The ratio, and an interval built from each mean's own and their correlation.

    From two Student intervals that is Fieller's. From Wilson's it stays right at no errors.
    """
    covariance = (top.variance + bottom.variance - difference.variance) / 2
    # Newcombe's continuity correction: a few shared errors prove no close correlation.
    corrected = np.minimum(covariance, (covariance - 0.5 / (top.count - 1)).clip(0))
    covariance = corrected if top.binary.all() and bottom.binary.all() else covariance
    correlation = np.nan_to_num(covariance / np.sqrt(top.variance * bottom.variance), posinf=0)
    sign = np.where(top.mean * bottom.mean < 0, -1, 1)
    correlation = sign * correlation.clip(-1, 1)
    (a, a_down, a_up), (b, b_down, b_up) = _sizes(top), _sizes(bottom)

    def terms(a_error: Floats, b_error: Floats) -> tuple[Floats, Floats, Floats]:
        """Of (a − r·b)² = a_error² + r²·b_error² − 2r·correlation·a_error·b_error."""
        first, last = a**2 - a_error**2, b**2 - b_error**2
        middle = a * b - correlation * a_error * b_error
        return first, middle + np.sqrt((middle**2 - first * last).clip(0)), last

    first, root, _ = terms(a_down, b_up)
    low = np.where(first == 0, 0, first / root)
    _, root, last = terms(a_up, b_down)
    high = np.where(last <= 0, math.inf, root / last)
    low = np.where((b < b_down) | ((b == 0) & ~bottom.binary.all()), -math.inf, low)
    return np.array([sign * a / b, np.where(sign > 0, low, -high), np.where(sign > 0, high, -low)])


def _sizes(moments: Moments) -> tuple[Floats, Floats, Floats]:
    """The mean's size, and how far its interval reaches down and up."""
    columns = moments.columns()
    mean = columns["mean"]
    return abs(mean), mean - columns["low"], columns["high"] - mean
