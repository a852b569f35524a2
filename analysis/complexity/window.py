"""Step 3 of reading N*: choose the window, the points near the bracket that the line is fitted to.

A coarse grid leaves few points there, and a neighbour on either side could be added. Far points may
follow another shape, so each is added in turn. That gives two readings of N*, which are averaged,
and their difference widens the error.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.complexity.bends import Roots, average_over_bends
from ratesweep.analysis.complexity.bracket import CLEAR, Bracket, Sides
from ratesweep.analysis.complexity.curves import Mask, MeanCurves
from ratesweep.tasks.protocol import Floats

# Bounds the window: every n within this factor of the bracket's middle is in it. A wider one
# has more trials but needs the shape to hold further. The benchmark `coverage_of_intervals` has
# both the coverage and the trials that a search takes.
_WINDOW_FACTOR = 3.0
# A mean that is clearly this many times under the level may lie past a knee, the sudden end of a
# plateau, and is left out. It was chosen on the phase transitions of the benchmark `weak_cases`.
_KNEE_DEPTH = 3.0
_POINTS_FOR_A_BEND = 3  # two fix a line, and the third its λ


class Window(NamedTuple):
    """The points that inform each curve's N*, as masks by curve and point."""

    core: Mask
    """The points that enter every reading."""
    left: Mask
    """The point just before the bracket, unless it is in the core."""
    right: Mask
    """The point just after the bracket, unless it is in the core."""

    @property
    def points(self) -> Mask:
        """The points that enter any reading."""
        return self.core | self.left | self.right

    def widths(self) -> NDArray[np.intp]:
        """Return the number of points in each curve's largest reading."""
        curve_of_reading, points = _readings(self)
        widths = np.zeros(len(self.core), np.intp)
        np.maximum.at(widths, curve_of_reading, points.sum(axis=1))
        return widths

    def take(self, curves: Mask) -> Self:
        """Return the windows of some of the curves."""
        return type(self)(*(field[curves] for field in self))


def choose_window(
    curves: MeanCurves, bracket: Bracket, sides: Sides, level: float, *, binary: bool
) -> Window:
    """Return the points that each curve's line is fitted to."""
    deep = level / _KNEE_DEPTH
    if binary:
        fittable = curves.present
        se = np.sqrt(deep / curves.done)
    else:
        fittable = curves.present & (curves.mean > 0)  # a count that has died out has no logarithm
        se = np.sqrt(curves.variance / curves.done)

    close = abs(np.log(curves.n / bracket.middle[:, None])) <= math.log(_WINDOW_FACTOR)
    # Precise points far past a knee would set the shape before it.
    before_any_knee = (bracket.place <= 0) | (curves.mean + CLEAR * se > deep)
    # Without the points that could be on either side, a chance dip in a flat curve looks steep.
    doubtful = (sides.clearly_above[:, None] < curves.n) & (curves.n < sides.clearly_below[:, None])

    core = bracket.ends | (fittable & (doubtful | (close & before_any_knee)))
    spare = fittable & ~core
    return Window(core, left=spare & (bracket.place == -2), right=spare & (bracket.place == 1))


def read_window(curves: MeanCurves, window: Window, level: float, *, binary: bool) -> Roots:
    """Return where each curve meets the level, as the average of its one or two readings.

    The n of `curves` is relative to the middle of the bracket, and so is the result.
    """
    curve_of_reading, points = _readings(window)
    readings = curves.take(curve_of_reading).packed(points)
    log_n, variance = average_over_bends(readings, level, binary=binary)

    def total(values: Floats | Mask) -> Floats:
        return np.asarray(np.bincount(curve_of_reading, weights=values), float)

    counted = ~np.isnan(log_n)
    if binary:
        # Means of 0 and 1 give no shape, so a reading that rests on them yields to the other.
        shapeless = readings.lacks_slope()
        has_better = total(counted & ~shapeless) > 0
        counted &= ~(shapeless & has_better[curve_of_reading])

    def average(values: Floats) -> Floats:
        return total(np.where(counted, values, 0)) / total(counted)

    centre = average(log_n)
    return Roots(centre, average(variance + (log_n - centre[curve_of_reading]) ** 2))


def _readings(window: Window) -> tuple[NDArray[np.intp], Mask]:
    """Return the curve that each reading is of, and the points that it takes."""
    with_left, with_right = window.core | window.left, window.core | window.right
    left_is_enough = with_left.sum(axis=1) >= _POINTS_FOR_A_BEND
    first_readings = np.where(left_is_enough[:, None], with_left, window.points)
    read_twice = np.flatnonzero(left_is_enough & window.right.any(axis=1))
    return (
        np.concatenate([np.arange(len(first_readings)), read_twice]),
        np.concatenate([first_readings, with_right[read_twice]]),
    )
