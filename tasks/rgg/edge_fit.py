"""How well a threshold on the estimated inner products gives back the graph. In sample."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.graph import Adjacency
from ratesweep.tasks.rgg.sparse_graph import SparseGraph, smaller_form

_PAIRS = 2_000_000  # all those of 2,000 vertices
_FEWEST_ABOVE = 100  # sampled pairs above the threshold, for it to be placed
_BLOCK = 2**20  # entries of the factors gathered at a time
_DECIMALS = 13  # of the largest score: closer ones are ties that rounding broke


class EdgeFit(NamedTuple):
    """Ties count as if broken at random. An empty or complete graph has neither measure."""

    reproduced: float | None
    """Of the m edges, the share among the m pairs of largest inner product. Chance is the density.

    None if the graph is too sparse for the sample to say where those pairs end.
    """
    auc: float | None
    """The chance that an edge has a larger inner product than a pair that is not joined."""
    sampled: bool
    """Whether a fixed random sample of the pairs stood in for all of them."""


def edge_fit(graph: Adjacency, factors: Floats) -> EdgeFit:
    graph, n, rng = smaller_form(graph), len(graph), np.random.default_rng(0)
    if sampled := n * (n - 1) // 2 > _PAIRS:
        first = rng.integers(n, size=_PAIRS)
        second = (first + rng.integers(1, n, size=_PAIRS)) % n
    else:
        first, second = np.triu_indices(n, 1)
    scores, joined = _scores(factors, first, second), _joined(graph, first, second)
    edges, others = scores[joined], np.sort(scores[~joined])
    if sampled and isinstance(graph, SparseGraph) and graph.edges:  # the sample holds too few
        ends = np.array(graph.matrix.nonzero())
        if ends.shape[1] > _PAIRS:
            ends = ends[:, rng.integers(ends.shape[1], size=_PAIRS)]
        edges = _scores(factors, *ends)
    if not (len(edges) and len(others)):
        return EdgeFit(None, None, sampled)
    edges = np.sort(edges)
    below = np.searchsorted(others, edges, "left") + np.searchsorted(others, edges, "right")
    auc = float(below.mean() / (2 * len(others)))
    places = round(graph.density * len(scores))
    if sampled and places < _FEWEST_ABOVE:
        return EdgeFit(None, auc, sampled)
    cut = np.partition(scores, -places)[-places]
    share_of_ties = (places - (scores > cut).sum()) / (scores == cut).sum()
    return EdgeFit(float(np.mean((edges > cut) + share_of_ties * (edges == cut))), auc, sampled)


def _scores(factors: Floats, first: NDArray[Any], second: NDArray[Any]) -> Floats:
    step = max(_BLOCK // factors.shape[1], 1)
    parts = [
        np.einsum("ik,ik->i", factors[first[at : at + step]], factors[second[at : at + step]])
        for at in range(0, len(first), step)
    ]
    largest = np.square(factors).sum(axis=1).max() or 1.0
    return np.asarray(np.round(np.concatenate(parts) / largest, _DECIMALS))


def _joined(graph: Adjacency, first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.bool_]:
    if isinstance(graph, SparseGraph):
        return np.asarray(graph.matrix[first, second] != 0)
    words = graph.strips(0, -(-len(graph) // 64))[second // 64, first]
    return np.asarray(words >> (second % 64).astype(np.uint64) & np.uint64(1), bool)
