"""The threshold that gives a chosen edge density. At finite d it is not the Gaussian quantile."""

import math
from functools import lru_cache

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from ratesweep.tasks.protocol import Floats

# The inversion integral runs along a ray that leans into the right half-plane, where it decays
# instead of oscillating. The trapezoid rule in log radius then converges geometrically.
# `test_threshold_in_two_dimensions_is_a_laplace_quantile` bounds the step and the ray's length.
_LOG_STEP = 0.08
_RAY = np.exp(np.arange(-32, 32, _LOG_STEP) + 3j * math.pi / 8)


@lru_cache(maxsize=256)
def threshold(variances: tuple[float, ...], density: float) -> float:
    """Return ζ with P(⟨x, y⟩ ≥ ζ) = density, for independent x, y from N(0, diag(variances))."""
    if density == 0.5:
        return 0.0
    if density > 0.5:  # the law of ⟨x, y⟩ is symmetric
        return -threshold(variances, 1 - density)
    largest = max(variances)
    values, counts = np.unique(np.array(variances) / largest, return_counts=True)

    def excess(zeta: float) -> float:
        return _log_tail(values, counts.astype(float), zeta) - math.log(density)

    if excess(0.0) <= 0:  # a density within rounding of one half
        return 0.0
    upper = math.sqrt(counts @ values**2)
    while excess(upper) > 0:
        upper *= 2
    return largest * brentq(excess, 0.0, upper, xtol=1e-11)


def _log_tail(values: Floats, counts: Floats, zeta: float) -> float:
    """Return log P(⟨x, y⟩ ≥ ζ), where Σ has each of `values`, all at most 1, `counts` times.

    This inverts the moment generating function Π(1 − λ²z²)^(−1/2). The contour starts at the
    saddle point, so that small tails keep their relative accuracy.
    """

    def log_integrand(z: complex | np.ndarray) -> np.ndarray:
        scaled = np.multiply.outer(z, values)
        log_generating = -(np.log(1 - scaled) + np.log(1 + scaled)) @ counts / 2
        return np.asarray(log_generating - z * zeta - np.log(z))

    saddle = minimize_scalar(lambda z: float(log_integrand(z)), bounds=(0, 1), method="bounded")
    integral = _LOG_STEP * (np.exp(log_integrand(saddle.x + _RAY) - saddle.fun) @ _RAY)
    return float(saddle.fun + math.log(integral.imag / math.pi))
