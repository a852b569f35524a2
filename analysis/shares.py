"""Carry a law for the means of a 0/1 metric to the binomial maximum likelihood.

The log of a small count is biased, and a count of 0 has none. Leaving those out would keep the
lucky curves, and flatten the exponent.
"""

from dataclasses import replace

import numpy as np
from scipy.special import rel_entr

from ratesweep.analysis.powerlaw import PowerLaw
from ratesweep.tasks.protocol import Floats

_MOST_STEPS = 40
_SETTLED = 1e-4  # what a step could still take off the deviance
_BOUNDLESS = 20.0  # standard error of the whole fall, in logs; a single event gives about 1


def likeliest(law: PowerLaw, share: Floats, trials: Floats) -> PowerLaw | None:
    """By Fisher scoring. The misfits are then deviance residuals, which suit rare events.

    None if there is no maximum, as when every event lies at one end.
    """
    highest = 1 - 0.5 / trials
    for count in range(_MOST_STEPS):
        curves, step = law.curves, law.curves.excess - law.misfit
        step = np.log1p(step.clip(-0.75, 3)) if law.terms else step.clip(-3, 3)
        fitted = np.exp(curves.log_y + step).clip(1e-12 / trials, highest)
        log_y, variance = np.log(fitted), (1 - fitted) / (fitted * trials)
        if count and curves.weight @ (log_y - curves.log_y) ** 2 < _SETTLED:
            break
        curves = curves._replace(
            log_y=log_y, excess=share / fitted - 1, weight=1 / variance, variance=variance
        )
        if (better := law.refit(curves)) is None:
            return None
        law = replace(better, doubt=law.doubt) if law.free_log else better
    if not law.terms and law.se * np.ptp(law.curves.log_x) > _BOUNDLESS:
        return None
    seen = np.minimum(share, highest)
    deviance = 2 * trials * (rel_entr(seen, fitted) + rel_entr(1 - seen, 1 - fitted))
    return replace(law, misfit=np.sign(seen - fitted) * np.sqrt(deviance.clip(0) * variance))
