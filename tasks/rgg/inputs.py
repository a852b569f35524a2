"""People's own graphs, checked and put into a form that the estimators can multiply."""

import sys
from typing import Any

import numpy as np
from scipy import sparse

from ratesweep.tasks.errors import InputError
from ratesweep.tasks.rgg.graph import Adjacency, Graph
from ratesweep.tasks.rgg.sparse_graph import SparseGraph, smaller_form
from ratesweep.tasks.rgg.threads import in_threads, thread_count

_ROWS = 256

_ASYMMETRIC = (
    "The graph is directed: it has an edge from {} to {} but none back. To join a pair that has "
    "either edge, pass (A + A.T) != 0, or G.to_undirected() for networkx."
)
_WEIGHTED = (
    "The graph is weighted: entry ({}, {}) is {}, not 0 or 1. Choose what counts as an edge, as in "
    "A > 0; for networkx, networkx.adjacency_matrix(G) > 0."
)


def adjacency_of(given: Any) -> tuple[Adjacency, list[Any] | None]:
    """The graph without its loops, and the vertices' names if it has any."""
    if isinstance(given, Graph):
        return given, None
    networkx = sys.modules.get("networkx")
    if networkx and isinstance(given, networkx.Graph):
        _check_shape((len(given), len(given)))
        return _from_sparse(networkx.to_scipy_sparse_array(given)), list(given)
    return (_from_sparse(given) if sparse.issparse(given) else _from_dense(given)), None


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] < 2:
        raise InputError(
            f"An adjacency matrix is square, with 2 or more rows, not of shape {shape}."
        )


def _from_sparse(given: Any) -> Adjacency:
    _check_shape(given.shape)
    matrix = sparse.csr_array(given, copy=True)
    matrix.sum_duplicates()
    n = matrix.shape[0]
    matrix.data[matrix.indices == np.repeat(np.arange(n), np.diff(matrix.indptr))] = 0
    matrix.eliminate_zeros()
    if (odd := matrix.data != 1).any():
        row, column = (index[odd.argmax()] for index in matrix.nonzero())
        raise InputError(_WEIGHTED.format(row, column, matrix.data[odd.argmax()]))
    matrix = matrix.astype(np.float32)
    if (one_way := matrix > matrix.T).nnz:
        raise InputError(_ASYMMETRIC.format(*(index[0] for index in one_way.nonzero())))
    return smaller_form(SparseGraph(matrix))


def _from_dense(given: Any) -> Graph:
    matrix = np.asarray(given)
    _check_shape(matrix.shape)
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"An adjacency matrix holds booleans or numbers, not {matrix.dtype}.")
    transposed = matrix.flags.f_contiguous  # then its rows are slow to read, and its columns serve
    matrix, n = matrix.T if transposed else matrix, len(matrix)
    bits = np.zeros((-(-n // 64), n, 8), np.uint8)
    threads = thread_count(n)

    def pack(thread: int) -> None:
        for top in range(thread * _ROWS, n, threads * _ROWS):
            rows = matrix[top : top + _ROWS]
            present = rows if rows.dtype == bool else rows != 0
            if rows.dtype != bool:
                odd = present & (rows != 1)
                np.fill_diagonal(odd[:, top:], False)
                if odd.any():
                    i, j = np.argwhere(odd)[0]
                    raise InputError(
                        _WEIGHTED.format(*(top + i, j)[:: 1 - 2 * transposed], rows[i, j])
                    )
            packed = np.zeros((len(rows), 8 * len(bits)), np.uint8)
            packed[:, : -(-n // 8)] = np.packbits(present, axis=1, bitorder="little")
            bits.view("<u8")[:, top : top + _ROWS, 0] = packed.view("<u8").T

    in_threads(pack, threads)
    own = np.arange(n)
    bits[own // 64, own, own % 64 // 8] &= ~(1 << own % 8).astype(np.uint8)
    bits.flags.writeable = False
    graph = Graph(bits)
    if one_way := graph.one_way_edge():
        raise InputError(_ASYMMETRIC.format(*one_way[:: 1 - 2 * transposed]))
    return graph
