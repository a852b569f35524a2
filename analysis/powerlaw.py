"""Weighted fits of one exponent to several curves, each of which keeps its own constants."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, stdtrit

from ratesweep.tasks.protocol import Floats

SIGNIFICANT = 0.001
"""The p-value under which a model is given up. It is small because a sweep makes many tests."""

_DECAYS = -np.geomspace(4, 0.02, 40)  # the exponents searched beside a floor
_LOPSIDED = 1.25  # how much further than its curvature says a likelihood may reach on one side


class Curves(NamedTuple):
    """Points on log-log axes. `curve` numbers, from 0, the curve that each lies on."""

    curve: NDArray[np.intp]
    log_x: Floats
    log_y: Floats
    weight: Floats
    """Smoother than 1/`variance`, whose noise would go together with that of `log_y`."""
    variance: Floats
    freedom: Floats
    """Of `variance`."""
    shared: Floats
    """How far each `log_y` moves with one standard deviation of an error that all share."""
    excess: Floats
    """What was seen over exp(`log_y`), less 1. It is 0 unless `log_y` comes from an earlier fit."""
    beside: Floats
    """(point, column): further regressors, each with one coefficient for all curves."""

    def part(self, keep: NDArray[np.bool_] | NDArray[np.intp]) -> "Curves":
        curve = np.unique(self.curve[keep], return_inverse=True)[1]
        return Curves(curve, *(np.asarray(field[keep], float) for field in self[1:]))

    @property
    def log_log_x(self) -> Floats:
        return np.log(np.abs(self.log_x))

    def through(self, log_y: Floats) -> "Curves":
        return self._replace(log_y=log_y, excess=np.zeros_like(log_y))

    def with_column(self, column: Floats) -> "Curves":
        return self._replace(beside=np.column_stack([self.beside, column]))

    def coefficient(self, values: Floats, column: Floats) -> Floats:
        """At each point, the regression coefficient of `values` on `column` in its curve."""
        return self.total(self.weight * column * values) / self.total(self.weight * column**2)

    def residual(self, values: Floats, columns: list[Floats]) -> Floats:
        """What is left of `values` after a regression on `columns` in each curve."""
        for index, column in enumerate(columns):
            distinct = self.residual(column, columns[:index])
            values = values - distinct * self.coefficient(values, distinct)
        return values

    def total(self, values: Floats) -> Floats:
        """At each point, the sum over its curve."""
        return np.asarray(np.bincount(self.curve, values)[self.curve], float)


class Term(NamedTuple):
    """One of the two terms of a sum, as a share of each point, with its errors as in `Curves`."""

    share: Floats
    variance: Floats
    shared: Floats


@dataclass(frozen=True)
class PowerLaw:
    curves: Curves
    exponent: float
    influence: Floats
    """The exponent's derivative in each `log_y`."""
    misfit: Floats
    """Relative, at each point."""
    freedom: int
    log_power: float = 0.0
    """Of the factor |log x|."""
    free_log: bool = False
    """Whether that power was fitted."""
    terms: dict[str, Term] | None = None
    """If there is a floor: `decay` and `floor`."""
    doubt: float = 0.0
    """A further standard error, for another model that fits about as well."""

    @property
    def se(self) -> float:
        """Whatever the misfit."""
        own, shared = self.influence**2 @ self.curves.variance, self.influence @ self.curves.shared
        return math.sqrt(own + shared**2 + self.doubt**2)

    @property
    def chi_square(self) -> float:
        return float((self.misfit**2 / self._noise).sum())

    @property
    def _noise(self) -> Floats:
        curves = self.curves
        shared = curves.residual(curves.shared, [np.ones_like(curves.shared)])
        return np.maximum(curves.variance, 1 / curves.weight) + shared**2

    @property
    def lack_of_fit(self) -> float:
        """A p-value. NaN if the model has as many constants as there are points."""
        return float(chdtrc(self.freedom, self.chi_square)) if self.freedom else math.nan

    @property
    def fits(self) -> bool:
        return not self.lack_of_fit < SIGNIFICANT

    def scatters_beyond(self, spread: float) -> bool:
        """Whether the points miss by more than Monte Carlo error and this relative spread."""
        squares = self.misfit**2 / (self._noise + spread**2)
        return not self.fits and float(squares.sum()) > self.freedom

    def half_width(self, coverage: float) -> float:
        """Where the points bend away from the model, their scatter sets the width."""
        parts, tail = self.influence**2 * self.curves.variance, (1 + coverage) / 2
        if self.fits:  # Satterthwaite
            spread = float(((parts / parts.sum()) ** 2 / self.curves.freedom).sum())
            return self.se * float(stdtrit(1 / spread if spread else math.inf, tail))
        scatter = float(self.influence**2 @ self._noise) * self.chi_square / self.freedom
        return math.sqrt(scatter) * float(stdtrit(self.freedom, tail))

    def refit(self, curves: Curves) -> "PowerLaw | None":
        """The same model on other points."""
        if self.terms:
            return power_with_floor(curves, self.log_power)
        return power_with_log(curves) if self.free_log else pure_power(curves, self.log_power)

    def exponent_of(self, log_rate: Floats) -> float:
        """What this same fit, with the same weights, makes of a theory's values at its points."""
        curves = self.curves.through(log_rate)
        if self.terms:
            # Give the rate the constant of the fitted term, so that each curve keeps its weight.
            gap = self.curves.log_y + np.log(self.terms["decay"].share) - log_rate
            log_y = log_rate + curves.total(gap) / curves.total(np.ones_like(gap))
            weight = curves.weight * np.exp(2 * (log_y - self.curves.log_y))
            curves = curves._replace(log_y=log_y, weight=weight)
        law = self.refit(curves)
        return law.exponent if law else math.nan


def pure_power(curves: Curves, log_power: float = 0.0) -> PowerLaw | None:
    """y = a·x^exponent·|log x|^log_power. None if the other regressors determine x."""
    root, ones = np.sqrt(curves.weight), [np.ones_like(curves.weight)]
    log_y = curves.log_y + curves.excess - (log_power * curves.log_log_x if log_power else 0)
    centred = np.transpose(
        [curves.residual(column, ones) for column in (curves.log_x, log_y, *curves.beside.T)]
    )
    (x, y), rank = centred[:, :2].T, 0
    if (others := centred[:, 2:]).size:
        weighted = centred * root[:, None]
        coefficients, _, rank, _ = np.linalg.lstsq(weighted[:, 2:], weighted[:, :2], rcond=1e-10)
        x, y = (centred[:, :2] - others @ coefficients).T
    information = float(curves.weight @ x**2)
    if not information > 1e-8 * float(curves.weight @ centred[:, 0] ** 2) + 1e-20:
        return None
    influence = curves.weight * x / information
    exponent = float(influence @ y)
    freedom = len(y) - 2 - int(curves.curve.max()) - int(rank)
    return PowerLaw(curves, exponent, influence, y - exponent * x, freedom, log_power)


def power_with_log(curves: Curves) -> PowerLaw | None:
    """As `pure_power`, with the power of the logarithm fitted too."""
    if not (curves.log_x.min() > 0 or curves.log_x.max() < 0):
        return None
    law = pure_power(curves.with_column(curves.log_log_x))
    log = pure_power(curves.with_column(curves.log_x)._replace(log_x=curves.log_log_x))
    if not (law and log):
        return None
    return replace(law, curves=curves, log_power=log.exponent, free_log=True)


def power_with_floor(curves: Curves, log_power: float = 0.0) -> PowerLaw | None:
    """y = a·x^exponent·|log x|^log_power + floor. None unless the points fall so.

    For a given exponent the model is linear, so only the exponent is searched. Everything is
    divided by y, which makes the residuals relative.
    """
    from scipy.optimize import minimize_scalar  # a quarter of a second, which most fits can spare

    weight, seen = curves.weight, 1 + curves.excess
    flat = np.exp(-curves.residual(curves.log_y, [np.ones_like(seen)]))
    factor = flat * (np.abs(curves.log_x) ** log_power)
    log_x = curves.log_x - curves.log_x.mean()

    def chi_square(exponent: float) -> float:
        return float(weight @ curves.residual(seen, [flat, factor * np.exp(exponent * log_x)]) ** 2)

    profile = np.array([chi_square(exponent) for exponent in _DECAYS])
    best = int(profile.argmin())
    if not 0 < best < len(_DECAYS) - 1:
        return None
    bounds = (_DECAYS[best - 1], _DECAYS[best + 1])
    exponent = float(minimize_scalar(chi_square, bounds=bounds, options={"xatol": 1e-10}).x)
    basis = [flat, factor * np.exp(exponent * log_x)]
    distinct = [curves.residual(basis[0], basis[1:]), curves.residual(basis[1], basis[:1])]
    floor, power = (
        column * curves.coefficient(seen, own) for column, own in zip(basis, distinct, strict=True)
    )
    if (power <= 0).any():
        return None
    slope = power * log_x  # the model's derivative in the exponent
    gradient = curves.residual(slope, basis)
    influence = weight * gradient / float(weight @ gradient**2)
    freedom = len(seen) - 3 - 2 * int(curves.curve.max())
    law = PowerLaw(curves, exponent, influence, curves.residual(seen, basis), freedom, log_power)
    scatter = 1.0 if law.fits else law.chi_square / freedom
    # Where the fall is faint, distant exponents fit as well, which the curvature does not show.
    distance = np.sqrt((profile - chi_square(exponent)).clip(0) / scatter)
    reach = max(
        abs(_DECAYS - exponent)[distance < z].max(initial=0) / z / _LOPSIDED for z in (1.96, 3.29)
    )
    law = replace(law, doubt=math.sqrt(max(reach**2 - law.se**2, 0)))

    def term(share: Floats, column: Floats, own: Floats, direct: Floats | float) -> Term:
        spread = curves.total((weight * own) ** 2 * curves.variance)
        variance = (column / share) ** 2 * spread / curves.total(weight * own**2) ** 2
        moved = (direct - column * curves.coefficient(slope, own)) / share
        return Term(share, variance * scatter, moved * law.se * math.sqrt(scatter))

    terms = {
        "floor": term(floor, flat, distinct[0], 0.0),
        "decay": term(power, basis[1], distinct[1], slope),
    }
    return replace(law, terms=terms)
