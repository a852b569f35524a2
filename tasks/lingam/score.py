"""These are the Sobolev score of Section 7 and the distances of Section 9, computed on the grid.

The score J of a sample is the S₃ norm of its *defect*: its joint measure less the product of its
marginals. The S₃ inner product of two signed measures on the plane has the kernel
Σ_{j+l≤3} K_j ⊗ K_l, where j and l are *orders* on the two axes.
"""

import math
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ratesweep.tasks.lingam.grid import CENTRAL_TILE, Patch, Patches, condensed, spread, value_at
from ratesweep.tasks.lingam.sample import Sample, SampleMoments
from ratesweep.tasks.lingam.spline import sharpened
from ratesweep.tasks.protocol import Floats

# These steps lead from a tile to half of its neighbours, so that each pair is met once.
_LATER_NEIGHBOURS = ((0, 1), (1, -1), (1, 0), (1, 1))


class Scores(NamedTuple):
    """These are the scores J of the regression of y on x, and of that of x on y."""

    forward: float
    reverse: float


class _Segment(NamedTuple):
    """A segment is the part of a marginal that lies in one row, or one column, of tiles."""

    nodes: range
    mass: Floats
    """An array of (node, block)."""


type _Marginal = dict[int, _Segment]
"""This holds the blocks' marginals on one axis, by tile. The central tile is 0."""


def regression_scores(sample: Sample, moments: SampleMoments) -> Scores:
    """Return J of the forward and of the reverse regression."""
    sample, moments = condensed(sample, moments)
    return Scores(
        forward=defect_norm(spread([sample], moments.forward_transform(), moments.centre)),
        reverse=defect_norm(spread([sample], moments.reverse_transform(), moments.centre)),
    )


def score_gap(sample: Sample, moments: SampleMoments) -> float:
    """Return the evidence for x → y: the reverse score less the forward one."""
    scores = regression_scores(sample, moments)
    return scores.reverse - scores.forward


def defect_norm(patches: Patches, block: int = 0) -> float:
    """Return J of one block.

    The product of the marginals is taken in two parts. The part in the central tile is subtracted
    before squaring, which keeps a J near 0 exact to rounding. The outer part would fill every tile,
    so it stays in factors, and J² = |D|² + |outer|² − 2⟨D, outer⟩ for D = joint − central part.
    """
    joint = {
        tile: patch._replace(mass=patch.mass[block : block + 1]) for tile, patch in patches.items()
    }
    first, second = _marginal(joint, axis=0), _marginal(joint, axis=1)
    difference = _less_central_product(joint, first, second)
    square = _joint_gram(difference).item()
    if difference.keys() != {CENTRAL_TILE}:
        outer = _OuterProduct(first, second)
        square += outer.squared_norm()
        for tile, patch in difference.items():
            square -= 2 * outer.inner_product(tile, patch)
    return math.sqrt(max(square, 0.0))


def squared_distances(patches: Patches) -> Floats:
    """Return the squared distances between the blocks' uncentred feature means, in H₂ ⊕ H₁ ⊕ H₁."""
    # A common shift changes no distance, and spares the Gram matrix its cancellation.
    shifted = {
        tile: patch._replace(mass=patch.mass - patch.mass[0]) for tile, patch in patches.items()
    }
    gram = _joint_gram(shifted)
    for axis in (0, 1):
        marginal = _marginal(shifted, axis)
        gram += _marginal_gram(marginal, _smoothed(marginal)).sum(axis=0)
    distances: Floats = np.add.outer(gram.diagonal(), gram.diagonal()) - gram - gram.T
    return distances


def _less_central_product(joint: Patches, first: _Marginal, second: _Marginal) -> Patches:
    """Return one block's joint measure, less the product of its marginals' central segments."""
    if 0 not in first or 0 not in second:
        return joint
    rows, columns = first[0].nodes, second[0].nodes
    mass = -(first[0].mass @ second[0].mass.T)[None]
    if CENTRAL_TILE in joint:
        patch = joint[CENTRAL_TILE]
        mass[:, _within(patch.rows, rows), _within(patch.columns, columns)] += patch.mass
    return joint | {CENTRAL_TILE: Patch(rows, columns, mass)}


class _OuterProduct:
    """This is the part of the product of two marginals that lies outside the central tile.

    It is a sum of two terms, (central ⊗ outer) + (outer ⊗ all). Their factors on each axis are held
    as if they were the marginals of two blocks.
    """

    def __init__(self, first: _Marginal, second: _Marginal) -> None:
        self._first = self._factors(first, in_central=[1, 0], in_outer=[0, 1])
        self._second = self._factors(second, in_central=[0, 1], in_outer=[1, 1])
        self._first_smoothed = _smoothed(self._first)
        self._second_smoothed = _smoothed(self._second)
        self._second_summed = {
            tile: _sum_partner_orders(orders) for tile, orders in self._second_smoothed.items()
        }

    def squared_norm(self) -> float:
        down = _marginal_gram(self._first, self._first_smoothed)
        across = _marginal_gram(self._second, self._second_smoothed)
        return float((down * _sum_partner_orders(across)).sum())

    def inner_product(self, tile: tuple[int, int], patch: Patch) -> float:
        row, column = tile
        down = self._first_smoothed[row][:, _within(patch.rows, self._first[row].nodes)]
        across = self._second_summed[column][:, _within(patch.columns, self._second[column].nodes)]
        return float(((patch.mass[0].T @ down) * across).sum())

    @staticmethod
    def _factors(marginal: _Marginal, in_central: list[int], in_outer: list[int]) -> _Marginal:
        """Return a factor for each term, which has a 1 for the tiles that it covers."""
        factors = {}
        for tile, segment in marginal.items():
            covered = in_central if tile == 0 else in_outer
            factors[tile] = _Segment(segment.nodes, segment.mass * covered)
        return factors


@lru_cache(maxsize=256)
def _kernel(rows: range, columns: range) -> Floats:
    """Return K₀ … K₃ between two runs of nodes, as (order, row, column).

    K_j(s, t) = Σ_{a+g=j} (st)^g m_a(s − t) is the inner product of the order-j features of two
    points, where m_a(δ) = ∫ u^{2a} e^{iuδ} w(u) du = (−1/4)^a H_{2a}(δ/2) exp(−δ²/4).
    """
    down, across = sharpened(rows), sharpened(columns)
    s, t = value_at(down.positions), value_at(across.positions)
    product = np.outer(s, t)
    z = np.subtract.outer(s, t) ** 2 / 4
    bell = np.exp(-z)
    hermite_factors = (1.0, 0.5 - z, 0.75 + z * (z - 3), 1.875 - z * (11.25 - z * (7.5 - z)))
    orders = []
    latest = np.zeros_like(z)
    for factor in hermite_factors:
        latest = product * latest + factor * bell  # K_j = st·K_{j−1} + m_j
        orders.append(latest)
    between_nodes: Floats = down.matrix @ np.array(orders) @ across.matrix.T
    return between_nodes


def _sum_partner_orders(orders: Floats) -> Floats:
    """Return, for each order j on the other axis, the sum of the orders l ≤ 3 − j on this one."""
    are_partners = np.tri(4)[::-1]
    summed: Floats = (are_partners @ orders.reshape(4, -1)).reshape(orders.shape)
    return summed


def _joint_gram(patches: Patches) -> Floats:
    """Return the inner products of the blocks in H₂."""
    blocks = len(next(iter(patches.values())).mass)
    gram = np.zeros((blocks, blocks))
    for (row, column), patch in patches.items():
        gram += _patch_gram(patch, patch)
        for down, across in _LATER_NEIGHBOURS:
            neighbour = patches.get((row + down, column + across))
            if neighbour is not None:
                one_way = _patch_gram(patch, neighbour)
                gram += one_way + one_way.T
    return gram


def _patch_gram(patch: Patch, other: Patch) -> Floats:
    """Return Σ_j ⟨K_j A, B Σ_{l≤3−j} K_l⟩ for each block A of one patch and B of the other."""
    down = _kernel(other.rows, patch.rows)
    across = _sum_partner_orders(_kernel(other.columns, patch.columns))
    blocks = len(patch.mass)
    stacked = other.mass.reshape(-1, len(other.columns))  # for one product over all the blocks
    gram = np.zeros((blocks, blocks))
    for left, right in zip(down, across, strict=True):
        gram += (left @ patch.mass).reshape(blocks, -1) @ (stacked @ right).reshape(blocks, -1).T
    return gram


def _marginal(patches: Patches, axis: int) -> _Marginal:
    """Return the marginal on the rows for axis 0, and on the columns for axis 1."""
    by_tile = defaultdict(list)
    for (row, column), patch in patches.items():
        if axis == 0:
            by_tile[row].append(_Segment(patch.rows, patch.mass.sum(axis=2).T))
        else:
            by_tile[column].append(_Segment(patch.columns, patch.mass.sum(axis=1).T))
    return {tile: _add_segments(segments) for tile, segments in by_tile.items()}


def _add_segments(segments: list[_Segment]) -> _Segment:
    start = min(segment.nodes.start for segment in segments)
    stop = max(segment.nodes.stop for segment in segments)
    nodes = range(start, stop)
    blocks = segments[0].mass.shape[1]
    total = np.zeros((len(nodes), blocks))
    for segment in segments:
        total[_within(segment.nodes, nodes)] += segment.mass
    return _Segment(nodes, total)


def _smoothed(marginal: _Marginal) -> dict[int, Floats]:
    """Return K_j times the marginal at each tile's nodes, as (order, node, block)."""
    smoothed = {}
    for tile, segment in marginal.items():
        in_reach = [marginal[near] for near in (tile - 1, tile, tile + 1) if near in marginal]
        terms = [_kernel(segment.nodes, other.nodes) @ other.mass for other in in_reach]
        smoothed[tile] = np.sum(terms, axis=0)
    return smoothed


def _marginal_gram(marginal: _Marginal, smoothed: dict[int, Floats]) -> Floats:
    """Return the blocks' inner products under each K_j, as (order, block, block)."""
    terms = [segment.mass.T @ smoothed[tile] for tile, segment in marginal.items()]
    return np.asarray(np.sum(terms, axis=0))


def _within(nodes: range, wider: range) -> slice:
    """Return the slice that picks `nodes` out of an array over `wider`."""
    return slice(nodes.start - wider.start, nodes.stop - wider.start)
