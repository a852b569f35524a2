"""An undirected graph at one bit an entry, and its product with a block of vectors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ratesweep.tasks.compiled import add, jit, lanes, load, store
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.threads import in_threads, thread_count

Columns: TypeAlias = NDArray[Any]
"""A block of vectors, in float32 or float64."""

LANES = 16
"""The columns that one sweep over the bits multiplies: a cache line of float32."""

_TILE = 256  # vertices a side; the tile of inner products then stays in the L2 cache


class Adjacency(Protocol):
    """What the estimators need of a symmetric 0/1 matrix with no loops."""

    def __len__(self) -> int: ...

    def __array__(self) -> NDArray[Any]: ...

    @property
    def edges(self) -> int: ...

    @property
    def density(self) -> float:
        return 2 * self.edges / (len(self) * (len(self) - 1))

    def multiply(self, block: Columns) -> Columns: ...

    def strips(self, first: int, last: int) -> NDArray[np.uint64]:
        """Bit k of `[w, i]` is the entry in row i and column 64 (first + w) + k."""


@dataclass(frozen=True)
class Graph(Adjacency):
    """A symmetric adjacency matrix with no loops. `np.asarray` unpacks it, to float64 by default.

    Bit k of `bits[w, i, g]` is the entry in row i and column 64w + 8g + k. So each strip of 64
    columns is contiguous, which is the order in which `multiply` reads.
    """

    bits: NDArray[np.uint8]

    @classmethod
    def from_points(cls, points: Floats, threshold: float) -> "Graph":
        """Join the pairs whose inner product is at least `threshold`."""
        n = len(points)
        bits = np.zeros((-(-n // 64), n, 8), np.uint8)
        for top in range(0, n, _TILE):
            rows = points[top : top + _TILE]
            for left in range(top, n, _TILE):
                products = rows @ points[left : left + _TILE].T
                _mark(products, threshold, top, left, bits.view("<u8")[:, :, 0])
        bits.flags.writeable = False
        return cls(bits)

    def __len__(self) -> int:
        return int(self.bits.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self)

    @cached_property
    def edges(self) -> int:
        parts = (self.strips(first, first + 16) for first in range(0, len(self.bits), 16))
        return sum(int(np.bitwise_count(part).sum()) for part in parts) // 2

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("A packed graph cannot become an array without a copy.")
        rows = self.bits.transpose(1, 0, 2).reshape(len(self), -1)
        entries = np.unpackbits(rows, axis=1, count=len(self), bitorder="little")
        # Not bool or uint8, on which `A @ A` would silently be logical or wrap around.
        return entries.astype(np.float64 if dtype is None else dtype, copy=False)

    def multiply(self, block: Columns) -> Columns:
        """A @ block, by looking each byte up among the 256 sums of its 8 rows of `block`."""
        n, width = block.shape
        if n != len(self):
            raise ValueError(f"The block has {n} rows, and the graph {len(self)} vertices.")
        threads, block = thread_count(n), padded(block)
        product = np.empty_like(block)

        def share(thread: int) -> None:
            first, last = thread * n // threads, (thread + 1) * n // threads
            _multiply(self.bits, block, first, product[first:last])

        in_threads(share, threads)
        return product[:, :width]

    def strips(self, first: int, last: int) -> NDArray[np.uint64]:
        return self.bits[first:last].view("<u8").reshape(-1, len(self))

    def one_way_edge(self) -> tuple[int, int] | None:
        """For checking bits from elsewhere: an entry that is set while its mirror image is not."""
        row, column = _one_way_edge(self.strips(0, len(self.bits)))
        return None if row < 0 else (row, column)


def padded(block: Columns) -> Columns:
    """Contiguous floats, with columns of zeros up to a multiple of `LANES`."""
    (n, width), kind = block.shape, np.float64 if block.dtype == np.float64 else np.float32
    if width % LANES == 0:
        return np.ascontiguousarray(block, kind)
    wide = np.zeros((n, width + -width % LANES), kind)
    wide[:, :width] = block
    return wide


@jit
def _mark(
    products: Floats, threshold: float, top: int, left: int, words: NDArray[np.uint64]
) -> None:
    """Write one tile on or above the diagonal, and its mirror image from the same comparisons."""
    height, width = products.shape
    square = np.empty(64, np.uint64)
    for row in range(0, height, 64):
        for column in range(row if top == left else 0, width, 64):
            rows, columns = min(64, height - row), min(64, width - column)
            square[:] = 0
            for i in range(rows):
                line, bit = products[row + i, column : column + columns], np.uint64(1 << i)
                for j in range(columns):
                    square[j] |= bit if line[j] >= threshold else np.uint64(0)
            if top + row == left + column:
                for j in range(columns):
                    square[j] &= np.uint64((1 << j) - 1)
            for j in range(columns):
                words[(top + row) // 64, left + column + j] |= square[j]
            _transpose(square)
            for i in range(rows):
                words[(left + column) // 64, top + row + i] |= square[i]


@jit
def _transpose(square: NDArray[np.uint64]) -> None:
    """Transpose 64 × 64 bits in place, by swapping ever smaller off-diagonal quarters."""
    size, mask = 32, np.uint64(0xFFFFFFFF)
    while size:
        shift = np.uint64(size)
        for first in range(0, 64, 2 * size):
            for i in range(first, first + size):
                swapped = ((square[i] >> shift) ^ square[i + size]) & mask
                square[i] ^= swapped << shift
                square[i + size] ^= swapped
        size //= 2
        mask ^= mask << np.uint64(size)


@jit
def _one_way_edge(words: NDArray[np.uint64]) -> tuple[int, int]:
    square = np.empty(64, np.uint64)
    for strip in range(len(words)):
        for other in range(len(words)):
            mirror, own = (
                words[other, 64 * strip : 64 * strip + 64],
                words[strip, 64 * other : 64 * other + 64],
            )
            square[:] = 0
            for i in range(len(mirror)):
                square[i] = mirror[i]
            _transpose(square)
            for i in range(len(own)):
                extra = own[i] & ~square[i]
                if extra:
                    for j in range(64):
                        if extra >> np.uint64(j) & np.uint64(1):
                            return 64 * other + i, 64 * strip + j
    return -1, -1


@jit
def _lines(rows: int, like: Columns) -> Columns:
    """Flat zeros in which each line is aligned with one of the cache."""
    spare = np.zeros((rows + 1) * lanes(like), like.dtype)
    skip = (64 - np.int64(spare.ctypes.data) % 64) // like.itemsize
    return spare[skip : skip + rows * lanes(like)]


@jit
def _multiply(bits: NDArray[np.uint8], block: Columns, first: int, product: Columns) -> None:
    """The rows of the product from `first` on. `block` has a multiple of `LANES` columns."""
    (n, width), rows = block.shape, len(product)
    line = lanes(block)
    tables, sums = _lines(8 * 256, block), _lines(rows, block)
    for column in range(0, width, line):
        sums[:] = 0
        for word in range(len(bits)):
            for byte in range(8):
                table = 256 * byte  # its entry 0, the empty sum, is never written and stays zero
                for bit in range(min(8, n - 64 * word - 8 * byte)):
                    row, known = (
                        load(block, (64 * word + 8 * byte + bit) * width + column),
                        1 << bit,
                    )
                    for entry in range(table, table + known):
                        store(tables, (entry + known) * line, add(load(tables, entry * line), row))
            strip = bits[word, first:]
            for i in range(rows):
                total = load(tables, strip[i, 0] * line)
                for byte in range(1, 8):
                    total = add(total, load(tables, (256 * byte + strip[i, byte]) * line))
                store(sums, i * line, add(total, load(sums, i * line)))
        for i in range(rows):
            store(product, i * width + column, load(sums, i * line))
