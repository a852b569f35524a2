"""The leading eigenpairs of a graph's adjacency matrix, centred in one of three ways."""

import math
from typing import Literal

import numpy as np

from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.eigen import Block, NotConvergedError, dense_eigenpairs, krylov_eigenpairs
from ratesweep.tasks.rgg.graph import LANES, Adjacency
from ratesweep.tasks.rgg.threads import serial_blas

_TOLERANCE = 4e-4  # measured: the error of Definition 1 is then well within 1e-3 of LAPACK's
_SPARE_COLUMNS = 4
_PADDED_FROM = 2500  # vertices
_DENSE_UP_TO = 15  # vertices for each column of the block; measured: below it LAPACK is faster
_LAST_RESORT_UP_TO = 5000  # vertices; LAPACK then needs 400 MB


def block_width(n: int, rank: int) -> int:
    """On a large graph the product dominates, and it costs the same up to a multiple of `LANES`."""
    return (
        rank + _SPARE_COLUMNS if n < _PADDED_FROM else -(-(rank + _SPARE_COLUMNS) // LANES) * LANES
    )


def eigenpairs(
    graph: Adjacency,
    count: int,
    rng: np.random.Generator,
    centring: Literal["double", "constant", "none"],
    fill: float = 0.0,
    tolerance: float = _TOLERANCE,
) -> tuple[Floats, Floats]:
    """Of H(A + fill·I)H, of A + fill·(I − 11ᵀ), or of A. At most n, and none below 0."""
    n, width = len(graph), block_width(len(graph), count)
    ones = np.ones(n, np.float32)
    rounding = 1e-6 * max(math.sqrt(2 * graph.edges / n), fill, 1e-12)

    def apply(block: Block) -> Block:
        if centring == "double":  # H commutes with A + fill·I only on what it has already centred
            block = block - ones @ block / n
        image = graph.multiply(block)
        image += np.float32(fill) * block
        if centring != "none":
            image -= ones @ image / n if centring == "double" else np.float32(fill) * (ones @ block)
        return image

    found = None
    if n > _DENSE_UP_TO * width:
        start = rng.random((n, width), np.float32) - np.float32(0.5)
        if centring == "double":
            start -= ones @ start / n
        tolerance *= min(count / 20, 1)  # the errors of a few vectors do not average out
        try:
            with serial_blas(n):
                found = krylov_eigenpairs(apply, start, count, tolerance, rounding)
        except NotConvergedError:  # as on a long cycle, whose top eigenvalues nearly coincide
            if n > _LAST_RESORT_UP_TO:
                raise
    if found is None:
        matrix = np.asarray(graph)
        np.fill_diagonal(matrix, fill)
        if centring == "double":
            matrix -= matrix.mean(axis=0)
        if centring != "none":
            matrix -= matrix.mean(axis=1, keepdims=True) if centring == "double" else fill
        found = dense_eigenpairs(matrix, count)
    values, vectors = found
    return np.where(values > rounding, values, 0.0), vectors
