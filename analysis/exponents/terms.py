"""A mean with a floor is a sum, and a power only of the size. Each of its two terms may be one."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ratesweep.analysis import schema
from ratesweep.analysis.exponents.curves import Readings
from ratesweep.analysis.exponents.fits import Fit
from ratesweep.analysis.exponents.points import Points
from ratesweep.analysis.exponents.solution import Solution
from ratesweep.analysis.measures.sharing import Sharing

_ROUGHEST = 0.3  # the greatest relative error of a term that has a usable logarithm; arbitrary


def terms_of(fits: list[Fit], notes: list[str]) -> list[Points]:
    """Return the floors and constants of fits along the size, as points in the other parameters."""
    floored = [fit for fit in fits if fit.form.floor]
    if not floored:
        return []
    terms = {"floor": Readings.joined([_floors(fit) for fit in floored])}
    if len(fits) == 1:  # the constants of different powers of n cannot be compared
        terms["decay"] = _constants(fits[0])
    family = fits[0].bundle.family
    table = pd.concat(fit.bundle.settings for fit in floored)
    varying = [name for name in family.varying if name != family.size]
    # A pooled fit has allowed for the trials that its curves share. Separate fits have not.
    shared = Sharing.at_worst(table, varying, family.axis) if len(fits) > 1 else None
    settings = replace(family, table=table, varying=varying, shared=shared)
    clear_terms = []
    for term, readings in terms.items():
        points = replace(settings, readings=readings, term=term)
        variance = readings.variance + (readings.common_errors**2).sum(axis=1)
        clear = variance < _ROUGHEST**2
        if not clear.all():
            notes.append(
                f"{family.estimator}: {points.name} is too uncertain to fit in "
                f"{(~clear).sum():,} setting(s), at {points.take(~clear).where()}."
            )
        if clear.any():
            clear_terms.append(points.take(clear))
    return clear_terms


def _floors(fit: Fit) -> Readings:
    floor, variance, common = fit.law.in_its_form().errors(Solution.floor)
    floor = np.where(floor > 0, floor, np.nan)
    theory = fit.bundle.settings[schema.THEORY["floor"]].to_numpy(float)
    return Readings.of(
        np.log(floor), variance / floor**2, theory, common_errors=common / floor[:, None]
    )


def _constants(fit: Fit) -> Readings:
    """Return the curves' constants. An error that all have alike moves no exponent, and goes."""
    log_constant, variance, common = fit.law.in_its_form().errors(Solution.log_constant)
    theory = np.full(len(log_constant), np.nan)
    if fit.theory:
        theory = np.exp(fit.theory.remainder(fit.bundle.curves, fit.theory.exponent)[:, -1])
    return Readings.of(log_constant, variance, theory, common_errors=common - common.mean(axis=0))
