"""Carry a law for the means of a 0/1 metric to the binomial maximum likelihood.

The log of a small count is biased, and a count of 0 has none. Leaving those out would keep the
lucky curves, and flatten the exponent.
"""

from dataclasses import replace

import numpy as np
from scipy.special import rel_entr

from ratesweep.analysis.powerlaw import PowerLaw
from ratesweep.tasks.protocol import Floats

_MOST_STEPS = 25
_SETTLED = 0.01  # the largest step, in its point's standard errors


def likeliest(law: PowerLaw, share: Floats, trials: Floats) -> PowerLaw | None:
    """By Fisher scoring. The misfits are then deviance residuals, which suit rare events."""
    for count in range(_MOST_STEPS):
        step = law.curves.excess - law.misfit
        settled = count and (step**2 * law.curves.weight).max() < _SETTLED**2
        step = np.log1p(step.clip(-0.75, 3)) if law.terms else step.clip(-3, 3)
        fitted = np.exp(law.curves.log_y + step).clip(1e-6 / trials, 1 - 0.5 / trials)
        variance = (1 - fitted) / (fitted * trials)
        if settled:
            break
        curves = law.curves._replace(
            log_y=np.log(fitted), excess=share / fitted - 1, weight=1 / variance, variance=variance
        )
        if (better := law.refit(curves)) is None:
            return None
        law = replace(better, doubt=law.doubt)
    deviance = 2 * trials * (rel_entr(share, fitted) + rel_entr(1 - share, 1 - fitted))
    return replace(law, misfit=np.sign(share - fitted) * np.sqrt(deviance.clip(0) * variance))
