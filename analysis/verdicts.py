"""Hold a fitted exponent against the theory's."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ratesweep.analysis.powerlaw import SIGNIFICANT, PowerLaw, pure_power
from ratesweep.tasks.protocol import Floats

_WIDEST_DECISIVE = 0.5  # half-width of an interval that may still confirm a theory; arbitrary


def theory_exponent(law: PowerLaw, predicted: Floats) -> float:
    usable = (np.isfinite(predicted) & (predicted > 0)).all()
    return round(law.exponent_of(np.log(predicted)), 6) + 0.0 if usable else math.nan


def verdict(
    law: PowerLaw, predicted: Floats, *, sharp: bool, better: int, grows: bool, floor: bool
) -> str:
    """`better` is the sign of the exponents that beat an upper bound, or 0 if none does.

    A rate in a parameter that `grows`, such as n, is about its large values, so the three largest
    must refute it on their own. `floor` is whether the theory has one.
    """
    if law.free_log or (law.terms and not floor):
        # The data need a term that the theory lacks, so only their last slope can speak for it.
        last = pure_power(law.curves.part(keep := _outermost(law, 2)))
        found = (
            _verdict(last, theory_exponent(last, predicted[keep]), sharp, better) if last else ""
        )
        return "inconclusive" if not found or (found == "consistent" and law.terms) else found
    found = _verdict(law, theory_exponent(law, predicted), sharp, better)
    if found == "inconsistent" and grows:
        keep = _outermost(law, 3)
        late = law.refit(law.curves.part(keep))
        if (
            not late
            or _verdict(late, theory_exponent(late, predicted[keep]), sharp, better) != found
        ):
            return "inconclusive"
    return found


def _outermost(law: PowerLaw, count: int) -> NDArray[np.bool_]:
    """The points of each curve whose x is furthest from 1."""
    distance = pd.Series(abs(law.curves.log_x)).groupby(law.curves.curve)
    return np.asarray(distance.rank("dense", ascending=False) <= count)


def _verdict(law: PowerLaw, theory: float, sharp: bool, better: int) -> str:
    if math.isnan(theory):
        return "no theory"
    gap, half = law.exponent - theory, law.half_width(0.95)
    if not sharp and gap * better > half:
        return "consistent"
    if abs(gap) <= half + 1e-6:
        return "consistent" if half <= _WIDEST_DECISIVE else "inconclusive"
    refuted = abs(gap) > law.half_width(1 - SIGNIFICANT) and (sharp or better != 0)
    return "inconsistent" if refuted else "inconclusive"
