"""A sample's mean, sd, rms and quantiles, each with its Monte Carlo error and 95% interval."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrik, stdtrit

from ratesweep.analysis.measures.ranks import at_ranks
from ratesweep.analysis.measures.samples import Sample
from ratesweep.tasks.protocol import Floats

# How far towards the sample's end the spacing around a quantile is read. Further is steadier, but
# too wide in a tail. The benchmark `measures` checks the result.
_SHARE_OF_TAIL = 1 / 4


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
    left_out: Sample | None = None
    """The value with each trial left out, if comparisons of it are to use the jackknife."""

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
    low, high = _skewed_interval(squares.value, squares.se, squares.influence, squares.done)
    # Where a mean has no interval, as in a row of zeros, this has none either.
    low, high = np.where(np.isnan(squares.low), np.nan, [low.clip(0), high])
    return squares._replace(low=low, high=high)


def rms(sample: Sample, *, binary: bool) -> Estimate:
    """Return the root of the mean square."""
    squares = mean_square(sample, binary=binary)
    return _root(squares, 1 / (squares.done - 1), binary=binary)


def sd(sample: Sample, *, binary: bool) -> Estimate:
    """Return the sample standard deviation. Its error does not assume that values are Gaussian."""
    centre = mean(sample, binary=binary)
    n = np.where(centre.done > 1, centre.done, np.nan)
    scale = np.sqrt(n / (n - 1))[:, None]
    deviations = sample.map(lambda values: (values - centre.value[:, None]) * scale)
    variance = mean_square(deviations, binary=False)._replace(done=centre.done)
    if binary:
        # The variance is p(1 − p), which is greatest at a half.
        at_ends = [share * (1 - share) for share in (centre.low, centre.high)]
        nearest = np.clip(0.5, centre.low, centre.high)
        high = np.maximum(nearest * (1 - nearest), variance.value)
        variance = variance._replace(low=np.minimum(*at_ends), high=high)
    # Two values are equally far from their mean, which says nothing of how that distance varies.
    low, high = np.where(n > 2, [variance.low, variance.high], np.nan)
    step = np.where(n > 2, 1 / (n - 2), np.nan)
    return _root(variance._replace(low=low, high=high), step, binary=binary)


def _root(square: Estimate, step: Floats, *, binary: bool) -> Estimate:
    """Return the root of a mean of squares, with the jackknife's error.

    The delta method's is too small under heavy tails. Leaving out a trial moves the mean by `step`
    times that trial's distance from it.
    """
    centre = square.value[:, None]
    left_out = square.influence.map(
        lambda squares: np.sqrt((centre + (centre - squares) * step[:, None]).clip(0))
    )
    value, low, high = np.sqrt([square.value, square.low, square.high])
    root = square._replace(value=value, se=_jackknife_error(left_out), low=low, high=high)
    return root if binary else root._replace(left_out=left_out)


def jackknifed(value: Floats, left_out: Sample, done: NDArray[np.int64]) -> Estimate:
    """Return an estimate whose error and interval come from its values with a trial left out."""
    se, influence = _jackknife_error(left_out), left_out.map(np.negative)
    return Estimate(value, se, *_skewed_interval(value, se, influence, done), done, influence)


def _jackknife_error(left_out: Sample) -> Floats:
    moments = left_out.moments()
    error: Floats = np.sqrt(moments.variance / moments.count) * (moments.count - 1)
    return error


def _skewed_interval(
    value: Floats, se: Floats, influence: Sample, n: NDArray[np.int64]
) -> tuple[Floats, Floats]:
    """Return an interval that allows for the skew and the heavy tail of the trials' influence.

    Hall's cubic transformation takes the skew out of Student's statistic, and Satterthwaite's
    degrees of freedom say how roughly the error is known.
    """
    scores = standardized(influence)
    skew = scores.map(lambda z: z * z * z).total()  # over √n
    kurtosis = scores.map(lambda z: np.square(z * z)).total()  # over n
    freedom = np.minimum(2 / (kurtosis - (n - 3) / (n * (n - 1))).clip(0), n - 1)
    shifted = stdtrit(freedom, 0.975) * np.array([[1], [-1]]) - skew / 6
    # This is 3(cube_root − 1)/skew, in a form that holds at no skew.
    cube_root = np.cbrt(1 + skew * shifted)
    low, high = value - se * 3 * shifted / (cube_root**2 + cube_root + 1)
    return low, high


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
    reach = np.clip(_SHARE_OF_TAIL * done * min(share, 1 - share), rank_error, 2 * rank_error)
    ranks = np.clip([middle, *ends, middle - reach, middle + reach], 0, last)
    value, low, high, before, after = np.where(done > 0, at_ranks(sample, ranks.T).T, np.nan)
    se = rank_error * (after - before) / (ranks[-1] - ranks[-2])
    low = np.where((done > 0) & ((1 - share) ** done > 0.025), -np.inf, np.minimum(low, value))
    high = np.where((done > 0) & (share**done > 0.025), np.inf, np.maximum(high, value))
    influence = sample.map(lambda values: np.sign(values - value[:, None]))
    return Estimate(value, se, low, high, done, influence)


def decorrelation(first: Sample, second: Sample) -> Floats:
    """Return 1 less each row's correlation in two samples of the same trials; 1 if one is constant.

    In this form it keeps its digits where two estimators give almost the same values.
    """
    gaps = standardized(first).map(lambda one, other: (one - other) ** 2, standardized(second))
    both_vary = (first.moments().variance > 0) & (second.moments().variance > 0)
    return np.where(both_vary, (gaps.total() / 2).clip(0, 2), 1.0)


def standardized(sample: Sample) -> Sample:
    """Return each row centred, and scaled so that its squares sum to 1. A constant one is NaN."""
    moments = sample.moments()
    length = np.sqrt(moments.variance * (moments.count - 1))
    scale = np.where(length > 0, 1 / length, np.nan)
    return sample.map(lambda values: (values - moments.mean[:, None]) * scale[:, None])
