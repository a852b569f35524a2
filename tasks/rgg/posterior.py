"""The mean of the inner products over the points that reproduce a small graph.

Few vertices leave each point much room, and the best fit lies at that room's edge nearest the
origin. The mean over the room, under the Gaussian prior, has the least squared error. A random
walk estimates it: a move shifts one coordinate of one point, a sweep moves every coordinate once,
and a round of sweeps fits the prior anew and gives one sample.
"""

import math

import numpy as np

from ratesweep.tasks.compiled import jit_sums
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.blocks import Singles
from ratesweep.tasks.rgg.graph import Adjacency

# Chosen by simulation. The benchmark `refined` measures the errors and the times that they give.
_WORK = 10_000_000  # bounds the pairs that the walk visits, to about 5 ms
_MOVE_OVERHEAD = 100  # a move costs as much as visiting its n pairs and this many more
_ROUNDS = 20
_WARM_UP = 3  # the first rounds, whose samples are not used
_FEWEST_SWEEPS = 2  # in a round; if `_WORK` allows fewer, there is no walk
_MOST_SWEEPS = 24  # in a round
_GAINS_FROM = 8  # the fewest vertices a dimension at which the walk lowers the error
_FIT_IN_SWEEPS = 3  # the fit's weight against the walk, whose mean is noisy
_REFLECTED = 0.75  # the share of moves that are reflections, which travel further than fresh draws

# These keep two matrices invertible when the points lie in a subspace. Both are arbitrary.
_RIDGE = 1e-6  # added to the covariance's diagonal, as a share of its trace
_LEAST_EIGENVALUE = 1e-12  # in Nyström's formula, as a share of the largest


def posterior_mean(
    graph: Adjacency, fitted: Floats, threshold: float, rng: np.random.Generator
) -> Floats:
    """Return the factors of the mean inner products, at unit scale and oriented as `fitted`.

    Where a walk would not pay, they are `fitted` itself at unit scale.
    """
    n, d = fitted.shape
    sweeps = min(_WORK // (_ROUNDS * n * d * (n + _MOVE_OVERHEAD)), _MOST_SWEEPS)
    best_fit = fitted * _unit_scale(fitted)
    if sweeps < _FEWEST_SWEEPS or n < _GAINS_FROM * d:
        return best_fit

    signs = pair_signs(graph)
    coordinates = np.array(fitted.T, np.float32, order="C")
    # The samples rotate, so it is their inner products that are averaged, here times `fitted`.
    sketch = np.zeros_like(fitted)
    for rounds_done in range(_ROUNDS):
        covariance = np.matmul(coordinates, coordinates.T, dtype=float) / n
        precision = np.linalg.inv(covariance + _RIDGE * covariance.trace() * np.eye(d))
        walk(coordinates, signs, threshold, precision, sweeps=sweeps, rng=rng)
        if rounds_done >= _WARM_UP:
            points = coordinates.T.astype(float)
            sketch += _unit_scale(points) ** 2 * points @ (points.T @ fitted)
    sketch /= _ROUNDS - _WARM_UP

    # Nyström's formula factors a matrix from its product with `fitted`.
    values, axes = np.linalg.eigh(fitted.T @ sketch)
    mean = sketch @ (axes / np.sqrt(values.clip(_LEAST_EIGENVALUE * values[-1]))) @ axes.T
    return np.asarray((sweeps * mean + _FIT_IN_SWEEPS * best_fit) / (sweeps + _FIT_IN_SWEEPS))


def pair_signs(graph: Adjacency) -> Singles:
    """Return an n × n array with 1 for an edge, −1 for another pair, and 0 on the diagonal."""
    signs = 2 * np.asarray(graph, np.float32) - 1
    np.fill_diagonal(signs, 0)
    return signs


def walk(
    coordinates: Singles,
    signs: Singles,
    threshold: float,
    precision: Floats,
    *,
    sweeps: int,
    rng: np.random.Generator,
) -> None:
    """Move the points in place, by slice sampling from the prior N(0, precision⁻¹).

    `coordinates` has a point in each column. A pair that is on the side of the threshold that
    `signs` asks for stays there.
    """
    d, n = coordinates.shape
    depths = rng.standard_exponential((sweeps, n, d))
    uniforms = rng.random((sweeps, n, d))
    _move_points(coordinates, signs, np.float32(threshold), precision, depths, uniforms)


def _unit_scale(points: Floats) -> float:
    """Return the factor that gives the off-diagonal inner products the truth's mean square, 1."""
    n = len(points)
    squared_lengths = np.einsum("ij,ij->i", points, points)
    off_diagonal = np.square(points.T @ points).sum() - squared_lengths @ squared_lengths
    return float((off_diagonal / (n * (n - 1))) ** -0.25)


@jit_sums
def _move_points(
    coordinates: Singles,
    signs: Singles,
    threshold: np.float32,
    precision: Floats,
    depths: Floats,
    uniforms: Floats,
) -> None:
    """Make the moves of `walk`. Each has a depth in the prior's log density, and a uniform draw."""
    d, n = coordinates.shape
    zero = np.float32(0)
    margins = np.empty(n, np.float32)  # point i's inner products, less the threshold
    for sweep in range(len(depths)):
        for i in range(n):
            for j in range(n):
                margins[j] = -threshold
            for k in range(d):
                coordinate = coordinates[k, i]
                for j in range(n):
                    margins[j] += coordinate * coordinates[k, j]

            for k in range(d):
                # The graph's room: a pair that is right turns wrong at a move of −1/rate. A maximum
                # of floats does not vectorise, but positive ones are ordered as their bits are.
                down_bits = np.int32(0)
                up_bits = np.int32(0)
                for j in range(n):
                    rate = coordinates[k, j] / margins[j] if margins[j] * signs[i, j] > 0 else zero
                    down_bits = max(down_bits, np.float32(rate).view(np.int32))
                    up_bits = max(up_bits, np.float32(-rate).view(np.int32))
                room_down = 1 / float(np.int32(down_bits).view(np.float32))
                room_up = 1 / float(np.int32(up_bits).view(np.float32))

                # The prior's slice: within `reach` of its mean, given the other coordinates.
                offset = 0.0  # from that mean
                for other in range(d):
                    offset += precision[k, other] * coordinates[other, i] / precision[k, k]
                reach = math.sqrt(offset**2 + 2 * depths[sweep, i, k] / precision[k, k])

                low = max(-room_down, -offset - reach)
                high = min(room_up, -offset + reach)
                if uniforms[sweep, i, k] < _REFLECTED:
                    move = np.float32(low + high)
                else:
                    place = (uniforms[sweep, i, k] - _REFLECTED) / (1 - _REFLECTED)
                    move = np.float32(low + (high - low) * place)
                for j in range(n):
                    margins[j] += move * coordinates[k, j]
                coordinates[k, i] += move
