"""Estimators of the inner products. Each returns factors Y, n × d: the estimate is Y Yᵀ."""

from statistics import NormalDist
from typing import Protocol

import numpy as np

from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.eigen import Block, dense_eigenpairs, krylov_eigenpairs
from ratesweep.tasks.rgg.graph import LANES, Graph

_SPARE_COLUMNS = 8
_DENSE_UP_TO = 14  # vertices for each column of the block; measured: below it LAPACK is faster


class Latent(Protocol):
    """What an estimator may know of the model."""

    @property
    def d(self) -> int: ...


def spectral(data: Graph, rng: np.random.Generator, experiment: Latent) -> Floats:
    """Equation 3: the d largest positive eigenvalues of H(A + p̂I)H / φ(t̂), with their vectors."""
    n = len(data)
    density = min(max(2 * data.edges / (n * (n - 1)), n**-2), 1 - n**-2)
    slope = NormalDist().pdf(NormalDist().inv_cdf(density))
    values, vectors = _centred_eigenpairs(data, density, experiment.d, rng)
    factors = np.zeros((n, experiment.d))
    factors[:, : len(values)] = vectors * np.sqrt(values.clip(0) / slope)
    return factors


def block_width(rank: int) -> int:
    return -(-(rank + _SPARE_COLUMNS) // LANES) * LANES


def _centred_eigenpairs(
    graph: Graph, diagonal: float, rank: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    n, width = len(graph), block_width(rank)
    if n <= _DENSE_UP_TO * width:
        matrix = np.asarray(graph)
        np.fill_diagonal(matrix, diagonal)
        return dense_eigenpairs(_centred(_centred(matrix).T), rank)

    def apply(block: Block) -> Block:
        block = _centred(block)
        return _centred(graph.multiply(block) + np.float32(diagonal) * block)

    return krylov_eigenpairs(apply, _centred(rng.standard_normal((n, width), np.float32)), rank)


def _centred(block: np.ndarray) -> np.ndarray:
    return np.asarray(block - np.ones(len(block), block.dtype) @ block / len(block))
