"""Weighted fits of one exponent to several curves, each of which keeps its own constants."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import chdtrc, stdtrit

from ratesweep.tasks.protocol import Floats

SIGNIFICANT = 0.001
"""The p-value under which a model is given up. It is small because a sweep makes many tests."""

_DECAYS = -np.geomspace(4, 0.02, 40)  # the exponents searched beside a floor


class Curves(NamedTuple):
    """Points on log-log axes. `curve` numbers, from 0, the curve that each lies on."""

    log_x: Floats
    log_y: Floats
    variance: Floats
    curve: NDArray[np.intp]

    def part(self, keep: NDArray[np.bool_]) -> "Curves":
        curve = np.unique(self.curve[keep], return_inverse=True)[1]
        return Curves(self.log_x[keep], self.log_y[keep], self.variance[keep], curve)


@dataclass(frozen=True)
class PowerLaw:
    exponent: float
    se: float
    """From Monte Carlo error alone."""
    chi_square: float
    freedom: int
    misfit: Floats
    """Relative, at each point."""
    curves: Curves
    power_share: Floats | None
    """If there is a floor: the part of each point that lies above it."""

    @property
    def fits(self) -> bool:
        return self.freedom == 0 or float(chdtrc(self.freedom, self.chi_square)) >= SIGNIFICANT

    @property
    def floor_share(self) -> float:
        return 0.0 if self.power_share is None else float(1 - self.power_share.min())

    def scatters_beyond(self, spread: float) -> bool:
        """Whether the points miss by more than Monte Carlo error and this relative spread."""
        squares = self.misfit**2 / (self.curves.variance + spread**2)
        return not self.fits and float(squares.sum()) > self.freedom

    def half_width(self, coverage: float) -> float:
        """Where the points bend away from the model, their scatter sets the width."""
        tail = (1 + coverage) / 2
        if self.fits:
            return self.se * float(stdtrit(math.inf, tail))
        return (
            self.se * math.sqrt(self.chi_square / self.freedom) * float(stdtrit(self.freedom, tail))
        )

    def exponent_of(self, log_rate: Floats) -> float:
        """What this same fit, with the same weights, makes of a theory's values at its points."""
        curves = self.curves
        if self.power_share is None:
            return pure_power(curves._replace(log_y=log_rate)).exponent
        # Give the rate the constant of the fitted power term, so that each curve keeps its weight.
        log_power = curves.log_y + np.log(self.power_share)
        ones = np.ones_like(log_rate)
        log_y = log_rate + _coefficient(log_power - log_rate, ones, ones, curves.curve)
        variance = curves.variance * np.exp(2 * (curves.log_y - log_y))
        law = power_with_floor(curves._replace(log_y=log_y, variance=variance))
        return law.exponent if law else math.nan


def pure_power(curves: Curves) -> PowerLaw:
    """y = a·x^exponent."""
    weight = 1 / curves.variance
    constant = [np.ones_like(weight)]
    x, y = (_residual(v, constant, weight, curves.curve) for v in (curves.log_x, curves.log_y))
    information = float(weight @ x**2)
    exponent = float(weight @ (x * y)) / information
    return _assess(curves, exponent, information, y - exponent * x, None)


def power_with_floor(curves: Curves) -> PowerLaw | None:
    """y = a·x^exponent + floor, with the exponent below 0. None if the points do not fall so.

    For a given exponent the model is linear, so only the exponent is searched. Everything is
    divided by y, which makes the residuals relative.
    """
    weight, ones = 1 / curves.variance, np.ones_like(curves.log_x)
    flat = np.exp(-_residual(curves.log_y, [ones], weight, curves.curve))
    log_x = curves.log_x - curves.log_x.mean()

    def basis(exponent: float) -> list[Floats]:
        return [flat, flat * np.exp(exponent * log_x)]

    def chi_square(exponent: float) -> float:
        return float(weight @ _residual(ones, basis(exponent), weight, curves.curve) ** 2)

    best = int(np.argmin([chi_square(exponent) for exponent in _DECAYS]))
    if not 0 < best < len(_DECAYS) - 1:
        return None
    bounds = (_DECAYS[best - 1], _DECAYS[best + 1])
    exponent = float(minimize_scalar(chi_square, bounds=bounds, options={"xatol": 1e-10}).x)
    shape = basis(exponent)[1]
    distinct = _residual(shape, [flat], weight, curves.curve)
    power = shape * _coefficient(ones, distinct, weight, curves.curve)
    if (power <= 0).any():
        return None
    gradient = _residual(power * log_x, basis(exponent), weight, curves.curve)
    information = float(weight @ gradient**2)
    misfit = _residual(ones, basis(exponent), weight, curves.curve)
    return _assess(curves, exponent, information, misfit, power)


def _assess(
    curves: Curves,
    exponent: float,
    information: float,
    misfit: Floats,
    power_share: Floats | None,
) -> PowerLaw:
    weight = 1 / curves.variance
    chi_square = float(weight @ misfit**2)
    constants = 1 if power_share is None else 2
    freedom = len(misfit) - 1 - constants * (int(curves.curve.max()) + 1)
    return PowerLaw(exponent, information**-0.5, chi_square, freedom, misfit, curves, power_share)


def _coefficient(values: Floats, column: Floats, weight: Floats, curve: NDArray[np.intp]) -> Floats:
    """At each point, the weighted regression coefficient of `values` on `column` in its curve."""
    products, squares = (np.bincount(curve, weight * column * v) for v in (values, column))
    return np.asarray((products / squares)[curve])


def _residual(
    values: Floats, columns: list[Floats], weight: Floats, curve: NDArray[np.intp]
) -> Floats:
    """What is left of `values` after a weighted regression on `columns` in each curve."""
    for index, column in enumerate(columns):
        distinct = _residual(column, columns[:index], weight, curve)
        values = values - distinct * _coefficient(values, distinct, weight, curve)
    return values
