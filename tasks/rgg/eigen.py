"""What the eigensolvers share: their result, their test of convergence, and LAPACK.

The top eigenvalues are the largest by sign, not by size. They always come in falling order.
LAPACK's routines are SciPy's, and about as fast as through `eigh`: see the benchmark `solvers`.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ratesweep.tasks.compiled import jit
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.blocks import Columns, column_dots, normalised

# Bounds the weight of a vector whose eigenvalue ties with a dropped one. The benchmark
# `graph_accuracy` checks the accuracy that results.
_MOST_CLOSENESS = 40
_STEP_FROM = 10  # the least ratio of an eigenvalue to its residual for a free step; arbitrary
# LAPACK is asked for a subset if under one pair in this many is wanted. That is for speed, which
# the benchmark `graphs` measures.
_SUBSET_BELOW = 6


class NotConvergedError(ArithmeticError):
    """An eigensolver gave up before it reached its tolerance."""


class Eigenpairs(NamedTuple):
    """Some eigenvalues in falling order, and a column of `vectors` for each."""

    values: Columns
    vectors: Columns


class SpectrumBounds(NamedTuple):
    """What is known or guessed of where the eigenvalues lie."""

    lowest: float
    cut: float
    """The top of the part of the spectrum that is not wanted."""
    highest: float


class Approximation(NamedTuple):
    """A start for an eigensolver: a block that may lean towards the top eigenvectors."""

    block: Columns
    bounds: SpectrumBounds


def dense_eigenpairs(matrix: Floats, count: int) -> Eigenpairs:
    """Return the top eigenpairs of an array.

    The vectors come from float32, which is faster, and their eigenvalues from float64.
    """
    vectors = normalised(lapack_eigenpairs(matrix.astype(np.float32), count).vectors)
    return rayleigh_pairs(vectors, matrix @ vectors)


def lapack_eigenpairs(matrix: Columns, count: int) -> Eigenpairs:
    """Return at most `count` top eigenpairs, in the matrix's precision, from its lower half."""
    size = len(matrix)
    first = max(size - count, 0)
    values: Columns
    vectors: Columns
    single = matrix.dtype == np.float32
    if single and _SUBSET_BELOW * count < size:
        values, vectors, computed, _, failed = lapack.ssyevr(
            matrix, range="I", il=first + 1, iu=size, lower=1
        )
        if computed == count and not failed:  # it can find too few when an eigenvalue repeats
            return Eigenpairs(values[count - 1 :: -1], vectors[:, count - 1 :: -1])
    decompose = lapack.ssyevd if single else lapack.dsyevd
    values, vectors, failed = decompose(matrix, lower=1)
    if failed:
        raise NotConvergedError("LAPACK's eigensolver did not converge.")
    return Eigenpairs(values[first:][::-1], vectors[:, first:][:, ::-1])


def rayleigh_pairs(vectors: Floats, images: Columns) -> Eigenpairs:
    """Return unit vectors with their Rayleigh quotients. `images` is the matrix times them."""
    return in_falling_order(column_dots(vectors, images), vectors)


def in_falling_order(values: Columns, vectors: Columns) -> Eigenpairs:
    """Return the pairs sorted by their values. Ties keep their order."""
    order = np.argsort(-values, kind="stable")
    return Eigenpairs(values[order], vectors[:, order])


@jit
def remaining_gain(values: Columns, squared_residuals: Columns, rounding: float) -> float:
    """Return what the kept pairs could still add to the estimate's squared norm, over the noise's.

    `squared_residuals` has an entry for each kept pair, and `values` goes on past those. The first
    dropped eigenvalue measures the noise. A residual under `rounding` counts as zero.
    """
    count = len(squared_residuals)
    noise = abs(values[count])
    gain = 0.0
    for k in range(count):
        # A vector that is close to the cut also errs by mixing with those beyond it.
        closeness = min(2 * noise / (values[k] - values[count] + rounding), _MOST_CLOSENESS)
        weight = max(values[k], 0) / (values[k] - values[-1] + rounding) * (1 + closeness)
        gain += max(squared_residuals[k] - rounding**2, 0) * weight
    return float(gain / (count * (noise**2 + rounding**2)))


def free_step(values: Columns, squared_residuals: Columns, rounding: float) -> Columns:
    """Return the multiple of its residual to add to each vector, for one more power of the matrix.

    With the residual r = Mv − λv, v + r/λ is Mv/λ, at the cost of no product. Where λ is not
    well above r that could do harm, and the multiple is 0.
    """
    safe = values > _STEP_FROM * np.sqrt(abs(squared_residuals)) + rounding
    return np.where(safe, 1 / (abs(values) + rounding), 0)
