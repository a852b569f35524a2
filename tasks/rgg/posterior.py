"""Average the inner products over the points that reproduce a small graph.

Few vertices leave each point much room, and the best fit lies at that room's edge nearest the
origin. The mean over the room, under the Gaussian prior, has the least squared error.
"""

import math

import numpy as np

from ratesweep.tasks.compiled import jit_sums
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.eigen import Block
from ratesweep.tasks.rgg.graph import Adjacency

# Measured: a move costs as much as visiting its n pairs and 100 more, and this work about 5 ms.
_WORK, _MOVE_OVERHEAD = 10_000_000, 100
_ROUNDS, _WARM_UP = 20, 3  # each round fits the prior anew, and gives one sample
_FEWEST_SWEEPS, _MOST_SWEEPS = 2, 24  # in a round
_GAINS_FROM = 8  # vertices a dimension
_FIT_IN_SWEEPS = 3  # the fit's weight against the walk, whose mean is noisy
_REFLECTED = 0.75  # share of the moves; a reflection travels further than a fresh draw


def _unit_scale(points: Floats) -> float:
    """The factor that gives the off-diagonal inner products mean square 1, as the truth's have."""
    n, lengths = len(points), np.einsum("ij,ij->i", points, points)
    squares = np.square(points.T @ points).sum() - lengths @ lengths
    return float((squares / (n * (n - 1))) ** -0.25)


def posterior_mean(
    graph: Adjacency, fitted: Floats, threshold: float, rng: np.random.Generator
) -> Floats:
    """Factors at unit scale, oriented as `fitted`, which is kept where a walk would not pay."""
    n, d = fitted.shape
    sweeps = min(_WORK // (_ROUNDS * n * d * (n + _MOVE_OVERHEAD)), _MOST_SWEEPS)
    best = fitted * _unit_scale(fitted)
    if sweeps < _FEWEST_SWEEPS or n < _GAINS_FROM * d:
        return best
    signs = 2 * np.asarray(graph, np.float32) - 1
    np.fill_diagonal(signs, 0)
    coordinates, total = np.array(fitted.T, np.float32, order="C"), np.zeros_like(fitted)
    for done in range(_ROUNDS):
        covariance = np.matmul(coordinates, coordinates.T, dtype=float) / n
        precision = np.linalg.inv(covariance + 1e-6 * covariance.trace() * np.eye(d))
        draws = rng.standard_exponential((sweeps, n, d)), rng.random((sweeps, n, d))
        _walk(coordinates, signs, np.float32(threshold), precision, *draws)
        if done >= _WARM_UP:
            points = coordinates.T.astype(float)
            total += _unit_scale(points) ** 2 * points @ (points.T @ fitted)
    # The samples rotate, so their inner products are averaged, and Nyström's formula factors them.
    total /= _ROUNDS - _WARM_UP
    values, axes = np.linalg.eigh(fitted.T @ total)
    mean = total @ (axes / np.sqrt(values.clip(1e-12 * values[-1]))) @ axes.T
    return np.asarray((sweeps * mean + _FIT_IN_SWEEPS * best) / (sweeps + _FIT_IN_SWEEPS))


@jit_sums
def _walk(
    coordinates: Block,
    signs: Block,
    threshold: np.float32,
    precision: Floats,
    depths: Floats,
    uniforms: Floats,
) -> None:
    """Slice sampling, one coordinate at a time. A pair that is right stays right."""
    (d, n), zero = coordinates.shape, np.float32(0)
    margins = np.empty(n, np.float32)
    for sweep in range(len(depths)):
        for i in range(n):
            for j in range(n):
                margins[j] = -threshold
            for k in range(d):
                own = coordinates[k, i]
                for j in range(n):
                    margins[j] += own * coordinates[k, j]
            for k in range(d):
                # One over the room on either side. Maxima vectorise on the floats' bits only.
                down = up = np.int32(0)
                for j in range(n):
                    rate = coordinates[k, j] / margins[j] if margins[j] * signs[i, j] > 0 else zero
                    down = max(down, np.float32(rate).view(np.int32))
                    up = max(up, np.float32(-rate).view(np.int32))
                offset = 0.0  # from the prior's mean, given the other coordinates
                for other in range(d):
                    offset += precision[k, other] * coordinates[other, i] / precision[k, k]
                reach = math.sqrt(offset**2 + 2 * depths[sweep, i, k] / precision[k, k])
                low = max(-1 / float(np.int32(down).view(np.float32)), -offset - reach)
                high = min(1 / float(np.int32(up).view(np.float32)), -offset + reach)
                place = (uniforms[sweep, i, k] - _REFLECTED) / (1 - _REFLECTED)
                move = np.float32(low + high if place < 0 else low + (high - low) * place)
                for j in range(n):
                    margins[j] += move * coordinates[k, j]
                coordinates[k, i] += move
