"""Estimators of the inner products. Each returns factors Y: the estimate is Y Yᵀ.

Y has `rank` columns, which is the true d unless an option says otherwise.
"""

from statistics import NormalDist
from typing import Protocol

import numpy as np
from scipy.special import ndtr

from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.graph import Adjacency
from ratesweep.tasks.rgg.refine import refine
from ratesweep.tasks.rgg.spectrum import eigenpairs

_GAUSSIAN = NormalDist()


class Model(Protocol):
    """What an estimator may know. Only `known_threshold` looks at the threshold."""

    @property
    def d(self) -> int: ...

    @property
    def threshold(self) -> float: ...


def spectral(
    data: Adjacency, rng: np.random.Generator, experiment: Model, rank: int | None = None
) -> Floats:
    """Equation 3: the largest positive eigenvalues of H(A + p̂I)H / φ(t̂), with their vectors."""
    rank, density = rank or experiment.d, clipped_density(data)
    return _factors(*eigenpairs(data, rank, rng, "double", density), _slope(density), rank)


def known_threshold(
    data: Adjacency, rng: np.random.Generator, experiment: Model, rank: int | None = None
) -> Floats:
    """Equation 2: as `spectral`, with the true t, and Φ̄(t) for the density."""
    rank, t = rank or experiment.d, experiment.threshold
    return _factors(*eigenpairs(data, rank, rng, "double", float(ndtr(-t))), _GAUSSIAN.pdf(t), rank)


def drop_leading(
    data: Adjacency, rng: np.random.Generator, experiment: Model, rank: int | None = None
) -> Floats:
    """Li and Schramm, as the paper describes them: the eigenpairs of A after its leading one."""
    rank = rank or experiment.d
    values, vectors = eigenpairs(data, rank + 1, rng, "none")
    return _factors(values[1:], vectors[:, 1:], _slope(clipped_density(data)), rank)


def uncentered(
    data: Adjacency, rng: np.random.Generator, experiment: Model, rank: int | None = None
) -> Floats:
    """Equation 1 taken at its word: A − p̂11ᵀ with its diagonal filled, and no degree correction."""
    rank, density = rank or experiment.d, clipped_density(data)
    return _factors(*eigenpairs(data, rank, rng, "constant", density), _slope(density), rank)


def refined(
    data: Adjacency, rng: np.random.Generator, experiment: Model, rank: int | None = None
) -> Floats:
    """This project's own: `spectral`, moved until its inner products reproduce the edges."""
    return refine(data, spectral(data, rng, experiment, rank), clipped_density(data), rng)


ESTIMATORS = {
    estimator.__name__: estimator
    for estimator in (spectral, known_threshold, drop_leading, uncentered, refined)
}
for _estimator in ESTIMATORS.values():  # they share the eigensolver, and so their version
    vars(_estimator)["version"] = 2


def clipped_density(graph: Adjacency) -> float:
    """p̂ of Section 3.1."""
    n = len(graph)
    return min(max(graph.density, 1 / n**2), 1 - 1 / n**2)


def _slope(density: float) -> float:
    return _GAUSSIAN.pdf(_GAUSSIAN.inv_cdf(density))


def _factors(values: Floats, vectors: Floats, slope: float, rank: int) -> Floats:
    factors = np.zeros((len(vectors), rank))
    factors[:, : len(values)] = vectors * np.sqrt(values / slope)
    return factors
