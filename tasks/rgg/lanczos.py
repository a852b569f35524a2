"""Block Lanczos in float32, which needs the fewest products but keeps a block for each.

With SciPy's `eigsh` in its place `spectral` takes at least 2.4 times as long, and with `lobpcg` 1.2
to over 5 times. The benchmark `solvers` measures that.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ratesweep.tasks.rgg.blocks import Columns, Singles, column_dots, normalised
from ratesweep.tasks.rgg.centred import CentredMatrix
from ratesweep.tasks.rgg.eigen import (
    Approximation,
    Eigenpairs,
    SpectrumBounds,
    free_step,
    lapack_eigenpairs,
    rayleigh_pairs,
    remaining_gain,
)

# These decide when convergence is checked. They are tuned for speed, which the benchmark `graphs`
# measures.
_FIRST_CHECK = 3  # the passes before the first check
_CHECK_COST = 6000  # a check costs this times the basis's size², where a pass costs n² × width
_LEAST_FIRST_RATE = 2.5  # bounds the forecast fall of log(excess) a pass, after one check
_LEAST_RATE = 0.1  # bounds it after more checks, where the excess may even have risen
_ALWAYS_SKIPPABLE = 3  # passes; a longer wait for a check is at most half the passes so far

# These guard against rounding in float32. They are arbitrary; `test_awkward_spectra` and
# `test_degenerate_graphs_get_the_papers_answer` check the accuracy that results.
_WIDEST_RANGE = 100  # the most by which the projected matrix may exceed an eigenvalue read from it
_WORST_CONDITION = 4  # of a block, for each of its columns, that Cholesky may orthonormalise
_LEAST_SHARE = 1e-10  # of a block's largest squared length, for a direction to count


class _Check(NamedTuple):
    """The outcome of a check of convergence."""

    passes: int
    excess: float
    """The remaining gain over the tolerance. The solver has converged when this is at most 1."""


class _KrylovSpace:
    """An orthonormal basis that grows by a block a pass, and the matrix M as seen from it."""

    def __init__(self, matrix: CentredMatrix) -> None:
        self._matrix = matrix
        self._newest = 0  # the row of `basis` at which its newest block begins
        # A vector a row, so that a new block goes at the end.
        self.basis: Singles = np.empty((0, len(matrix)), np.float32)
        # The lower half of basis @ M @ basis.T.
        self.projected: Singles = np.empty((0, 0), np.float32)
        # The part of M times the newest block that lies outside the basis, and its Gram matrix.
        self.residual: Singles = np.empty((len(matrix), 0), np.float32)
        self.residual_gram: Singles = np.empty((0, 0), np.float32)

    def extend(self, block: Singles) -> None:
        """Add a block that is orthonormal and orthogonal to the basis, for one product."""
        previous = self._newest
        self._newest = newest = len(self.basis)
        size = newest + block.shape[1]
        # In place, since a copy would double the peak of memory. That is safe while no view of
        # the basis is kept from one pass to the next.
        self.basis.resize((size, len(block)), refcheck=False)
        self.basis[newest:] = block.T

        self.residual = np.ascontiguousarray(self._matrix.multiply(block))
        projected = np.zeros((size, size), np.float32)
        projected[:newest, :newest] = self.projected
        # In exact arithmetic the product overlaps the last two blocks only.
        projected[newest:, previous:] = _project_out(self.residual, self.basis[previous:]).T
        _project_out(self.residual, self.basis)
        self.projected = projected
        self.residual_gram = self.residual.T @ self.residual

    def squared_residuals(self, mixing: Columns) -> Columns:
        """Return ‖Mv − λv‖² for each v = basis.T @ an eigenvector of `projected` in `mixing`."""
        of_newest = mixing[self._newest :]
        return column_dots(of_newest, self.residual_gram @ of_newest)

    def eigenpairs(self, values: Columns, mixing: Columns) -> Eigenpairs:
        """Return the eigenpairs of M that these eigenpairs of `projected` stand for."""
        step = free_step(values, self.squared_residuals(mixing), self._matrix.rounding)
        correction = self.residual @ (mixing[self._newest :] * step)
        vectors = normalised(self.basis.T @ mixing + correction)
        if np.abs(self.projected).max() > _WIDEST_RANGE * abs(values[-1]):
            # The large eigenvalues have cost the small ones digits.
            return rayleigh_pairs(vectors, self._matrix.multiply(vectors.astype(np.float32)))
        return Eigenpairs(values.astype(float), vectors)

    def bounds(self, values: Columns) -> SpectrumBounds:
        """Return the likely bounds of M's spectrum, given the top eigenvalues of `projected`."""
        # No eigenvalue is likely to lie further beyond those seen than the residuals are long.
        margin = math.sqrt(_top_eigenvalue(self.residual_gram))
        return SpectrumBounds(
            lowest=-_top_eigenvalue(-self.projected) - margin,
            cut=float(values[-1]),
            highest=float(values[0]) + margin,
        )


def lanczos_eigenpairs(
    matrix: CentredMatrix, start: Singles, count: int, *, tolerance: float, most_passes: int
) -> Eigenpairs | Approximation | None:
    """Return the top `count` eigenpairs, once their `remaining_gain` is within `tolerance`.

    `start` must have more than `count` columns. After `most_passes` the result is an
    `Approximation` for another solver to finish. It is None if the basis has grown past n/2
    vectors, where LAPACK is cheaper.
    """
    n, width = start.shape
    rounding = matrix.rounding
    space = _KrylovSpace(matrix)
    block = _orthonormal(start, start.T @ start, negligible=0.0)
    next_check = _FIRST_CHECK
    last_check = None
    for passes in range(1, most_passes + 1):
        if len(space.basis) > n // 2:
            return None
        space.extend(block)
        size = len(space.basis)
        exhausted = space.residual_gram.trace() <= rounding**2 * width  # no new direction is left
        if exhausted or passes >= min(next_check, most_passes):
            values, mixing = lapack_eigenpairs(space.projected, min(width + 1, size))
            squared_residuals = space.squared_residuals(mixing[:, :count])
            check = _Check(passes, remaining_gain(values, squared_residuals, rounding) / tolerance)
            if exhausted or check.excess <= 1:
                return space.eigenpairs(values[:count], mixing[:, :count])
            if _CHECK_COST * size**2 > n * n * width:
                separation = float(values[count - 1] / (abs(values[count]) + rounding))
                next_check = passes + _passes_to_next_check(last_check, check, separation)
            last_check = check
        block = _orthonormal(space.residual, space.residual_gram, negligible=rounding)
    return Approximation(space.basis.T @ mixing[:, :width], space.bounds(values))


def _passes_to_next_check(earlier: _Check | None, latest: _Check, separation: float) -> int:
    """Return the passes that convergence is forecast to take, within a bound on the waste.

    The forecast comes from the rate between two checks. After only one, it comes from Chebyshev's
    rate at `separation`: the last kept eigenvalue over the first dropped one.
    """
    if earlier is None:
        rate = max(2 * math.acosh(max(separation, 1.0)), _LEAST_FIRST_RATE)
    else:
        fall = math.log(earlier.excess / latest.excess)
        rate = max(fall / (latest.passes - earlier.passes), _LEAST_RATE)
    forecast = math.ceil(math.log(latest.excess) / rate)
    return min(forecast, max(latest.passes // 2, _ALWAYS_SKIPPABLE))


def _top_eigenvalue(matrix: Singles) -> float:
    return float(lapack_eigenpairs(matrix, 1).values[0])


def _project_out(block: Singles, basis: Singles) -> Singles:
    """Remove the span of the basis's rows from `block`, in place, and return the coefficients."""
    overlaps = basis @ block
    block -= basis.T @ overlaps
    return overlaps


def _orthonormal(block: Singles, gram: Singles, *, negligible: float) -> Singles:
    """Return an orthonormal basis of the directions in which `block` is more than `negligible`."""
    factor, singular = lapack.spotrf(gram)
    if not singular:
        inverse: Singles = lapack.strtri(factor)[0]
        squared_condition = gram.trace() * np.square(inverse).sum()  # in Frobenius's norm
        if squared_condition < (_WORST_CONDITION * len(factor)) ** 2:
            return block @ inverse
    precise = block.astype(float)
    squared_lengths, directions = np.linalg.eigh(precise.T @ precise)
    keep = squared_lengths > max(negligible**2, _LEAST_SHARE * squared_lengths[-1])
    return np.asarray(precise @ (directions[:, keep] / np.sqrt(squared_lengths[keep])), np.float32)
