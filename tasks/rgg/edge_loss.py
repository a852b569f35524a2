"""The loss that `refined` minimises: a smoothed count of the pairs that a threshold gets wrong.

A pair's loss is a hinge with a rounded corner: a logistic loss in shape, with no exponential.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.compiled import jit_sums
from ratesweep.tasks.rgg.blocks import Singles
from ratesweep.tasks.rgg.graph import TILE, Adjacency
from ratesweep.tasks.rgg.threads import in_threads, thread_count

SOFTNESS = 0.22
"""Half the width of the rounded corner, in inner products. The benchmark `refined` checks it."""


class EdgeLoss(NamedTuple):
    """The loss over some pairs, and its derivatives."""

    value: float
    factor_gradient: Singles
    threshold_gradient: float


def edge_loss(graph: Adjacency, factors: Singles, threshold: float) -> EdgeLoss:
    """Return the loss over all pairs. Their inner products are formed a tile at a time."""
    n = len(graph)
    threads = thread_count(n)
    scaled_factors = factors / np.float32(SOFTNESS)
    scaled_threshold = np.float32(threshold / SOFTNESS)

    def loss_of_share(thread: int) -> EdgeLoss:
        loss = 0.0
        slope_sum = 0.0
        gradient = np.zeros_like(factors)
        for top in range(thread * TILE, n, threads * TILE):
            rows = slice(top, top + TILE)
            words = graph.strips(top // 64, (top + TILE) // 64)
            for left in range(top, n, TILE):
                columns = slice(left, left + TILE)
                tile = np.dot(scaled_factors[rows], factors[columns].T)  # `@` is slow on one column
                tile_loss, tile_sum = _to_slopes(tile, words, left, left == top, scaled_threshold)
                loss += tile_loss
                slope_sum += tile_sum
                gradient[rows] += tile @ scaled_factors[columns]
                gradient[columns] += tile.T @ scaled_factors[rows]
        return EdgeLoss(loss, gradient, -slope_sum / SOFTNESS)

    losses, gradients, threshold_gradients = zip(*in_threads(loss_of_share, threads), strict=True)
    return EdgeLoss(sum(losses), sum(gradients[1:], gradients[0]), sum(threshold_gradients))


@jit_sums
def _to_slopes(
    tile: Singles, words: NDArray[np.uint64], left: int, on_diagonal: bool, threshold: np.float32
) -> tuple[float, float]:
    """Replace each inner product by the loss's slope there. Return the loss and the slopes' sum.

    The tile and the threshold are in units of `SOFTNESS`. `words` are the strips of the tile's
    rows, and `left` is its first column. On the diagonal, only the pairs with i < j count.
    """
    zero, half, unit, two = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)
    loss = 0.0
    slope_sum = 0.0
    half_words = np.empty(tile.shape[1], np.uint32)  # as wide as the floats, to vectorise alike
    for i in range(len(tile)):
        if i % 32 == 0:
            for j in range(len(half_words)):
                half_words[j] = words[i // 64, left + j] >> np.uint64(i % 64)
        bit = np.uint32(1 << i % 32)
        first = i + 1 if on_diagonal else 0
        tile[i, :first] = 0
        row = tile[i, first:]
        edges = half_words[first:]
        row_loss = zero
        row_sum = zero
        for j in range(len(row)):
            sign = -unit if np.uint32(edges[j] & bit) else unit
            # This runs from 0 to 1 through the corner, towards the wrong side of the threshold.
            shortfall = half * (unit + sign * (row[j] - threshold))
            slope = shortfall if shortfall > zero else zero
            slope = slope if slope < unit else unit
            row_loss += slope * (two * shortfall - slope)
            row_sum += sign * slope
            row[j] = sign * slope
        loss += float(row_loss)
        slope_sum += float(row_sum)
    return loss, slope_sum
