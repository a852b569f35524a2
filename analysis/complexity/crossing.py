"""The method that reads N*, the n at which a curve of means falls to a level, with its error.

1. Find the bracket: the two neighbouring points between which the curve passes the level.
2. Judge how sure the side of each point is. A curve that may not pass the level gets only bounds.
3. Choose the window: the points near the bracket.
4. Fit a line in n^λ to the window for many λ, and average where the lines meet the level.
5. If the curve is a step, which no line describes, fall back on the bracket.

`_read_batch` takes these steps in turn, with 1 and 2 in `bracket.py`, 3 in `window.py` and 4 in
`bends.py`. The manual has them in docs/search.md, under "How N* is read".
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.complexity.bends import Roots
from ratesweep.analysis.complexity.bracket import Bracket, Sides, find_bracket, judge_sides
from ratesweep.analysis.complexity.curves import Mask, MeanCurves
from ratesweep.analysis.complexity.window import Window, choose_window, read_window
from ratesweep.analysis.measures.moments import Z95
from ratesweep.tasks.protocol import Floats

# Bounds the standard error of a log N* that is reported: beyond it, the bounds say more.
# The value is arbitrary: it is an interval of 50 times N* each way.
_MOST_LOG_SE = 2.0
# Bounds the curves that are fitted at once, and so the memory that a fit takes. It is arbitrary.
_BATCH_CURVES = 256
# NumPy adds in blocks of this length, so padding reorders a sum only if it fills another block.
# `test_an_isolated_crossing_is_the_same_in_any_batch_to_the_last_bit` checks that.
_SUM_BLOCK = 8


class Crossing(NamedTuple):
    """What the trials say of where one curve falls to the level."""

    n: float
    """N*, or NaN if the trials do not locate it."""
    log_se: float
    """The standard error of log N*, or NaN likewise."""
    last_above: float
    """The lower end of the bracket: the last n that seems to be above the level, or 0."""
    first_below: float
    """The upper end of the bracket: the next n, or infinity."""
    clearly_above: float
    """The last n that is clearly above the level, or 0."""
    clearly_below: float
    """The first n that is clearly below the level, or infinity."""
    is_step: bool
    """Whether the curve is a step with certain ends, so that more trials at those are no use."""
    rises: bool
    """Whether the mean is certainly below the level at one n, and above it at a larger one."""


class Crossings(NamedTuple):
    """The fields of `Crossing` for many curves, as arrays."""

    n: Floats
    log_se: Floats
    last_above: Floats
    first_below: Floats
    clearly_above: Floats
    clearly_below: Floats
    is_step: Mask
    rises: Mask

    @classmethod
    def unknown(cls, count: int) -> Self:
        """Return the crossings of `count` curves that have no trials."""
        return cls(
            n=np.full(count, math.nan),
            log_se=np.full(count, math.nan),
            last_above=np.zeros(count),
            first_below=np.full(count, math.inf),
            clearly_above=np.zeros(count),
            clearly_below=np.full(count, math.inf),
            is_step=np.zeros(count, bool),
            rises=np.zeros(count, bool),
        )

    def put(self, rows: NDArray[np.intp], crossings: Self) -> None:
        """Overwrite some rows with `crossings`."""
        for field, values in zip(self, crossings, strict=True):
            field[rows] = values

    def or_narrower(self, others: Self) -> Self:
        """Return these crossings, or the others where those are surer or these locate nothing."""
        replaced = np.isnan(self.log_se) | (others.log_se < self.log_se)
        return type(self)(*(np.where(replaced, *pair) for pair in zip(others, self, strict=True)))

    def each(self) -> Iterator[Crossing]:
        """Yield the crossing of each curve."""
        return map(Crossing, *(field.tolist() for field in self), strict=True)


def find_crossings(
    points: MeanCurves, lengths: NDArray[np.intp], level: float, *, binary: Mask, isolated: bool
) -> Crossings:
    """Return where each of many curves falls to the level.

    The arrays of `points` are flat, and hold one curve after another. For each curve, `lengths`
    counts its points, of which it may have none, and `binary` says if every value was 0 or 1.

    Curves that are fitted together are padded to one width, which can reorder their sums and move
    the last digits of N*. If `isolated`, such curves are fitted apart. That takes more passes, and
    gives each curve exactly the result that it would have alone.
    """
    crossings = Crossings.unknown(len(lengths))
    starts = np.cumsum(lengths) - lengths
    has_probit = binary & (level < 1)  # a count may have been only 0 or 1 so far
    for as_binary in (False, True):
        for batch in _batches(lengths, among=(has_probit == as_binary) & (lengths > 0)):
            curves = _padded(points, starts[batch], lengths[batch])
            with np.errstate(all="ignore"):  # padding, and a λ that misses the level, give NaN
                crossings.put(
                    batch, _read_batch(curves, level, binary=as_binary, isolated=isolated)
                )
    return crossings


def _read_batch(curves: MeanCurves, level: float, *, binary: bool, isolated: bool) -> Crossings:
    """Return the crossings of curves that are all of 0/1 metrics, or all of others."""
    bracket = find_bracket(curves, level)
    sides = judge_sides(curves, bracket, level, binary=binary)
    window = choose_window(curves, bracket, sides, level, binary=binary)
    groups = _by_width(window, among=sides.passes) if isolated else [sides.passes]
    roots = _fit(curves, bracket, window, level, groups=groups, binary=binary)

    # A step's N* could be anywhere in the bracket, so it is put at the middle. If the ends of the
    # bracket are certain, they are the interval. If not, a uniform law's variance is added.
    is_step = _line_misses_bracket(roots, bracket, sides)
    if binary:
        is_step |= sides.passes & curves.masked(window.points).lacks_slope()
    is_certain_step = is_step & sides.bracket_is_certain
    log_n = np.where(is_step, 0, roots.log_n)
    variance = np.where(is_step, roots.variance + bracket.width**2 / 12, roots.variance)
    log_se = np.where(is_certain_step, bracket.width / 2 / Z95, np.sqrt(variance))

    return Crossings(
        n=np.where(np.isnan(log_se), math.nan, bracket.middle * np.exp(log_n)),
        log_se=log_se,
        last_above=bracket.last_above,
        first_below=bracket.first_below,
        clearly_above=sides.clearly_above,
        clearly_below=sides.clearly_below,
        is_step=is_certain_step,
        rises=sides.rises,
    )


def _fit(
    curves: MeanCurves,
    bracket: Bracket,
    window: Window,
    level: float,
    *,
    groups: list[Mask],
    binary: bool,
) -> Roots:
    """Return log N* relative to the middle of each bracket, or NaN for a curve in no group."""
    log_n, variance = np.full((2, len(curves.n)), math.nan)
    centred = curves._replace(n=curves.n / bracket.middle[:, None])
    for group in groups:
        if group.any():
            log_n[group], variance[group] = read_window(
                centred.take(group), window.take(group), level, binary=binary
            )
    variance[variance > _MOST_LOG_SE**2] = math.nan
    return Roots(log_n, variance)


def _by_width(window: Window, *, among: Mask) -> list[Mask]:
    """Return the groups of curves whose windows can pad each other with no effect on a sum."""
    blocks = window.widths() // _SUM_BLOCK
    return [among & (blocks == count) for count in np.unique(blocks[among])]


def _line_misses_bracket(roots: Roots, bracket: Bracket, sides: Sides) -> Mask:
    """Return whether a bracket is certain, and yet no line's interval reaches into it."""
    reaches = abs(roots.log_n) < bracket.width / 2 + Z95 * np.sqrt(roots.variance)
    return sides.bracket_is_certain & ~reaches


def _batches(lengths: NDArray[np.intp], *, among: Mask) -> Iterator[NDArray[np.intp]]:
    """Yield the numbers of curves to fit together: those of like length, to save padding."""
    numbers = np.flatnonzero(among)
    numbers = numbers[np.argsort(lengths[numbers], kind="stable")]
    for start in range(0, len(numbers), _BATCH_CURVES):
        yield numbers[start : start + _BATCH_CURVES]


def _padded(points: MeanCurves, starts: NDArray[np.intp], lengths: NDArray[np.intp]) -> MeanCurves:
    """Return some of the curves in flat `points`, as arrays by curve and point."""
    column, last = np.arange(lengths.max()), lengths[:, None] - 1
    return points.take(starts[:, None] + np.minimum(column, last)).masked(column <= last)
