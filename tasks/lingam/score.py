"""The Sobolev score of Section 7 and the distances of Section 9, from measures on the grid.

The S₃ inner product of two signed measures on the plane has the kernel Σ_{j+l≤3} K_j ⊗ K_l.
"""

import math
from collections import defaultdict
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from ratesweep.tasks.errors import InputError
from ratesweep.tasks.lingam.grid import Measures, Patch, kernel, spread
from ratesweep.tasks.lingam.sample import Sample
from ratesweep.tasks.protocol import Floats

_NEIGHBOURS = (-1, 0, 1)


def sobolev_score(s: ArrayLike, t: ArrayLike) -> float:
    """The S₃ norm of the independence defect of the sample (s, t), taken as it is. O(n).

    >>> round(sobolev_score([-1.5, -0.5, 0, 0.25, 1, 2], [0.5, -1, 2, 0, -0.75, 1.25]), 6)
    1.435793
    """
    s, t = np.ascontiguousarray(s, dtype=float), np.ascontiguousarray(t, dtype=float)
    if s.ndim != 1 or s.shape != t.shape or not s.size:
        raise InputError(
            f"s and t must be non-empty vectors of one length, not shapes {s.shape} and {t.shape}."
        )
    return defect_norm(spread([Sample(s, t)], np.eye(2)))


def defect_norm(measures: Measures, block: int = 0) -> float:
    """J of one block: the norm of its joint measure minus the product of its marginals."""
    joint = {
        tile: patch._replace(mass=patch.mass[block : block + 1]) for tile, patch in measures.items()
    }
    if len(joint) == 1:
        # Subtracting before squaring keeps a J near 0 exact to rounding.
        ((tile, (rows, columns, mass)),) = joint.items()
        defect = mass - mass.sum(axis=2, keepdims=True) * mass.sum(axis=1, keepdims=True)
        square = _joint_gram({tile: Patch(rows, columns, defect)}).item()
    else:
        # The product of the marginals would fill every tile, so it stays in factors.
        first, second = _Marginal(joint, 0), _Marginal(joint, 1)
        square = _joint_gram(joint).item() + (first.gram() * _complement(second.gram())).sum()
        for (row, column), (rows, columns, mass) in joint.items():
            left, right = first.smoothed(row, rows), second.smoothed(column, columns)
            square -= 2 * ((mass[0].T @ left) * _complement(right)).sum()
    return math.sqrt(max(square, 0.0))


def squared_distances(measures: Measures) -> Floats:
    """Between the blocks' uncentred feature means, in H₂ ⊕ H₁ ⊕ H₁."""
    # A common shift changes no distance, and spares the Gram matrix its cancellation.
    shifted = {
        tile: patch._replace(mass=patch.mass - patch.mass[0]) for tile, patch in measures.items()
    }
    gram = _joint_gram(shifted)
    for axis in (0, 1):
        gram += _Marginal(shifted, axis).gram().sum(axis=0)
    distances: Floats = np.add.outer(gram.diagonal(), gram.diagonal()) - gram - gram.T
    return distances


def _complement(orders: Floats) -> Floats:
    """For each order j on one axis, the sum of the orders l ≤ 3 − j on the other."""
    summed: Floats = (np.tri(4)[::-1] @ orders.reshape(4, -1)).reshape(orders.shape)
    return summed


def _joint_gram(measures: Measures) -> Floats:
    """The inner products in H₂ of the blocks."""
    blocks = len(next(iter(measures.values())).mass)
    gram = np.zeros((blocks, blocks))
    for (row, column), own in measures.items():
        for down, across in product(_NEIGHBOURS, _NEIGHBOURS):
            if (down, across) < (0, 0) or not (
                other := measures.get((row + down, column + across))
            ):
                continue
            left = kernel(own.rows, other.rows)
            right = _complement(kernel(other.columns, own.columns))
            smoothed = (left[:, None] @ other.mass @ right[:, None]).sum(axis=0)
            part = own.mass.reshape(blocks, -1) @ smoothed.reshape(blocks, -1).T
            gram += part if other is own else part + part.T
    return gram


class _Marginal:
    """The blocks' marginals on one axis: for each tile, its nodes and a (node, block) array."""

    def __init__(self, measures: Measures, axis: int) -> None:
        parts = defaultdict(list)
        for tile, patch in measures.items():
            nodes = patch.columns if axis else patch.rows
            parts[tile[axis]].append((nodes, patch.mass.sum(axis=2 - axis).T))
        self._tiles: dict[int, tuple[range, Floats]] = {}
        for index, pieces in parts.items():
            span = range(min(n.start for n, _ in pieces), max(n.stop for n, _ in pieces))
            total = np.zeros((len(span), pieces[0][1].shape[1]))
            for nodes, mass in pieces:
                total[nodes.start - span.start : nodes.stop - span.start] += mass
            self._tiles[index] = span, total
        self._smoothed = {
            index: np.sum([kernel(nodes, near) @ mass for near, mass in self._near(index)], axis=0)
            for index, (nodes, _) in self._tiles.items()
        }

    def smoothed(self, tile: int, nodes: range) -> Floats:
        """K_j times the marginal at some of a tile's nodes, as (order, node, block)."""
        first = nodes.start - self._tiles[tile][0].start
        part: Floats = self._smoothed[tile][:, first : first + len(nodes)]
        return part

    def gram(self) -> Floats:
        """The blocks' inner products under each K_j."""
        parts = [mass.T @ self._smoothed[index] for index, (_, mass) in self._tiles.items()]
        return np.asarray(np.sum(parts, axis=0))

    def _near(self, tile: int) -> list[tuple[range, Floats]]:
        return [self._tiles[tile + step] for step in _NEIGHBOURS if tile + step in self._tiles]
