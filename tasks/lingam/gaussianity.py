"""NG, of Section 3, is a law's distance from the Gaussian. This module computes and estimates it.

NG² = ∫ |φ(t) − exp(−t²/2)|² w(t) dt, where φ is the law's characteristic function and
w(t) = exp(−t²)/√π.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ratesweep.tasks.lingam.quadrature import bell
from ratesweep.tasks.protocol import Floats

GAUSSIAN_NOISE = 1 - 43 / 32 / math.sqrt(2)
"""The mean of n·NG² over standardised Gaussian samples: ∫ (1 − (1 + t² + t⁴/2) e^(−t²)) w(t) dt."""

_PIECE = 2048  # points at a time, which bounds memory as each is held at every t; arbitrary

# The integral runs to this t, on this many nodes. They bound its error, which
# `test_three_point_is_the_papers` holds to 1e-10.
_LARGEST_T = 7
_NODES = 80


def non_gaussianity(characteristic: Callable[[Floats], np.ndarray]) -> float:
    """Return NG of the standardised law that has this characteristic function."""
    return math.sqrt(_integral(lambda t: np.abs(characteristic(t) - bell(t)) ** 2))


def squared_non_gaussianity(z: Floats, masses: Floats, n: float) -> float:
    """Estimate NG² of the law behind n standardised rows, which `masses` at the points z stand for.

    The estimate's bias of order 1/n is taken off, so it may be negative.
    """
    powers = masses * z ** np.arange(5)[:, None]
    skew, kurtosis = powers[3:].sum(axis=1)

    def integrand(t: Floats) -> Floats:
        means = np.zeros((3, len(t)), complex)
        for start in range(0, len(z), _PIECE):
            piece = slice(start, start + _PIECE)
            means += powers[:3, piece] @ np.exp(1j * np.outer(z[piece], t))
        phi, with_z, with_square = means  # of e^(itz), z·e^(itz) and z²·e^(itz)

        # With the mean and variance estimated, a row moves the characteristic function φ by
        # e^(itz) − φ − a·z − b·(z² − 1). The bias is the variance of that, over n.
        a = 1j * t * phi
        b = 0.5j * t * with_z
        cross = a.conj() * (with_z - skew * b) + b.conj() * (with_square - phi)
        variance = 1 - abs(phi) ** 2 + abs(a) ** 2 + (kurtosis - 1) * abs(b) ** 2 - 2 * cross.real
        return np.asarray(abs(phi - bell(t)) ** 2 - variance / n)

    return _integral(integrand)


def _integral(even: Callable[[Floats], Floats]) -> float:
    """Integrate an even function against w. It may have a kink at 0, as Student's has."""
    t, weights = _half_line()
    return float(weights @ (even(t) * np.exp(-(t**2))) / math.sqrt(math.pi))


@cache
def _half_line() -> tuple[Floats, Floats]:
    """Return Gauss–Legendre nodes for t > 0, and their weights, doubled to stand for t < 0 too."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    return _LARGEST_T / 2 * (1 + nodes), _LARGEST_T * weights
