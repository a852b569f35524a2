"""This module reduces a sample, in one pass, to masses on a grid that stand in for it in the score.

Each point is spread over the 8 × 8 *nodes* around it, and a sum over the nodes then equals the sum
over the points to 3e-7. The plane is cut into *tiles*, and only tiles that hold a point exist: an
outlier costs one small patch, and is never clipped.

Positions here are counted in steps between nodes, from the corner of the central tile.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ratesweep.tasks.compiled import jit, load, scale_add, store
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.lingam.sample import Sample, SampleMoments
from ratesweep.tasks.lingam.spline import ORDER, node_weights, sharpened
from ratesweep.tasks.protocol import Floats

# A tile is this wide, so that the kernel, exp(−δ²/4), reaches only its neighbours. The number of
# steps across it bounds the score's error, which `test_matches_the_closed_form` holds to 1e-6.
_TILE_WIDTH = 24
_TILE_STEPS = 84
_STEP = _TILE_WIDTH / _TILE_STEPS
_NODES = _TILE_STEPS + ORDER  # along a tile's side
_ORIGIN = _TILE_STEPS / 2  # the position of the value 0

_LARGEST = 1e12  # beyond this a double cannot place a point within its step
# From this many rows on, the pass that condensing saves pays for it. No test fixes the value,
# which comes from timing both ways.
_CONDENSED_FROM = 30_000
_NEGLIGIBLE_ROWS = 1e-9  # a condensed point that weighs less is dropped; arbitrary

CENTRAL_TILE = (0, 0)


class Patch(NamedTuple):
    """A patch is the part of a tile that holds mass."""

    rows: range
    columns: range
    """The patch's nodes, numbered across all tiles."""
    mass: Floats
    """An array of (block, row, column)."""


type Patches = dict[tuple[int, int], Patch]
"""Patches, by their tile's row and column, make up one probability measure for each block."""


def spread(
    blocks: Sequence[Sample], transform: Floats, centre: tuple[float, float] = (0.0, 0.0)
) -> Patches:
    """Return the empirical measure of `transform @ (point − centre)` in each block."""
    totals = np.array([block.total for block in blocks])[:, None, None]
    to_steps = transform / _STEP
    tile = _Tile(len(blocks))
    outside = [tile.add(k, block, to_steps, centre, _ORIGIN) for k, block in enumerate(blocks)]
    patches = {}
    if not tile.is_empty():
        patches[CENTRAL_TILE] = tile.patch(*CENTRAL_TILE, totals)
    if any(len(points) > 0 for points in outside):
        patches |= _spread_outside(outside, totals)
    return patches


def condensed(sample: Sample, moments: SampleMoments) -> tuple[Sample, SampleMoments]:
    """Return many rows as a few thousand points, with signed weights, and the points' moments.

    The points give the same smooth means as the centred rows, so one pass over the rows serves both
    directions. A small or a weighted sample comes back as it is.
    """
    if sample.weights is not None or len(sample) < _CONDENSED_FROM:
        return sample, moments
    whitening = moments.forward_transform()
    tile = _Tile(blocks=1)
    outside = tile.add(0, sample, whitening / _STEP, moments.centre, _ORIGIN)
    patch = tile.patch(*CENTRAL_TILE, totals=1.0)

    down, across = sharpened(patch.rows), sharpened(patch.columns)
    on_nodes = down.matrix.T @ patch.mass[0] @ across.matrix
    rows, columns = np.nonzero(np.abs(on_nodes) > _NEGLIGIBLE_ROWS)
    inside = [down.positions[rows], across.positions[columns], on_nodes[rows, columns]]

    points = np.hstack([inside, outside.T])
    positions, weights = points[:2], points[2]
    x, y = np.linalg.inv(whitening) @ value_at(positions)
    return Sample(x, y, weights), moments._replace(centre=(0.0, 0.0))


def value_at(positions: Floats) -> Floats:
    """Return the values that positions on the grid stand for."""
    return (positions - _ORIGIN) * _STEP


class _Tile:
    """A tile gathers each block's masses on the nodes of one square of the plane."""

    def __init__(self, blocks: int) -> None:
        self._mass = np.zeros((blocks, _NODES, _NODES))
        # The top, bottom, left and right of the nodes that hold mass. It begins inside out.
        self._window = np.array([_NODES, 0, _NODES, 0])

    def is_empty(self) -> bool:
        top, bottom, _, _ = self._window.tolist()
        return bool(top > bottom)

    def add(
        self,
        block: int,
        points: Sample,
        to_steps: Floats,
        centre: tuple[float, float],
        origin: float,
    ) -> Floats:
        """Spread points at the positions (s, t) = `to_steps @ (point − centre) + origin`.

        Return those that fall outside the tile, as rows (s, t, weight).
        """
        mass = self._mass[block]
        outside = [
            _spread(piece.x, piece.y, piece.weights, to_steps, centre, origin, mass, self._window)
            for piece in points.pieces()
        ]
        return np.concatenate(outside)

    def patch(self, row: int, column: int, totals: Floats | float) -> Patch:
        """Return the masses over `totals`, for a tile that lies at this row and column."""
        top, bottom, left, right = self._window.tolist()
        top, bottom = _widened(top, bottom)
        left, right = _widened(left, right)
        return Patch(
            rows=range(row * _TILE_STEPS + top, row * _TILE_STEPS + bottom),
            columns=range(column * _TILE_STEPS + left, column * _TILE_STEPS + right),
            mass=self._mass[:, top:bottom, left:right] / totals,
        )


def _widened(start: int, stop: int) -> tuple[int, int]:
    """Round both ends outwards to multiples of 4, so that few kernels differ and caching works."""
    return start // 4 * 4, (stop + 3) // 4 * 4


def _spread_outside(outside: list[Floats], totals: Floats) -> Patches:
    """Return the patches of the points beyond the central tile, which are listed by block."""
    block_of = np.repeat(np.arange(len(outside)), [len(points) for points in outside])
    s, t, weights = np.concatenate(outside).T
    if not np.abs([s, t]).max() * _STEP <= _LARGEST:  # written so that NaN is refused too
        raise InputError(f"The score needs finite values, at most {_LARGEST:g} in size.")

    tile_of = np.floor_divide([s, t], _TILE_STEPS)
    identity = np.eye(2)
    patches = {}
    for in_tile in _group_equal_columns(tile_of):
        row, column = map(int, tile_of[:, in_tile[0]])
        corner = (float(row * _TILE_STEPS), float(column * _TILE_STEPS))
        tile = _Tile(len(outside))
        for block in set(block_of[in_tile].tolist()):
            in_block = in_tile[block_of[in_tile] == block]
            points = Sample(s[in_block], t[in_block], weights[in_block])
            tile.add(block, points, identity, corner, origin=0.0)
        patches[row, column] = tile.patch(row, column, totals)
    return patches


def _group_equal_columns(keys: Floats) -> list[np.ndarray]:
    """Return, for each distinct column of `keys`, the indices at which it stands."""
    order = np.lexsort(keys)
    differs_from_next = np.diff(keys[:, order]).any(axis=0)
    return np.split(order, np.flatnonzero(differs_from_next) + 1)


@jit
def _spread(
    x: Floats,
    y: Floats,
    weights: Floats | None,
    to_steps: Floats,
    centre: tuple[float, float],
    origin: float,
    mass: Floats,
    window: np.ndarray,
) -> Floats:
    """Do the work of `_Tile.add` for one piece of a sample, changing `mass` and `window`."""
    a, b, c, d = to_steps[0, 0], to_steps[0, 1], to_steps[1, 0], to_steps[1, 1]
    top, bottom, left, right = window
    down = np.empty(ORDER)
    outside = []
    for i in range(len(x)):
        weight = 1.0 if weights is None else weights[i]
        u, v = x[i] - centre[0], y[i] - centre[1]
        s, t = a * u + b * v + origin, c * u + d * v + origin
        # Closed above: a point just under a tile's upper edge can round onto it.
        if not (0 <= s <= _TILE_STEPS and 0 <= t <= _TILE_STEPS):
            outside.append((s, t, weight))
            continue
        row, column = int(s), int(t)
        top, bottom = min(top, row), max(bottom, row + ORDER)
        left, right = min(left, column), max(right, column + ORDER)
        # Add the outer product of the weights down and across, one row of nodes at a time.
        store(down, 0, node_weights(s - row))
        across = node_weights(t - column)
        for k in range(ORDER):
            offset = (row + k) * _NODES + column
            store(mass, offset, scale_add(across, down[k] * weight, load(mass, offset)))
    window[0], window[1], window[2], window[3] = top, bottom, left, right
    points = np.empty((len(outside), 3))
    for i, point in enumerate(outside):
        points[i, 0], points[i, 1], points[i, 2] = point
    return points
