"""B-splines of order 8 spread a point over nodes, and a filter then undoes their blur.

After both, a sum over nodes equals the sum over points for any function that is smooth on the
scale of a few steps. A step is the distance between two nodes.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from ratesweep.tasks.compiled import jit, load, scale_add
from ratesweep.tasks.protocol import Floats

ORDER = 8  # the nodes that a point touches fill one vector of doubles
# The filter reaches this many nodes each way. That bounds the score's error, which
# `test_matches_the_closed_form` holds to 1e-6.
_REACH = 12


class Sharpened(NamedTuple):
    """This is the filter for a run of nodes: `masses @ matrix` are masses at `positions`."""

    positions: Floats
    """They are counted in steps, and reach beyond the nodes at both ends."""
    matrix: Floats


def _spline_coefficients() -> Floats:
    """Return (power, node): the weight of each node, as a polynomial in a point's offset.

    This expands the B-spline's formula, Σ_k (−1)^k C(8, k) (x − k)₊⁷ / 7!, at x = offset + shift.
    """
    coefficients = np.zeros((ORDER, ORDER))
    degree = ORDER - 1
    for node, power in np.ndindex(ORDER, ORDER):
        shift = degree - node
        terms = (
            (-1) ** k * math.comb(ORDER, k) * (shift - k) ** (degree - power)
            for k in range(shift + 1)
        )
        coefficients[power, node] = math.comb(degree, power) * sum(terms) / math.factorial(degree)
    return coefficients


def _taps() -> Floats:
    """Return the filter 1/sinc(θ/2)⁸, which is (arcsin(z)/z)⁸ for z = sin(θ/2)."""
    # Both are series in z².
    arcsine = Polynomial([math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in range(_REACH + 1)])
    series = (arcsine**ORDER).coef[: _REACH + 1].astype(float)
    # This is Horner's rule, in which a convolution multiplies by z².
    taps = series[-1:]
    for coefficient in reversed(series[:-1]):
        taps = np.convolve(taps, [-0.25, 0.5, -0.25])
        taps[len(taps) // 2] += coefficient
    return np.asarray(taps)


_COEFFICIENTS = _spline_coefficients()
_TAPS = _taps()


@jit
def node_weights(offset: float) -> Any:
    """Return the weights of nodes c … c + 7, as one vector, for a point at position c + offset."""
    weights = load(_COEFFICIENTS, (ORDER - 1) * ORDER)
    for power in range(ORDER - 2, -1, -1):
        weights = scale_add(weights, offset, load(_COEFFICIENTS, power * ORDER))
    return weights


def sharpened(nodes: range) -> Sharpened:
    """Return the filter that undoes the blur of masses on these nodes."""
    reached = np.arange(nodes.start - _REACH, nodes.stop + _REACH, dtype=float)
    # A point at position c has its weights centred on node c + 3.
    return Sharpened(reached - (ORDER // 2 - 1), _filter_matrix(len(nodes)))


@lru_cache(maxsize=64)
def _filter_matrix(size: int) -> Floats:
    """Return a matrix whose row k has the taps from column k on."""
    matrix = np.zeros((size, size + 2 * _REACH))
    rows = np.arange(size)[:, None]
    matrix[rows, rows + np.arange(len(_TAPS))] = _TAPS
    return matrix
