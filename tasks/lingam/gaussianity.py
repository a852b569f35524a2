"""NG of Section 3, the distance from the Gaussian: of a law, and as a sample estimates it."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ratesweep.tasks.lingam.quadrature import bell
from ratesweep.tasks.protocol import Floats

GAUSSIAN_NOISE = 1 - 43 / 32 / math.sqrt(2)
"""The mean of n·NG² over standardised Gaussian samples: ∫ (1 − (1 + t² + t⁴/2) e^(−t²)) w(t) dt."""

_PIECE = 2048  # points at a time, since each is held at every frequency


def non_gaussianity(characteristic: Callable[[Floats], np.ndarray]) -> float:
    return math.sqrt(_integral(lambda t: np.abs(characteristic(t) - bell(t)) ** 2))


def squared_non_gaussianity(z: Floats, masses: Floats, n: float) -> float:
    """NG² of the law behind n standardised rows, less its bias of order 1/n. May be negative."""

    def integrand(t: Floats) -> Floats:
        powers = masses * z ** np.arange(5)[:, None]
        plain, by_z, by_square = sum(
            powers[:3, at : at + _PIECE] @ np.exp(1j * np.outer(z[at : at + _PIECE], t))
            for at in range(0, len(z), _PIECE)
        ) + np.zeros((3, 1))
        # With the mean and variance estimated, a row moves the characteristic function φ by
        # e^(itz) − φ − a·z − b·(z² − 1). The bias is the variance of that, over n.
        a, b = 1j * t * plain, 0.5j * t * by_z
        skew, kurtosis = powers[3:].sum(axis=1)
        cross = a.conj() * (by_z - skew * b) + b.conj() * (by_square - plain)
        variance = 1 - abs(plain) ** 2 + abs(a) ** 2 + (kurtosis - 1) * abs(b) ** 2 - 2 * cross.real
        return np.asarray(abs(plain - bell(t)) ** 2 - variance / n)

    return _integral(integrand)


def _integral(even: Callable[[Floats], Floats]) -> float:
    """Against the weight w. The integrand may have a kink at 0, as Student's has."""
    t, weights = _half_line()
    return float(weights @ (even(t) * np.exp(-(t**2))) / math.sqrt(math.pi))


@cache
def _half_line() -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(80)
    return 3.5 * (1 + nodes), 7 * weights
