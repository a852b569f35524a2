"""This module reduces a sample, in one pass, to the four marginals of its two regressions."""

from typing import NamedTuple

import numpy as np

from ratesweep.tasks.compiled import jit, load, scale_add, store
from ratesweep.tasks.lingam.grid import condensed
from ratesweep.tasks.lingam.sample import Sample, SampleMoments
from ratesweep.tasks.lingam.spline import ORDER, node_weights, sharpened
from ratesweep.tasks.protocol import Floats

X, RESIDUAL_OF_Y, Y, RESIDUAL_OF_X = range(4)
"""These are the rows of `Marginals.masses`."""

# The distance between nodes, in standard deviations, bounds the error of a mean.
# `test_pairwise_entropy_is_the_published_formula` holds that to 1e-6.
_STEP = 1 / 16
_INTERVALS = 512  # the nodes reach ±16, and a value beyond stays a point of its own; arbitrary
_NODES = _INTERVALS + ORDER


class Marginals(NamedTuple):
    """These are four standardised marginals: `masses @ f(points)` has the means of a smooth f."""

    points: Floats
    masses: Floats
    """An array of (marginal, point). Some masses are negative."""

    @property
    def forward(self) -> Floats:
        """Return the masses of the two marginals of the regression of y on x."""
        return self.masses[:2]

    @property
    def reverse(self) -> Floats:
        """Return the masses of the two marginals of the regression of x on y."""
        return self.masses[2:]


def marginals(sample: Sample, moments: SampleMoments) -> Marginals:
    """Return the marginals of x, the residual of y, y, and the residual of x."""
    sample, moments = condensed(sample, moments)
    to_steps = np.concatenate([moments.forward_transform(), moments.reverse_transform()]) / _STEP
    on_nodes = np.zeros((4, _NODES))
    outside = [
        _spread(piece.x, piece.y, piece.weights, to_steps, moments.centre, on_nodes)
        for piece in sample.pieces()
    ]

    # Ends on multiples of the order keep the distinct lengths few, and so the filters cached.
    used = np.flatnonzero(on_nodes.any(axis=0))
    start = used[0] // ORDER * ORDER
    stop = (used[-1] // ORDER + 1) * ORDER
    near = sharpened(range(start, stop))
    near_masses = on_nodes[:, start:stop] @ near.matrix

    far_rows, far_positions, far_weights = np.concatenate(outside).T
    far_masses = np.zeros((4, len(far_rows)))
    far_masses[far_rows.astype(int), np.arange(len(far_rows))] = far_weights

    positions = np.concatenate([near.positions, far_positions])
    return Marginals(
        points=(positions - _INTERVALS / 2) * _STEP,
        masses=np.hstack([near_masses, far_masses]) / sample.total,
    )


@jit
def _spread(
    x: Floats,
    y: Floats,
    weights: Floats | None,
    to_steps: Floats,
    centre: tuple[float, float],
    on_nodes: Floats,
) -> Floats:
    """Add points to `on_nodes`. Return values beyond them as rows (marginal, position, weight)."""
    outside = [0.0][:0]  # an empty list whose type Numba can infer
    for marginal in range(4):
        a, b = to_steps[marginal, 0], to_steps[marginal, 1]
        for i in range(len(x)):
            weight = 1.0 if weights is None else weights[i]
            position = a * (x[i] - centre[0]) + b * (y[i] - centre[1]) + _INTERVALS / 2
            if not 0 <= position < _INTERVALS:
                outside += [float(marginal), position, weight]
                continue
            node = int(position)
            offset = marginal * _NODES + node
            shares = node_weights(position - node)
            store(on_nodes, offset, scale_add(shares, weight, load(on_nodes, offset)))
    return np.array(outside).reshape(-1, 3)
