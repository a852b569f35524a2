"""This module says whether the model fits in one direction, and if not, what is wrong with it."""

import math
from typing import Literal, NamedTuple

from ratesweep.tasks.lingam.independence import independence_log_p
from ratesweep.tasks.lingam.residuals import regressions
from ratesweep.tasks.lingam.sample import Sample
from ratesweep.tasks.lingam.shape import curve_log_p, spread_log_p

type Misfit = Literal["dependence", "curve", "spread"]

_REJECTED = math.log(0.01)  # the p-value under which a test fails; arbitrary


class DirectionFit(NamedTuple):
    """This says how well the model fits in one direction."""

    log_p: float
    """The log of the p-value of a residual that is independent of the regressor."""
    misfit: Misfit | None
    """The first test that fails, or None if all pass."""


def assess_fit(sample: Sample) -> DirectionFit:
    """Test that y is a linear function of x plus independent noise."""
    tested = regressions(sample)
    log_p = independence_log_p(tested)
    if log_p < _REJECTED:
        return DirectionFit(log_p, "dependence")
    if curve_log_p(tested) < _REJECTED:
        return DirectionFit(log_p, "curve")
    if spread_log_p(tested) < _REJECTED:
        return DirectionFit(log_p, "spread")
    return DirectionFit(log_p, None)
