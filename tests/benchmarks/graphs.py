"""`recover` from a bool array, beside peers that are handed the centred matrix for free."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import NormalDist

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh
from sklearn.utils.extmath import randomized_svd

from ratesweep.tasks import rgg

from timing import best, header, row

ACCURACY = 1e-3
CASES = [
    (200, 4, "isotropic"),
    (200, 4, "linear"),
    (200, 24, "linear"),
    (300, 8, "linear"),
    (400, 256, "isotropic"),
    (600, 8, "spiked"),
    (1000, 16, "isotropic"),
    (1000, 64, "linear"),
    (3000, 4, "linear"),
    (3000, 48, "power_law"),
    (3000, 256, "isotropic"),
    (8192, 32, "linear"),
    (20_000, 4, "isotropic"),
    (20_000, 100, "isotropic"),
]


def centred(adjacency):
    n, matrix = len(adjacency), adjacency.astype(float)
    density = matrix.sum() / (n * (n - 1))
    np.fill_diagonal(matrix, density)
    matrix -= matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    matrix /= NormalDist().pdf(NormalDist().inv_cdf(density))
    return matrix


def graspologic(adjacency, d):
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, adjacency)
        script = Path(__file__).with_name("graspologic_peer.py")
        return float(
            subprocess.check_output([os.environ["GRASPOLOGIC_PYTHON"], script, file.name, str(d)])
        )


def compare(n, d, spectrum):
    experiment, rng = rgg.GeometricGraph(n, d, spectrum), np.random.default_rng(0)
    graph, points = experiment.sample(rng)
    adjacency = np.asarray(graph, bool)
    matrix = centred(adjacency)
    single = matrix.astype(np.float32)

    def error(values, vectors):
        return experiment.score(vectors * np.sqrt(values.clip(0)), points)["mse"]

    def randomized(iterations):
        return randomized_svd(single, d, n_iter=iterations, random_state=0)[1::-1]

    def lapack():
        return eigh(matrix, subset_by_index=(n - d, n - 1), check_finite=False)

    def arpack():
        return eigsh(matrix, d, which="LA")

    large = n * d > 1e6  # where ARPACK in float64 takes minutes
    exact = error(*(lapack() if n <= 3000 else randomized(8) if large else arpack()))
    seconds = best(lambda: rgg.recover(adjacency, d), 0.5)
    off = abs(experiment.score(rgg.recover(adjacency, d).factors, points)["mse"] / exact - 1)
    enough = next((k for k in range(12) if abs(error(*randomized(k)) / exact - 1) < ACCURACY), None)
    peers = [
        lapack if n <= 3000 else None,
        None if large else arpack,
        None if enough is None else lambda: randomized(enough),
    ]
    row(
        f"{n:,}, {d}, `{spectrum}`",
        f"{seconds * 1e3:,.1f} ms",
        f"{off:.0e}",
        *(f"{best(peer, 0.3) / seconds:.1f}×" if peer else "" for peer in peers),
        f"{best(lambda: experiment.sample(rng), 0.3) / seconds:.2f}",
    )
    if n == 8192:
        return (
            f"{best(lambda: randomized(5)) / seconds:.1f}×",
            f"{graspologic(adjacency, d) / seconds:.0f}×",
        )
    return None


header(
    "n, d, spectrum",
    "`recover`",
    "Off by",
    "LAPACK",
    "`eigsh`",
    "`randomized_svd`",
    "Draw over `recover`",
)
(headline,) = filter(None, [compare(*case) for case in CASES])
header("`randomized_svd(n_iter=5)`", "graspologic")
row(*headline)

header("Sparse graph, d = 2", "`recover`", "Eigenvalues off by")
for name, sides in (("cycle", [20_000]), ("cycle", [100_000]), ("torus", [316, 316])):
    rings = [
        sparse.diags_array([1.0] * 4, offsets=[1, -1, k - 1, 1 - k], shape=(k, k)) for k in sides
    ]
    graph = sparse.kronsum(*rings) if name == "torus" else rings[0]
    began = time.perf_counter()
    recovery = rgg.recover(graph, 2)
    seconds = time.perf_counter() - began
    slope = NormalDist().pdf(NormalDist().inv_cdf(recovery.density))
    exact = 2 * np.cos(2 * np.pi / sides[0]) + 2 * (len(sides) - 1) + recovery.density
    off = abs(recovery.eigenvalues * slope / exact - 1).max()
    row(f"{name} of {graph.shape[0]:,}", f"{seconds:.1f} s", f"{off:.0e}")
