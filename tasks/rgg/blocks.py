"""Blocks of vectors: the tall, narrow matrices by which a graph is multiplied."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Columns = NDArray[Any]
"""A block of vectors, in float32 or float64."""

type Singles = NDArray[np.float32]
"""An array in single precision."""

LANES = 16
"""The columns that one sweep over a graph's bits multiplies: a cache line of float32."""


def padded_width(width: int) -> int:
    """Return `width` rounded up to a multiple of `LANES`."""
    return (width + LANES - 1) // LANES * LANES


def padded(block: Columns) -> Columns:
    """Return the block as contiguous floats, with columns of zeros up to a multiple of `LANES`."""
    n, width = block.shape
    dtype = np.float64 if block.dtype == np.float64 else np.float32
    if width % LANES == 0:
        return np.ascontiguousarray(block, dtype)
    wide = np.zeros((n, padded_width(width)), dtype)
    wide[:, :width] = block
    return wide


def column_dots(left: Columns, right: Columns) -> Columns:
    """Return the inner product of each column of `left` with the same column of `right`."""
    dots: Columns = np.einsum("ij,ij->j", left, right)
    return dots


def normalised(block: Columns) -> NDArray[np.float64]:
    """Return a copy in float64 whose columns have length 1."""
    precise = block.astype(float)
    precise /= np.sqrt(column_dots(precise, precise))
    return precise
