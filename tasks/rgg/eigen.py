"""The largest eigenvalues of a symmetric matrix, by sign and not by size, in falling order."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from ratesweep.tasks.compiled import jit
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.graph import Columns

Block: TypeAlias = NDArray[np.float32]


class NotConvergedError(ArithmeticError):
    pass


class Estimate(NamedTuple):
    """Where to go on from: a block, the ends of the spectrum, and the top of its unwanted part."""

    block: Columns
    lowest: float
    cut: float
    highest: float


def dense_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The vectors come from float32, which is twice as fast, and their eigenvalues from float64."""
    vectors = normalised(top_pairs(matrix.astype(np.float32), count)[1])
    return _rayleigh(vectors, matrix @ vectors)


def krylov_eigenpairs(
    apply: Callable[[Block], Block],
    start: Block,
    count: int,
    tolerance: float,
    rounding: float,
    most_passes: int,
) -> tuple[Floats, Floats] | Estimate | None:
    """Block Lanczos from `start`, which needs over `count` columns. None once LAPACK is cheaper.

    It stops when what the kept pairs could still add to the squared norm of the estimate is
    `tolerance` of the noise's share, which the first dropped eigenvalue measures. Residuals
    under `rounding` count as zero. Each pass keeps a block; after `most_passes` it hands on what it
    has found.
    """
    n, width = start.shape
    basis = np.empty((0, n), np.float32)  # a vector a row
    projected = np.zeros((0, 0), np.float32)
    fresh, previous = _orthonormal(start, start.T @ start, 0.0), 0
    next_check, last_check = 3, (0, math.inf)
    for passes in range(1, most_passes + 1):
        if len(basis) > n // 2:
            return None
        recent, previous, size = previous, len(basis), len(basis) + fresh.shape[1]
        basis.resize((size, n), refcheck=False)  # in place: no view of it outlives a pass
        basis[previous:] = fresh.T
        residual = np.ascontiguousarray(apply(fresh))
        projected, known = np.zeros((size, size), np.float32), projected
        projected[:previous, :previous] = known
        projected[previous:, recent:] = _project_out(residual, basis[recent:]).T  # the lower half
        _project_out(residual, basis)
        squares = residual.T @ residual
        exhausted = squares.trace() <= rounding**2 * width
        if passes >= min(next_check, most_passes) or exhausted:
            values, mixing = top_pairs(projected, min(width + 1, size))
            kept, last = values[:count], mixing[previous:, :count]
            errors = np.einsum("ij,ij->j", last, squares @ last)
            excess = unfinished(values, errors, rounding) / tolerance
            if excess <= 1 or exhausted:
                step = free_step(kept, errors, rounding)
                vectors = normalised(basis.T @ mixing[:, :count] + residual @ (last * step))
                if np.abs(projected).max() > 100 * abs(
                    kept[-1]
                ):  # it has cost the small ones digits
                    return _rayleigh(vectors, apply(vectors.astype(np.float32)))
                return kept.astype(float), vectors
            if 6000 * size**2 > n * n * width:  # measured: a check then costs more than a pass
                separation = float(kept[-1] / (abs(values[count]) + rounding))
                next_check = passes + _passes_left(last_check, (passes, excess), separation)
            last_check = passes, excess
        fresh = _orthonormal(residual, squares, rounding)
    # No eigenvalue is likely to lie further beyond those seen than the residuals are long.
    margin = math.sqrt(top_pairs(squares, 1)[0][0])
    lowest = -float(top_pairs(-projected, 1)[0][0]) - margin
    block = basis.T @ mixing[:, :width]
    return Estimate(block, lowest, float(values[-1]), float(values[0]) + margin)


@jit
def unfinished(values: Columns, errors: Columns, rounding: float) -> float:
    """By their squared residuals: what the kept pairs could still gain, over the noise's share."""
    count, gain = len(errors), 0.0
    dropped = abs(values[count])
    for k in range(count):
        # A vector that is close to the cut also errs by mixing with those beyond it.
        closeness = min(2 * dropped / (values[k] - values[count] + rounding), 40)
        weight = max(values[k], 0) / (values[k] - values[-1] + rounding) * (1 + closeness)
        gain += max(errors[k] - rounding**2, 0) * weight
    return float(gain / (count * (dropped**2 + rounding**2)))


def free_step(kept: Columns, errors: Columns, rounding: float) -> Columns:
    """The multiple of its residual that takes each vector one more power of the matrix on."""
    return np.asarray((kept > 10 * np.sqrt(abs(errors)) + rounding) / (abs(kept) + rounding))


def _passes_left(before: tuple[int, float], now: tuple[int, float], separation: float) -> int:
    """From the rate between two checks, or at first from Chebyshev's rate at this separation."""
    if before[0]:
        rate = math.log(before[1] / now[1]) / (now[0] - before[0])
    else:
        rate = max(2 * math.acosh(max(separation, 1.0)), 2.5)
    return min(math.ceil(math.log(now[1]) / max(rate, 0.1)), max(now[0] // 2, 3))


def top_pairs(matrix: Columns, count: int) -> tuple[Columns, Columns]:
    """LAPACK on the lower half."""
    size = len(matrix)
    first = max(size - count, 0)
    single = matrix.dtype == np.float32
    if single and 6 * count < size:
        values, vectors, found, _, info = lapack.ssyevr(
            matrix, range="I", il=first + 1, iu=size, lower=1
        )
        if found == count and not info:  # it can find too few when an eigenvalue repeats
            return values[count - 1 :: -1], vectors[:, count - 1 :: -1]
    values, vectors, info = (lapack.ssyevd if single else lapack.dsyevd)(matrix, lower=1)
    if info:
        raise NotConvergedError("LAPACK's eigensolver did not converge.")
    return values[first:][::-1], vectors[:, first:][:, ::-1]


def _rayleigh(vectors: Floats, images: Floats | Block) -> tuple[Floats, Floats]:
    values = np.einsum("ij,ij->j", vectors, images)
    order = np.argsort(-values, kind="stable")
    return values[order], vectors[:, order]


def normalised(vectors: Columns) -> Floats:
    precise = vectors.astype(float)
    precise /= np.sqrt(np.einsum("ij,ij->j", precise, precise))
    return precise


def _project_out(block: Block, basis: Block) -> Block:
    """Remove the span of the basis's rows from `block`, in place, and return the coefficients."""
    overlaps = basis @ block
    block -= basis.T @ overlaps
    return overlaps


def _orthonormal(block: Block, squares: Block, negligible: float) -> Block:
    """An orthonormal basis of the directions in which `block` is more than `negligible`."""
    factor, singular = lapack.spotrf(squares)
    if not singular:
        inverse: Block = lapack.strtri(factor)[0]
        if squares.trace() * np.square(inverse).sum() < (4 * len(factor)) ** 2:
            return block @ inverse  # well conditioned, so Cholesky is enough
    precise = block.astype(float)
    values, directions = np.linalg.eigh(precise.T @ precise)
    keep = values > max(negligible**2, 1e-10 * values[-1])
    return np.asarray(precise @ (directions[:, keep] / np.sqrt(values[keep])), np.float32)
