"""The spectra of Σ, and what Theorem 1 says of them."""

import math

import numpy as np

from ratesweep.tasks.errors import unknown
from ratesweep.tasks.protocol import Floats

SPECTRA = ("isotropic", "linear", "power_law", "spiked")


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


def stable_rank(values: Floats) -> float:
    return float(values @ values / values.max() ** 2)


def error_bound(values: Floats, n: int) -> tuple[float, float]:
    """The two terms of Theorem 1: the one that vanishes with n, and the one that does not."""
    d, rank = len(values), stable_rank(values)
    spread = float(values.sum() ** 2 / (values @ values))
    return d * spread * math.log(n) / (n * rank), d / rank**2
