"""B-splines of order 8, which spread a point over nodes, and the filter that undoes their blur.

After both, a sum over nodes equals the sum over points for any function that is smooth on the
scale of a few steps.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from ratesweep.tasks.compiled import jit, load, scale_add
from ratesweep.tasks.protocol import Floats

ORDER = 8  # one vector of doubles
_REACH = 12  # of the filter, in nodes


def _pieces() -> Floats:
    """[power, node]: the weight of each of a cell's nodes, as a polynomial in the offset."""
    pieces = np.zeros((ORDER, ORDER))
    degree = ORDER - 1
    for node, power in np.ndindex(ORDER, ORDER):
        shift = degree - node
        terms = (
            (-1) ** k * math.comb(ORDER, k) * (shift - k) ** (degree - power)
            for k in range(shift + 1)
        )
        pieces[power, node] = math.comb(degree, power) * sum(terms) / math.factorial(degree)
    return pieces


def _taps() -> Floats:
    """The filter 1/sinc(θ/2)⁸, from its series in z = sin(θ/2)."""
    arcsine = Polynomial([math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in range(_REACH + 1)])
    series = (arcsine**ORDER).coef[: _REACH + 1].astype(float)
    taps = series[-1:]
    for coefficient in series[-2::-1]:
        taps = np.convolve(taps, [-0.25, 0.5, -0.25])  # z², as a filter
        taps[len(taps) // 2] += coefficient
    return np.asarray(taps)


_PIECES, _TAPS = _pieces(), _taps()


@jit
def node_weights(offset: float) -> Any:
    """For a point at `offset` in cell c: the weights of nodes c … c + 7, as one vector."""
    weights = load(_PIECES, (ORDER - 1) * ORDER)
    for power in range(ORDER - 2, -1, -1):
        weights = scale_add(weights, offset, load(_PIECES, power * ORDER))
    return weights


def sharpened(nodes: range) -> tuple[Floats, Floats]:
    """The positions, in cells, over which the filter spreads these nodes, and it as a matrix."""
    positions = np.arange(nodes.start - _REACH, nodes.stop + _REACH, dtype=float)
    return positions - (ORDER // 2 - 1), _filter(len(nodes))


@lru_cache(maxsize=64)
def _filter(size: int) -> Floats:
    matrix, own = np.zeros((size, size + 2 * _REACH)), np.arange(size)[:, None]
    matrix[own, own + np.arange(len(_TAPS))] = _TAPS
    return matrix
