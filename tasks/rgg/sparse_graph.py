"""A graph as a list of its edges, and the choice between that and one bit an entry."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from ratesweep.tasks.rgg.graph import Adjacency, Columns, Graph

_PACKED_FROM = 1 / 32  # density; from here on, the bits take less room than the sparse matrix


@dataclass(frozen=True)
class SparseGraph(Adjacency):
    matrix: sparse.csr_array

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def edges(self) -> int:
        return int(self.matrix.nnz) // 2

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.matrix.toarray(), dtype or float)

    def multiply(self, block: Columns) -> Columns:
        return np.asarray(self.matrix @ block)

    def strips(self, first: int, last: int) -> NDArray[np.uint64]:
        entries = self.matrix[64 * first : 64 * last].tocoo()
        words = np.zeros((-(-entries.shape[0] // 64), len(self)), np.uint64)
        np.bitwise_or.at(
            words, (entries.row // 64, entries.col), 1 << entries.row.astype("u8") % 64
        )
        return words


def smaller_form(graph: Adjacency) -> Adjacency:
    n = len(graph)
    packed = 2 * graph.edges >= _PACKED_FROM * n * n
    if packed == isinstance(graph, Graph):
        return graph
    if packed:
        words = np.concatenate([graph.strips(w, w + 16) for w in range(0, -(-n // 64), 16)])
        return Graph(words.astype("<u8", copy=False)[:, :, None].view(np.uint8))
    strips = (graph.strips(w, w + 1).view(np.uint8) for w in range(-(-n // 64)))
    places = [np.flatnonzero(np.unpackbits(bits, bitorder="little").view(bool)) for bits in strips]
    rows = np.concatenate([place // 64 for place in places])
    columns = np.concatenate([64 * w + place % 64 for w, place in enumerate(places)])
    return SparseGraph(sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), (n, n)))
