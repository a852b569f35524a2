"""These discrete laws stand in for smooth ones wherever a rule looks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ratesweep.tasks.protocol import Floats

# A coarser lattice is itself non-Gaussian enough to show a rule the direction at n = 1e13: see
# `test_that_control_fails_on_a_coarse_lattice`. A step nearer to that of the score's grid, 2/7,
# would beat against it. The lattice ends at ±7.2, beyond which 1e13 draws put about 6 points.
_LATTICE = 0.4 * np.arange(-18.0, 19.0, dtype=np.float64)


class Atoms(NamedTuple):
    """Atoms are a discrete law: its values, and the probability of each."""

    values: Floats
    masses: Floats


def standardised(values: Floats, masses: Floats) -> Atoms:
    """Return the law with exactly mass 1, mean 0 and variance 1.

    At n = 1e13, a rule would see an error of 1e-7 in those.
    """
    masses = masses / masses.sum()
    values = values - masses @ values
    return Atoms(values / np.sqrt(masses @ values**2), masses)


def lattice(density: Callable[[Floats], Floats]) -> Atoms:
    """Return evenly spaced atoms for a smooth density with Gaussian tails."""
    return standardised(_LATTICE, density(_LATTICE))


def bell(z: Floats) -> Floats:
    """Return the Gaussian's characteristic function, which is its density up to a constant."""
    return np.exp(-(z**2) / 2)


GAUSSIAN = lattice(bell)


def panels(density: Callable[[Floats], Floats], edges: Floats, order: int) -> Atoms:
    """Return atoms at Gauss–Legendre nodes between edges, which must include each jump and kink."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    half = np.diff(edges)[:, None] / 2
    values = (edges[:-1, None] + half * (1 + nodes)).ravel()
    return standardised(values, density(values) * (half * weights).ravel())
