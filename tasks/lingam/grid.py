"""Reduce a sample, in one pass, to masses on a grid that stand in for it in the score.

A sum over the nodes equals the sum over the points to 3e-7. The plane is cut into tiles, and
only tiles that hold a point exist: an outlier costs one small patch, and is never clipped.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from ratesweep.tasks.compiled import jit, load, scale_add, store
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.lingam.sample import Moments, Sample
from ratesweep.tasks.lingam.spline import ORDER, node_weights, sharpened
from ratesweep.tasks.protocol import Floats

_CELLS = 84
_STEP = 24 / _CELLS  # a tile is 24 wide, so the kernel, exp(−δ²/4), reaches only its neighbours
_NODES = _CELLS + ORDER
_CONDENSED_FROM = 30_000  # rows; measured: from here on, the pass that is saved pays for it
_LARGEST = 1e12  # beyond this a double cannot place a point within its cell


class Patch(NamedTuple):
    """The masses in one tile, as (block, row, column). Rows and columns number nodes globally."""

    rows: range
    columns: range
    mass: Floats


Measures: TypeAlias = dict[tuple[int, int], Patch]
"""One probability measure for each block, by tile. Tile (0, 0) is centred on the origin."""


class _Tile:
    def __init__(self, blocks: int) -> None:
        self._mass = np.zeros((blocks, _NODES, _NODES))
        self._window = np.array([_NODES, 0, _NODES, 0])

    def __bool__(self) -> bool:
        return bool(self._window[1])

    def add(
        self,
        block: int,
        points: Sample,
        to_cells: Floats,
        centre: tuple[float, float],
        origin: float,
    ) -> Floats:
        """Spread the points that fall inside. The rest come back in cells, as (s, t, weight)."""
        mass = self._mass[block]
        return np.concatenate(
            [
                _spread(*piece, to_cells, centre, origin, mass, self._window)
                for piece in points.pieces()
            ]
        )

    def patch(self, row: int, column: int, totals: Floats | float) -> Patch:
        # Edges on multiples of 4 keep the distinct windows few, and so the kernels cached.
        top, bottom, left, right = (np.add(self._window, [0, 3, 0, 3]) // 4 * 4).tolist()
        return Patch(
            range(row * _CELLS + top, row * _CELLS + bottom),
            range(column * _CELLS + left, column * _CELLS + right),
            self._mass[:, top:bottom, left:right] / totals,
        )


def spread(
    blocks: Sequence[Sample], transform: Floats, centre: tuple[float, float] = (0.0, 0.0)
) -> Measures:
    """The empirical measure of `transform @ (point − centre)` in each block."""
    totals = np.array([block.total for block in blocks])[:, None, None]
    tile, to_cells = _Tile(len(blocks)), transform / _STEP
    outside = [tile.add(k, block, to_cells, centre, _CELLS / 2) for k, block in enumerate(blocks)]
    measures = {(0, 0): tile.patch(0, 0, totals)} if tile else {}
    if any(map(len, outside)):
        measures |= _spread_outside(outside, totals)
    return measures


def condensed(sample: Sample, moments: Moments) -> tuple[Sample, Moments]:
    """Many rows as a few thousand points, with signed weights, that give the same smooth means.

    One pass over the rows then serves both directions. A small sample comes back as it is.
    """
    if sample.weights is not None or len(sample) < _CONDENSED_FROM:
        return sample, moments
    tile, whitening = _Tile(1), moments.regressions()[0]
    outside = tile.add(0, sample, whitening / _STEP, moments.centre, _CELLS / 2)
    rows, columns, mass = tile.patch(0, 0, 1.0)
    (s, left), (t, right) = sharpened(rows), sharpened(columns)
    weights = left.T @ mass[0] @ right
    row, column = np.nonzero(np.abs(weights) > 1e-9)  # of one row's weight
    points = np.hstack([[s[row], t[column], weights[row, column]], outside.T])
    x, y = np.linalg.inv(whitening) @ _position(points[:2])
    return Sample(x, y, points[2]), moments._replace(centre=(0.0, 0.0))


def _spread_outside(outside: list[Floats], totals: Floats) -> Measures:
    owners = np.repeat(np.arange(len(outside)), [len(points) for points in outside])
    s, t, weights = np.concatenate(outside).T
    if not np.abs([s, t]).max() * _STEP <= _LARGEST:
        raise InputError(f"The score needs finite values, at most {_LARGEST:g} in size.")
    places = np.floor_divide([s, t], _CELLS)
    order = np.lexsort(places)
    measures, unit = {}, np.eye(2)
    for members in np.split(order, np.flatnonzero(np.diff(places[:, order]).any(axis=0)) + 1):
        row, column = map(int, places[:, members[0]])
        tile, corner = _Tile(len(outside)), (float(row * _CELLS), float(column * _CELLS))
        for block in set(owners[members].tolist()):
            own = members[owners[members] == block]
            tile.add(block, Sample(s[own], t[own], weights[own]), unit, corner, 0.0)
        measures[row, column] = tile.patch(row, column, totals)
    return measures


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
    a, b, c, d = to_cells[0, 0], to_cells[0, 1], to_cells[1, 0], to_cells[1, 1]
    top, bottom, left, right = window
    down = np.empty(ORDER)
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
        top, bottom = min(top, row), max(bottom, row + ORDER)
        left, right = min(left, column), max(right, column + ORDER)
        store(down, 0, node_weights(s - row))
        across = node_weights(t - column)
        for k in range(ORDER):
            at = (row + k) * _NODES + column
            store(mass, at, scale_add(across, down[k] * weight, load(mass, at)))
    window[0], window[1], window[2], window[3] = top, bottom, left, right
    points = np.empty((len(outside), 3))
    for i, point in enumerate(outside):
        points[i, 0], points[i, 1], points[i, 2] = point
    return points


@lru_cache(maxsize=256)
def kernel(rows: range, columns: range) -> Floats:
    """K₀ … K₃ between two runs of nodes, as (order, row, column).

    K_j(s, s') = Σ_{a+g=j} (ss')^g m_a(s − s') is the inner product of the order-j features of two
    points, where m_a(δ) = ∫ u^{2a} e^{iuδ} w(u) du = (−1/4)^a H_{2a}(δ/2) exp(−δ²/4).
    """
    (s, left), (t, right) = sharpened(rows), sharpened(columns)
    s, t = _position(s), _position(t)
    product, z = np.outer(s, t), np.subtract.outer(s, t) ** 2 / 4
    hermite = (1.0, 0.5 - z, 0.75 + z * (z - 3), 1.875 - z * (11.25 - z * (7.5 - z)))
    bell, orders = np.exp(-z), [np.zeros_like(z)]
    for factor in hermite:
        orders.append(product * orders[-1] + factor * bell)
    between_nodes: Floats = left @ np.array(orders[1:]) @ right.T
    return between_nodes


def _position(cells: Floats) -> Floats:
    return (cells - _CELLS / 2) * _STEP
