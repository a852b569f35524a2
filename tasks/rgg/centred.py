"""A graph's adjacency matrix, centred in one of three ways, as the eigensolvers use it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ratesweep.tasks.compiled import add, jit, lanes, load, scale_add, store
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.blocks import Columns, padded
from ratesweep.tasks.rgg.graph import Adjacency

type Centring = Literal["double", "constant", "none"]

_RELATIVE_ROUNDING = 1e-6  # about 8 times float32's epsilon; the multiple is arbitrary


@dataclass(frozen=True)
class CentredMatrix:
    """The matrix M whose eigenpairs an estimator takes. Only `dense` ever forms it.

    With H = I − 11ᵀ/n, it is H(A + fill·I)H if the centring is `double`, A + fill·(I − 11ᵀ) if it
    is `constant`, and A if it is `none`, where `fill` must be 0.
    """

    graph: Adjacency
    centring: Centring
    fill: float = 0.0

    def __len__(self) -> int:
        return len(self.graph)

    @cached_property
    def rounding(self) -> float:
        """The error that float32 leaves in the product with a unit vector. It is never 0."""
        mean_degree = 2 * self.graph.edges / len(self.graph)
        return _RELATIVE_ROUNDING * max(math.sqrt(mean_degree), self.fill, 1e-12)

    def dense(self) -> Floats:
        """Return M as an n × n array."""
        matrix = np.asarray(self.graph)
        np.fill_diagonal(matrix, self.fill)
        if self.centring == "double":
            matrix -= matrix.mean(axis=0)
            matrix -= matrix.mean(axis=1, keepdims=True)
        elif self.centring == "constant":
            matrix -= self.fill
        return matrix

    def restrict(self, block: Columns) -> Columns:
        """Return H @ block under double centring, and otherwise the block itself."""
        if self.centring != "double":
            return block
        means = np.ones(len(block), block.dtype) @ block / len(block)
        return np.asarray(block - means)

    def multiply(self, block: Columns) -> Columns:
        """Return M @ block."""
        wide = padded(self.restrict(block))
        return self.recur(wide, wide, scale=1.0, shift=0.0, weight=0.0)[:, : block.shape[1]]

    def recur(
        self, current: Columns, previous: Columns, *, scale: float, shift: float, weight: float
    ) -> Columns:
        """Return scale·(M − shift·I) @ current + weight·previous: one step of a recurrence.

        Both blocks must be restricted and padded.
        """
        image = self.graph.multiply(current)
        # Either centring adds a multiple of some block's column sums to every row.
        if self.centring == "double":
            summed, sums_weight = image, -1 / len(image)
        elif self.centring == "constant":
            summed, sums_weight = current, -scale * self.fill
        else:
            summed, sums_weight = current, 0.0
        current_weight = scale * (self.fill - shift)
        _combine(image, scale, current, current_weight, previous, weight, summed, sums_weight)
        return image


@jit
def _combine(
    target: Columns,
    target_weight: float,
    current: Columns,
    current_weight: float,
    previous: Columns,
    previous_weight: float,
    summed: Columns,
    sums_weight: float,
) -> None:
    """Overwrite `target` with the weighted sum of the three blocks and of 11ᵀ @ `summed`.

    If `summed` is `target`, it stands for the sum of the three. Its columns are summed in the same
    pass, to save one.
    """
    width = target.shape[1]
    sums = np.zeros(width, target.dtype)
    zero = load(sums, 0)
    for row in range(0, target.size, width):
        for column in range(0, width, lanes(target)):
            at = row + column
            total = scale_add(load(target, at), target_weight, zero)
            total = scale_add(load(current, at), current_weight, total)
            total = scale_add(load(previous, at), previous_weight, total)
            store(target, at, total)
            store(sums, column, add(load(sums, column), load(summed, at)))
    if sums_weight == 0:
        return
    for row in range(0, target.size, width):
        for column in range(0, width, lanes(target)):
            at = row + column
            store(target, at, scale_add(load(sums, column), sums_weight, load(target, at)))
