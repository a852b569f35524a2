"""L-BFGS in float32, with no line search: a step that fails is tried again, shorter.

With SciPy's L-BFGS-B, which works in float64, the whole of `refined` takes 1.1 to 1.7 times as
long. The benchmark `solvers` measures that.
"""

from collections.abc import Callable

import numpy as np

from ratesweep.tasks.compiled import jit_sums
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.blocks import Singles

type Objective = Callable[[Singles], tuple[float, Singles]]
"""A function that returns the loss at a position, and its gradient there."""

# Chosen by simulation. The benchmark `refined` checks them on a grid that they were not chosen on.
_HISTORY = 6  # the most steps that are remembered
_SETTLED = 2e-3  # it stops at a step whose squared length is under this share of the whole way's
_SHORTENING = 4  # a step that fails is divided by this


def minimise(objective: Objective, start: Singles, most_steps: int) -> Singles:
    """Return the position at which the steps have become small, or have run out.

    The first step is the whole negative gradient, so the loss should have a curvature near 1.
    """
    # Three rings, in which the k-th step to be remembered has the slot k % _HISTORY.
    steps = np.empty((_HISTORY, len(start)), np.float32)
    changes = np.empty_like(steps)  # of the gradient, over each step
    curvatures = np.empty(_HISTORY)  # the inner product of each step with its change
    remembered = 0

    position = start
    loss, gradient = objective(position)
    length = 1.0
    for _ in range(most_steps):
        step = _direction(gradient, steps, changes, curvatures, remembered) * length
        new_position = position + step
        new_loss, new_gradient = objective(new_position)
        if not new_loss < loss:  # a NaN fails too
            length /= _SHORTENING
            continue

        change = new_gradient - gradient
        curvature = float(step @ change)
        if curvature > 0:
            slot = remembered % _HISTORY
            steps[slot] = step
            changes[slot] = change
            curvatures[slot] = curvature
            remembered += 1
        position, loss, gradient = new_position, new_loss, new_gradient
        length = 1.0

        travelled = position - start
        if step @ step < _SETTLED * (travelled @ travelled):
            break
    return position


@jit_sums
def _direction(
    gradient: Singles, steps: Singles, changes: Singles, curvatures: Floats, remembered: int
) -> Singles:
    """Return the quasi-Newton step, by the two-loop recursion over the steps in the rings."""
    direction = np.empty_like(gradient)
    for i in range(len(gradient)):
        direction[i] = -gradient[i]
    weights = np.empty(_HISTORY)
    oldest = max(remembered - _HISTORY, 0)
    for k in range(remembered - 1, oldest - 1, -1):
        slot = k % _HISTORY
        weights[slot] = _dot(steps[slot], direction) / curvatures[slot]
        _add_multiple(direction, -weights[slot], changes[slot])
    if remembered:
        newest = (remembered - 1) % _HISTORY
        scale = np.float32(curvatures[newest] / _dot(changes[newest], changes[newest]))
        for i in range(len(direction)):
            direction[i] *= scale
    for k in range(oldest, remembered):
        slot = k % _HISTORY
        weight = weights[slot] - _dot(changes[slot], direction) / curvatures[slot]
        _add_multiple(direction, weight, steps[slot])
    return direction


@jit_sums
def _dot(left: Singles, right: Singles) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@jit_sums
def _add_multiple(target: Singles, weight: float, source: Singles) -> None:
    for i in range(len(target)):
        target[i] += np.float32(weight) * source[i]
