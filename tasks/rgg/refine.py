"""Spectral factors, moved until a threshold on their inner products reproduces the graph.

The spectral estimate treats the threshold as a line plus noise, and that noise sets its floor. The
graph is in fact noiseless, so fitting the threshold itself removes the floor.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.blocks import Singles
from ratesweep.tasks.rgg.edge_loss import SOFTNESS, edge_loss
from ratesweep.tasks.rgg.graph import Adjacency
from ratesweep.tasks.rgg.lbfgs import minimise
from ratesweep.tasks.rgg.posterior import posterior_mean
from ratesweep.tasks.rgg.threads import serial_blas

# Chosen by simulation. The benchmark `refined` checks them on a grid that they were not chosen on.
_PRIOR_WEIGHT = 0.3  # against the loss, with few vertices a dimension
_HALF_TRUSTED_AT = 6  # the vertices a dimension at which the fit and the start count equally
# The prior's weight grows with each vertex a dimension, at a rate that is interpolated in |t|. It
# is highest at t = 0, where nothing but the prior holds the points' lengths.
_GROWTH_AT_THRESHOLDS = (0, 0.3)
_GROWTH_RATES = (0.01, 0.004)
# The bound on the steps is interpolated in n: on a large graph one can cost two of `spectral`.
_STEPS_AT_VERTICES = (2000, 5000)
_MOST_STEPS = (25, 14)


class _Fit(NamedTuple):
    """Points, and the threshold at which their inner products reproduce the graph."""

    points: Floats
    threshold: float


def refine(graph: Adjacency, start: Floats, density: float, rng: np.random.Generator) -> Floats:
    """Return factors like `start` that reproduce the edges better. Zero columns stay zero."""
    n, rank = start.shape
    variances = np.square(start).mean(axis=0)
    used = variances > 0
    if not used.any() or graph.density in (0, 1):
        return start

    threshold = -NormalDist().inv_cdf(density)
    growth = float(np.interp(abs(threshold), _GROWTH_AT_THRESHOLDS, _GROWTH_RATES))
    scale = math.sqrt(variances @ variances)  # dividing by it makes τ₂ = 1
    fit = _fit_edges(
        graph,
        _Fit(start[:, used] / math.sqrt(scale), threshold),
        variances=variances[used] / scale,
        prior_weight=_PRIOR_WEIGHT + growth * n / rank,
    )
    fitted = posterior_mean(graph, fit.points, fit.threshold, rng)

    # With few vertices for each dimension, the edges can be reproduced by almost anything.
    trust = 1 / (1 + (_HALF_TRUSTED_AT * rank / n) ** 2)
    blend = trust * fitted + (1 - trust) * start[:, used]
    principal_axes = np.linalg.eigh(blend.T @ blend).eigenvectors[:, ::-1]
    factors = np.zeros_like(start)
    factors[:, : blend.shape[1]] = blend @ principal_axes
    return factors


def _fit_edges(graph: Adjacency, start: _Fit, *, variances: Floats, prior_weight: float) -> _Fit:
    """Return the fit that minimises `edge_loss` under a Gaussian prior with these variances.

    The optimiser's position is one vector: the points' coordinates, and last the threshold. Each
    has a unit in which the loss curves about equally in every direction.
    """
    n = len(graph)
    precision = (prior_weight / variances).astype(np.float32)
    stiffness = n * NormalDist().pdf(start.threshold) / SOFTNESS
    point_units = (1 / np.sqrt(stiffness * variances + precision)).astype(np.float32)
    threshold_unit = 1 / math.sqrt(stiffness * n / 2)

    def objective(position: Singles) -> tuple[float, Singles]:
        points = position[:-1].reshape(n, -1) * point_units
        loss = edge_loss(graph, points, float(position[-1]) * threshold_unit)
        prior_gradient = points * precision
        prior_loss = float(np.vdot(prior_gradient, points)) / 2
        gradient = np.empty_like(position)
        gradient[:-1] = ((loss.factor_gradient + prior_gradient) * point_units).ravel()
        gradient[-1] = loss.threshold_gradient * threshold_unit
        return loss.value + prior_loss, gradient

    position = np.append(start.points / point_units, start.threshold / threshold_unit)
    position = position.astype(np.float32)
    most_steps = int(np.interp(n, _STEPS_AT_VERTICES, _MOST_STEPS))
    with serial_blas(n):
        position = minimise(objective, position, most_steps)
    points = position[:-1].reshape(n, -1) * point_units.astype(float)
    return _Fit(points, float(position[-1]) * threshold_unit)
