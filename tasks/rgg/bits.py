"""The compiled loops over a graph that is packed to one bit an entry.

A word is 64 entries of one row. A strip is 64 columns, and so has one word for each row: bit k of
`words[w, i]` is the entry in row i and column 64w + k. A square is 64 consecutive words of a strip.
"""

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.compiled import add, jit, lanes, load, store
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.blocks import Columns

_CACHE_LINE_BYTES = 64


def strip_count(n: int) -> int:
    """Return the number of strips that hold n columns."""
    return (n + 63) // 64


@jit
def mark_edges(
    products: Floats, threshold: float, top: int, left: int, words: NDArray[np.uint64]
) -> None:
    """Set the bits of the `products` that reach `threshold`, and their mirror images.

    `products` is a tile on or above the diagonal, with its corner in row `top` and column `left`.
    Both bits of a pair come from one comparison, so rounding cannot make the graph asymmetric.
    """
    height, width = products.shape
    square = np.empty(64, np.uint64)
    for row in range(0, height, 64):
        first_column = row if top == left else 0
        for column in range(first_column, width, 64):
            rows = min(64, height - row)
            columns = min(64, width - column)

            # The mirror image comes first, with a word for each column, because that vectorises.
            square[:] = 0
            for i in range(rows):
                line = products[row + i, column : column + columns]
                bit = np.uint64(1 << i)
                for j in range(columns):
                    square[j] |= bit if line[j] >= threshold else np.uint64(0)
            if top + row == left + column:  # on the diagonal, only the pairs with i < j count
                for j in range(columns):
                    square[j] &= np.uint64((1 << j) - 1)
            for j in range(columns):
                words[(top + row) // 64, left + column + j] |= square[j]

            _transpose(square)
            for i in range(rows):
                words[(left + column) // 64, top + row + i] |= square[i]


@jit
def find_one_way_edge(words: NDArray[np.uint64]) -> tuple[int, int]:
    """Return the row and column of a set bit whose mirror image is clear, or (-1, -1)."""
    mirrored = np.empty(64, np.uint64)
    for strip in range(len(words)):
        for other in range(len(words)):
            square = words[strip, 64 * other : 64 * other + 64]
            opposite = words[other, 64 * strip : 64 * strip + 64]
            mirrored[:] = 0
            for i in range(len(opposite)):
                mirrored[i] = opposite[i]
            _transpose(mirrored)
            for i in range(len(square)):
                unmatched = square[i] & ~mirrored[i]
                if unmatched:
                    return 64 * other + i, 64 * strip + _lowest_bit(unmatched)
    return -1, -1


@jit
def multiply_rows(bits: NDArray[np.uint8], block: Columns, first: int, product: Columns) -> None:
    """Fill `product` with the rows of A @ `block` from `first` on. `block` must be padded.

    A byte of A selects some of 8 rows of `block`. All 256 sums of those rows are tabulated once,
    and then each byte costs one look-up in place of 8 additions. One sweep over the bits serves
    one cache line of the block's columns.
    """
    width = block.shape[1]
    line = lanes(block)
    tables = _aligned_lines(8 * 256, block)
    sums = _aligned_lines(len(product), block)
    for column in range(0, width, line):
        sums[:] = 0
        for strip in range(len(bits)):
            _tabulate(block, 64 * strip, column, tables)
            words = bits[strip, first:]
            for i in range(len(product)):
                total = load(tables, words[i, 0] * line)
                for byte in range(1, 8):
                    total = add(total, load(tables, (256 * byte + words[i, byte]) * line))
                store(sums, i * line, add(total, load(sums, i * line)))
        for i in range(len(product)):
            store(product, i * width + column, load(sums, i * line))


@jit
def _tabulate(block: Columns, top: int, column: int, tables: Columns) -> None:
    """Fill a table for each byte of a word with the sums of the 8 rows that the byte selects from.

    Entry 0 of a table is the empty sum. It is never written, and stays zero.
    """
    n, width = block.shape
    line = lanes(block)
    for byte in range(8):
        table = 256 * byte
        first_row = top + 8 * byte
        for bit in range(min(8, n - first_row)):
            row = load(block, (first_row + bit) * width + column)
            filled = 1 << bit  # each row doubles the table: the sums without it, and with it
            for entry in range(table, table + filled):
                store(tables, (entry + filled) * line, add(load(tables, entry * line), row))


@jit
def _aligned_lines(count: int, like: Columns) -> Columns:
    """Return flat zeros of the type of `like` that fill exactly `count` lines of the cache."""
    spare = np.zeros((count + 1) * lanes(like), like.dtype)
    misalignment = np.int64(spare.ctypes.data) % _CACHE_LINE_BYTES
    skip = (_CACHE_LINE_BYTES - misalignment) // like.itemsize
    return spare[skip : skip + count * lanes(like)]


@jit
def _transpose(square: NDArray[np.uint64]) -> None:
    """Transpose 64 × 64 bits in place, by swapping ever smaller off-diagonal quarters."""
    size = 32
    mask = np.uint64(0xFFFFFFFF)  # the lower `size` bits of every 2 × `size`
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
def _lowest_bit(word: np.uint64) -> int:
    """Return the position of the lowest set bit of a word that is not zero."""
    position = 0
    while not (word >> np.uint64(position)) & np.uint64(1):
        position += 1
    return position
