"""A source is a standardised law whose distance from the Gaussian, NG, is dialled to a given ν."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ratesweep.tasks.compiled import jit
from ratesweep.tasks.lingam.gaussianity import non_gaussianity
from ratesweep.tasks.lingam.quadrature import GAUSSIAN, Atoms, bell, lattice, panels, standardised
from ratesweep.tasks.protocol import Floats

_ROOT2, _ROOT3 = math.sqrt(2), math.sqrt(3)

# Proposition 5.2: the density φ(x)(1 + ε h(x)), with h(x) = sin x − c sin 2x.
_C = math.exp(1.5) / 2
SINE_NU_PER_EPSILON = non_gaussianity(
    lambda t: bell(t) * (1 + 1j * math.exp(-0.5) * np.sinh(t) * (1 - np.cosh(t)))
)


def _wave(x: Floats) -> Floats:
    """Return h(x)."""
    return np.sin(x) - _C * np.sin(2 * x)


class Sine:
    """This is the source of Proposition 5.2: a Gaussian with a ripple of size ε in its density."""

    largest_nu = SINE_NU_PER_EPSILON / (2 * (1 + _C))
    sub_gaussian = True
    smooth = True

    def draw(self, rng: np.random.Generator, size: int, nu: float) -> Floats:
        """Return independent draws of the law whose NG is `nu`."""
        draws = rng.standard_normal(size)
        _reflect(draws, rng.random(size), nu / SINE_NU_PER_EPSILON)
        return draws

    def atoms(self, nu: float) -> Atoms:
        """Return a discrete law that stands in for the one whose NG is `nu`."""
        return lattice(lambda z: bell(z) * (1 + nu / SINE_NU_PER_EPSILON * _wave(z)))

    def log_ratio(self, z: Floats, nu: float) -> Floats:
        """Return the log of the density over the Gaussian's."""
        return np.log1p(nu / SINE_NU_PER_EPSILON * _wave(z))


# This many steps tabulate one period of h. Any power of two would give the same draws, and lets
# an index wrap with a mask.
_TABLE_STEPS = 1024
_TABLE = _wave(np.linspace(0, 2 * math.pi, _TABLE_STEPS, endpoint=False))
_TABLE_ERROR = (1 + 2 * _C) * (2 * math.pi / _TABLE_STEPS)  # the largest slope of h, times a step


@jit
def _reflect(draws: Floats, uniforms: Floats, epsilon: float) -> None:
    """Keep each Gaussian's sign with probability (1 + ε h)/2. As h is odd, that is exact.

    The table settles all but about 1 draw in 100; those too close to call evaluate h itself.
    """
    unsettled = np.empty(len(draws), np.bool_)
    for i in range(len(draws)):
        x, threshold = draws[i], 2 * uniforms[i] - 1
        step = int(x * (_TABLE_STEPS / (2 * math.pi))) & (_TABLE_STEPS - 1)
        margin = epsilon * _TABLE[step] - threshold
        close = abs(margin) <= epsilon * _TABLE_ERROR
        draws[i] = x if close else x * math.copysign(1.0, margin)
        unsettled[i] = close
    # In the loop above, LLVM would vectorise the sines for AVX-512 by taking those of every draw.
    for k in np.flatnonzero(unsettled):
        x, threshold = draws[k], 2 * uniforms[k] - 1
        margin = epsilon * (math.sin(x) - _C * math.sin(2 * x)) - threshold
        draws[k] = x * math.copysign(1.0, margin)


@dataclass(frozen=True)
class Diluted:
    """This source gives weight w to a pure law and 1 − w to the Gaussian, so ν = w · NG(law)."""

    characteristic: Callable[[Floats], np.ndarray]
    """The pure law's characteristic function."""
    draw_pure: Callable[[np.random.Generator, int], Floats]
    pure_atoms: Atoms
    sub_gaussian: bool = True
    log_density: Callable[[Floats], Floats] | None = None
    """The pure law's log density, or None if it is not smooth."""

    @cached_property
    def largest_nu(self) -> float:
        """Return NG of the pure law."""
        return non_gaussianity(self.characteristic)

    @property
    def smooth(self) -> bool:
        """Say whether the source has a smooth density, and so a `log_ratio`."""
        return self.log_density is not None

    def weight(self, nu: float) -> float:
        """Return the weight on the pure law that gives this ν."""
        if nu > self.largest_nu * (1 - 1e-6):  # the largest to 7 digits, as the manual spells it
            return 1.0
        return nu / self.largest_nu

    def draw(self, rng: np.random.Generator, size: int, nu: float) -> Floats:
        """Return independent draws of the law whose NG is `nu`."""
        draws = rng.standard_normal(size)
        pure = rng.random(size) < self.weight(nu)
        draws[pure] = self.draw_pure(rng, int(np.count_nonzero(pure)))
        return draws

    def atoms(self, nu: float) -> Atoms:
        """Return a discrete law that stands in for the one whose NG is `nu`."""
        weight, pure = self.weight(nu), self.pure_atoms
        values = np.concatenate([pure.values, GAUSSIAN.values])
        masses = np.concatenate([weight * pure.masses, (1 - weight) * GAUSSIAN.masses])
        return Atoms(values[masses > 0], masses[masses > 0])

    def log_ratio(self, z: Floats, nu: float) -> Floats:
        """Return the log of the density over the Gaussian's."""
        assert self.log_density
        weight = self.weight(nu)
        pure_log_ratio = self.log_density(z) + (z**2 + math.log(2 * math.pi)) / 2
        log_gaussian_weight = math.log1p(-weight) if weight < 1 else -math.inf
        return np.logaddexp(log_gaussian_weight, math.log(weight) + pure_log_ratio)


def _discrete(values: Floats, masses: Floats) -> Diluted:
    atoms = standardised(values, masses)
    return Diluted(
        lambda t: np.exp(1j * np.outer(t, atoms.values)) @ atoms.masses,
        lambda rng, size: rng.choice(atoms.values, size, p=atoms.masses),
        atoms,
    )


def _mirrored(edges: Floats) -> Floats:
    """Extend edges that rise from 0 to the negative side."""
    return np.concatenate([-edges[:0:-1], edges])


def _student_log_density(z: Floats) -> Floats:
    return np.log(8 / (3 * _ROOT3 * math.pi) * (1 + z**2 / 3) ** -3)


# Each tail runs as far as the most extreme of 1e13 draws, and thins out where its mass is slight.
# The edges and orders bound the error in NG, which is held to 1e-5 by
# `test_atoms_and_draws_are_standardised_and_have_the_ng_asked_for`.
_EXPONENTIAL_EDGES = np.array([0.0, 2, 4, 6, 8, 10, 13, 17, 23, 32])
_STUDENT_EDGES = np.array([0.0, 1.5, 3.5, 6, 9, 14, 25, 60, 180, 600])

SOURCES: dict[str, Sine | Diluted] = {
    "sine": Sine(),
    "three_point": _discrete(np.array([-1.0, 0, 1]), np.array([1.0, 4, 1])),
    "five_atom": _discrete(*np.polynomial.hermite_e.hermegauss(5)),
    "rademacher": _discrete(np.array([-1.0, 1]), np.ones(2)),
    "uniform": Diluted(
        lambda t: np.sinc(_ROOT3 * t / math.pi),
        lambda rng, size: rng.uniform(-_ROOT3, _ROOT3, size),
        panels(np.ones_like, np.array([-1.0, 1]), 14),
    ),
    "exponential": Diluted(
        lambda t: np.exp(-1j * t) / (1 - 1j * t),
        lambda rng, size: rng.standard_exponential(size) - 1,
        panels(lambda z: np.exp(-z), _EXPONENTIAL_EDGES, 6),
        sub_gaussian=False,
    ),
    "laplace": Diluted(
        lambda t: 1 / (1 + t**2 / 2),
        lambda rng, size: rng.laplace(0, 1 / _ROOT2, size),
        panels(lambda z: np.exp(-np.abs(z)), _mirrored(_EXPONENTIAL_EDGES), 5),
        sub_gaussian=False,
    ),
    "student_t": Diluted(  # 5 degrees of freedom
        lambda t: (1 + _ROOT3 * t + t**2) * np.exp(-_ROOT3 * t),
        lambda rng, size: rng.standard_t(5, size) * math.sqrt(0.6),
        panels(lambda z: np.exp(_student_log_density(z)), _mirrored(_STUDENT_EDGES), 6),
        sub_gaussian=False,
        log_density=_student_log_density,
    ),
}
