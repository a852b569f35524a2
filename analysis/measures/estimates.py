"""A sample's mean, sd, rms and quantiles, each with its Monte Carlo error and 95% interval."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrik, stdtrit

from ratesweep.analysis.measures.moments import Z95
from ratesweep.analysis.measures.ranks import at_ranks
from ratesweep.analysis.measures.samples import Sample
from ratesweep.tasks.protocol import Floats


class Estimate(NamedTuple):
    """An estimate is a measure's value in each row of a sample."""

    value: Floats
    se: Floats
    low: Floats
    high: Floats
    done: NDArray[np.int64]
    """How many trials it rests on."""
    influence: Sample
    """How each trial moves the value, up to a shift and a positive factor in each row."""

    def columns(self) -> dict[str, Floats]:
        return {"value": self.value, "se": self.se, "low": self.low, "high": self.high}


def mean(sample: Sample, *, binary: bool) -> Estimate:
    """Return the mean, as `summarize` does. `binary` says that no cell has more than 0 and 1."""
    moments = sample.moments()
    value, se, low, high = moments.columns(wilson=binary).values()
    if not np.isfinite(value[moments.count > 0]).all():
        # An infinite value makes the running mean NaN, or not, depending on where it comes.
        value = np.where(np.isfinite(value), value, sample.total() / moments.count)
    return Estimate(value, se, low, high, moments.count, sample)


def mean_square(sample: Sample, *, binary: bool) -> Estimate:
    """Return the mean of the squares. These are skewed, and the interval allows for that."""
    squares = mean(sample.map(np.square), binary=binary)
    if binary:
        return squares
    low, high = _skewed_interval(squares.value, squares.se, squares)
    return squares._replace(low=low, high=high)


def rms(sample: Sample, *, binary: bool) -> Estimate:
    """Return the root of the mean square."""
    return root(mean_square(sample, binary=binary))


def sd(sample: Sample, *, binary: bool) -> Estimate:
    """Return the sample standard deviation. Its error does not assume that values are Gaussian."""
    centre = mean(sample, binary=binary)
    squares = mean(sample.map(lambda values: (values - centre.value[:, None]) ** 2), binary=False)
    n = np.where(centre.done > 1, centre.done, np.nan)
    variance = squares.value * n / (n - 1)
    # Var(s²) = (μ₄ − σ⁴)/n + 2σ⁴/(n(n − 1)).
    se = np.sqrt((squares.se * n / (n - 1)) ** 2 + 2 * variance**2 / (n * (n - 1)))
    if binary:
        # The variance is p(1 − p), which is greatest at a half.
        at_ends = [share * (1 - share) for share in (centre.low, centre.high)]
        nearest = np.clip(0.5, centre.low, centre.high)
        low, high = np.minimum(*at_ends), np.maximum(nearest * (1 - nearest), variance)
    else:
        low, high = _skewed_interval(variance, se, squares)
    return root(Estimate(variance, se, low, high, centre.done, squares.influence))


def root(square: Estimate) -> Estimate:
    """Return the square root of an estimate, with its error by the delta method."""
    value, low, high = np.sqrt([square.value, square.low.clip(0), square.high])
    se = np.where(square.se == 0, 0.0, square.se / (2 * value))
    return square._replace(value=value, se=se, low=low, high=high)


def _skewed_interval(value: Floats, se: Floats, squares: Estimate) -> tuple[Floats, Floats]:
    half = stdtrit(squares.done - 1, 0.975) * se / value
    return value * np.exp(-half), value * np.exp(half)


def quantile(sample: Sample, share: float) -> Estimate:
    """Return the quantile that NumPy and R give by default, with an interval from its neighbours.

    How many values lie below the true quantile is binomial, whatever their law. So the interval
    runs between two order statistics, and is open on a side that has too few trials.
    """
    done = sample.map(lambda values: 1.0 * ~np.isnan(values)).total().astype(np.int64)
    last = (done - 1).clip(0)
    distinct, which = np.unique(done.clip(1), return_inverse=True)
    ends = [np.nan_to_num(bdtrik(tail, distinct, share))[which] for tail in (0.025, 0.975)]
    # The error is that of the count below, times the spacing of the values around the quantile.
    middle, rank_error = share * last, np.sqrt(done * share * (1 - share))
    around = [middle - _SPACING_REACH * rank_error, middle + _SPACING_REACH * rank_error]
    ranks = np.clip([middle, *ends, *around], 0, last)
    value, low, high, before, after = np.where(done > 0, at_ranks(sample, ranks.T).T, np.nan)
    se = rank_error * (after - before) / (ranks[-1] - ranks[-2])
    low = np.where((done > 0) & ((1 - share) ** done > 0.025), -np.inf, np.minimum(low, value))
    high = np.where((done > 0) & (share**done > 0.025), np.inf, np.maximum(high, value))
    influence = sample.map(lambda values: np.sign(values - value[:, None]))
    return Estimate(value, se, low, high, done, influence)


_SPACING_REACH = Z95


def correlation(first: Estimate, second: Estimate) -> Floats:
    """Return, for each row, how two estimates from the same trials are correlated."""
    one, other = standardized(first.influence), standardized(second.influence)
    return one.map(np.multiply, other).total().clip(-1, 1)


def standardized(sample: Sample) -> Sample:
    """Return each row centred, and scaled so that its squares sum to 1. A constant one is NaN."""
    moments = sample.moments()
    length = np.sqrt(moments.variance * (moments.count - 1))
    scale = np.where(length > 0, 1 / length, np.nan)
    return sample.map(lambda values: (values - moments.mean[:, None]) * scale[:, None])
