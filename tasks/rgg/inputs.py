"""People's own graphs, checked and put into a form that the estimators can multiply."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ratesweep.tasks.errors import InputError
from ratesweep.tasks.rgg.bits import strip_count
from ratesweep.tasks.rgg.graph import Adjacency, Graph
from ratesweep.tasks.rgg.sparse_graph import SparseGraph, smaller_form
from ratesweep.tasks.rgg.threads import in_threads, thread_count

_ROWS_AT_ONCE = 256  # bounds the temporary arrays while a dense matrix is packed; arbitrary

_DIRECTED = (
    "The graph is directed: it has an edge from {} to {} but none back. To join a pair that has "
    "either edge, pass (A + A.T) != 0, or G.to_undirected() for networkx."
)
_WEIGHTED = (
    "The graph is weighted: entry ({}, {}) is {}, not 0 or 1. Choose what counts as an edge, as in "
    "A > 0; for networkx, networkx.adjacency_matrix(G) > 0."
)


class CheckedGraph(NamedTuple):
    """A user's graph without its loops."""

    graph: Adjacency
    vertices: list[Any] | None = None
    """For a networkx graph, the vertex in each row."""


def check_graph(given: Any) -> CheckedGraph:
    """Return the graph in an array, a sparse matrix or a networkx graph, or raise `InputError`."""
    if isinstance(given, Graph):
        return CheckedGraph(given)
    networkx = sys.modules.get("networkx")  # slow to import, and loaded if this is one of its own
    if networkx and isinstance(given, networkx.Graph):
        _check_shape((len(given), len(given)))
        return CheckedGraph(_from_sparse(networkx.to_scipy_sparse_array(given)), list(given))
    if sparse.issparse(given):
        return CheckedGraph(_from_sparse(given))
    return CheckedGraph(_from_dense(given))


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] < 2:
        raise InputError(
            f"An adjacency matrix is square, with 2 or more rows, not of shape {shape}."
        )


def _from_sparse(given: Any) -> Adjacency:
    _check_shape(given.shape)
    matrix = sparse.csr_array(given, copy=True)
    matrix.sum_duplicates()
    loops = matrix.indices == np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    matrix.data[loops] = 0
    matrix.eliminate_zeros()

    weighted = matrix.data != 1
    if weighted.any():
        first = weighted.argmax()
        rows, columns = matrix.nonzero()
        raise InputError(_WEIGHTED.format(rows[first], columns[first], matrix.data[first]))

    matrix = matrix.astype(np.float32)
    one_way = matrix > matrix.T
    if one_way.nnz:
        rows, columns = one_way.nonzero()
        raise InputError(_DIRECTED.format(rows[0], columns[0]))
    return smaller_form(SparseGraph(matrix))


def _from_dense(given: Any) -> Graph:
    matrix = np.asarray(given)
    _check_shape(matrix.shape)
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"An adjacency matrix holds booleans or numbers, not {matrix.dtype}.")
    # In Fortran's order the rows are slow to read, and by symmetry the columns serve as well.
    transposed = matrix.flags.f_contiguous
    if transposed:
        matrix = matrix.T
    n = len(matrix)
    words = np.zeros((strip_count(n), n), np.uint64)
    threads = thread_count(n)

    def as_given(row: int, column: int) -> tuple[int, int]:
        return (column, row) if transposed else (row, column)

    def pack_share(thread: int) -> None:
        for top in range(thread * _ROWS_AT_ONCE, n, threads * _ROWS_AT_ONCE):
            rows = matrix[top : top + _ROWS_AT_ONCE]
            if rows.dtype == bool:
                joined = rows
            else:
                joined = rows != 0
                weighted = joined & (rows != 1)
                np.fill_diagonal(weighted[:, top:], False)  # a loop is ignored, whatever its weight
                if weighted.any():
                    i, j = np.argwhere(weighted)[0]
                    raise InputError(_WEIGHTED.format(*as_given(top + i, j), rows[i, j]))
            words[:, top : top + _ROWS_AT_ONCE] = _packed_rows(joined).T

    in_threads(pack_share, threads)
    _clear_loops(words)
    graph = Graph.from_strips(words)
    one_way = graph.one_way_edge()
    if one_way is not None:
        raise InputError(_DIRECTED.format(*as_given(*one_way)))
    return graph


def _packed_rows(joined: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Return each row as words of 64 entries. The last word is filled up with zeros."""
    packed = np.packbits(joined, axis=1, bitorder="little")
    whole_words = np.zeros((len(joined), 8 * strip_count(joined.shape[1])), np.uint8)
    whole_words[:, : packed.shape[1]] = packed
    return whole_words.view("<u8")


def _clear_loops(words: NDArray[np.uint64]) -> None:
    vertices = np.arange(words.shape[1])
    loop_bits = np.uint64(1) << (vertices % 64).astype(np.uint64)
    words[vertices // 64, vertices] &= ~loop_bits
