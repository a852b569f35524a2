"""The top eigenpairs of a graph's centred adjacency matrix, by the solver that suits it.

`eigenpairs` tries these in turn, and each passes on what it does not suit or cannot finish:

1. Chebyshev filters in float32, on a graph of middling size and density.
2. Block Lanczos. When its basis is full, filters in float64 finish its work.
3. LAPACK, on a graph with few vertices for each eigenpair.
"""

import math
from dataclasses import replace

import numpy as np

from ratesweep.tasks.rgg.banded import sharpened
from ratesweep.tasks.rgg.blocks import Singles, padded_width
from ratesweep.tasks.rgg.centred import CentredMatrix
from ratesweep.tasks.rgg.chebyshev import filtered_eigenpairs
from ratesweep.tasks.rgg.eigen import (
    Approximation,
    Eigenpairs,
    NotConvergedError,
    SpectrumBounds,
    dense_eigenpairs,
)
from ratesweep.tasks.rgg.graph import Adjacency
from ratesweep.tasks.rgg.lanczos import lanczos_eigenpairs
from ratesweep.tasks.rgg.sparse_graph import SparseGraph, smaller_form
from ratesweep.tasks.rgg.threads import serial_blas

# These keep the error of Definition 1 within 1e-3 of LAPACK's: see the benchmark `graph_accuracy`.
_TOLERANCE = 4e-4  # bounds `remaining_gain`
_AVERAGING_FROM = 20  # eigenpairs; the errors of fewer do not average out, and get less tolerance

# These are tuned for speed, which the benchmark `graphs` measures.
_SPARE_COLUMNS = 4  # in a block, beyond the eigenpairs that are wanted
_PADDED_FROM = 2500  # the vertices from which Lanczos's block is padded
_FILTERS_FEWEST_VERTICES = 96
_FILTERS_FROM = 9  # vertices for each column of the block, as are the next two
_FILTERS_UP_TO = 140
_LANCZOS_FROM = 15
_FILTERS_DENSITY_MARGIN = 1 / 32  # how far from 0 and 1 the density must be for filters in float32
_QUICK_PRODUCTS = 80  # bounds the work of filters in float32, before Lanczos takes over

# These bound memory. They are arbitrary; `test_a_sparse_graph_is_not_made_dense` and
# `test_the_search_for_d_keeps_a_sparse_graph_sparse` check their effect.
_MOST_BLOCKS = 32  # in the Lanczos basis
_TINY = 256  # the most vertices at which any graph may be made dense: half a megabyte
_SPARSE_FROM = 6  # vertices a column; below it the blocks are as large as the dense matrix
_SPARSE_VERTICES_PER_VECTOR = 8  # bounds a sparse graph's Lanczos basis,
_FEWEST_BLOCKS = 3  # unless that leaves it fewer blocks than this
_SPARSE_VERTICES_PER_PAIR = 12  # bounds the search for d on a sparse graph

_MOST_PRODUCTS = 50_000  # bounds the work before `NotConvergedError`; arbitrary


def eigenpairs(
    matrix: CentredMatrix, count: int, rng: np.random.Generator, tolerance: float = _TOLERANCE
) -> Eigenpairs:
    """Return the top `count` eigenpairs, or all n. Values that are not clearly positive are 0."""
    tolerance *= min(count / _AVERAGING_FROM, 1)
    pairs = None
    with serial_blas(len(matrix)):
        if _filters_suit(matrix, count):
            pairs = _by_filters(matrix, count, rng, tolerance)
        if pairs is None and _lanczos_suits(matrix, count):
            pairs = _by_lanczos(matrix, count, rng, tolerance)
    if pairs is None:
        pairs = dense_eigenpairs(matrix.dense(), count)
    return Eigenpairs(np.where(pairs.values > matrix.rounding, pairs.values, 0.0), pairs.vectors)


def block_width(n: int, count: int) -> int:
    """Return the columns of the block with which Lanczos finds `count` eigenpairs.

    On a large graph the product dominates, and it costs no more with the padding put to use.
    """
    width = count + _SPARE_COLUMNS
    return width if n < _PADDED_FROM else padded_width(width)


def affordable_count(graph: Adjacency) -> int:
    """Return the most eigenpairs to search among: a sparse graph's blocks stay far below n × n."""
    n = len(graph)
    return n // _SPARSE_VERTICES_PER_PAIR if _stays_sparse(graph) else n


def _filters_suit(matrix: CentredMatrix, count: int) -> bool:
    """Return whether the filters' few more products cost less than Lanczos's bookkeeping."""
    width = count + _SPARE_COLUMNS
    fewest = max(_FILTERS_FROM * width, _FILTERS_FEWEST_VERTICES)
    most = _FILTERS_UP_TO * padded_width(width)
    middling = _FILTERS_DENSITY_MARGIN < matrix.graph.density < 1 - _FILTERS_DENSITY_MARGIN
    return middling and fewest <= len(matrix) <= most


def _lanczos_suits(matrix: CentredMatrix, count: int) -> bool:
    """Return whether the graph has too many vertices for LAPACK to be the better way."""
    n = len(matrix)
    vertices_per_column = _SPARSE_FROM if _stays_sparse(matrix.graph) else _LANCZOS_FROM
    return n > vertices_per_column * block_width(n, count)


def _by_filters(
    matrix: CentredMatrix, count: int, rng: np.random.Generator, tolerance: float
) -> Eigenpairs | None:
    """Return the eigenpairs from filters in float32, or None if those do not settle."""
    n = len(matrix)
    density = matrix.graph.density
    # The noise is guessed to fill Wigner's semicircle. The filters mend a guess that is wrong.
    noise_edge = 2 * math.sqrt(n * density * (1 - density))
    frobenius_norm = math.sqrt(2 * matrix.graph.edges)
    bounds = SpectrumBounds(lowest=-1.1 * noise_edge, cut=noise_edge / 2, highest=frobenius_norm)
    start = Approximation(_random_block(rng, n, padded_width(count + _SPARE_COLUMNS)), bounds)
    return filtered_eigenpairs(
        matrix, start, count, tolerance=tolerance / 2, most_products=_QUICK_PRODUCTS
    )


def _by_lanczos(
    matrix: CentredMatrix, count: int, rng: np.random.Generator, tolerance: float
) -> Eigenpairs | None:
    """Return the eigenpairs from Lanczos, or None if LAPACK turns out to be cheaper."""
    n = len(matrix)
    width = block_width(n, count)
    passes = _MOST_BLOCKS
    if _stays_sparse(matrix.graph):
        affordable = n // (_SPARSE_VERTICES_PER_VECTOR * width)
        passes = min(max(affordable, _FEWEST_BLOCKS), _MOST_BLOCKS)
    start = matrix.restrict(_random_block(rng, n, width))
    outcome = lanczos_eigenpairs(matrix, start, count, tolerance=tolerance, most_passes=passes)
    if isinstance(outcome, Approximation):
        return _finish_in_float64(matrix, outcome, count, rng, tolerance)
    return outcome


def _finish_in_float64(
    matrix: CentredMatrix,
    start: Approximation,
    count: int,
    rng: np.random.Generator,
    tolerance: float,
) -> Eigenpairs:
    """Return the eigenpairs on which Lanczos stalled. They can be closer than float32 resolves."""
    matrix = replace(matrix, graph=smaller_form(matrix.graph))
    n, width = start.block.shape
    missing = padded_width(count + _SPARE_COLUMNS) - width
    block = np.hstack([start.block, _random_block(rng, n, missing)], dtype=float)
    if isinstance(matrix.graph, SparseGraph):
        block = sharpened(matrix, matrix.graph.matrix, block)
    start = Approximation(block, start.bounds)
    pairs = filtered_eigenpairs(
        matrix, start, count, tolerance=tolerance, most_products=_MOST_PRODUCTS
    )
    if pairs is None:
        raise NotConvergedError(
            f"The eigensolver did not converge within {_MOST_PRODUCTS} products."
        )
    return pairs


def _stays_sparse(graph: Adjacency) -> bool:
    return isinstance(graph, SparseGraph) and len(graph) > _TINY


def _random_block(rng: np.random.Generator, n: int, width: int) -> Singles:
    return rng.random((n, width), np.float32) - np.float32(0.5)
