"""A graph as a list of its edges, and the choice between that and one bit an entry."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from ratesweep.tasks.rgg.bits import strip_count
from ratesweep.tasks.rgg.blocks import Columns
from ratesweep.tasks.rgg.graph import STRIPS_AT_ONCE, Adjacency, Graph

# The density from which the bits take less room than the sparse matrix's 32-bit indices alone.
_PACKED_FROM = 1 / 32


@dataclass(frozen=True)
class SparseGraph(Adjacency):
    """A symmetric adjacency matrix with no loops, in SciPy's compressed rows."""

    matrix: sparse.csr_array

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def edges(self) -> int:
        """The number of pairs that are joined."""
        return int(self.matrix.nnz) // 2

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.matrix.toarray(), dtype or float)

    def multiply(self, block: Columns) -> Columns:
        """Return A @ block."""
        return np.asarray(self.matrix @ block)

    def strips(self, first: int, last: int) -> NDArray[np.uint64]:
        """Return the strips, as `Adjacency.strips` describes them, packed anew."""
        # Rows are quick to slice, and by symmetry they serve as the columns.
        entries = self.matrix[64 * first : 64 * last].tocoo()
        words = np.zeros((strip_count(entries.shape[0]), len(self)), np.uint64)
        bits = 1 << (entries.row.astype(np.uint64) % 64)
        np.bitwise_or.at(words, (entries.row // 64, entries.col), bits)
        return words


def smaller_form(graph: Adjacency) -> Adjacency:
    """Return the graph as a `Graph` or as a `SparseGraph`, whichever takes less memory."""
    n = len(graph)
    if 2 * graph.edges >= _PACKED_FROM * n * n:
        return graph if isinstance(graph, Graph) else _as_packed(graph)
    return graph if isinstance(graph, SparseGraph) else _as_sparse(graph)


def _as_packed(graph: Adjacency) -> Graph:
    firsts = range(0, strip_count(len(graph)), STRIPS_AT_ONCE)
    parts = [graph.strips(first, first + STRIPS_AT_ONCE) for first in firsts]
    return Graph.from_strips(np.concatenate(parts))


def _as_sparse(graph: Adjacency) -> SparseGraph:
    n = len(graph)
    places = []  # of the set bits in each strip, which has 64 for each row
    for strip in range(strip_count(n)):
        packed = graph.strips(strip, strip + 1).view(np.uint8)
        places.append(np.flatnonzero(np.unpackbits(packed, bitorder="little").view(bool)))
    rows = np.concatenate([place // 64 for place in places])
    columns = np.concatenate([64 * strip + place % 64 for strip, place in enumerate(places)])
    ones = np.ones(len(rows), np.float32)
    return SparseGraph(sparse.csr_array((ones, (rows, columns)), shape=(n, n)))
