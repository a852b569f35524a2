"""A graph's adjacency matrix, centred in one of three ways, as the eigensolvers use it."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ratesweep.tasks.compiled import add, jit, lanes, load, scale_add, store
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.graph import Adjacency, Columns, padded

Centring: TypeAlias = Literal["double", "constant", "none"]


@dataclass(frozen=True)
class CentredMatrix:
    """H(A + fill·I)H if `double`, A + fill·(I − 11ᵀ) if `constant`, and A if `none`."""

    graph: Adjacency
    centring: Centring
    fill: float

    @property
    def rounding(self) -> float:
        """What float32 leaves in the product with a unit vector."""
        return 1e-6 * max(math.sqrt(2 * self.graph.edges / len(self.graph)), self.fill, 1e-12)

    def dense(self) -> Floats:
        matrix = np.asarray(self.graph)
        np.fill_diagonal(matrix, self.fill)
        if self.centring == "double":
            matrix -= matrix.mean(axis=0)
            matrix -= matrix.mean(axis=1, keepdims=True)
        elif self.centring == "constant":
            matrix -= self.fill
        return matrix

    def restrict(self, block: Columns) -> Columns:
        """Without the constant vector, if double centring takes that out of play."""
        if self.centring != "double":
            return block
        return np.asarray(block - np.ones(len(block), block.dtype) @ block / len(block))

    def multiply(self, block: Columns) -> Columns:
        wide = padded(self.restrict(block))
        return self.recur(wide, wide, 1.0, 0.0, 0.0)[:, : block.shape[1]]

    def recur(
        self, current: Columns, previous: Columns, scale: float, shift: float, weight: float
    ) -> Columns:
        """scale·(M − shift·I) current + weight·previous, for restricted and padded blocks."""
        image = self.graph.multiply(current)
        constant = -scale * self.fill if self.centring == "constant" else 0.0
        weights = scale, scale * (self.fill - shift), weight, constant
        _combine(image, current, previous, weights, self.centring == "double")
        return image


@jit
def _combine(
    image: Columns,
    current: Columns,
    previous: Columns,
    weights: tuple[float, float, float, float],
    centre: bool,
) -> None:
    """Overwrite `image` with the weighted sum of the three blocks and of 11ᵀ `current`."""
    (n, width), (own, first, second, constant) = image.shape, weights
    sums = np.zeros(width, image.dtype)
    zero, summed = load(sums, 0), image if centre else current
    for row in range(0, n * width, width):
        for column in range(0, width, lanes(image)):
            at = row + column
            total = scale_add(load(image, at), own, zero)
            total = scale_add(load(current, at), first, total)
            store(image, at, scale_add(load(previous, at), second, total))
            store(sums, column, add(load(sums, column), load(summed, at)))
    if share := -1 / n if centre else constant:
        for row in range(0, n * width, width):
            for column in range(0, width, lanes(image)):
                at = row + column
                store(image, at, scale_add(load(sums, column), share, load(image, at)))
