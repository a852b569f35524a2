"""How far `spectral` is from LAPACK in float64, and how often `recover` finds d."""

import warnings
from itertools import product
from statistics import NormalDist

import numpy as np
from scipy.linalg import eigh

from ratesweep.tasks import rgg

from timing import header, row

rng = np.random.default_rng(11)


def discrepancy(ratio, d, density, spectrum):
    experiment = rgg.GeometricGraph(ratio * d, d, spectrum, density=density)
    (graph, points), n = experiment.sample(rng), experiment.n
    matrix = np.asarray(graph)
    p = np.clip(matrix.sum() / (n * (n - 1)), n**-2, 1 - n**-2)
    np.fill_diagonal(matrix, p)
    matrix += matrix.mean() - matrix.mean(axis=0) - matrix.mean(axis=1)[:, None]
    values, vectors = eigh(matrix, subset_by_index=(n - d - 1, n - 1))
    if values[1] - values[0] < 1e-9:  # equation 3 has no single answer
        return 0.0
    exact = vectors[:, 1:] * np.sqrt(values[1:].clip(0) / NormalDist().pdf(NormalDist().inv_cdf(p)))
    factors = rgg.spectral(graph, rng, experiment)
    return abs(
        experiment.score(factors, points)["mse"] / experiment.score(exact, points)["mse"] - 1
    )


def finds(ratio, d, density):
    graph, _ = rgg.GeometricGraph(ratio * d, d, density=density).sample(rng)
    with warnings.catch_warnings(action="ignore"):
        return rgg.recover(graph).d == d


sizes = [(2, 30), (2, 150), (8, 50), (25, 6), (25, 40), (70, 20), (150, 7), (500, 2), (500, 4)]
cases = list(product(sizes, (0.02, 0.1, 0.3, 0.5, 0.9), rgg.theory.SPECTRA))
header("Graphs", "Largest relative difference in MSE")
row(len(cases), f"{max(discrepancy(*size, p, spectrum) for size, p, spectrum in cases):.1e}")

header("d", "n/d = 30", "n/d = 120", "n/d = 500")
for d in (4, 16, 64, 128):
    cells = []
    for ratio in (30, 120, 500):
        repeats = int(np.clip(8000 / (ratio * d), 1, 50))
        densities = [0.3] if ratio * d > 40_000 else [0.3, 0.5]
        successes = [finds(ratio, d, p) for p in densities for _ in range(repeats)]
        cells.append(f"{sum(successes)} of {len(successes)}")
    row(d, *cells)
