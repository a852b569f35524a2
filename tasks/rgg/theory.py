"""The spectra of Σ, and what Theorem 1 says of them."""

import math

import numpy as np

from ratesweep.tasks.errors import unknown
from ratesweep.tasks.protocol import Floats

SPECTRA = ("isotropic", "linear", "power_law", "spiked")
LARGEST_D = 100_000


def variances(spectrum: str, d: int, *, decay: float, spike: float) -> Floats:
    """The eigenvalues of Σ, largest first, scaled so that τ₂ = 1. No graph depends on the scale."""
    rank = np.arange(1.0, d + 1)
    match spectrum:
        case "isotropic":
            values = np.ones(d)
        case "linear":
            values = rank[::-1] / d
        case "power_law":
            values = rank**-decay
        case "spiked":
            values = np.where(rank == 1, 1.0, 1 / spike)
        case _:
            raise unknown("spectrum", spectrum, SPECTRA)
    return values / math.sqrt(values @ values)


def tau(values: Floats, k: int) -> float:
    """τ_k = tr Σ^k, from the eigenvalues."""
    return float((values**k).sum())


def stable_rank(values: Floats) -> float:
    return tau(values, 2) / float(values.max()) ** 2


def effective_dimension(values: Floats) -> float:
    return tau(values, 2) ** 2 / tau(values, 4)


def error_bound(values: Floats, n: int) -> tuple[float, float]:
    """The two terms of Theorem 1: the one that vanishes with n, and the one that does not."""
    d, rank = len(values), stable_rank(values)
    spread = tau(values, 1) ** 2 / tau(values, 2)
    return d * spread * math.log(n) / (n * rank), d / rank**2


def vertices_bound(values: Floats) -> float:
    """Above its floor, Theorem 1 reaches a level once n/log n is of order x, so at x log x."""
    order = error_bound(values, 3)[0] * 3 / math.log(3)
    return order * (1 + math.log(order))


def centred_quadratic_bound(values: Floats, n: int) -> tuple[float, float]:
    """Proposition 11, divided by n: the part that vanishes with n, and the part that does not."""
    log_n, rank, tau_2 = math.log(n), stable_rank(values), tau(values, 2)
    eta = math.sqrt(log_n / effective_dimension(values)) + log_n / rank
    length = tau(values, 1) + math.sqrt(tau_2 * log_n) + float(values.max()) * log_n
    return (length * math.sqrt(n * log_n / (tau_2 * rank)) + eta) / n, 1 / rank
