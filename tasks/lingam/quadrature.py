"""Discrete laws that stand in for smooth ones wherever a rule looks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ratesweep.tasks.protocol import Floats

# A step nearer to that of the score's grid, 2/7, would beat against it.
_LATTICE = 0.4 * np.arange(-18.0, 19.0, dtype=np.float64)


class Atoms(NamedTuple):
    values: Floats
    masses: Floats


def standardised(values: Floats, masses: Floats) -> Atoms:
    """Exactly mass 1, mean 0 and variance 1: at n = 1e13 a rule would see an error of 1e-7."""
    masses = masses / masses.sum()
    values = values - masses @ values
    return Atoms(values / np.sqrt(masses @ values**2), masses)


def lattice(density: Callable[[Floats], Floats]) -> Atoms:
    """For a density with Gaussian tails, to ±7.2, beyond which 1e13 draws put about 6 points.

    A coarser lattice is itself non-Gaussian enough to show a rule the direction at n = 1e13.
    """
    return standardised(_LATTICE, density(_LATTICE))


def bell(z: Floats) -> Floats:
    """The Gaussian's characteristic function, and its density up to a constant."""
    return np.exp(-(z**2) / 2)


GAUSSIAN = lattice(bell)


def panels(density: Callable[[Floats], Floats], edges: Floats, order: int) -> Atoms:
    """Gauss–Legendre nodes between edges, which must include every jump and kink."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    half = np.diff(edges)[:, None] / 2
    values = (edges[:-1, None] + half * (1 + nodes)).ravel()
    return standardised(values, density(values) * (half * weights).ravel())
