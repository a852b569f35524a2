"""An undirected graph at one bit an entry, and its product with a block of vectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ratesweep.tasks.compiled import add, jit, load, store
from ratesweep.tasks.protocol import Floats

LANES = 16
"""The columns that one sweep over the bits multiplies: a cache line of float32."""

_TILE = 256  # vertices a side; the tile of inner products then stays in the L2 cache


@dataclass(frozen=True)
class Graph:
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

    @property
    def edges(self) -> int:
        return sum(int(np.bitwise_count(strip).sum()) for strip in self.bits.view("<u8")) // 2

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("A packed graph cannot become an array without a copy.")
        rows = self.bits.transpose(1, 0, 2).reshape(len(self), -1)
        entries = np.unpackbits(rows, axis=1, count=len(self), bitorder="little")
        # Not bool or uint8, on which `A @ A` would silently be logical or wrap around.
        return entries.astype(np.float64 if dtype is None else dtype, copy=False)

    def multiply(self, block: NDArray[np.float32]) -> NDArray[np.float32]:
        """A @ block, by looking each byte up among the 256 sums of its 8 rows of `block`."""
        n, width = block.shape
        if n != len(self):
            raise ValueError(f"The block has {n} rows, and the graph {len(self)} vertices.")
        product = np.empty((n, width), np.float32)
        panel, sums = _aligned(64 * len(self.bits)), _aligned(n)
        tables = _aligned(8 * 256)
        for first in range(0, width, LANES):
            columns = slice(first, min(first + LANES, width))
            used = columns.stop - first
            panel[:n, :used] = block[:, columns]
            _multiply(self.bits, panel, tables, sums)
            product[:, columns] = sums[:, :used]
        return product


def _aligned(rows: int) -> NDArray[np.float32]:
    """Zeros with each row on a cache line of its own."""
    spare = np.zeros((rows + 1) * LANES, np.float32)
    skip = -spare.ctypes.data % 64 // 4
    return spare[skip : skip + rows * LANES].reshape(rows, LANES)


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
def _multiply(
    bits: NDArray[np.uint8],
    panel: NDArray[np.float32],
    tables: NDArray[np.float32],
    sums: NDArray[np.float32],
) -> None:
    sums[:] = 0
    for word in range(len(bits)):
        for byte in range(8):
            table = 256 * byte  # its entry 0, the empty sum, is never written and stays zero
            for bit in range(8):
                row, known = load(panel, (64 * word + 8 * byte + bit) * LANES), 1 << bit
                for entry in range(table, table + known):
                    store(tables, (entry + known) * LANES, add(load(tables, entry * LANES), row))
        strip = bits[word]
        for i in range(len(sums)):
            total = load(tables, strip[i, 0] * LANES)
            for byte in range(1, 8):
                total = add(total, load(tables, (256 * byte + strip[i, byte]) * LANES))
            store(sums, i * LANES, add(total, load(sums, i * LANES)))
