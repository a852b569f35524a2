"""Where one curve of means against n falls to a level, with an error."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtr, ndtri

from ratesweep.tasks.protocol import Floats

_WINDOW = 3.0  # on a fine grid, every n within this factor of the crossing informs it


class Crossing(NamedTuple):
    n: float = math.nan
    log_se: float = math.nan
    bound: str = ""
    """What is known when there is no number."""


def crossing(
    n: Floats, mean: Floats, se: Floats, done: Floats, binary: bool, level: float
) -> Crossing:
    """Fit a parabola to the points around the crossing, and solve it. `n` is in rising order.

    A probability falls like Φ(−c√n), so it is fitted as a probit in √n; any other mean is fitted
    on log-log axes. The error is Monte Carlo's, plus an estimate of the interpolation's.
    """
    first_below = int((isotonic_regression(mean, weights=done, increasing=False).x > level).sum())
    if first_below == len(n):
        return Crossing(bound=f"> {n[-1]:.0f}")
    if first_below == 0:
        return Crossing(bound=f"<= {n[0]:.0f}")
    below, above = n[first_below - 1 : first_below + 1]
    index = np.arange(len(n))
    near = np.abs(np.log(n / math.sqrt(below * above))) <= math.log(_WINDOW)
    near |= np.abs(index - (first_below - 0.5)) < 2
    if binary:
        # Past the first count of zero, further zeros say nothing on where the curve is.
        zero = (mean == 0) & (index >= first_below)
        near &= np.cumsum(zero) - zero == 0
        x, target = np.sqrt(n), float(ndtri(level))
        y = ndtri((mean * done + 0.5) / (done + 1))
        variance = _probit_variance(y, done)
    else:
        near &= mean > 0
        x, target = np.log(n), math.log(level)
        with np.errstate(divide="ignore", invalid="ignore"):
            y, variance = np.log(mean), log_variance(mean, se, done)
    bracket = slice(first_below - 1, first_below + 1)
    unresolved = Crossing(bound=f"near {below:.0f} to {above:.0f}, but too noisy to locate")
    if not near[bracket].all():
        return unresolved
    (x0, x1), (y0, y1) = x[bracket], y[bracket]
    u = (x[near] - x0) / (x1 - x0)  # 0 and 1 at the bracket
    root, root_se = _solve(u, y[near] - target, variance[near])
    if binary and math.isfinite(root):
        # Weights from the counts themselves would favour the counts that came out high.
        smooth = np.polyval(np.polyfit(u, y[near], 1, w=variance[near] ** -0.5), u)
        floor = ndtri(0.5 / (done[near] + 1))
        variance = _probit_variance(smooth.clip(floor, -floor), done[near])
        root, root_se = _solve(u, y[near] - target, variance)
    if math.isnan(root):
        return unresolved
    at = x0 + root * (x1 - x0)
    estimate, log_per_root = (at**2, 2 * (x1 - x0) / at) if binary else (math.exp(at), x1 - x0)
    if len(u) == 2 or mean[first_below] == 0:  # no curvature to be seen: anywhere in the bracket
        interpolation = math.log(above / below) / math.sqrt(12)
    else:
        chord = min(max((y0 - target) / (y0 - y1), 0.0), 1.0) if y0 > y1 else root
        interpolation = abs(min(max(root, 0.0), 1.0) - chord) * log_per_root / 2
    return Crossing(estimate, math.hypot(root_se * log_per_root, interpolation))


def log_variance(mean: Floats, se: Floats, done: Floats) -> Floats:
    """The variance of log(mean), for use as a weight.

    Weights that are themselves estimated cost a factor of about 1 + 4/df. The small constant
    keeps a metric with no noise from having an infinite weight.
    """
    return (se / mean) ** 2 * (1 + 4 / (done - 1)) + 1e-20


def _probit_variance(probit: Floats, done: Floats) -> Floats:
    variance: Floats = ndtr(probit) * ndtr(-probit) * 2 * math.pi * np.exp(probit**2) / done
    return variance


def _solve(u: Floats, y: Floats, variance: Floats) -> tuple[float, float]:
    """Where a weighted parabola, or else a line, clearly falls through 0 inside the data."""
    for terms in range(min(3, len(u)), 1, -1):
        inverse = np.linalg.pinv(np.vander(u, terms) / np.sqrt(variance)[:, None])
        coefficients = inverse @ (y / np.sqrt(variance))
        for root in np.roots(coefficients):
            if root.imag == 0 and u[0] <= root.real <= u[-1]:
                powers = np.vander([root.real], terms)[0]
                derivatives = np.append(np.arange(terms - 1, 0, -1) * powers[1:], 0.0)
                slope = derivatives @ coefficients
                if slope < -2 * np.linalg.norm(derivatives @ inverse):
                    return float(root.real), float(np.linalg.norm(powers @ inverse) / -slope)
    return math.nan, math.nan
