"""`recover`, which runs the estimators on people's own graphs, and its result."""

import math
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.dimension import largest_gap
from ratesweep.tasks.rgg.edge_fit import EdgeFit, edge_fit
from ratesweep.tasks.rgg.estimators import ESTIMATORS
from ratesweep.tasks.rgg.graph import Adjacency
from ratesweep.tasks.rgg.inputs import check_graph
from ratesweep.tasks.rgg.theory import LARGEST_D

# Both are arbitrary.
_SPARSE_BELOW = 0.01  # the density of `too_sparse`; the theorem asks only that it not vanish
_TIED_WITHIN = 1e-4  # entries this close in relative size are tied, so rounding flips no sign


@dataclass(frozen=True)
class Recovery:
    """The inner products that `recover` has estimated, and what it learned of the graph."""

    factors: Floats
    """An n × d array. The estimate of the normalised inner products is `factors @ factors.T`."""
    density: float
    clear_gap: bool | None
    """Whether the spectrum settles d. None if d was given."""
    vertices: list[Any] | None
    """For a networkx graph, the vertex in each row."""
    _graph: Adjacency = field(repr=False, compare=False)

    @property
    def edges(self) -> int:
        """The number of undirected edges, without loops."""
        return self._graph.edges

    @cached_property
    def edge_fit(self) -> EdgeFit:
        """How well the factors reproduce the edges."""
        return edge_fit(self._graph, self.factors)

    @property
    def too_sparse(self) -> bool:
        """Whether the density is under 1%, or the mean degree under log n: far from Theorem 1."""
        n = len(self.factors)
        mean_degree = 2 * self.edges / n
        return self.density < _SPARSE_BELOW or mean_degree < math.log(n)

    @property
    def d(self) -> int:
        """The number of factors."""
        return int(self.factors.shape[1])

    @property
    def eigenvalues(self) -> Floats:
        """The eigenvalues of the estimate, largest first."""
        return np.asarray(np.square(self.factors).sum(axis=0))

    def inner_products(self, first: ArrayLike, second: ArrayLike) -> Floats:
        """Return the estimate at pairs of rows, which broadcast. No n × n matrix is formed."""
        left = self.factors[np.asarray(first)]
        right = self.factors[np.asarray(second)]
        return np.asarray(np.einsum("...k,...k->...", left, right))


class _GivenParameters(NamedTuple):
    """What stands in for the experiment when an estimator runs on a user's graph."""

    d: int
    threshold: float


def recover(
    adjacency: Any,
    d: int | None = None,
    method: str = "spectral",
    *,
    threshold: float | None = None,
) -> Recovery:
    """Return the latent inner products of an array, a SciPy sparse matrix or a networkx graph.

    With `d=None` the dimension is taken at the largest gap in the spectrum. `threshold`, the
    normalised t, is for `known_threshold`. The largest entry of each factor is positive.

    >>> ring = np.roll(np.eye(6), 1, axis=1)
    >>> recover(ring + ring.T, 2).inner_products(0, [1, 3]).round(2).tolist()
    [0.6, -1.21]
    """
    _check_arguments(d, method, threshold)
    graph, vertices = check_graph(adjacency)
    clear_gap = None
    if d is None:
        d, clear_gap = largest_gap(graph)
        if not clear_gap:
            warnings.warn(f"The spectrum has no clear gap, so d={d} is a guess.", stacklevel=2)
    known = _GivenParameters(int(d), math.nan if threshold is None else threshold)
    factors = ESTIMATORS[method](graph, np.random.default_rng(0), known)
    _fix_signs(factors)
    return Recovery(factors, graph.density, clear_gap, vertices, graph)


def _check_arguments(d: int | None, method: str, threshold: float | None) -> None:
    if method not in ESTIMATORS:
        raise unknown("method", method, ESTIMATORS)
    needs_threshold = method == "known_threshold"
    has_threshold = threshold is not None
    if needs_threshold != has_threshold:
        raise InputError("Pass threshold= with method='known_threshold', and only with it.")
    if threshold is not None:  # not far beyond 30, the φ(t) that it is divided by underflows
        require(abs(threshold) < 30, "threshold", threshold, "between -30 and 30")
    if d is not None:
        whole = isinstance(d, int | np.integer) and 1 <= d <= LARGEST_D
        require(whole, "d", d, f"a whole number from 1 to {LARGEST_D}, or None")


def _fix_signs(factors: Floats) -> None:
    """Negate, in place, each column whose largest entry is negative. The first of a tie counts."""
    sizes = np.abs(factors)
    tied_for_largest = sizes >= (1 - _TIED_WITHIN) * sizes.max(axis=0)
    rows = tied_for_largest.argmax(axis=0)
    largest = factors[rows, np.arange(factors.shape[1])]
    factors *= np.where(largest < 0, -1, 1)
