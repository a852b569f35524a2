"""The estimators on people's own graphs."""

import math
import operator
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.edge_fit import EdgeFit, edge_fit
from ratesweep.tasks.rgg.estimators import ESTIMATORS, clipped_density
from ratesweep.tasks.rgg.graph import Adjacency
from ratesweep.tasks.rgg.inputs import adjacency_of
from ratesweep.tasks.rgg.spectrum import affordable_count, eigenpairs
from ratesweep.tasks.rgg.theory import LARGEST_D

# Arbitrary: a clear gap is this share of its upper edge, and this multiple of any other gap.
_CLEAR_SHARE, _CLEAR_MULTIPLE = 0.2, 1.3
_SEARCHED = (12, 44, 140, 300)  # eigenvalues, in turn; each fills its block
_SPARSE_BELOW = 0.01  # arbitrary: the theorem asks only that the density not vanish


@dataclass(frozen=True)
class Recovery:
    factors: Floats
    """n × d. The estimate of the normalised inner products is `factors @ factors.T`."""
    density: float
    clear_gap: bool | None
    """Whether the spectrum settles d. None if d was given."""
    vertices: list[Any] | None
    """For a networkx graph, the vertex in each row."""
    _graph: Adjacency = field(repr=False, compare=False)

    @property
    def edges(self) -> int:
        return self._graph.edges

    @cached_property
    def edge_fit(self) -> EdgeFit:
        """How well the factors reproduce the edges."""
        return edge_fit(self._graph, self.factors)

    @property
    def too_sparse(self) -> bool:
        """Far from Theorem 1's constant density: under 1%, or with a mean degree under log n."""
        n = len(self.factors)
        return self.density < _SPARSE_BELOW or 2 * self.edges / n < math.log(n)

    @property
    def d(self) -> int:
        return int(self.factors.shape[1])

    @property
    def eigenvalues(self) -> Floats:
        """The estimate's, largest first."""
        return np.asarray(np.square(self.factors).sum(axis=0))

    def inner_products(self, first: ArrayLike, second: ArrayLike) -> Floats:
        """For pairs of row numbers, which broadcast. No n × n matrix is formed."""
        rows = self.factors[np.asarray(first)], self.factors[np.asarray(second)]
        return np.asarray(np.einsum("...k,...k->...", *rows))


class _Known(NamedTuple):
    d: int
    threshold: float


def recover(
    adjacency: Any,
    d: int | None = None,
    method: str = "spectral",
    *,
    threshold: float | None = None,
) -> Recovery:
    """Latent inner products from a dense array, a SciPy sparse matrix or a networkx graph.

    With `d=None` the dimension is taken at the largest gap in the spectrum. `threshold`, the
    normalised t, is for `known_threshold`. The largest entry of each factor is positive.

    >>> ring = np.roll(np.eye(6), 1, axis=1)
    >>> recover(ring + ring.T, 2).inner_products(0, [1, 3]).round(2).tolist()
    [0.6, -1.21]
    """
    if method not in ESTIMATORS:
        raise unknown("method", method, ESTIMATORS)
    if (method == "known_threshold") != (threshold is not None):
        raise InputError("Pass threshold= with method='known_threshold', and only with it.")
    require(abs(threshold or 0) < 30, "threshold", threshold, "between -30 and 30")
    whole = isinstance(d, int | np.integer) and 1 <= d <= LARGEST_D
    require(d is None or whole, "d", d, f"a whole number from 1 to {LARGEST_D}, or None")
    graph, vertices = adjacency_of(adjacency)
    d, clear = _dimension(graph) if d is None else (operator.index(d), None)
    if clear is False:
        warnings.warn(f"The spectrum has no clear gap, so d={d} is a guess.", stacklevel=2)
    known = _Known(d, math.nan if threshold is None else threshold)
    factors = ESTIMATORS[method](graph, np.random.default_rng(0), known)
    sizes = np.abs(factors)
    largest = (sizes >= (1 - 1e-4) * sizes.max(axis=0)).argmax(axis=0)  # the first, among near ties
    factors *= np.where(factors[largest, np.arange(d)] < 0, -1, 1)
    return Recovery(factors, graph.density, clear, vertices, graph)


def _dimension(graph: Adjacency) -> tuple[int, bool]:
    """Counting what clears the noise fails: at small d the quadratic harmonics clear it too."""
    most = affordable_count(graph)
    for count in (min(count, most) for count in _SEARCHED):
        rng, density = np.random.default_rng(0), clipped_density(graph)
        values = eigenpairs(graph, count, rng, "double", density, tolerance=0.03)[0]
        gaps = -np.diff(values)
        best = int(gaps.argmax())
        rival = np.delete(gaps, best).max(initial=0)
        clear = gaps[best] > max(_CLEAR_SHARE * values[best], _CLEAR_MULTIPLE * rival)
        # No later gap can exceed the last value, and most of that value is the noise's edge.
        if count == most or (clear and gaps[best] > values[-1] / 2):
            break
    return best + 1, bool(clear)
