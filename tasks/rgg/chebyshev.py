"""Subspace iteration with Chebyshev filters. However slow it is, it holds only a few blocks."""

import math

import numpy as np
from scipy.linalg import lapack

from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.centred import CentredMatrix
from ratesweep.tasks.rgg.eigen import Estimate, free_step, normalised, top_pairs, unfinished
from ratesweep.tasks.rgg.graph import Columns

_MOST_GROWTH = math.log(1e4)  # of one direction over another, before they are set apart again
_LEAST_GAIN = 2.0  # a filter raises the kept pairs by at least the cosh of this
_ANGLE = 1e-3  # in float64: the most by which a kept vector may lean out of the block
_FIRST_DEGREE = 4
_TRUSTED_SPARES = 3


def filtered_eigenpairs(
    matrix: CentredMatrix, start: Estimate, count: int, tolerance: float, most_products: int
) -> tuple[Floats, Floats] | None:
    """In the precision of `start.block`, which is padded and has over `count` columns.

    None if the products run out, or if the answer cannot be relied on.
    """
    block, lowest, cut, highest = start
    precise = block.dtype == np.float64
    rounding = matrix.rounding * (1e-6 if precise else 1)
    block, degree, products = matrix.restrict(block), _FIRST_DEGREE, 0
    image = matrix.multiply(block)
    while (products := products + degree) <= most_products:
        block = _filter(matrix, block, image, degree, (lowest, cut, highest))
        block = block @ _whitener(block)
        image = matrix.multiply(block)
        values, mixing = top_pairs(block.T @ image, block.shape[1])
        mixing = np.ascontiguousarray(mixing)
        block, image, kept = block @ mixing, image @ mixing, values[:count]
        residual = image - block * values
        errors = np.einsum("ij,ij->j", residual, residual)
        highest = float(values[0]) + math.sqrt(errors[0])
        if values[-1] < lowest:  # the filter has favoured the wrong end too
            if values[len(values) // 2] < lowest:
                return None
            lowest = float(values[-1]) - math.sqrt(errors[-1])
            continue
        # The block's last values are still far too low, and would overstate the gaps.
        errors, leading = errors[:count], values[: count + _TRUSTED_SPARES]
        excess = unfinished(leading, errors, rounding) / tolerance
        if precise:  # Davis and Kahan: in a tight cluster, right values do not make right vectors
            allowed = _ANGLE * (kept - values[-1]) + 1e-12 * (highest - lowest)
            excess = max(excess, float((errors / allowed**2).max()))
        elif excess <= 1 and kept[-1] <= max(highest / 100, -lowest / 100, rounding):
            return None  # such a value has lost digits, and `unfinished` hardly weighs its error
        if excess <= 1:
            vectors = block[:, :count] + residual[:, :count] * free_step(kept, errors, rounding)
            # Rounding leaves the block short of orthonormal, and the values off by as much.
            quotients = kept / np.square(block[:, :count], dtype=float).sum(axis=0)
            order = np.argsort(-quotients, kind="stable")
            return quotients[order], normalised(vectors[:, order])
        degree, cut = _next_filter(lowest, float(values[-1]), float(kept[-1]), excess, products)
    return None


def _next_filter(
    lowest: float, last: float, kept: float, excess: float, products: int
) -> tuple[int, float]:
    """The degree that should finish, within twice the work so far, and the top of what it damps."""
    reach = max(kept - lowest, 1e-30)
    rate = 2 * math.atanh(math.sqrt(min((kept - last) / reach, 0.99)))
    degree = min(math.ceil(math.log(4 * excess) / max(2 * rate, 1e-9)), 2 * products)
    degree = max(degree, 2)
    # If one eigenvalue fills the block, a cut at the block's last value would favour nothing.
    gain = max(min(math.log(excess) / 2, degree / 20), _LEAST_GAIN)
    return degree, min(last, kept - reach * math.tanh(gain / degree / 2) ** 2)


def _filter(
    matrix: CentredMatrix,
    block: Columns,
    image: Columns,
    degree: int,
    bounds: tuple[float, float, float],
) -> Columns:
    """The span of T(M) `block`, for the polynomial T that is least from `lowest` to `cut`."""
    lowest, cut, highest = bounds
    middle, radius = (cut + lowest) / 2, max((cut - lowest) / 2, matrix.rounding)
    growth = math.acosh(max((highest - middle) / radius, 1.0))
    previous, current, grown = block, (image - middle * block) / radius, growth
    for _ in range(degree - 1):
        if (grown := grown + growth) > _MOST_GROWTH:
            whitener = _whitener(current)  # the recurrence is linear, so it goes on in any basis
            previous, current, grown = previous @ whitener, current @ whitener, growth
        previous, current = current, matrix.recur(current, previous, 2 / radius, middle, -1.0)
    return current


def _whitener(block: Columns) -> Columns:
    """W for which `block @ W` is orthonormal."""
    precise = block.astype(float, copy=False)
    factor, singular = lapack.dpotrf(precise.T @ precise)
    if singular:
        factor = np.linalg.qr(precise, "r")
    return np.asarray(lapack.dtrtri(factor)[0], block.dtype)
