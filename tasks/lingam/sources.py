"""Standardised sources whose distance from the Gaussian, NG, is a given ν."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ratesweep.tasks.compiled import jit
from ratesweep.tasks.protocol import Floats


@dataclass(frozen=True)
class Source:
    largest_nu: float
    draw: Callable[[np.random.Generator, int, float], Floats]
    """`draw(rng, size, nu)`"""


def non_gaussianity(departure: Callable[[Floats], Floats]) -> float:
    """NG of Section 3, given |f − g| as a function of the frequency."""
    frequencies, weights = np.polynomial.hermite.hermgauss(100)
    return math.sqrt(weights @ departure(frequencies) ** 2 / math.sqrt(math.pi))


# Proposition 5.2: the density φ(x)(1 + ε h(x)), with h(x) = sin x − c sin 2x.
_C = math.exp(1.5) / 2
_LARGEST_EPSILON = 1 / (2 * (1 + _C))
SINE_NU_PER_EPSILON = non_gaussianity(
    lambda t: np.exp(-(t**2 + 1) / 2) * np.sinh(t) * (np.cosh(t) - 1)
)

_TABLE_STEPS = 1024  # over one period of h; a power of two, so that an index wraps with a mask
_TABLE_ANGLES = np.arange(_TABLE_STEPS) * (2 * math.pi / _TABLE_STEPS)
_TABLE = np.sin(_TABLE_ANGLES) - _C * np.sin(2 * _TABLE_ANGLES)
_TABLE_ERROR = (1 + 2 * _C) * (2 * math.pi / _TABLE_STEPS)  # the largest slope of h, times a step


def _draw_sine(rng: np.random.Generator, size: int, nu: float) -> Floats:
    draws = rng.standard_normal(size)
    _reflect(draws, rng.random(size), nu / SINE_NU_PER_EPSILON)
    return draws


@jit
def _reflect(draws: Floats, uniforms: Floats, epsilon: float) -> None:
    """Keep each Gaussian's sign with probability (1 + ε h)/2. As h is odd, that is exact.

    The table settles all but about 1 draw in 100; those too close to call evaluate h itself.
    """
    for i in range(len(draws)):
        x, bar = draws[i], 2 * uniforms[i] - 1
        step = int(x * (_TABLE_STEPS / (2 * math.pi))) & (_TABLE_STEPS - 1)
        margin = epsilon * _TABLE[step] - bar
        if abs(margin) <= epsilon * _TABLE_ERROR:
            margin = epsilon * (math.sin(x) - _C * math.sin(2 * x)) - bar
        draws[i] = x * math.copysign(1.0, margin)


SOURCES = {"sine": Source(SINE_NU_PER_EPSILON * _LARGEST_EPSILON, _draw_sine)}
