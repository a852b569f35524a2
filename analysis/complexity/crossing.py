"""Where curves of means against n fall to a level, with an error.

Near the crossing, the probit of a probability, or the log of any other mean, is taken to be linear
in n^λ. An error that falls like Φ(−c√n) has λ = 1/2, a power law has λ = 0, and a floor bends λ
below 0. The estimate averages over λ by likelihood, so its error covers the unknown shape too. The
prior has a long upper tail, since the knee of a phase transition takes a λ of 4 or more.

Many curves are fitted at once. Arrays are (curve, point), and a point with no trials is padding.
"""

import math
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, exprel, ndtr, ndtri

from ratesweep.analysis.measures.moments import Z95, steadied
from ratesweep.tasks.protocol import Floats

Mask: TypeAlias = NDArray[np.bool_]
_Each = TypeVar("_Each", float, Floats)

_WINDOW = 3.0  # on a fine grid, every n within this factor of the crossing informs it
_REACH = 3.0  # unless its mean is clearly this many times under the level
_BENDS = np.linspace(-2.25, 2.25, 13)  # λ less the value expected, before its tail is stretched
_BEND_SPREAD = 0.75  # of the prior on those; arbitrary, and checked by the coverage tests
_BEND_TAIL = 0.6  # where the stretch sets in; likewise
_ROUGHNESS = 0.02  # likewise
_BEND_DOUBT = 0.2  # likewise
_ZOOMS = 3
_SCORING_STEPS = 5
_LIKELY, _CLEAR, _CERTAIN = 1.0, 2.0, 4.0  # standard errors between a mean and the level
_RAREST = 0.002  # the share of trials that may be all of a mean, where none has been seen
_ROUGHEST = 2.0  # standard error of log N*, beyond which its bounds say more
_BATCH = 256  # curves


class Points(NamedTuple):
    n: Floats
    mean: Floats
    variance: Floats
    """Of one trial."""
    done: Floats

    def take(self, index: Any) -> Self:
        return type(self)(*(field[index] for field in self))


class Crossings(NamedTuple, Generic[_Each]):
    """Of one curve or many. `n` and `log_se` are NaN where the points do not locate it."""

    n: _Each
    log_se: _Each
    before: _Each
    """The last n that seems to be above the level, or 0."""
    after: _Each
    """The next n, or infinity."""
    least: _Each
    """The last n that is clearly above the level, or 0."""
    most: _Each
    """The first n that is clearly not, or infinity."""
    step: _Each
    """1 where the curve drops between two points, so that more trials at those tell nothing."""
    rises: _Each
    """1 where the mean is certainly below the level at one n, and above it at a larger one."""


def crossings(
    points: Points, starts: NDArray[np.intp], binary: Mask, level: float
) -> Crossings[Floats]:
    """`points` is flat: curve after curve, each from its place in `starts` and in rising n."""
    found = np.empty((len(Crossings._fields), len(starts)))
    lengths = np.diff(starts, append=len(points.n))
    for kind in (False, True):
        own = np.flatnonzero((binary & (level < 1)) == kind)
        own = own[np.argsort(lengths[own], kind="stable")]
        for first in range(0, len(own), _BATCH):
            batch = own[first : first + _BATCH]
            place, last = np.arange(lengths[batch].max()), lengths[batch, None] - 1
            padded = points.take(starts[batch, None] + np.minimum(place, last))
            with np.errstate(all="ignore"):  # a λ that cannot reach the level gives NaN
                found[:, batch] = _cross(_only(padded, place <= last), kind, level)
    return Crossings(*found)


def _cross(points: Points, binary: bool, level: float) -> Crossings[Floats]:
    n, mean, _, done = points
    # Where the isotonic regression of the means passes the level.
    excess = np.cumsum(done * (mean - level), axis=1)
    first_below = np.where(excess.max(axis=1) > 0, excess.argmax(axis=1) + 1, 0)[:, None]
    place = np.arange(n.shape[1]) - first_below
    early, late = place < 0, (place >= 0) & (done > 0)
    before, after = np.where(early, n, 0).max(axis=1), np.where(late, n, math.inf).min(axis=1)

    spread = level * (1 - level) if binary else _variance_at(level, points)
    gap, noise = done * (mean - level), done * spread + 1e-300 * (done > 0)
    # The curve falls, so a point is above the level if it and the next few together are.
    # A count of rare events has a long tail, on whose side half an event is taken off.
    up, down = (binary * max(sign * (0.5 - level), 0) for sign in (1, -1))
    above = (_from_the_end(gap * early) - up) / np.sqrt(_from_the_end(noise * early))
    below = -(np.cumsum(gap * late, axis=1) + down) / np.sqrt(np.cumsum(noise * late, axis=1))
    alone = gap / np.sqrt(noise)
    above = np.fmax(above, (gap - up) / np.sqrt(noise)) * early
    below = np.fmax(below, -(gap + down) / np.sqrt(noise)) * late
    least = np.where(above > _CLEAR, n, 0).max(axis=1)
    most = np.where(below > _CLEAR, n, math.inf).min(axis=1)

    bracket = (place == -1) | (place == 0)
    middle, width = np.sqrt(before * after), np.log(after / before)
    root, root_variance, step = np.full((3, len(n)), math.nan)
    if len(own := np.flatnonzero((above > _LIKELY).any(axis=1) & (below > _LIKELY).any(axis=1))):
        centred = points._replace(n=n / middle[:, None]).take(own)
        doubtful = (least[:, None] < n) & (n < most[:, None])
        root[own], root_variance[own], step[own] = _read(
            centred, place[own], doubtful[own], binary, level
        )
    root_variance[root_variance > _ROUGHEST**2] = math.nan
    certain = ((abs(alone) > _CERTAIN) & bracket).sum(axis=1) == 2
    step = (step == 1) | (certain & ~(abs(root) < width / 2 + Z95 * np.sqrt(root_variance)))
    # A step could be anywhere in its bracket.
    root_variance = np.where(step, root_variance + width**2 / 12, root_variance)
    log_se = np.where(step & certain, width / 2 / Z95, np.sqrt(root_variance))
    estimate = np.where(np.isnan(log_se), math.nan, middle * np.exp(np.where(step, 0, root)))
    rises = ((np.cumsum(alone < -_CERTAIN, axis=1) > 0) & (alone > _CERTAIN)).any(axis=1)
    return Crossings(
        estimate,
        log_se,
        before,
        after,
        least,
        most,
        1.0 * (step & certain),
        np.asarray(rises, float),
    )


def _variance_at(level: float, points: Points) -> Floats:
    """What each point's would be if its mean were the level. A skewed metric's falls with it."""
    _, mean, variance, done = points
    # Nothing but zeros proves little, if the values are rare and as large as those seen before.
    seen = np.maximum.accumulate(np.where(mean > 0, np.arange(mean.shape[1]), 0), axis=1)
    size = np.take_along_axis(variance / mean + mean, seen, axis=1)
    unseen = level * np.where(size > 0, size, level / _RAREST)
    # 1 + 4/df pays for a variance that is estimated.
    scaled = variance * np.fmax(level / mean, 1).clip(0, 1e6) ** 2 * (1 + 4 / (done - 1).clip(1))
    return np.where((mean == 0) & (variance == 0) & (done > 0), unseen, scaled)


def _from_the_end(values: Floats) -> Floats:
    return np.cumsum(values[:, ::-1], axis=1)[:, ::-1]


def _only(points: Points, keep: Mask) -> Points:
    """The points in `keep`, moved to the front."""
    order = np.argsort(~keep, axis=1, kind="stable")[:, : keep.sum(axis=1).max()]
    return points._replace(done=points.done * keep).take((np.arange(len(keep))[:, None], order))


def _read(
    points: Points, place: NDArray[np.intp], doubtful: Mask, binary: bool, level: float
) -> tuple[Floats, Floats, Mask]:
    """The log n at the level, its variance, and whether the curve is a step.

    Every point that could be on either side of the level takes part. A window around a chance dip
    in a flat curve would see a steep one.
    """
    present, bracket = points.done > 0, (place == -1) | (place == 0)
    usable = present & (binary | (points.mean > 0))  # a count that has died out has no logarithm
    close = abs(np.log(points.n)) <= math.log(_WINDOW)
    # Precise points far past a knee would set the shape before it.
    noise = np.sqrt((level / _REACH if binary else points.variance) / points.done)
    close &= (place < 1) | (points.mean + _CLEAR * noise > level / _REACH)
    near = (usable & (doubtful | close)) | bracket
    # On a coarse grid the bend is read from one more point, on either side in turn. Far points
    # may follow another shape, and then the two readings differ, which widens the error.
    left, right = (usable & ~near & (place == at) for at in (-2, 1))
    without_right = (near | left).sum(axis=1) > 2
    two = np.flatnonzero(without_right & right.any(axis=1))
    first = near | left | (right & ~without_right[:, None])
    curves = np.concatenate([np.arange(len(near)), two])
    window = _only(points.take(curves), np.concatenate([first, (near | right)[two]]))
    roots, variances = _locate(window, binary, level)
    if binary:  # shares of 0 and 1 give no shape, so a reading that rests on them yields
        shapeless = _is_step(window)
        shaped = np.bincount(curves, ~shapeless & ~np.isnan(roots)) > 0
        roots[shapeless & shaped[curves]] = math.nan

    def average(values: Floats) -> Floats:
        known = ~np.isnan(roots)
        return np.bincount(curves, np.where(known, values, 0)) / np.bincount(curves, known)

    root = average(roots)
    step = binary & _is_step(points._replace(done=points.done * (near | left | right)))
    return root, average(variances + (roots - root[curves]) ** 2), step


def _is_step(points: Points) -> Mask:
    """Whether the likeliest line through these shares is vertical."""
    return np.asarray(((points.mean > 0) & (points.mean < 1) & (points.done > 0)).sum(axis=1) < 2)


def _locate(points: Points, binary: bool, level: float) -> tuple[Floats, Floats]:
    """NaN unless the points clearly fall through the level."""
    estimate, variance = np.full((2, len(points.n)), math.nan)
    todo, bends = np.arange(len(points.n)), np.tile(_BENDS, (len(points.n), 1))
    for zoom in range(_ZOOMS + 1):
        own = points.take(todo)
        stretched = np.maximum(bends, _BEND_TAIL * np.sinh(bends / _BEND_TAIL))
        roots, variances, deviance = _roots(own, stretched + 0.5 * binary, binary, level)
        deviance = np.where(np.isnan(roots), math.inf, deviance)
        # Where no λ fits, the misfit stands in for the noise.
        misfit = deviance.min(axis=1, keepdims=True)
        freedom = ((own.done > 0).sum(axis=1, keepdims=True) - 3).clip(1)
        excess = np.where(chdtrc(freedom, misfit) < 0.02, misfit / freedom, 1.0)
        penalty = deviance / excess + (bends / _BEND_SPREAD) ** 2
        share = np.exp((penalty.min(axis=1, keepdims=True) - penalty) / 2)
        share /= share.sum(axis=1, keepdims=True)
        roots, variances = np.nan_to_num(roots), np.nan_to_num(variances, posinf=0)
        estimate[todo] = centre = (share * roots).sum(axis=1)
        variance[todo] = (share * (excess * variances + (roots - centre[:, None]) ** 2)).sum(axis=1)
        # Precise points pin λ down more finely than its grid.
        coarse = (share.max(axis=1) > 0.5) | (excess[:, 0] > 1)
        if not coarse.any():
            break
        best = bends[np.arange(len(bends)), share.argmax(axis=1)]
        todo, bends = todo[coarse], best[coarse, None] + _BENDS / 4 ** (zoom + 1)
    return estimate, variance


def _roots(
    points: Points, bends: Floats, binary: bool, level: float
) -> tuple[Floats, Floats, Floats]:
    """By curve and λ: the log n at the level, its variance, and the deviance."""
    points, bend = points.take(np.s_[:, None]), bends[:, :, None]
    present = points.done > 0
    log_n = np.where(present, np.log(points.n), 0)
    x = log_n * exprel(bend * log_n)  # (n^λ − 1)/λ
    lines, deviance = (_probit_lines if binary else _log_lines)(x, points)
    target = float(ndtri(level)) if binary else math.log(level)
    root = lines.centre + (target - lines.height) / lines.slope
    log_root = np.where(bend == 0, root, np.log1p(bend * root) / bend)
    variance = lines.height_variance + (root - lines.centre) ** 2 * lines.slope_variance
    # As in Fieller's interval, by the flattest slope that the points allow.
    variance /= (lines.slope**2 - Z95**2 * lines.slope_variance) * (1 + bend * root) ** 2
    # A curve that bends unexpectedly need not bend as n^λ does between its points.
    left, right = (
        np.where(present & (gap > 0), gap, math.inf).min(axis=-1, keepdims=True)
        for gap in (log_root - log_n, log_n - log_root)
    )
    surprise = bend - 0.5 * binary
    shift = surprise * np.nan_to_num(left * right, posinf=0) / 2
    doubt = _BEND_DOUBT * surprise.clip(1, 4) * abs(shift)  # a knee least of all
    variance += np.minimum(doubt, (left + right) / math.sqrt(12)) ** 2  # anywhere in the gap
    lowest, highest = log_n.min(axis=-1, keepdims=True), log_n.max(axis=-1, keepdims=True)
    inside = (lowest - 0.5 <= log_root) & (log_root <= highest + 0.5)
    valid = inside & (lines.slope < -2 * np.sqrt(lines.slope_variance))
    return np.where(valid, log_root, math.nan)[..., 0], variance[..., 0], deviance


class _Lines(NamedTuple):
    """Weighted least-squares lines."""

    centre: Floats
    height: Floats
    slope: Floats
    height_variance: Floats
    slope_variance: Floats

    def at(self, x: Floats) -> Floats:
        return self.height + self.slope * (x - self.centre)


def _lines(x: Floats, y: Floats, weight: Floats) -> _Lines:
    def total(values: Floats) -> Floats:
        return np.asarray(np.einsum("...i,...i->...", weight, values)[..., None])

    mass = weight.sum(axis=-1, keepdims=True)
    centre = total(x) / mass
    x = x - centre
    spread = total(x * x)
    return _Lines(centre, total(y) / mass, total(x * y) / spread, 1 / mass, 1 / spread)


def _log_lines(x: Floats, points: Points) -> tuple[_Lines, Floats]:
    """By quasi-likelihood: the log of a mean of a few skewed trials is biased, and this is not."""
    present, freedom = points.done > 0, (points.done - 1).clip(0)
    mean = np.where(present, points.mean, 1)
    relative = np.where(present, points.variance / mean**2, 0)
    pooled = np.average(relative, -1, freedom, keepdims=True)
    relative, freedom = steadied(relative, freedom, pooled)
    total = freedom.sum(axis=-1, keepdims=True)
    # 1 + 4/df pays for a variance that is estimated. The constant is for metrics with no noise.
    noise = relative * (1 + 4 / total) + 1e-18
    # No one λ is exact, so a point beyond the bracket counts only up to a third-order term.
    distance = np.where(present, abs(np.log(points.n)).clip(max=1.5), math.inf)
    rough = _ROUGHNESS * np.where(present, distance**3 - distance.min(-1, keepdims=True) ** 3, 0)
    weight = points.done / (noise + points.done * rough**2)
    lines = _lines(x, np.log(mean), weight)
    for _ in range(2):
        fitted = np.where(present, lines.at(x), 0)
        lines = _lines(x, fitted + (mean * np.exp(-fitted) - 1).clip(max=3), weight)
    misfit = np.where(present, np.log(mean) - lines.at(x), 0)
    return lines, 2 * (weight * (np.expm1(misfit) - misfit)).sum(axis=-1)


def _probit_lines(x: Floats, points: Points) -> tuple[_Lines, Floats]:
    """Binomial maximum likelihood, by Fisher scoring, and its deviance."""
    done = points.done
    softened = (points.mean * done + 0.5) / (done + 1)
    share = np.where(_is_step(points.take(np.s_[:, 0]))[:, None, None], softened, points.mean)
    probit = ndtri(softened)
    for _ in range(_SCORING_STEPS):
        fitted, density = ndtr(probit), np.exp(-(probit**2) / 2) / math.sqrt(2 * math.pi)
        weight = done * density**2 / (fitted * (1 - fitted))
        lines = _lines(x, probit + (share - fitted) / density, weight)
        probit = lines.at(x).clip(-6, 6)

    def log_likelihood(chance: Floats) -> Floats:
        return np.asarray(done * (share * np.log(chance) + (1 - share) * np.log1p(-chance)))

    best = log_likelihood(share.clip(1e-15, 1 - 1e-15))
    return lines, 2 * (best - log_likelihood(ndtr(probit))).sum(axis=-1)
