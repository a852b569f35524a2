"""Fit a bundle of curves: with one exponent for all, or with one each if they clearly differ."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ratesweep.analysis.exponents.curves import Curves
from ratesweep.analysis.exponents.grouping import Bundle
from ratesweep.analysis.exponents.law import Candidate, Law, LawForm, fit_law
from ratesweep.analysis.exponents.model import Model, log_powers
from ratesweep.analysis.exponents.slope import Slope, local_slopes
from ratesweep.analysis.exponents.theory import Theory, theory_of

FEWEST_VALUES = 4
"""The fewest values of a parameter from which a limit is read."""

# docs/exponents.md states these priors, and the benchmark `real_estimators` checks them.
_FLOOR_CHANCE = 0.15  # the prior chance of floors, with no sharp theory
_TRUST = 20.0  # the odds that a sharp theory has the right log factor, and misses no floor
_BOUND_TRUST = 0.3  # the odds that an upper bound's log factor is more than the proof's

_MOST_APART = 50  # curves that may each get a row; arbitrary
_TOO_FLAT = "it does not fall clearly enough above its floor; add smaller values of {}"


@dataclass(frozen=True)
class Fit:
    """A fit is the law of curves that share an exponent. Each part is worked out on first use."""

    bundle: Bundle
    always_in_limit: bool = False
    """Whether to allow for corrections even on fewer values than tell a limit."""

    def on(self, curves: Curves) -> Fit:
        """Return the same fit, to these curves in place of the bundle's."""
        return replace(self, bundle=replace(self.bundle, curves=curves))

    @cached_property
    def theory(self) -> Theory | None:
        return theory_of(self.bundle)

    @cached_property
    def in_limit(self) -> bool:
        """Return whether the exponent is that of the limit. Otherwise it is the slope."""
        curves = self.bundle.curves
        if self.always_in_limit:
            return True
        if not curves.directions[0] or curves.value_count < FEWEST_VALUES:
            return False
        return self.theory is None or not math.isnan(self.theory.exponent)

    @cached_property
    def law(self) -> Law:
        """Return the law in the limit, or else that of the slope."""
        if not self.in_limit:
            return Law.of([Candidate(self.slope.solution)])
        bundle, theory = self.bundle, self.theory
        powers = log_powers(bundle.curves)
        if theory:
            odds = _TRUST if theory.sharp else _BOUND_TRUST
            powers[theory.power] = powers.get(theory.power, 0) + odds
        return fit_law(Model(bundle.curves, powers), self._floor_chance())

    def _floor_chance(self) -> float:
        """Return the prior chance that the curves have floors."""
        bundle, theory = self.bundle, self.theory
        if bundle.must_have_floors:
            return 1.0
        if not bundle.may_have_floors or bundle.curves.read.sum(axis=1).min() < FEWEST_VALUES:
            return 0.0
        if not self._falls:
            return 0.0
        return _FLOOR_CHANCE / _TRUST if theory and theory.sharp else _FLOOR_CHANCE

    @property
    def _falls(self) -> bool:
        return Slope.of(self.bundle.curves, LawForm(floor=False, power=0)).clearly_falls

    @cached_property
    def form(self) -> LawForm:
        """Return the law's likeliest form. A slope has the form that the theory gives it."""
        if self.in_limit:
            return self.law.form
        power = self.theory.power if self.theory and self.theory.sharp else 0
        return LawForm(self.bundle.must_have_floors, power)

    @cached_property
    def slope(self) -> Slope:
        """Return the slope: a plain line beside a limit, or else one without the log factor."""
        form = self.form._replace(power=0) if self.in_limit else self.form
        return Slope.of(self.bundle.curves, form)

    @property
    def exponent(self) -> float:
        """Return the median exponent in the limit, or else the slope."""
        return float(self.law.exponent.quantile(0.5)) if self.in_limit else self.slope.value

    def interval(self, coverage: float = 0.95) -> tuple[float, float]:
        """Return the ends of the exponent's interval."""
        low, high = (self.law.exponent if self.in_limit else self.slope).interval(coverage)
        return float(low), float(high)

    @property
    def curves_differ(self) -> bool:
        """Return whether an exponent for each curve fits better than one for all."""
        fit, curves = self, self.bundle.curves
        if self.bundle.curves_share_trials:
            # Shared trials bring curves closer, so inflated errors would hide a real difference.
            fit = self.on(replace(curves, readings=curves.readings.as_independent(curves.read)))
        return fit.law.curves_differ(floors_are_certain=self.bundle.must_have_floors)

    @cached_property
    def failure(self) -> str:
        """Return why there is no exponent, or nothing if there is one."""
        curves = self.bundle.curves
        if len(np.unique(curves.log_x[curves.positive, 0])) < 2:
            return "too few cells are above 0"
        if self.bundle.must_have_floors and not self._falls:
            return _TOO_FLAT.format(self.bundle.axis.name)
        if self.in_limit and not self.law.settles(self.slope.value):
            return f"no power law fits, since the slope does not settle ({_trend(curves)})"
        if self.form.floor and not self.law.tells_its_exponent:
            return _TOO_FLAT.format(self.bundle.axis.name)
        return ""


def _trend(curves: Curves) -> str:
    """Return what the slope does on the way to the limit, for a message."""
    slopes = [local["slope"] for local in local_slopes(curves)]
    if curves.directions[0] < 0:
        slopes.reverse()
    if not slopes or not curves.positive[curves.last_points].any():
        return "it drops to 0" if curves.binary else "see the curves"
    return f"local slopes from {slopes[0]:+.2f} to {slopes[-1]:+.2f}"


def fits_of(bundle: Bundle, notes: list[str], always_in_limit: bool = False) -> list[Fit]:
    """Return the fits that give an exponent. The others leave a note."""
    pooled, count = Fit(bundle, always_in_limit), len(bundle.curves)
    fits = [pooled]
    if 1 < count <= _MOST_APART and (pooled.failure or pooled.curves_differ):
        singles = [Fit(bundle.single(curve), always_in_limit) for curve in range(count)]
        if not all(fit.failure for fit in singles):
            fits = singles
    elif count > _MOST_APART and pooled.in_limit and pooled.curves_differ:
        reason = f"its curves differ in exponent, so select at most {_MOST_APART} of them"
        notes.append(bundle.no_exponent(reason))
        return []
    notes += [fit.bundle.no_exponent(fit.failure) for fit in fits if fit.failure]
    return [fit for fit in fits if not fit.failure]
