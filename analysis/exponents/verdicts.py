"""Hold a fit against the theory, and say in words how it came out."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ratesweep.analysis.exponents.fits import FEWEST_VALUES, Fit
from ratesweep.analysis.exponents.law import Candidate, Law, fit_law
from ratesweep.analysis.exponents.model import Model, Normal
from ratesweep.analysis.exponents.outlook import what_would_narrow
from ratesweep.analysis.exponents.points import N_STAR
from ratesweep.analysis.exponents.solution import Solution
from ratesweep.analysis.exponents.theory import Theory
from ratesweep.analysis.schema import parameter_name

_REFUTING = 0.99  # the interval that must exclude a theory; `real_estimators` counts its errors
_WIDEST_DECISIVE = 0.25  # the half-width of an interval that may still confirm a theory; arbitrary
_ROUNDING = 1e-6  # exponents that differ by less are the same; arbitrary


class Verdict(NamedTuple):
    """A verdict fills the columns of `fit` that hold a row against the theory."""

    theory: float
    """The theory's exponent: in the limit if the fit's is, and otherwise its slope."""
    verdict: str
    reason: str


def judge(fit: Fit) -> Verdict:
    """Return whether a fit bears the theory out, and why."""
    theory = fit.theory
    if theory is None:
        return Verdict(math.nan, "no theory", "")
    if fit.in_limit:
        expected = theory.exponent
    else:
        expected = round(fit.slope.of_values(theory.log_values), 6) + 0.0
    comparison = _Comparison(fit, theory, expected)
    if reason := comparison.why_consistent():
        return Verdict(expected, "consistent", reason)
    if reason := comparison.why_inconsistent():
        return Verdict(expected, "inconsistent", reason)
    return Verdict(expected, "inconclusive", comparison.why_inconclusive())


class _Comparison:
    """A comparison divides the curves by the theory, so that what is left should be flat."""

    def __init__(self, fit: Fit, theory: Theory, expected: float) -> None:
        self._fit, self._theory, self._expected = fit, theory, expected
        self._directions = _possible_limits(fit, expected)
        self._law = self._law_towards(self._directions[0]) if fit.in_limit else None
        low, high = self._law.exponent.interval() if self._law else fit.interval()
        self._low, self._high = float(low), float(high)

    def why_consistent(self) -> str:
        """Return why the theory holds, or nothing if that cannot be said."""
        if self._lacking() == "a floor":
            return ""
        over = "" if self._fit.in_limit else " over the range swept"
        side = self._side(self._low, self._high)
        if not self._theory.sharp and all(side == -way for way in self._directions):
            return f"{self._claim} holds{over}, with room to spare."
        if side or self._is_wide() or self._lacking():
            return ""
        return f"{self._claim} holds{over}."

    def why_inconsistent(self) -> str:
        """Return why the theory fails, or nothing if that cannot be said."""
        if not all(map(self._is_refuted_towards, self._directions)):
            return ""
        claim = f"{self._claim} is {'refuted' if self._theory.sharp else 'broken'}"
        if lacking := self._lacking():
            return f"{claim}: the data have {lacking} that it lacks."
        return f"{claim}: corrections that die out cannot explain the gap."

    def why_inconclusive(self) -> str:
        """Return why there is no verdict, and what would give one."""
        fit, name = self._fit, self._fit.bundle.axis.name
        if not fit.bundle.axis.direction:
            remedy = f"Give {name} a limit, as in --limit '{name}=inf' or '{name}=0'"
            return f"A slope cannot settle it. {remedy}, and {FEWEST_VALUES} values or more."
        if fit.bundle.curves.value_count < FEWEST_VALUES:
            return (
                f"A slope cannot settle it. A limit takes {FEWEST_VALUES} values of {name} or "
                "more, over a wide range."
            )
        if not fit.in_limit:
            return f"A slope cannot settle it, and the theory itself needs a wider range of {name}."
        if lacking := self._lacking():
            doubt = f"The data suggest {lacking} that the theory lacks."
        elif self._side(self._low, self._high):
            doubt = "The theory is outside the interval, but not far enough to be refuted."
        else:
            doubt = "The interval is too wide to tell."
        return f"{doubt} {what_would_narrow(fit)}"

    @property
    def _claim(self) -> str:
        name = "The theory's rate" if self._theory.sharp else "The upper bound"
        return f"{name}, which has a log factor," if self._theory.power else name

    def _side(self, low: float, high: float) -> int:
        """Return 1 if an interval lies above the theory's exponent, -1 if below, and else 0."""
        if low > self._expected + _ROUNDING:
            return 1
        return -1 if high < self._expected - _ROUNDING else 0

    def _is_wide(self) -> bool:
        return self._high - self._low > 2 * _WIDEST_DECISIVE

    def _lacking(self) -> str:
        """Return what the likeliest law has, and the theory does not allow."""
        form, theory = self._fit.form, self._theory
        if form.floor and not self._fit.bundle.must_have_floors:
            return "a floor"
        return "a log factor" if form.power > max(theory.power, 0) else ""

    def _law_towards(self, direction: int) -> Law:
        """Return the law of the theory's own form, with the exponent left free."""
        bundle, theory = self._fit.bundle, self._theory
        remainder = theory.remainder(bundle.curves, self._expected)
        exact = abs(bundle.curves.centred(remainder[..., None])).max() < _ROUNDING
        if (
            exact
            and self._fit.in_limit
            and self._fit.form == (bundle.must_have_floors, theory.power)
        ):
            return self._fit.law.in_its_form()
        model = Model(bundle.curves.towards(direction), {theory.power: 1.0}, offset=remainder)
        return fit_law(model, floor_chance=float(bundle.must_have_floors))

    def _is_refuted_towards(self, direction: int) -> bool:
        law = self._law or self._law_towards(direction)
        if not self._refutes(law, direction):
            return False
        if not law.form.floor:
            return True
        # Above a floor the error depends on the exponent, so take it at the theory's as well.
        model, prior = law.best.model, Normal(self._expected, sd=1e-3)
        pinned = fit_law(replace(model, exponent_prior=prior), floor_chance=1).best
        at_theory = Solution(model, pinned.guess, pinned.departure)
        return self._refutes(Law.of([Candidate(at_theory)]), direction)

    def _refutes(self, law: Law, direction: int) -> bool:
        side = self._side(*map(float, law.exponent.interval(_REFUTING)))
        return side != 0 if self._theory.sharp else side == direction


def _possible_limits(fit: Fit, expected: float) -> list[int]:
    """Return the directions that the theory may be about. To be refuted it must fail in each."""
    bundle = fit.bundle
    if bundle.axis.direction:
        return [bundle.axis.direction]
    table, column = bundle.family.table, bundle.axis.columns[0]
    if parameter_name(column) == bundle.axis.name and table[column].dtype.kind == "i":
        return [1]  # a whole number cannot shrink for ever
    if bundle.family.quantity == N_STAR and expected:
        return [int(np.sign(expected))]  # a theory of N* is about where that grows
    return [1, -1]
