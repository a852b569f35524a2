"""Reduce a sample, in one pass, to masses on a grid that stand in for it in the score.

Each point is spread over 8 × 8 nodes with B-spline weights. `kernel` undoes the blur, so that a
sum over nodes equals the sum over points to about 1e-8. The plane is cut into tiles, and only
tiles that hold a point exist: an outlier costs one small patch, and is never clipped.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial import Polynomial

from ratesweep.tasks.compiled import jit, load, scale_add, store
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.lingam.sample import Sample
from ratesweep.tasks.protocol import Floats

_STEP = 0.25
_ORDER = 8  # one vector of doubles
_CELLS = 96  # a tile is 24 wide, so the kernel, exp(−δ²/4), reaches its neighbours and no further
_NODES = _CELLS + _ORDER
_LARGEST = 1e12  # beyond this a double cannot place a point within its cell


class Patch(NamedTuple):
    """The masses in one tile, as (block, row, column). Rows and columns number nodes globally."""

    rows: range
    columns: range
    mass: Floats


Measures: TypeAlias = dict[tuple[int, int], Patch]
"""One probability measure for each block, by tile."""


def spread(
    blocks: Sequence[Sample], transform: Floats, centre: tuple[float, float] = (0.0, 0.0)
) -> Measures:
    """The empirical measure of `transform @ (point − centre)` in each block."""
    totals = np.array([block.total for block in blocks])[:, None, None]
    mass = np.zeros((len(blocks), _NODES, _NODES))
    window = np.array([_NODES, 0, _NODES, 0])
    to_cells = transform / _STEP
    outside = [
        _spread(block.x, block.y, block.weights, to_cells, centre, _CELLS / 2, own, window)
        for block, own in zip(blocks, mass, strict=True)
    ]
    measures = {(0, 0): _trimmed(mass, window, 0, 0, totals)} if window[1] else {}
    if any(map(len, outside)):
        measures |= _spread_outside(outside, totals)
    return measures


def _spread_outside(outside: list[Floats], totals: Floats) -> Measures:
    owners = np.repeat(np.arange(len(outside)), [len(points) for points in outside])
    s, t, weights = np.concatenate(outside).T
    if not np.abs([s, t]).max() * _STEP <= _LARGEST:
        raise InputError(f"The score needs finite values, at most {_LARGEST:g} in size.")
    tiles = np.floor_divide([s, t], _CELLS)
    order = np.lexsort(tiles)
    measures = {}
    for members in np.split(order, np.flatnonzero(np.diff(tiles[:, order]).any(axis=0)) + 1):
        row, column = map(int, tiles[:, members[0]])
        corner = (float(row * _CELLS), float(column * _CELLS))
        mass = np.zeros((len(outside), _NODES, _NODES))
        window = np.array([_NODES, 0, _NODES, 0])
        for block in np.unique(owners[members]):
            own = members[owners[members] == block]
            _spread(s[own], t[own], weights[own], np.eye(2), corner, 0.0, mass[block], window)
        measures[row, column] = _trimmed(mass, window, row, column, totals)
    return measures


def _trimmed(mass: Floats, window: np.ndarray, row: int, column: int, totals: Floats) -> Patch:
    # Edges on multiples of 4 keep the distinct windows few, and so the kernels cached.
    top, bottom, left, right = ((window + [0, 3, 0, 3]) // 4 * 4).tolist()  # noqa: RUF005
    return Patch(
        range(row * _CELLS + top, row * _CELLS + bottom),
        range(column * _CELLS + left, column * _CELLS + right),
        mass[:, top:bottom, left:right] / totals,
    )


def _spline_pieces() -> Floats:
    """[power, node]: the weight of each of a cell's nodes, as a polynomial in the offset."""
    pieces = np.zeros((_ORDER, _ORDER))
    degree = _ORDER - 1
    for node, power in np.ndindex(_ORDER, _ORDER):
        shift = degree - node
        pieces[power, node] = (
            math.comb(degree, power)
            * sum(
                (-1) ** k * math.comb(_ORDER, k) * (shift - k) ** (degree - power)
                for k in range(shift + 1)
            )
            / math.factorial(degree)
        )
    return pieces


_PIECES = _spline_pieces()


@jit
def _spread(
    x: Floats,
    y: Floats,
    weights: Floats | None,
    to_cells: Floats,
    centre: tuple[float, float],
    origin: float,
    mass: Floats,
    window: np.ndarray,
) -> Floats:
    """Add a tile's points to `mass`, and widen `window`. The rest come back as (s, t, weight)."""
    a, b, c, d = to_cells[0, 0], to_cells[0, 1], to_cells[1, 0], to_cells[1, 1]
    top, bottom, left, right = window
    pieces, down = _PIECES, np.empty(_ORDER)
    outside = []
    for i in range(len(x)):
        weight = 1.0 if weights is None else weights[i]
        u, v = x[i] - centre[0], y[i] - centre[1]
        s, t = a * u + b * v + origin, c * u + d * v + origin
        # Closed above: a point just under a tile's upper edge can round onto it.
        if not (0 <= s <= _CELLS and 0 <= t <= _CELLS):
            outside.append((s, t, weight))
            continue
        row, column = int(s), int(t)
        top, bottom = min(top, row), max(bottom, row + _ORDER)
        left, right = min(left, column), max(right, column + _ORDER)
        by_row = by_column = load(pieces, (_ORDER - 1) * _ORDER)
        for power in range(_ORDER - 2, -1, -1):
            by_row = scale_add(by_row, s - row, load(pieces, power * _ORDER))
            by_column = scale_add(by_column, t - column, load(pieces, power * _ORDER))
        store(down, 0, by_row)
        for k in range(_ORDER):
            at = (row + k) * _NODES + column
            store(mass, at, scale_add(by_column, down[k] * weight, load(mass, at)))
    window[0], window[1], window[2], window[3] = top, bottom, left, right
    points = np.empty((len(outside), 3))
    for i, point in enumerate(outside):
        points[i, 0], points[i, 1], points[i, 2] = point
    return points


def _sharpening(reach: int) -> Floats:
    """The taps of 1/sinc(θ/2)⁸, which undoes the spline, from its series in z = sin(θ/2)."""
    arcsine = Polynomial([math.comb(2 * k, k) / 4**k / (2 * k + 1) for k in range(reach + 1)])
    series = (arcsine**_ORDER).coef[: reach + 1].astype(float)
    taps = series[-1:]
    for coefficient in series[-2::-1]:
        taps = np.convolve(taps, [-0.25, 0.5, -0.25])  # z², as a filter
        taps[len(taps) // 2] += coefficient
    return np.asarray(taps)


_REACH = 12
_TAPS = _sharpening(_REACH)


@lru_cache(maxsize=128)
def kernel(rows: range, columns: range) -> Floats:
    """K₀ … K₃ between two runs of nodes, as (order, row, column).

    K_j(s, s') = Σ_{a+g=j} (ss')^g m_a(s − s') is the inner product of the order-j features of two
    points, where m_a(δ) = ∫ u^{2a} e^{iuδ} w(u) du = (−1/4)^a H_{2a}(δ/2) exp(−δ²/4).
    """
    (s, left), (t, right) = _padded(rows), _padded(columns)
    product, z = np.outer(s, t), np.subtract.outer(s, t) ** 2 / 4
    hermite = (1.0, 0.5 - z, 0.75 + z * (z - 3), 1.875 - z * (11.25 - z * (7.5 - z)))
    bell, orders = np.exp(-z), [np.zeros_like(z)]
    for factor in hermite:
        orders.append(product * orders[-1] + factor * bell)
    sharpened: Floats = left @ np.array(orders[1:]) @ right.T
    return sharpened


def _padded(nodes: range) -> tuple[Floats, Floats]:
    """The positions that the filter reads for these nodes, and the filter as a matrix."""
    wider = np.arange(nodes.start - _REACH, nodes.stop + _REACH, dtype=float)
    sharpen = np.zeros((len(nodes), len(wider)))
    own = np.arange(len(nodes))[:, None]
    sharpen[own, own + np.arange(len(_TAPS))] = _TAPS
    return (wider - (_CELLS // 2 + _ORDER // 2 - 1)) * _STEP, sharpen
