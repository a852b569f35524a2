"""The slope over the range swept: the model with no corrections."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypedDict

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from ratesweep.analysis.exponents.curves import Curves, Readings
from ratesweep.analysis.exponents.law import LawForm
from ratesweep.analysis.exponents.model import Departure, Model
from ratesweep.analysis.exponents.solution import Solution, solve
from ratesweep.analysis.measures.moments import Z95
from ratesweep.tasks.protocol import Floats

_SIGNIFICANT = 0.001  # the p-value under which a misfit counts; strict, for a sweep's many tests

LocalSlope = TypedDict(
    "LocalSlope", {"from": float, "to": float, "slope": float, "low": float, "high": float}
)
"""The slope between two neighbouring values, and its 95% interval."""


@dataclass(frozen=True)
class Slope:
    """A slope is that of a line through the logs, with its interval."""

    solution: Solution

    @classmethod
    def of(cls, curves: Curves, form: LawForm) -> Self:
        """Fit the weighted line through the logs, once the form's floor and log factor are out."""
        straight = replace(curves, directions=(0,) * len(curves.directions))
        model = Model(straight, {0.0: 1.0}, form.floor, offset=curves.log_factor(form.power))
        return cls(solve(model, Departure()))

    @property
    def value(self) -> float:
        return float(self.solution.posteriors.mean[0, 0])

    @property
    def clearly_falls(self) -> bool:
        """Return whether Monte Carlo error cannot explain how far the slope is below 0."""
        sd = math.sqrt(self.solution.posteriors.covariance[0, 0, 0])
        return bool(ndtr(self.value / sd) < _SIGNIFICANT)

    def of_values(self, log_values: Floats) -> float:
        """Return the slope that the same fit makes of other values, such as a theory's.

        It is their plain slope, plus what their bend does to the slope of the readings.
        """
        model = self.solution.model
        curves, rest = model.curves, log_values - model.offset
        line = np.linalg.lstsq(curves.centred(curves.log_x), curves.centred(rest[..., None]))[0]
        bend = rest - (curves.log_x @ line)[..., 0]
        unbent = solve(replace(model, offset=model.offset + bend - bend[:, :1]), Departure())
        return float(line[0, 0]) + self.value - Slope(unbent).value

    def interval(self, coverage: float = 0.95) -> tuple[float, float]:
        """Return the interval from Monte Carlo error, or from scatter if points miss the line."""
        solution, curves = self.solution, self.solution.model.curves
        readings, squares = curves.readings.take(curves.read), self._influence[curves.read] ** 2
        variance = solution.posteriors.covariance[0, 0, 0]
        if solution.lack_of_fit < _SIGNIFICANT:
            variance *= solution.chi_square / solution.freedom
            freedom = float(solution.freedom)
        else:
            # The weights came from steadied variances, so put the points' own in their place.
            variance += squares @ (readings.variance - readings.steady_variance)
            doubt = ((squares * readings.variance / variance) ** 2 / readings.freedom).sum()
            freedom = 1 / doubt if doubt else math.inf  # Satterthwaite's
        half = math.sqrt(max(variance, 0)) * float(stdtrit(freedom, (1 + coverage) / 2))
        return self.value - half, self.value + half

    @cached_property
    def _influence(self) -> Floats:
        """Return how far the slope moves with each reading's log, as (curve, point)."""
        solution = self.solution
        columns = solution.regression.residuals[..., :-1]
        weights = solution.model.curve_weight * solution.root_weight
        return np.asarray(weights * (columns @ solution.posteriors.covariance[0, 0]))


def local_slopes(curves: Curves) -> list[LocalSlope]:
    """Return the slope between neighbouring values of the first axis, on curves with both."""
    readings, log_x = _averaged_over_ties(curves), curves.log_x
    step = np.diff(log_x, axis=1).round(9)
    pair = curves.positive[:, :-1] & curves.positive[:, 1:]
    pair &= (step[..., 0] > 0) & (step[..., 1:] == 0).all(axis=-1)
    left, right = (readings.take(side).take(pair) for side in (np.s_[:, :-1], np.s_[:, 1:]))
    weight = 1 / (left.steady_variance + right.steady_variance + 1e-20)
    rises = np.column_stack(
        [right.log_value - left.log_value, right.common_errors - left.common_errors]
    )
    sums = np.column_stack(
        [weight, weight**2 * (left.variance + right.variance), weight[:, None] * rises]
    )
    totals = pd.DataFrame(sums).groupby([log_x[:, :-1, 0][pair], log_x[:, 1:, 0][pair]]).sum()
    start, end = (totals.index.get_level_values(side).to_numpy(float) for side in (0, 1))
    mass, variance, rise, *common = totals.to_numpy().T
    run = mass * (end - start)
    slope, half = rise / run, Z95 * np.sqrt(variance + np.square(common).sum(axis=0)) / run
    rows = np.column_stack([start, end, slope, slope - half, slope + half]).tolist()
    return [
        {"from": _plain(log_from), "to": _plain(log_to), "slope": value, "low": low, "high": high}
        for log_from, log_to, value, low, high in rows
    ]


def _averaged_over_ties(curves: Curves) -> Readings:
    """Return the readings, with their mean wherever cells share a value of an expression."""
    readings = curves.readings
    starts = np.diff(curves.log_x, axis=1, prepend=-np.inf).round(9).any(axis=-1)
    if (starts | ~curves.read).all():
        return readings
    place = np.cumsum(starts).reshape(starts.shape)

    def total(values: Floats | float) -> Floats:
        sums = np.bincount(place.ravel(), np.where(curves.positive, values, 0).ravel())
        return np.asarray(sums[place], float)

    count = total(1).clip(1)
    return replace(
        readings,
        log_value=total(readings.log_value) / count,
        variance=total(readings.variance) / count**2,
        steady_variance=total(readings.steady_variance) / count**2,
    )


def _plain(log_x: float) -> float:
    """Return the value of a log, without the rounding that going there and back leaves."""
    return float(f"{math.exp(log_x):.13g}")
