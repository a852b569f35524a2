"""What a theory's values along some curves say of the law in the limit."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ratesweep.analysis.exponents.curves import Curves, Readings
from ratesweep.analysis.exponents.grouping import Bundle
from ratesweep.analysis.exponents.law import LawForm, fit_law
from ratesweep.analysis.exponents.model import Model, log_powers
from ratesweep.analysis.exponents.slope import Slope
from ratesweep.tasks.protocol import Floats

# The values of these are arbitrary.
_EXACT = 1e-9  # how far an exact law may miss a theory's values, in logs
_PRECISION = 1e-4  # to which a theory's values are followed, when they are no exact power
_WIDEST_SIMPLE = 0.2  # a wider interval would hold a simple fraction by chance


class _Powers(NamedTuple):
    """These are the powers of x and of |log x| in a law."""

    exponent: float
    power: float = 0.0


@dataclass(frozen=True)
class Theory:
    """A theory's value is constant · x^exponent · |log x|^power · exp(whatever dies out)."""

    exponent: float
    """NaN if the values settle on none, as in a regime that ends before the limit."""
    power: float
    log_values: Floats
    sharp: bool

    def remainder(self, curves: Curves, exponent: float) -> Floats:
        """Return the log of the values over x^exponent and the log factor."""
        return self.log_values - exponent * curves.log_x[..., 0] - curves.log_factor(self.power)


def theory_of(bundle: Bundle) -> Theory | None:
    """Return the theory along a bundle's first axis, or None if it says nothing of that."""
    curves, family = bundle.curves, bundle.family
    values = curves.readings.theory
    if bundle.axis.in_theory is False or not (np.isfinite(values) & (values > 0)).all():
        return None
    if family.theory_has_floor and not bundle.may_have_floors:
        return None  # its two terms have unknown constants, so their sum has no exponent
    log_values = np.log(values)
    exact = _exact_law(curves, log_values)
    if not exact and len(bundle.axis.columns) > 1:
        return None  # it is no power of this expression, so it claims no exponent in it
    exponent, power = exact or _law_in_the_limit(curves, log_values)
    # A theory holds up to a constant, which may well depend on a parameter that it leaves out.
    if exponent == power == 0 and not bundle.axis.in_theory:
        return None
    return Theory(exponent, power, log_values, family.theory_is_sharp)


def _exact_law(curves: Curves, log_values: Floats) -> _Powers | None:
    """Return the exponent and the log's power, if the values are exactly such a law."""
    wanted = curves.centred(log_values[..., None])[:, 0]

    def fitted(*columns: Floats) -> Floats | None:
        design = curves.centred(np.dstack(columns))
        coefficients = np.asarray(np.linalg.lstsq(design, wanted)[0], float)
        return coefficients if abs(design @ coefficients - wanted).max() < _EXACT else None

    if (plain := fitted(curves.log_x)) is not None:
        return _Powers(round(plain[0], 9) + 0.0)  # adding 0 turns −0 into 0
    if curves.allow_log_factor:
        logged = fitted(curves.log_x, curves.log_factor(1))
        # Some power goes through any three points, but hardly ever a simple fraction.
        if logged is not None and abs(logged[-1] - round(60 * logged[-1]) / 60) < 1e-6:
            return _Powers(round(logged[0], 6) + 0.0, round(60 * logged[-1]) / 60)
    return None


def _law_in_the_limit(curves: Curves, log_values: Floats) -> _Powers:
    """Return the model's own reading of the values, as a simple fraction where it allows one."""
    if not curves.directions[0]:
        return _Powers(np.nan)
    variance = np.where(curves.read, _PRECISION**2, np.inf)
    exact = replace(curves, readings=Readings.of(log_values, variance, log_values))
    law = fit_law(Model(exact, log_powers(curves)), floor_chance=0)
    if not law.settles(Slope.of(exact, LawForm(floor=False, power=0)).value):
        return _Powers(np.nan)
    exponent = law.in_its_form().exponent
    middle, (low, high) = float(exponent.quantile(0.5)), exponent.interval(0.99)
    if high - low > _WIDEST_SIMPLE:
        return _Powers(middle, law.form.power)
    simple = (float(Fraction(middle).limit_denominator(most)) for most in range(1, 11))
    simplest = next((fraction for fraction in simple if low <= fraction <= high), middle)
    return _Powers(simplest, law.form.power)
