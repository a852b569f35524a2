"""The estimators of the inner products. Each returns factors Y: the estimate is Y Yᵀ.

Y has `rank` columns, which is the true d unless an option says otherwise.
"""

from statistics import NormalDist
from typing import Protocol

import numpy as np
from scipy.special import ndtr

from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.centred import CentredMatrix
from ratesweep.tasks.rgg.eigen import Eigenpairs
from ratesweep.tasks.rgg.graph import Adjacency
from ratesweep.tasks.rgg.refine import refine
from ratesweep.tasks.rgg.spectrum import eigenpairs

_GAUSSIAN = NormalDist()


class KnownParameters(Protocol):
    """What an estimator may know of the experiment."""

    @property
    def d(self) -> int:
        """The dimension of the points."""

    @property
    def threshold(self) -> float:
        """The normalised threshold t. Only `known_threshold` looks at it."""


def spectral(
    data: Adjacency, rng: np.random.Generator, experiment: KnownParameters, rank: int | None = None
) -> Floats:
    """Return the factors of equation 3: the top positive eigenpairs of H(A + p̂I)H / φ(t̂)."""
    rank = rank or experiment.d
    density = clipped_density(data)
    pairs = eigenpairs(CentredMatrix(data, "double", fill=density), rank, rng)
    return _factors(pairs, _slope(density), rank)


def known_threshold(
    data: Adjacency, rng: np.random.Generator, experiment: KnownParameters, rank: int | None = None
) -> Floats:
    """Return the factors of equation 2: as `spectral`, with the true t, and Φ̄(t) for p̂."""
    rank = rank or experiment.d
    density = float(ndtr(-experiment.threshold))
    pairs = eigenpairs(CentredMatrix(data, "double", fill=density), rank, rng)
    return _factors(pairs, _GAUSSIAN.pdf(experiment.threshold), rank)


def drop_leading(
    data: Adjacency, rng: np.random.Generator, experiment: KnownParameters, rank: int | None = None
) -> Floats:
    """Return Li and Schramm's factors, as the paper describes them: A without its top eigenpair."""
    rank = rank or experiment.d
    values, vectors = eigenpairs(CentredMatrix(data, "none"), rank + 1, rng)
    after_leading = Eigenpairs(values[1:], vectors[:, 1:])
    return _factors(after_leading, _slope(clipped_density(data)), rank)


def uncentered(
    data: Adjacency, rng: np.random.Generator, experiment: KnownParameters, rank: int | None = None
) -> Floats:
    """Return the factors of A − p̂11ᵀ + p̂I: equation 1 as it stands, with no degree correction."""
    rank = rank or experiment.d
    density = clipped_density(data)
    pairs = eigenpairs(CentredMatrix(data, "constant", fill=density), rank, rng)
    return _factors(pairs, _slope(density), rank)


def refined(
    data: Adjacency, rng: np.random.Generator, experiment: KnownParameters, rank: int | None = None
) -> Floats:
    """Return the factors of `spectral`, moved until they reproduce the edges. Not in the paper."""
    start = spectral(data, rng, experiment, rank)
    return refine(data, start, clipped_density(data), rng)


ESTIMATORS = {
    estimator.__name__: estimator
    for estimator in (spectral, known_threshold, drop_leading, uncentered, refined)
}
for _estimator in ESTIMATORS.values():  # they share the eigensolver, and so their version
    vars(_estimator)["version"] = 2


def clipped_density(graph: Adjacency) -> float:
    """Return p̂ of Section 3.1: the density, kept 1/n² away from 0 and 1."""
    margin = 1 / len(graph) ** 2
    return min(max(graph.density, margin), 1 - margin)


def _slope(density: float) -> float:
    """Return φ(t̂): how fast the chance of an edge rises with the inner product, in equation 1."""
    return _GAUSSIAN.pdf(_GAUSSIAN.inv_cdf(density))


def _factors(pairs: Eigenpairs, slope: float, rank: int) -> Floats:
    """Return `rank` factors. Those for which the graph has too few eigenpairs are zero."""
    factors = np.zeros((len(pairs.vectors), rank))
    factors[:, : len(pairs.values)] = pairs.vectors * np.sqrt(pairs.values / slope)
    return factors
