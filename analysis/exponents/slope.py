"""The slope over the range swept: the model with no corrections."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypedDict

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr, stdtrit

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
        straight = replace(curves.without_own_errors(), directions=(0,) * len(curves.directions))
        model = Model(straight, {0.0: 1.0}, form.floor, offset=curves.log_factor(form.power))
        return cls(solve(model, Departure()))

    @property
    def value(self) -> float:
        return float(self.solution.posteriors.mean[0, 0])

    @property
    def clearly_falls(self) -> bool:
        """Return whether Monte Carlo error cannot explain how far the slope is below 0."""
        variance = self.solution.posteriors.covariance[0, 0, 0]
        if self._knows_correlation:
            variance, _ = self._sampling_error()
        return bool(ndtr(self.value / math.sqrt(max(variance, 1e-300))) < _SIGNIFICANT)

    @property
    def lack_of_fit(self) -> float:
        """Return the p-value of the points' scatter about the line, or NaN if they cannot miss."""
        chi_square, freedom = self._scatter
        return float(chdtrc(freedom, chi_square)) if freedom > 0 else math.nan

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
        variance, freedom = self._sampling_error()
        if self.lack_of_fit < _SIGNIFICANT:
            if not self._knows_correlation:
                variance = self.solution.posteriors.covariance[0, 0, 0]
            chi_square, freedom = self._scatter
            variance *= chi_square / freedom
        half = math.sqrt(max(variance, 0)) * float(stdtrit(max(freedom, 1), (1 + coverage) / 2))
        return self.value - half, self.value + half

    @cached_property
    def _readings(self) -> Readings:
        """Return the readings, one after another."""
        curves = self.solution.model.curves
        return curves.readings.take(curves.read)

    @property
    def _knows_correlation(self) -> bool:
        """Return whether some readings share their trials, with a correlation that is known."""
        return bool(self._readings.influences.size)

    def _sampling_error(self) -> tuple[float, float]:
        """Return the slope's variance from Monte Carlo error, and its degrees of freedom."""
        solution, readings = self.solution, self._readings
        curves = solution.model.curves
        influence = self._influence[curves.read]
        if curves.binary:  # a share's variance is the one that the line implies, even at 0
            implied = solution.root_weight[curves.read] ** -2 / readings.inflation
            readings = replace(readings, variance=implied, steady_variance=implied)
        # The weights came from steadied variances, so put the points' own in their place.
        variance = solution.posteriors.covariance[0, 0, 0]
        variance -= influence**2 @ (readings.inflation * readings.steady_variance)
        parts, freedom = influence**2 * readings.inflation * readings.variance, readings.freedom
        if self._knows_correlation:
            by_cell = _variances_by_cell(readings, influence, [])
            parts, freedom = by_cell["variance"].to_numpy(), by_cell["freedom"].to_numpy()
        variance += parts.sum()
        doubt = ((parts / variance) ** 2 / freedom).sum()
        return float(variance), 1 / doubt if doubt else math.inf  # Satterthwaite's

    @cached_property
    def _scatter(self) -> tuple[float, float]:
        """Return the χ² of the points about the line, and its degrees of freedom.

        Correlated points are worth fewer: then the χ² is Satterthwaite's, with the same moments.
        """
        solution, readings = self.solution, self._readings
        if not self._knows_correlation:
            return solution.chi_square, solution.freedom
        by_cell = pd.DataFrame(readings.influences**2).groupby(readings.cell).sum().to_numpy()
        scale = (by_cell**2).sum() / by_cell.sum()  # their entries are the eigenvalues
        return solution.chi_square * readings.inflation.mean() / scale, solution.freedom / scale

    @cached_property
    def _influence(self) -> Floats:
        """Return how far the slope moves with each reading's log, as (curve, point)."""
        solution = self.solution
        columns = solution.regression.residuals[..., :-1]
        weights = solution.model.curve_weight * solution.root_weight
        return np.asarray(weights * (columns @ solution.posteriors.covariance[0, 0]))


def _variances_by_cell(readings: Readings, weights: Floats, keys: list[Floats]) -> pd.DataFrame:
    """Return the `variance` and `freedom` of each cell's part in weighted sums of the readings.

    There is a sum for each combination of the keys, which lead the index.
    """
    moves = (weights * np.sqrt(readings.variance))[:, None] * readings.influences
    groups = [*keys, readings.cell]
    variance = (pd.DataFrame(moves).groupby(groups).sum() ** 2).sum(axis=1)
    # A running maximum changes in few trials, so allow for about two such jumps that were not seen.
    unseen = pd.Series(weights**2 * readings.variance / readings.freedom)
    variance += unseen.groupby(groups).sum()
    freedom = pd.Series(readings.freedom).groupby(groups).median()
    return pd.DataFrame({"variance": variance, "freedom": freedom})


def local_slopes(curves: Curves) -> list[LocalSlope]:
    """Return the slope between neighbouring values of the first axis, on curves with both."""
    readings, log_x = _averaged_over_ties(curves.without_own_errors()), curves.log_x
    step = np.diff(log_x, axis=1).round(9)
    pair = curves.positive[:, :-1] & curves.positive[:, 1:]
    pair &= (step[..., 0] > 0) & (step[..., 1:] == 0).all(axis=-1)
    left, right = (readings.take(side).take(pair) for side in (np.s_[:, :-1], np.s_[:, 1:]))
    weight = 1 / (left.steady_variance + right.steady_variance + 1e-20)
    rises = np.column_stack(
        [right.log_value - left.log_value, right.common_errors - left.common_errors]
    )
    of_rise = left.inflation * left.variance + right.inflation * right.variance
    sums = np.column_stack([weight, weight**2 * of_rise, weight[:, None] * rises])
    ends = [log_x[:, :-1, 0][pair], log_x[:, 1:, 0][pair]]
    totals = pd.DataFrame(sums).groupby(ends).sum()
    start, end = (totals.index.get_level_values(side).to_numpy(float) for side in (0, 1))
    mass, variance, rise, *common = totals.to_numpy().T
    run = mass * (end - start)
    quantile: Floats | float = Z95
    if left.influences.size:
        both, signed = Readings.joined([left, right]), np.append(-weight, weight)
        parts = _variances_by_cell(both, signed, [np.tile(end, 2) for end in ends])
        parts["doubt"] = parts["variance"] ** 2 / parts["freedom"]
        variance, doubt = parts.groupby(level=[0, 1])[["variance", "doubt"]].sum().to_numpy().T
        quantile = stdtrit((variance**2 / doubt.clip(1e-300)).clip(1), 0.975)
    slope, half = rise / run, quantile * np.sqrt(variance + np.square(common).sum(axis=0)) / run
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
        influences=readings.influences[..., :0],  # the means' correlation is not known
    )


def _plain(log_x: float) -> float:
    """Return the value of a log, without the rounding that going there and back leaves."""
    return float(f"{math.exp(log_x):.13g}")
