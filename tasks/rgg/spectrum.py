"""The leading eigenpairs of a graph's centred adjacency matrix, by the solver that suits it."""

import math
from dataclasses import replace

import numpy as np

from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.banded import sharpened
from ratesweep.tasks.rgg.centred import CentredMatrix, Centring
from ratesweep.tasks.rgg.chebyshev import filtered_eigenpairs
from ratesweep.tasks.rgg.eigen import (
    Block,
    Estimate,
    NotConvergedError,
    dense_eigenpairs,
    krylov_eigenpairs,
)
from ratesweep.tasks.rgg.graph import LANES, Adjacency
from ratesweep.tasks.rgg.sparse_graph import SparseGraph, smaller_form
from ratesweep.tasks.rgg.threads import serial_blas

_TOLERANCE = 4e-4  # measured: the error of Definition 1 is then well within 1e-3 of LAPACK's
_SPARE_COLUMNS = 4
_PADDED_FROM = 2500  # vertices
_TINY = 256  # vertices; the dense matrix then takes half a megabyte
_MOST_BLOCKS = 32  # in the Lanczos basis
_QUICK_PRODUCTS, _MOST_PRODUCTS = 80, 50_000

# Measured: where each solver is the fastest. Sizes are in vertices for each column of the block.
_FILTERS_FROM, _FILTERS_UP_TO = 9, 140
_LANCZOS_FROM = 15
_SPARSE_FROM = 6  # not for speed: below it the blocks are as large as the dense matrix


def block_width(n: int, rank: int) -> int:
    """On a large graph the product dominates, and it costs the same up to a multiple of `LANES`."""
    return rank + _SPARE_COLUMNS if n < _PADDED_FROM else _padded_width(rank)


def affordable_count(graph: Adjacency) -> int:
    """The most eigenpairs to search among, so that a sparse graph's blocks stay far below n × n."""
    n = len(graph)
    return n // 12 if _stays_sparse(graph) else n


def eigenpairs(
    graph: Adjacency,
    count: int,
    rng: np.random.Generator,
    centring: Centring,
    fill: float = 0.0,
    tolerance: float = _TOLERANCE,
) -> tuple[Floats, Floats]:
    """Of a `CentredMatrix`. At most n, and none below 0."""
    matrix = CentredMatrix(graph, centring, fill)
    tolerance *= min(count / 20, 1)  # the errors of a few vectors do not average out
    with serial_blas(len(graph)):
        found = _quick(matrix, count, rng, tolerance) or _patient(matrix, count, rng, tolerance)
    values, vectors = found or dense_eigenpairs(matrix.dense(), count)
    return np.where(values > matrix.rounding, values, 0.0), vectors


def _quick(
    matrix: CentredMatrix, count: int, rng: np.random.Generator, tolerance: float
) -> tuple[Floats, Floats] | None:
    """Filters in float32, where a few more products cost less than Lanczos's bookkeeping."""
    graph, n, width = matrix.graph, len(matrix.graph), _padded_width(count)
    suits = max(_FILTERS_FROM * (count + _SPARE_COLUMNS), 6 * LANES) <= n <= _FILTERS_UP_TO * width
    if not (suits and 1 / 32 < graph.density < 31 / 32):
        return None
    # A guess, from the edge of Wigner's semicircle. The Frobenius norm bounds the top.
    edge = 2 * math.sqrt(n * graph.density * (1 - graph.density))
    start = Estimate(_random(rng, n, width), -1.1 * edge, edge / 2, math.sqrt(2 * graph.edges))
    return filtered_eigenpairs(matrix, start, count, tolerance / 2, _QUICK_PRODUCTS)


def _patient(
    matrix: CentredMatrix, count: int, rng: np.random.Generator, tolerance: float
) -> tuple[Floats, Floats] | None:
    """Lanczos while its basis has room, and then filters. None where LAPACK is the better way."""
    n, sparse = len(matrix.graph), _stays_sparse(matrix.graph)
    width = block_width(n, count)
    if n <= (_SPARSE_FROM if sparse else _LANCZOS_FROM) * width:
        return None
    passes = min(max(n // (8 * width), 3), _MOST_BLOCKS) if sparse else _MOST_BLOCKS
    start = matrix.restrict(_random(rng, n, width))
    found = krylov_eigenpairs(matrix.multiply, start, count, tolerance, matrix.rounding, passes)
    return _finished(matrix, found, count, rng, tolerance) if isinstance(found, Estimate) else found


def _finished(
    matrix: CentredMatrix, start: Estimate, count: int, rng: np.random.Generator, tolerance: float
) -> tuple[Floats, Floats]:
    """In float64, since the eigenvalues that stall Lanczos can be closer than float32 resolves."""
    matrix = replace(matrix, graph=smaller_form(matrix.graph))
    n, known = start.block.shape
    block = np.hstack([start.block, _random(rng, n, _padded_width(count) - known)], dtype=float)
    if isinstance(matrix.graph, SparseGraph):
        block = sharpened(matrix, matrix.graph.matrix, block)
    start = start._replace(block=block)
    if found := filtered_eigenpairs(matrix, start, count, tolerance, _MOST_PRODUCTS):
        return found
    raise NotConvergedError(f"The eigensolver did not converge within {_MOST_PRODUCTS} products.")


def _stays_sparse(graph: Adjacency) -> bool:
    return isinstance(graph, SparseGraph) and len(graph) > _TINY


def _padded_width(rank: int) -> int:
    return -(-(rank + _SPARE_COLUMNS) // LANES) * LANES


def _random(rng: np.random.Generator, n: int, width: int) -> Block:
    return rng.random((n, width), np.float32) - np.float32(0.5)
