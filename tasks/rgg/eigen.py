"""The largest eigenvalues of a symmetric matrix, by sign and not by size, in falling order."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from ratesweep.tasks.protocol import Floats

Block: TypeAlias = NDArray[np.float32]

_MOST_PASSES = 150


class NotConvergedError(ArithmeticError):
    pass


def dense_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The vectors come from float32, which is twice as fast, and their eigenvalues from float64."""
    vectors = _normalised(_top(matrix.astype(np.float32), count)[1])
    return _rayleigh(vectors, matrix @ vectors)


def krylov_eigenpairs(
    apply: Callable[[Block], Block], start: Block, count: int, tolerance: float, rounding: float
) -> tuple[Floats, Floats] | None:
    """Block Lanczos from `start`, which needs over `count` columns. None once LAPACK is cheaper.

    It stops when what the kept pairs could still add to the squared norm of the estimate is
    `tolerance` of the noise's share, which the first dropped eigenvalue measures. Residuals
    under `rounding` count as zero.
    """
    n, width = start.shape
    basis = np.empty((0, n), np.float32)  # a vector a row
    projected = np.zeros((0, 0), np.float32)
    fresh, previous = _orthonormal(start, start.T @ start, 0.0), 0
    next_check, last_check = 3, (0, math.inf)
    for passes in range(1, _MOST_PASSES + 1):
        if len(basis) > n // 2:
            return None
        recent, previous, size = previous, len(basis), len(basis) + fresh.shape[1]
        basis.resize((size, n), refcheck=False)  # in place: no view of it outlives a pass
        basis[previous:] = fresh.T
        residual = apply(fresh)
        projected, known = np.zeros((size, size), np.float32), projected
        projected[:previous, :previous] = known
        projected[previous:, recent:] = _project_out(residual, basis[recent:]).T  # the lower half
        _project_out(residual, basis)
        squares = residual.T @ residual
        exhausted = squares.trace() <= rounding**2 * width
        if passes >= next_check or exhausted:
            values, mixing = _top(projected, min(width + 1, size))
            kept, last = values[:count], mixing[previous:, :count]
            errors = (np.einsum("ij,ij->j", last, squares @ last) - rounding**2).clip(0)
            excess = _unfinished(values, errors, rounding) / tolerance
            if excess <= 1 or exhausted:
                # The residuals hold one more power of the matrix, for free.
                step = (kept > 10 * np.sqrt(errors) + rounding) / (abs(kept) + rounding)
                vectors = _normalised(basis.T @ mixing[:, :count] + residual @ (last * step))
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
    raise NotConvergedError(f"The eigensolver had not converged after {_MOST_PASSES} passes.")


def _unfinished(values: Block, errors: Block, rounding: float) -> float:
    """By their squared residuals: what the kept pairs could still gain, over the noise's share."""
    count = len(errors)
    kept, dropped = values[:count], abs(float(values[count]))
    # A vector that is close to the cut also errs by mixing with those beyond it.
    closeness = (2 * dropped / (kept - values[count] + rounding)).clip(0, 40)
    gain = errors @ (kept.clip(0) / (kept - values[-1] + rounding) * (1 + closeness))
    return float(gain) / (count * (dropped**2 + rounding**2))


def _passes_left(before: tuple[int, float], now: tuple[int, float], separation: float) -> int:
    """From the rate between two checks, or at first from Chebyshev's rate at this separation."""
    if before[0]:
        rate = math.log(before[1] / now[1]) / (now[0] - before[0])
    else:
        rate = max(2 * math.acosh(max(separation, 1.0)), 2.5)
    return min(math.ceil(math.log(now[1]) / max(rate, 0.1)), max(now[0] // 2, 3))


def _top(matrix: Block, count: int) -> tuple[Block, Block]:
    """LAPACK on the lower half."""
    size = len(matrix)
    first = max(size - count, 0)
    if 6 * count < size:
        values, vectors, found, _, info = lapack.ssyevr(
            matrix, range="I", il=first + 1, iu=size, lower=1
        )
        if found == count and not info:  # it can find too few when an eigenvalue repeats
            return values[count - 1 :: -1], vectors[:, count - 1 :: -1]
    values, vectors, info = lapack.ssyevd(matrix, lower=1)
    if info:
        raise NotConvergedError("LAPACK's eigensolver did not converge.")
    return values[first:][::-1], vectors[:, first:][:, ::-1]


def _rayleigh(vectors: Floats, images: Floats | Block) -> tuple[Floats, Floats]:
    values = np.einsum("ij,ij->j", vectors, images)
    order = np.argsort(-values, kind="stable")
    return values[order], vectors[:, order]


def _normalised(vectors: Block) -> Floats:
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
