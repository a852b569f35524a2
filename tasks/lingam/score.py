"""The Sobolev score of Section 7 and the distances of Section 9, from measures on the grid.

The S₃ inner product of two signed measures on the plane has the kernel Σ_{j+l≤3} K_j ⊗ K_l.
"""

import math
from collections import defaultdict
from itertools import product
from typing import TypeAlias

import numpy as np

from ratesweep.tasks.lingam.grid import Measures, Patch, condensed, kernel, spread
from ratesweep.tasks.lingam.sample import Moments, Sample
from ratesweep.tasks.protocol import Floats

_NEIGHBOURS = (-1, 0, 1)

_Marginal: TypeAlias = dict[int, tuple[range, Floats]]
"""The blocks' marginals on one axis: for each tile, its nodes and a (node, block) array."""


def regression_scores(sample: Sample, moments: Moments) -> tuple[float, float]:
    """J of the forward and of the reverse regression."""
    sample, moments = condensed(sample, moments)
    forward, reverse = (
        defect_norm(spread([sample], transform, moments.centre))
        for transform in moments.regressions()
    )
    return forward, reverse


def score_gap(sample: Sample, moments: Moments) -> float:
    """The evidence for x → y."""
    forward, reverse = regression_scores(sample, moments)
    return reverse - forward


def defect_norm(measures: Measures, block: int = 0) -> float:
    """J of one block: the norm of its joint measure minus the product of its marginals.

    In the central tile the product is subtracted before squaring, which keeps a J near 0 exact to
    rounding. Elsewhere it would fill every tile, so it stays in factors.
    """
    joint = {
        tile: patch._replace(mass=patch.mass[block : block + 1]) for tile, patch in measures.items()
    }
    first, second = _marginal(joint, 0), _marginal(joint, 1)
    if 0 in first and 0 in second:
        (rows, a), (columns, b) = first[0], second[0]
        defect = -(a @ b.T)[None]
        if centre := joint.get((0, 0)):
            defect[:, _within(centre.rows, rows), _within(centre.columns, columns)] += centre.mass
        joint[0, 0] = Patch(rows, columns, defect)
    square = _joint_gram(joint).item()
    if joint.keys() != {(0, 0)}:
        # What remains of the product: (central × outer) + (outer × all), as two blocks.
        first = {k: (nodes, a * [k == 0, k != 0]) for k, (nodes, a) in first.items()}
        second = {k: (nodes, b * [k != 0, 1]) for k, (nodes, b) in second.items()}
        left, right = _smoothed(first), _smoothed(second)
        square += (_gram(first, left) * _complement(_gram(second, right))).sum()
        right = {k: _complement(orders) for k, orders in right.items()}
        for (row, column), (rows, columns, mass) in joint.items():
            down = left[row][:, _within(rows, first[row][0])]
            across = right[column][:, _within(columns, second[column][0])]
            square -= 2 * ((mass[0].T @ down) * across).sum()
    return math.sqrt(max(square, 0.0))


def squared_distances(measures: Measures) -> Floats:
    """Between the blocks' uncentred feature means, in H₂ ⊕ H₁ ⊕ H₁."""
    # A common shift changes no distance, and spares the Gram matrix its cancellation.
    shifted = {
        tile: patch._replace(mass=patch.mass - patch.mass[0]) for tile, patch in measures.items()
    }
    gram = _joint_gram(shifted)
    for axis in (0, 1):
        marginal = _marginal(shifted, axis)
        gram += _gram(marginal, _smoothed(marginal)).sum(axis=0)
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
            part = _patch_gram(own, other)
            gram += part if other is own else part + part.T
    return gram


def _patch_gram(own: Patch, other: Patch) -> Floats:
    """Σ_j ⟨K_j A, B L_j⟩ for each block A of one patch and B of the other."""
    down, across = kernel(other.rows, own.rows), _complement(kernel(other.columns, own.columns))
    blocks, stacked = len(own.mass), other.mass.reshape(-1, len(other.columns))
    gram = np.zeros((blocks, blocks))
    for left, right in zip(down, across, strict=True):
        gram += (left @ own.mass).reshape(blocks, -1) @ (stacked @ right).reshape(blocks, -1).T
    return gram


def _marginal(measures: Measures, axis: int) -> _Marginal:
    parts = defaultdict(list)
    for tile, patch in measures.items():
        nodes = patch.columns if axis else patch.rows
        parts[tile[axis]].append((nodes, patch.mass.sum(axis=2 - axis).T))
    marginal = {}
    for index, pieces in parts.items():
        span = range(min(n.start for n, _ in pieces), max(n.stop for n, _ in pieces))
        total = np.zeros((len(span), pieces[0][1].shape[1]))
        for nodes, mass in pieces:
            total[_within(nodes, span)] += mass
        marginal[index] = span, total
    return marginal


def _smoothed(marginal: _Marginal) -> dict[int, Floats]:
    """K_j times the marginal, at each tile's nodes, as (order, node, block)."""
    smoothed = {}
    for index, (nodes, _) in marginal.items():
        near = (marginal[index + step] for step in _NEIGHBOURS if index + step in marginal)
        smoothed[index] = np.sum([kernel(nodes, other) @ mass for other, mass in near], axis=0)
    return smoothed


def _gram(marginal: _Marginal, smoothed: dict[int, Floats]) -> Floats:
    """The blocks' inner products under each K_j."""
    return np.asarray(np.sum([mass.T @ smoothed[k] for k, (_, mass) in marginal.items()], axis=0))


def _within(nodes: range, span: range) -> slice:
    return slice(nodes.start - span.start, nodes.stop - span.start)
