"""`spectral` beside SciPy and scikit-learn, which are handed the centred matrix for free."""

from statistics import NormalDist

import numpy as np
from scipy.sparse.linalg import eigsh
from sklearn.utils.extmath import randomized_svd

from ratesweep.tasks import rgg

from timing import best, header, row


def compare(n, d, spectrum):
    experiment, rng = rgg.GeometricGraph(n, d, 0.3, spectrum), np.random.default_rng(0)
    graph, points = experiment.sample(rng)
    matrix = np.asarray(graph)
    density = matrix.sum() / (n * (n - 1))
    np.fill_diagonal(matrix, density)
    matrix -= matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    matrix /= NormalDist().pdf(NormalDist().inv_cdf(density))
    single = matrix.astype(np.float32)

    def lanczos():
        values, vectors = eigsh(matrix, d, which="LA")
        return vectors * np.sqrt(values.clip(0))

    def randomized():
        vectors, values, _ = randomized_svd(single, d, n_iter=5, random_state=0)
        return vectors * np.sqrt(values)

    def ours():
        return rgg.spectral(graph, rng, experiment)

    exact, own = experiment.score(lanczos(), points)["mse"], best(ours)

    def off(method):
        return f"{abs(experiment.score(method(), points)['mse'] / exact - 1):.0e}"

    row(
        f"{n:,}, {d}, {spectrum}",
        f"{best(lambda: experiment.sample(rng)):.3f} s",
        f"{own:.3f} s ({off(ours)})",
        f"{best(randomized) / own:.1f}× ({off(randomized)})",
        f"{best(lanczos) / own:.1f}×",
    )


header("n, d, spectrum", "Draw", "`spectral`", "`randomized_svd`", "`eigsh`")
for case in [(1000, 16, "isotropic"), (3000, 48, "power_law"), (8192, 32, "linear")]:
    compare(*case)
