"""Subspace iteration with Chebyshev filters. However slow it is, it holds only a few blocks.

A filter is a polynomial in the matrix that is small on the unwanted part of the spectrum and grows
fast above it. A round filters the block, takes the best eigenpairs within its span, and chooses
the next filter from their residuals.

With SciPy's `eigsh` in its place `spectral` takes 1.1 to 2.5 times as long in float32. In float64
it takes 1.6 to 2.1 times as long up to d = 12, though less at d = 44. The benchmark `solvers`
measures that.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ratesweep.tasks.rgg.blocks import Columns, column_dots, normalised
from ratesweep.tasks.rgg.centred import CentredMatrix
from ratesweep.tasks.rgg.eigen import (
    Approximation,
    Eigenpairs,
    SpectrumBounds,
    free_step,
    in_falling_order,
    lapack_eigenpairs,
    remaining_gain,
)

# These shape the filters. They are tuned for speed, which the benchmark `graphs` measures.
_FIRST_DEGREE = 4
_LEAST_DEGREE = 2
_OVERSHOOT = 4  # a filter aims this many times under the tolerance, to save a further round
_LEAST_GAIN = 2.0  # a filter raises the kept pairs by at least the cosh of this,
_DEGREES_PER_GAIN = 20  # and a long one by that of up to its degree over this

# These bound the error. The benchmark `graph_accuracy`, `test_awkward_spectra` and
# `test_paths_and_grids_have_their_closed_form` check the accuracy that results.
_MOST_GROWTH = math.log(1e4)  # of one direction over another, before they are set apart again
_TRUSTED_SPARES = 3  # the values past the kept ones that count; later ones overstate the gaps
_WIDEST_RANGE = 100  # in float32: the most by which an end of the spectrum may exceed a kept value
_ANGLE = 1e-3  # in float64: the most by which a kept vector may lean out of the block
_RESOLUTION = 1e-12  # in float64: the share of the spectrum's width that counts as no residual
_DOUBLE_ROUNDING = 1e-6  # what counts as rounding in float64, over what does in float32


class _RitzPairs(NamedTuple):
    """The best approximations to eigenpairs within the span of a block."""

    values: Columns
    vectors: Columns
    images: Columns
    """The matrix times the vectors."""
    residuals: Columns
    squared_residuals: Columns


class _Filter(NamedTuple):
    """The polynomial of this degree that is least from `bounds.lowest` to `bounds.cut`."""

    degree: int
    bounds: SpectrumBounds


def filtered_eigenpairs(
    matrix: CentredMatrix, start: Approximation, count: int, *, tolerance: float, most_products: int
) -> Eigenpairs | None:
    """Return the top `count` eigenpairs, once their `remaining_gain` is within `tolerance`.

    The work is in the precision of `start.block`, which must be padded and have more than `count`
    columns. The result is None if the products run out, or if the answer cannot be relied on.
    """
    precise = start.block.dtype == np.float64
    rounding = matrix.rounding * _DOUBLE_ROUNDING if precise else matrix.rounding
    block = matrix.restrict(start.block)
    image = matrix.multiply(block)
    degree = _FIRST_DEGREE
    bounds = start.bounds
    products = 0
    while products + degree <= most_products:
        products += degree
        ritz = None  # frees the last round's residuals before the next are made
        block = _filtered(matrix, block, image, _Filter(degree, bounds))
        ritz = _ritz_pairs(matrix, block)
        values, block, image = ritz.values, ritz.vectors, ritz.images
        highest = float(values[0]) + math.sqrt(ritz.squared_residuals[0])
        bounds = SpectrumBounds(bounds.lowest, bounds.cut, highest)

        if values[-1] < bounds.lowest:  # the bound was wrong, and the filter favoured that end too
            if values[len(values) // 2] < bounds.lowest:
                return None
            margin = math.sqrt(ritz.squared_residuals[-1])
            bounds = bounds._replace(lowest=float(values[-1]) - margin)
            continue

        trusted = values[: count + _TRUSTED_SPARES]
        excess = remaining_gain(trusted, ritz.squared_residuals[:count], rounding) / tolerance
        if precise:
            excess = max(excess, _excess_of_angles(ritz, count, bounds))
        if excess <= 1:
            if not precise and _has_lost_digits(values[count - 1], bounds, rounding):
                return None
            return _polished(ritz, count, rounding)
        degree, bounds = _next_filter(values, count, bounds, excess, products)
    return None


def _filtered(
    matrix: CentredMatrix, block: Columns, image: Columns, polynomial: _Filter
) -> Columns:
    """Return a basis of the span of polynomial(M) @ block. `image` is M @ block."""
    lowest, cut, highest = polynomial.bounds
    middle = (cut + lowest) / 2
    radius = max((cut - lowest) / 2, matrix.rounding)
    growth = math.acosh(max((highest - middle) / radius, 1.0))  # in logs, for each degree
    previous = block
    current = (image - middle * block) / radius
    grown = growth
    for _ in range(polynomial.degree - 1):
        grown += growth
        if grown > _MOST_GROWTH:
            whitener = _whitener(current)  # the recurrence is linear, so it goes on in any basis
            previous = previous @ whitener
            current = current @ whitener
            grown = growth
        following = matrix.recur(current, previous, scale=2 / radius, shift=middle, weight=-1.0)
        previous, current = current, following
    return current


def _ritz_pairs(matrix: CentredMatrix, block: Columns) -> _RitzPairs:
    """Return the Rayleigh–Ritz approximations from the span of a block."""
    block = block @ _whitener(block)
    image = matrix.multiply(block)
    values, mixing = lapack_eigenpairs(block.T @ image, block.shape[1])
    mixing = np.ascontiguousarray(mixing)
    block = block @ mixing
    image = image @ mixing
    residuals = image - block * values
    return _RitzPairs(values, block, image, residuals, column_dots(residuals, residuals))


def _excess_of_angles(ritz: _RitzPairs, count: int, bounds: SpectrumBounds) -> float:
    """Return the largest squared residual of a kept pair, over the one that `_ANGLE` allows.

    In a tight cluster, right values do not make right vectors. By Davis and Kahan's theorem, the
    angle is at most the residual over the gap.
    """
    gaps = ritz.values[:count] - ritz.values[-1]
    allowed = _ANGLE * gaps + _RESOLUTION * (bounds.highest - bounds.lowest)
    return float((ritz.squared_residuals[:count] / allowed**2).max())


def _has_lost_digits(value: float, bounds: SpectrumBounds, rounding: float) -> bool:
    """Return whether a value is too small for float32. `remaining_gain` hardly weighs its error."""
    largest = max(bounds.highest, -bounds.lowest)
    return value <= max(largest / _WIDEST_RANGE, rounding)


def _polished(ritz: _RitzPairs, count: int, rounding: float) -> Eigenpairs:
    """Return the kept pairs in float64, after their free step."""
    values = ritz.values[:count]
    vectors = ritz.vectors[:, :count]
    step = free_step(values, ritz.squared_residuals[:count], rounding)
    # Rounding leaves the block short of orthonormal, and the values off by as much.
    quotients = values / np.square(vectors, dtype=float).sum(axis=0)
    pairs = in_falling_order(quotients, vectors + ritz.residuals[:, :count] * step)
    return Eigenpairs(pairs.values, normalised(pairs.vectors))


def _next_filter(
    values: Columns, count: int, bounds: SpectrumBounds, excess: float, products: int
) -> _Filter:
    """Return the filter that should remove `excess`, within twice the `products` so far."""
    last_kept = float(values[count - 1])
    last_in_block = float(values[-1])
    reach = max(last_kept - bounds.lowest, 1e-30)
    relative_gap = min((last_kept - last_in_block) / reach, 0.99)  # atanh(1) is infinite
    rate = 2 * math.atanh(math.sqrt(relative_gap))  # the fall of a log residual for each degree
    needed = math.ceil(math.log(_OVERSHOOT * excess) / max(2 * rate, 1e-9))
    degree = max(min(needed, 2 * products), _LEAST_DEGREE)

    # If one eigenvalue fills the block, a cut at the block's last value would favour nothing.
    gain = max(min(math.log(excess) / 2, degree / _DEGREES_PER_GAIN), _LEAST_GAIN)
    cut_for_gain = last_kept - reach * math.tanh(gain / degree / 2) ** 2
    cut = min(last_in_block, cut_for_gain)
    return _Filter(degree, SpectrumBounds(bounds.lowest, cut, bounds.highest))


def _whitener(block: Columns) -> Columns:
    """Return a W for which `block @ W` is orthonormal."""
    precise = block.astype(float, copy=False)
    factor, singular = lapack.dpotrf(precise.T @ precise)
    if singular:
        factor = np.linalg.qr(precise, "r")
    return np.asarray(lapack.dtrtri(factor)[0], block.dtype)
