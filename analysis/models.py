"""Choose a law for some curves: a plain power, or one with a floor or a log factor."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit

from ratesweep.analysis.moments import Z95
from ratesweep.analysis.powerlaw import (
    SIGNIFICANT,
    Curves,
    PowerLaw,
    power_with_floor,
    power_with_log,
    pure_power,
)
from ratesweep.tasks.protocol import Floats

# Arbitrary, and docs/analysis.md states them.
_LEAST_FLOOR = 0.05  # share of a mean that a floor needs, if no theory predicts one
_MOST_LOG_POWER = 3.0
_LOG_VALUES, _LOG_RANGE = 5, math.log(50)  # over less, any bend would pass for a log factor


def choose(
    curves: Curves, predicted: Floats, *, sharp: bool, floor: bool, may_floor: bool
) -> PowerLaw | None:
    """`floor` is whether the theory has one, and `may_floor` whether the data may call for one."""
    model = power_with_floor if floor else pure_power
    log_power = _log_power(curves, predicted)
    law = model(curves, log_power if sharp else 0.0)
    if law and law.fits:
        return law
    # An upper bound's logarithm is often the proof's own, so the data must call for it.
    if log_power and not sharp and (logged := model(curves, log_power)) and logged.fits:
        return logged
    if floor or not law or np.bincount(curves.curve).min() < 4:
        return law
    if may_floor and not curves.beside.size:
        floored = power_with_floor(curves, law.log_power)
        share = floored.terms["floor"].share.max() if floored and floored.terms else 0
        if floored and floored.fits and share >= _LEAST_FLOOR:
            return floored
    wide = len(np.unique(curves.log_x)) >= _LOG_VALUES and np.ptp(curves.log_x) >= _LOG_RANGE
    logged = power_with_log(curves) if wide and not sharp else None
    if logged and logged.fits and 0 < logged.log_power <= _MOST_LOG_POWER:
        # A correction that dies out, as in 1/(n + 30), bends the same way and is no log factor.
        rival = pure_power(curves.with_column(np.exp(abs(curves.log_x).min() - abs(curves.log_x))))
        chance = float(expit((logged.chi_square - rival.chi_square) / 2)) if rival else 0.0
        if chance < 0.95:
            gap = abs(rival.exponent - logged.exponent) if rival else 0.0
            return replace(logged, doubt=gap * math.sqrt(chance))
    return law


def _log_power(curves: Curves, predicted: Floats) -> float:
    """γ, if the theory's values are exactly a·x^α·|log x|^γ for a simple fraction γ, or else 0."""
    if not (np.isfinite(predicted) & (predicted > 0)).all():
        return 0.0
    law = power_with_log(curves.through(np.log(predicted))._replace(weight=np.ones_like(predicted)))
    if not law or abs(law.misfit).max() > 1e-9:
        return 0.0
    simple = round(60 * law.log_power) / 60
    return simple if abs(law.log_power - simple) < 1e-6 else 0.0


def describe(law: PowerLaw) -> str:
    text = "power"
    if law.log_power:
        text += " × log" if law.log_power == 1 else f" × log^{law.log_power:.2g}"
    return text + " + floor" * bool(law.terms) + " (approximate)" * (not law.fits)


def differ(pooled: PowerLaw | None, laws: list[PowerLaw | None]) -> bool:
    """Whether an exponent for each curve fits much better than one for all."""
    found = [law for law in laws if law is not None]
    if pooled is None or len(found) < len(laws):
        return not (pooled and pooled.fits)
    within, freedom = sum(law.chi_square for law in found), sum(law.freedom for law in found)
    if pooled.freedom <= freedom:
        return False
    gain = max(pooled.chi_square - within, 0) / max(within / max(freedom, 1), 1)
    return bool(chdtrc(pooled.freedom - freedom, gain) < SIGNIFICANT)


def local_slopes(curves: Curves, x: Floats) -> list[dict[str, Any]]:
    """Between neighbouring values of x, averaged over the curves that have both."""
    order = np.lexsort((x, *curves.beside.T, curves.curve))
    left, right = order[:-1], order[1:]
    same = (curves.beside[left] == curves.beside[right]).all(axis=1)
    left, right = (
        side[same & (curves.curve[left] == curves.curve[right])] for side in (left, right)
    )
    weight = 1 / (1 / curves.weight[left] + 1 / curves.weight[right])
    variance = curves.variance[left] + curves.variance[right]
    sums = {
        "weight": weight,
        "rise": weight * (curves.log_y[right] - curves.log_y[left]),
        "variance": weight**2 * variance,
        "shared": weight * (curves.shared[right] - curves.shared[left]),
    }
    slopes = []
    totals = pd.DataFrame(sums).groupby([x[left], x[right]]).sum()
    for (start, end), (mass, rise, own, shared) in zip(totals.index, totals.values, strict=True):
        run = mass * math.log(end / start)
        slope, half = float(rise / run), float(Z95 * math.sqrt(own + shared**2) / run)
        slopes.append(
            {"from": start, "to": end, "slope": slope, "low": slope - half, "high": slope + half}
        )
    return slopes
