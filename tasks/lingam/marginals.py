"""Reduce a sample, in one pass, to the four marginals of its two standardised regressions."""

import numpy as np

from ratesweep.tasks.compiled import jit, load, scale_add, store
from ratesweep.tasks.lingam.grid import condensed
from ratesweep.tasks.lingam.sample import Moments, Sample
from ratesweep.tasks.lingam.spline import ORDER, node_weights, sharpened
from ratesweep.tasks.protocol import Floats

_STEP = 1 / 16
_CELLS = 512  # ±16; a value beyond stays a point of its own


def marginals(sample: Sample, moments: Moments) -> tuple[Floats, Floats]:
    """Points z, and masses (4, point) for which `masses @ f(z)` is the mean of a smooth f.

    The rows are x, the residual of y, y, and the residual of x.
    """
    sample, moments = condensed(sample, moments)
    to_cells = np.concatenate(moments.regressions()) / _STEP
    mass = np.zeros((4, _CELLS + ORDER))
    outside = [_spread(*piece, to_cells, moments.centre, mass) for piece in sample.pieces()]
    which, far, weights = np.concatenate(outside).T
    used = np.flatnonzero(mass.any(axis=0))
    first, last = used[0] // ORDER * ORDER, (used[-1] // ORDER + 1) * ORDER
    nodes, sharpen = sharpened(range(first, last))
    masses = np.hstack([mass[:, first:last] @ sharpen, weights * (which == np.arange(4)[:, None])])
    return (np.concatenate([nodes, far]) - _CELLS / 2) * _STEP, masses / sample.total


@jit
def _spread(
    x: Floats,
    y: Floats,
    weights: Floats | None,
    to_cells: Floats,
    centre: tuple[float, float],
    mass: Floats,
) -> Floats:
    """Add to `mass`. Values off the grid come back as (marginal, position, weight)."""
    outside = [0.0][:0]  # an empty list whose type Numba can infer
    for which in range(4):
        a, b = to_cells[which, 0], to_cells[which, 1]
        for i in range(len(x)):
            weight = 1.0 if weights is None else weights[i]
            z = a * (x[i] - centre[0]) + b * (y[i] - centre[1]) + _CELLS / 2
            if not 0 <= z < _CELLS:
                outside += [float(which), z, weight]
                continue
            at = which * (_CELLS + ORDER) + int(z)
            store(mass, at, scale_add(node_weights(z - int(z)), weight, load(mass, at)))
    return np.array(outside).reshape(-1, 3)
