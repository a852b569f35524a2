"""How well a threshold on the estimated inner products gives back the graph, in sample."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.bits import strip_count
from ratesweep.tasks.rgg.graph import Adjacency
from ratesweep.tasks.rgg.sparse_graph import SparseGraph, smaller_form

# All four are arbitrary.
_PAIRS = 2_000_000  # the most pairs that are scored: all those of 2,000 vertices
_FEWEST_TOP_PAIRS = 100  # in a sample, for it to say where the top pairs end
_ENTRIES_AT_ONCE = 2**20  # bounds the rows of the factors that are gathered at a time
_DECIMALS = 13  # of the largest score: closer scores are ties that rounding broke


class EdgeFit(NamedTuple):
    """Two measures of how well inner products tell the edges from the other pairs.

    Ties count as if broken at random. An empty or complete graph has neither measure.
    """

    reproduced: float | None
    """Of the m edges, the share among the m pairs of largest inner product. Chance is the density.

    None if the graph is too sparse for the sample to say where those pairs end.
    """
    auc: float | None
    """The chance that an edge has a larger inner product than a pair that is not joined."""
    sampled: bool
    """Whether a fixed random sample of the pairs stood in for all of them."""


class _VertexPairs(NamedTuple):
    """Some pairs of vertices, as the rows of their two ends."""

    first: NDArray[np.integer]
    second: NDArray[np.integer]


def edge_fit(graph: Adjacency, factors: Floats) -> EdgeFit:
    """Return how well the inner products of the rows of `factors` reproduce the graph."""
    graph = smaller_form(graph)
    n = len(graph)
    rng = np.random.default_rng(0)
    sampled = n * (n - 1) // 2 > _PAIRS
    pairs = _sample_pairs(n, rng) if sampled else _VertexPairs(*np.triu_indices(n, 1))

    scores = _scores(factors, pairs)
    joined = _joined(graph, pairs)
    edge_scores = scores[joined]
    other_scores = scores[~joined]
    if sampled and isinstance(graph, SparseGraph) and graph.edges:
        # A sample of all pairs holds too few of a sparse graph's edges.
        edge_scores = _scores(factors, _sample_edges(graph, rng))
    if len(edge_scores) == 0 or len(other_scores) == 0:
        return EdgeFit(reproduced=None, auc=None, sampled=sampled)

    edge_scores.sort()
    other_scores.sort()
    auc = _auc(edge_scores, other_scores)
    top_pairs = round(graph.density * len(scores))
    if sampled and top_pairs < _FEWEST_TOP_PAIRS:
        return EdgeFit(reproduced=None, auc=auc, sampled=sampled)
    return EdgeFit(_share_among_top(edge_scores, scores, top_pairs), auc, sampled)


def _sample_pairs(n: int, rng: np.random.Generator) -> _VertexPairs:
    first = rng.integers(n, size=_PAIRS)
    second = (first + rng.integers(1, n, size=_PAIRS)) % n  # any vertex but the first
    return _VertexPairs(first, second)


def _sample_edges(graph: SparseGraph, rng: np.random.Generator) -> _VertexPairs:
    """Return every edge in both directions, or a sample of them if there are too many."""
    first, second = graph.matrix.nonzero()
    if len(first) <= _PAIRS:
        return _VertexPairs(first, second)
    chosen = rng.integers(len(first), size=_PAIRS)
    return _VertexPairs(first[chosen], second[chosen])


def _scores(factors: Floats, pairs: _VertexPairs) -> Floats:
    """Return the pairs' inner products, as rounded shares of the largest that there can be."""
    step = max(_ENTRIES_AT_ONCE // factors.shape[1], 1)
    products = np.empty(len(pairs.first))
    for start in range(0, len(products), step):
        part = slice(start, start + step)
        first, second = pairs.first[part], pairs.second[part]
        products[part] = np.einsum("ik,ik->i", factors[first], factors[second])
    largest = np.square(factors).sum(axis=1).max() or 1.0
    return np.asarray(np.round(products / largest, _DECIMALS))


def _joined(graph: Adjacency, pairs: _VertexPairs) -> NDArray[np.bool_]:
    """Return whether each pair is an edge."""
    rows, columns = pairs
    if isinstance(graph, SparseGraph):
        return np.asarray(graph.matrix[rows, columns] != 0)
    words = graph.strips(0, strip_count(len(graph)))[columns // 64, rows]
    positions = (columns % 64).astype(np.uint64)
    return np.asarray((words >> positions) & np.uint64(1), bool)


def _auc(edge_scores: Floats, other_scores: Floats) -> float:
    """Return the chance that an edge outscores another pair, from their sorted scores."""
    beaten = np.searchsorted(other_scores, edge_scores, "left")
    beaten_or_tied = np.searchsorted(other_scores, edge_scores, "right")
    return float((beaten + beaten_or_tied).mean() / (2 * len(other_scores)))


def _share_among_top(edge_scores: Floats, scores: Floats, top_pairs: int) -> float:
    """Return the share of the edges that are among the `top_pairs` of highest score."""
    cut = np.partition(scores, -top_pairs)[-top_pairs]
    places_left = top_pairs - np.count_nonzero(scores > cut)
    chances = np.where(edge_scores > cut, 1.0, 0.0)
    chances[edge_scores == cut] = places_left / np.count_nonzero(scores == cut)
    return float(chances.mean())
