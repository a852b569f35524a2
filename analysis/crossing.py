"""Where one curve of means against n falls to a level, with an error.

Near the crossing, the probit of a probability, or the log of any other mean, is taken to be linear
in n^λ. An error that falls like Φ(−c√n) has λ = 1/2, a power law has λ = 0, and a floor bends λ
below 0. The estimate averages over λ by likelihood, so its error covers the unknown shape too.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import chdtrc, exprel, log_ndtr, ndtr, ndtri

from ratesweep.tasks.protocol import Floats

_WINDOW = 3.0  # on a fine grid, every n within this factor of the crossing informs it
_BENDS = np.linspace(-1.5, 1.5, 151)[:, None]  # λ, less the value expected
_BEND_SPREAD = 0.5  # of the prior on λ; arbitrary, and checked by the coverage tests
_SCORING_STEPS = 6


class Crossing(NamedTuple):
    n: float = math.nan
    log_se: float = math.nan
    bound: str = ""
    """What is known when there is no number."""


class _Lines(NamedTuple):
    """A weighted least-squares line for each λ. Every field is a column."""

    centre: Floats
    height: Floats
    slope: Floats
    height_variance: Floats
    slope_variance: Floats

    def at(self, x: Floats) -> Floats:
        return self.height + self.slope * (x - self.centre)


def crossing(
    n: Floats, mean: Floats, se: Floats, done: Floats, binary: bool, level: float
) -> Crossing:
    """`n` is in rising order."""
    first_below = int((isotonic_regression(mean, weights=done, increasing=False).x > level).sum())
    if first_below == len(n):
        return Crossing(bound=f"> {n[-1]:.0f}")
    if first_below == 0:
        return Crossing(bound=f"<= {n[0]:.0f}")
    before, after = n[first_below - 1 : first_below + 1]
    middle = math.sqrt(before * after)
    log_n, index = np.log(n / middle), np.arange(len(n))
    usable = binary | (mean > 0)  # a count that has died out has no logarithm
    near = (usable & (np.abs(log_n) <= math.log(_WINDOW))) | (n == before) | (n == after)
    # On a coarse grid the bend is read from one more point, on either side in turn. Far points
    # may follow another shape, and then the two readings differ, which widens the error.
    outer = [at for at in (first_below - 2, first_below + 1) if at in index and not near[at]]
    windows = [near | (index == at) for at in outer if usable[at]] or [near]
    found = [_locate(log_n[w], mean[w], se[w], done[w], binary, level) for w in windows]
    if not any(found):
        return Crossing(bound=f"near {before:.0f} to {after:.0f}, but not located")
    roots, variances = np.transpose([one for one in found if one])
    if binary and _is_step(mean[np.any(windows, axis=0)]):  # it could be anywhere in the bracket
        return Crossing(middle, math.sqrt(variances.mean() + math.log(after / before) ** 2 / 12))
    return Crossing(middle * math.exp(roots.mean()), math.sqrt(variances.mean() + roots.var()))


def _locate(
    log_n: Floats, mean: Floats, se: Floats, done: Floats, binary: bool, level: float
) -> tuple[float, float] | None:
    """The log n at the level, and its variance. None unless the points clearly fall through it."""
    if not binary and (mean <= 0).any():
        return None
    bend = _BENDS + 0.5 * binary
    x = log_n * exprel(bend * log_n)  # (n^λ − 1)/λ
    with np.errstate(all="ignore"):  # a λ that cannot reach the level gives NaN, and drops out
        if binary:
            (lines, deviance), target = _probit_lines(x, mean, done), float(ndtri(level))
        else:
            y, weight = np.log(mean), 1 / log_variance(mean, se, done)
            lines, target = _lines(x, y, weight), math.log(level)
            deviance = (weight * (y - lines.at(x)) ** 2).sum(axis=1, keepdims=True)
        root = lines.centre + (target - lines.height) / lines.slope
        stretch = 1 + bend * root
        log_root = np.where(bend == 0, root, np.log1p(bend * root) / bend)
        variance = lines.height_variance + (root - lines.centre) ** 2 * lines.slope_variance
        variance /= (lines.slope * stretch) ** 2
        inside = (log_n[0] - 0.5 <= log_root) & (log_root <= log_n[-1] + 0.5)
        valid = inside & (lines.slope < -2 * np.sqrt(lines.slope_variance))
    if not valid.any():
        return None
    # Where no λ fits, the misfit stands in for the noise.
    misfit, freedom = float(deviance[valid].min()), max(len(log_n) - 3, 1)
    excess = misfit / freedom if chdtrc(freedom, misfit) < 0.02 else 1.0
    penalty = (deviance / excess + (_BENDS / _BEND_SPREAD) ** 2)[valid]
    share = np.exp((penalty.min() - penalty) / 2)
    estimate = np.average(log_root[valid], weights=share)
    spread = np.average(excess * variance[valid] + (log_root[valid] - estimate) ** 2, weights=share)
    return float(estimate), float(spread)


def log_variance(mean: Floats, se: Floats, done: Floats) -> Floats:
    """The variance of log(mean), for use as a weight.

    A few trials can agree by chance, so each point borrows a little from the typical spread, and
    pays 1 + 4/df for a weight that is itself estimated. The constant is for metrics with no noise.
    """
    spread, freedom = done * (se / mean) ** 2, done - 1
    known = spread[np.isfinite(spread)]
    typical = np.median(known) if len(known) else math.nan
    return (freedom * spread + typical) / done**2 * (1 + 4 / freedom) + 1e-20


def _lines(x: Floats, y: Floats, weight: Floats) -> _Lines:
    def total(values: Floats) -> Floats:
        return np.asarray((weight * values).sum(axis=1, keepdims=True))

    weight = np.broadcast_to(weight, x.shape)
    mass = weight.sum(axis=1, keepdims=True)
    centre = total(x) / mass
    spread = total((x - centre) ** 2)
    return _Lines(centre, total(y) / mass, total((x - centre) * y) / spread, 1 / mass, 1 / spread)


def _is_step(share: Floats) -> bool:
    """Whether the likeliest line through these shares is vertical."""
    return bool(np.count_nonzero((share > 0) & (share < 1)) < 2)


def _probit_lines(x: Floats, share: Floats, done: Floats) -> tuple[_Lines, Floats]:
    """Binomial maximum likelihood, by Fisher scoring, and its deviance."""
    softened = (share * done + 0.5) / (done + 1)
    if _is_step(share):
        share = softened
    probit = ndtri(softened)
    for _ in range(_SCORING_STEPS):
        probit = probit.clip(-6, 6)
        fitted, density = ndtr(probit), np.exp(-(probit**2) / 2) / math.sqrt(2 * math.pi)
        weight = done * density**2 / (fitted * (1 - fitted))
        lines = _lines(x, probit + (share - fitted) / density, weight)
        probit = lines.at(x)

    def log_likelihood(at: Floats) -> Floats:
        return np.asarray(done * (share * log_ndtr(at) + (1 - share) * log_ndtr(-at)))

    best = log_likelihood(ndtri(share).clip(-30, 30))
    return lines, 2 * (best - log_likelihood(probit)).sum(axis=1, keepdims=True)
