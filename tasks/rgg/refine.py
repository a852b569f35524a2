"""Move spectral factors until a threshold on their inner products reproduces the graph.

The spectral estimate treats the threshold as a line plus noise, and that noise sets its floor. The
graph is in fact noiseless, so fitting the threshold itself removes the floor.
"""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.compiled import jit_sums
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.eigen import Block
from ratesweep.tasks.rgg.graph import Adjacency
from ratesweep.tasks.rgg.posterior import posterior_mean
from ratesweep.tasks.rgg.threads import in_threads, serial_blas, thread_count

_TILE = 256

# Chosen by simulation. docs/benchmarks.md checks them on a grid that they were not chosen on.
_SOFTNESS = 0.22  # half the width of the loss's rounded corner, in inner products
_PRIOR = 0.3  # its weight against the loss
_PRIOR_GROWTH = (0, 0.3), (0.01, 0.004)  # with n/d, by |t|: at t = 0 only it holds the lengths
_HALF_TRUSTED_AT = 6  # vertices a dimension
_SETTLED = 2e-3  # the squared size of the last step, over that of the whole way
_MOST_STEPS = (2000, 5000), (25, 14)  # by n: on a large graph a step can cost two of `spectral`
_HISTORY = 6


def refine(graph: Adjacency, start: Floats, density: float, rng: np.random.Generator) -> Floats:
    """Minimise a smoothed count of wrong pairs, under a Gaussian prior fitted to the start."""
    n = len(graph)
    variances = np.square(start).mean(axis=0)
    used = variances > 0
    if not (used.any() and 0 < graph.density < 1):
        return start
    scale = math.sqrt(variances @ variances)
    variances, points = variances[used] / scale, start[:, used] / math.sqrt(scale)
    threshold = -NormalDist().inv_cdf(density)
    growth = float(np.interp(abs(threshold), *_PRIOR_GROWTH))
    precision = ((_PRIOR + growth * n / start.shape[1]) / variances).astype(np.float32)
    # In these units the loss curves about equally in every direction.
    stiffness = n * NormalDist().pdf(threshold) / _SOFTNESS
    unit = (1 / np.sqrt(stiffness * variances + precision)).astype(np.float32)
    threshold_unit = 1 / math.sqrt(stiffness * n / 2)

    def objective(position: Block) -> tuple[float, Block]:
        factors = position[:-1].reshape(n, -1) * unit
        loss, pull, shift = _edge_loss(graph, factors, float(position[-1]) * threshold_unit)
        prior = factors * precision
        gradient = np.empty_like(position)
        gradient[:-1], gradient[-1] = ((pull + prior) * unit).ravel(), shift * threshold_unit
        return loss + float(np.vdot(prior, factors)) / 2, gradient

    position = np.append(points / unit, threshold / threshold_unit).astype(np.float32)
    with serial_blas(n):
        position = _minimise(objective, position, int(np.interp(n, *_MOST_STEPS)))
    fitted = position[:-1].reshape(n, -1) * unit.astype(float)
    fitted = posterior_mean(graph, fitted, float(position[-1]) * threshold_unit, rng)
    # With few vertices for each dimension, the edges can be reproduced by almost anything.
    trust = 1 / (1 + (_HALF_TRUSTED_AT * start.shape[1] / n) ** 2)
    blend = trust * fitted + (1 - trust) * start[:, used]
    factors = np.zeros_like(start)
    factors[:, : len(unit)] = blend @ np.linalg.eigh(blend.T @ blend)[1][:, ::-1]
    return factors


def _minimise(objective: Callable[[Block], tuple[float, Block]], start: Block, steps: int) -> Block:
    """L-BFGS in float32. SciPy's, in float64, would cost more than the objective does."""
    position, (loss, gradient) = start, objective(start)
    history = np.empty((_HISTORY, 2, len(start)), np.float32)  # a ring of steps and their changes
    curvatures, stored, length = np.empty(_HISTORY), 0, 1.0
    for _ in range(steps):
        step = _descent(gradient, history, curvatures, stored) * length
        new_loss, new_gradient = objective(position + step)
        if not new_loss < loss:
            length /= 4
            continue
        change = new_gradient - gradient
        if (curvature := float(step @ change)) > 0:
            slot, stored = stored % _HISTORY, stored + 1
            history[slot, 0], history[slot, 1], curvatures[slot] = step, change, curvature
        position, loss, gradient, length = position + step, new_loss, new_gradient, 1.0
        travelled = position - start
        if step @ step < _SETTLED * (travelled @ travelled):
            break
    return position


@jit_sums
def _descent(gradient: Block, history: Block, curvatures: Floats, stored: int) -> Block:
    """The two-loop recursion, over the newest of the `stored` pairs."""
    direction, weights = np.empty_like(gradient), np.empty(_HISTORY)
    for i in range(len(gradient)):
        direction[i] = -gradient[i]
    oldest = max(stored - _HISTORY, 0)
    for pair in range(stored - 1, oldest - 1, -1):
        k = pair % _HISTORY
        weights[k] = _dot(history[k, 0], direction) / curvatures[k]
        _add_multiple(direction, -weights[k], history[k, 1])
    if stored:
        k = (stored - 1) % _HISTORY
        scale = np.float32(curvatures[k] / _dot(history[k, 1], history[k, 1]))
        for i in range(len(direction)):
            direction[i] *= scale
    for pair in range(oldest, stored):
        k = pair % _HISTORY
        weight = weights[k] - _dot(history[k, 1], direction) / curvatures[k]
        _add_multiple(direction, weight, history[k, 0])
    return direction


@jit_sums
def _dot(left: Block, right: Block) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@jit_sums
def _add_multiple(target: Block, weight: float, source: Block) -> None:
    for i in range(len(target)):
        target[i] += np.float32(weight) * source[i]


def _edge_loss(graph: Adjacency, factors: Block, threshold: float) -> tuple[float, Block, float]:
    """The loss over all pairs, and its gradients in the factors and in the threshold."""
    n, threads = len(graph), thread_count(len(graph))
    scaled = factors / np.float32(_SOFTNESS)

    def share(thread: int) -> tuple[float, Block, float]:
        loss, pull, total = 0.0, np.zeros_like(factors), 0.0
        for top in range(thread * _TILE, n, threads * _TILE):
            rows, words = slice(top, top + _TILE), graph.strips(top // 64, (top + _TILE) // 64)
            for left in range(top, n, _TILE):
                columns = slice(left, left + _TILE)
                tile = np.dot(scaled[rows], factors[columns].T)  # `@` is slow on one column
                part, slopes = _slopes(
                    tile, words, left, left == top, np.float32(threshold / _SOFTNESS)
                )
                loss, total = loss + part, total + slopes
                pull[rows] += tile @ scaled[columns]
                pull[columns] += tile.T @ scaled[rows]
        return loss, pull, -total / _SOFTNESS

    losses, pulls, shifts = zip(*in_threads(share, threads), strict=True)
    return sum(losses), sum(pulls[1:], pulls[0]), sum(shifts)


@jit_sums
def _slopes(
    tile: Block, words: NDArray[np.uint64], left: int, diagonal: bool, threshold: np.float32
) -> tuple[float, float]:
    """Replace each inner product by the loss's slope there. Returns the loss and the slopes' sum.

    The loss is a hinge with a rounded corner: a logistic loss in shape, with no exponential.
    """
    zero, half, one, two = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)
    loss = total = 0.0
    halves = np.empty(tile.shape[1], np.uint32)  # as wide as the floats, so they vectorise alike
    for i in range(len(tile)):
        if i % 32 == 0:
            for j in range(len(halves)):
                halves[j] = words[i // 64, left + j] >> np.uint64(i % 64)
        first = i + 1 if diagonal else 0
        tile[i, :first] = 0
        line, edges = tile[i, first:], halves[first:]
        bit, own_loss, own_total = np.uint32(1 << i % 32), zero, zero
        for j in range(len(line)):
            sign = -one if np.uint32(edges[j] & bit) else one
            shortfall = half * (one + sign * (line[j] - threshold))
            slope = shortfall if shortfall > zero else zero
            slope = slope if slope < one else one
            own_loss += slope * (two * shortfall - slope)
            own_total += sign * slope
            line[j] = sign * slope
        loss += float(own_loss)
        total += float(own_total)
    return loss, total
