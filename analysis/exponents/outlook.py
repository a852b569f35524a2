"""What more trials, or a wider range, would do to a limit's interval."""

import math
from dataclasses import replace

import numpy as np

from ratesweep.analysis.exponents.curves import Curves
from ratesweep.analysis.exponents.fits import Fit
from ratesweep.analysis.exponents.model import ENOUGH_CURVES
from ratesweep.analysis.exponents.solution import Solution

_DOUBLINGS = 4  # of the range, or of the trials, that the advice tries; arbitrary
_FACTOR = 2**_DOUBLINGS


def what_would_narrow(fit: Fit) -> str:
    """Return a sentence of advice. Each remedy is tried on the values that the law expects."""
    all_curves, axis = fit.bundle.curves, fit.bundle.axis
    curves = all_curves.take(all_curves.evenly(ENOUGH_CURVES))
    stands_for = len(all_curves) * fit.law.best.model.curve_weight / len(curves)
    log_x = np.repeat(curves.take(curves.last_points).log_x, _DOUBLINGS, axis=1)
    log_x[..., 0] += axis.direction * math.log(2) * np.arange(1, _DOUBLINGS + 1)
    unread = curves.with_points_at(log_x, read=False)
    expected = fit.on(unread).law.in_its_form().posterior(Solution.log_prediction).likeliest()
    share = np.exp(expected).clip(max=1) if curves.binary else unread.readings.share

    def half_width(design: Curves, trials_factor: float) -> float:
        readings = replace(
            design.readings,
            log_value=expected,
            share=share,
            trials=design.readings.trials * trials_factor,
            variance=design.readings.variance / trials_factor,
            steady_variance=design.readings.steady_variance / trials_factor,
        )
        low, high = fit.on(replace(design, readings=readings)).interval()
        return (high - low) / 2

    further = "large" if axis.direction > 0 else "small"
    wider = f"a wider range, with {axis.name} {_FACTOR} times as {further}"
    remedies = [
        (half_width(curves.with_points_at(log_x, read=True), stands_for), wider),
        (half_width(unread, stands_for * _FACTOR), f"{_FACTOR} times the trials"),
    ]
    (narrowest, best), (other, second) = sorted(remedies)
    return f"To settle it, try {best}: about ±{narrowest:.2g}, against ±{other:.2g} from {second}."
