"""The spectra of Σ, and what Theorem 1 says of them."""

import math
from typing import NamedTuple

import numpy as np

from ratesweep.tasks.errors import unknown
from ratesweep.tasks.protocol import Floats

SPECTRA = ("isotropic", "linear", "power_law", "spiked")
LARGEST_D = 100_000  # bounds the arrays that are made from a mistyped d; arbitrary


class BoundTerms(NamedTuple):
    """The two terms of an upper bound, each up to its own constant."""

    decay: float
    """The term that vanishes as n grows."""
    floor: float
    """The term that no n removes."""


def variances(spectrum: str, d: int, *, decay: float, spike: float) -> Floats:
    """Return the eigenvalues of Σ, largest first, scaled so that τ₂ = 1.

    No graph depends on the scale.
    """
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
    """Return τ_k = tr Σ^k, from the eigenvalues."""
    return float((values**k).sum())


def stable_rank(values: Floats) -> float:
    """Return r_st = τ₂ / λ₁²."""
    return tau(values, 2) / float(values.max()) ** 2


def effective_dimension(values: Floats) -> float:
    """Return d_eff = τ₂² / τ₄."""
    return tau(values, 2) ** 2 / tau(values, 4)


def error_bound(values: Floats, n: int) -> BoundTerms:
    """Return the bound of Theorem 1 on the error."""
    d = len(values)
    rank = stable_rank(values)
    spread = tau(values, 1) ** 2 / tau(values, 2)
    return BoundTerms(decay=d * spread * math.log(n) / (n * rank), floor=d / rank**2)


def vertices_bound(values: Floats) -> float:
    """Return the order of the n at which Theorem 1 reaches a level above its floor.

    The vanishing term is x log(n)/n for some x, so that n is of order x log x.
    """
    n = 3  # any n gives the same x
    order = error_bound(values, n).decay * n / math.log(n)
    return order * (1 + math.log(order))


def centred_quadratic_bound(values: Floats, n: int) -> BoundTerms:
    """Return the bound of Proposition 11 on ‖HΔH‖, divided by n."""
    log_n = math.log(n)
    rank = stable_rank(values)
    tau_2 = tau(values, 2)
    eta = math.sqrt(log_n / effective_dimension(values)) + log_n / rank
    length = tau(values, 1) + math.sqrt(tau_2 * log_n) + float(values.max()) * log_n
    decay = (length * math.sqrt(n * log_n / (tau_2 * rank)) + eta) / n
    return BoundTerms(decay=decay, floor=1 / rank)
