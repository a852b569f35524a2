"""What the estimators need of a graph, and a graph that is packed to one bit an entry."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.bits import find_one_way_edge, mark_edges, multiply_rows, strip_count
from ratesweep.tasks.rgg.blocks import Columns, padded
from ratesweep.tasks.rgg.threads import in_threads, thread_count

TILE = 256
"""The vertices a side of a tile of inner products: a multiple of 64 that fits in the L2 cache."""

STRIPS_AT_ONCE = 16
"""Bounds the temporary arrays of a loop over a whole graph. The value is arbitrary."""


class Adjacency(Protocol):
    """A symmetric 0/1 matrix with no loops, however it is stored."""

    def __len__(self) -> int: ...

    def __array__(self) -> NDArray[Any]: ...

    @property
    def edges(self) -> int:
        """The number of pairs that are joined."""

    @property
    def density(self) -> float:
        """The share of the pairs that are joined."""
        n = len(self)
        return 2 * self.edges / (n * (n - 1))

    def multiply(self, block: Columns) -> Columns:
        """Return A @ block."""

    def strips(self, first: int, last: int) -> NDArray[np.uint64]:
        """Return the strips of 64 columns from `first` up to, but not including, `last`.

        Bit k of `[w, i]` is the entry in row i and column 64 (first + w) + k.
        """


@dataclass(frozen=True)
class Graph(Adjacency):
    """A symmetric adjacency matrix with no loops. `np.asarray` unpacks it, to float64 by default.

    Bit k of `bits[w, i, g]` is the entry in row i and column 64w + 8g + k. So each strip of 64
    columns is contiguous, which is the order in which `multiply` reads.
    """

    bits: NDArray[np.uint8]

    @classmethod
    def from_points(cls, points: Floats, threshold: float) -> Graph:
        """Return the graph that joins the pairs whose inner product is at least `threshold`."""
        n = len(points)
        words = np.zeros((strip_count(n), n), np.uint64)
        for top in range(0, n, TILE):
            rows = points[top : top + TILE]
            for left in range(top, n, TILE):
                products = rows @ points[left : left + TILE].T
                mark_edges(products, threshold, top, left, words)
        return cls.from_strips(words)

    @classmethod
    def from_strips(cls, words: NDArray[np.uint64]) -> Graph:
        """Return the read-only graph that has these strips. They are not checked or copied."""
        bits = words.astype("<u8", copy=False)[:, :, None].view(np.uint8)
        bits.flags.writeable = False
        return cls(bits)

    def __len__(self) -> int:
        return int(self.bits.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the unpacked matrix."""
        return len(self), len(self)

    @cached_property
    def edges(self) -> int:
        """The number of pairs that are joined."""
        entries = 0
        for first in range(0, len(self.bits), STRIPS_AT_ONCE):
            entries += int(np.bitwise_count(self.strips(first, first + STRIPS_AT_ONCE)).sum())
        return entries // 2

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("A packed graph cannot become an array without a copy.")
        rows = self.bits.transpose(1, 0, 2).reshape(len(self), -1)
        entries = np.unpackbits(rows, axis=1, count=len(self), bitorder="little")
        # Not bool or uint8, on which `A @ A` would silently be logical or wrap around.
        return entries.astype(np.float64 if dtype is None else dtype, copy=False)

    def multiply(self, block: Columns) -> Columns:
        """Return A @ block: in float64 if the block is, and otherwise in float32."""
        n, width = block.shape
        if n != len(self):
            raise ValueError(f"The block has {n} rows, and the graph {len(self)} vertices.")
        threads = thread_count(n)
        wide = padded(block)
        product = np.empty_like(wide)

        def multiply_share(thread: int) -> None:
            first = thread * n // threads
            last = (thread + 1) * n // threads
            multiply_rows(self.bits, wide, first, product[first:last])

        in_threads(multiply_share, threads)
        return product[:, :width]

    def strips(self, first: int, last: int) -> NDArray[np.uint64]:
        """Return a view of the strips, as `Adjacency.strips` describes them."""
        return self.bits[first:last].view("<u8").reshape(-1, len(self))

    def one_way_edge(self) -> tuple[int, int] | None:
        """Return the row and column of an entry that is set while its mirror image is not."""
        row, column = find_one_way_edge(self.strips(0, len(self.bits)))
        return None if row < 0 else (row, column)
