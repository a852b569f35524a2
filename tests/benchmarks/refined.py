"""`refined` against `spectral`, and against oracles where d is small.

It was tuned on other graphs, and at none of d = 5, 10, 20 and 48.
"""

import time
from itertools import product

import numpy as np

from ratesweep.tasks import rgg
from ratesweep.tasks.rgg.posterior import pair_signs, walk

from timing import header, row

SHAPES = [{"spectrum": "isotropic"}, {"spectrum": "linear"}]
OTHERS = [{"spectrum": "power_law", "decay": 0.9}, {"spectrum": "spiked", "spike": 9.0}]


def ratios(ratio, d, density, shape, vertices=3000):
    """Return `refined`'s error and time over `spectral`'s, on about `vertices` in all."""
    experiment, rng = (
        rgg.GeometricGraph(ratio * d, d, density=density, **shape),
        np.random.default_rng(7),
    )
    totals = np.zeros((2, 2))
    for _ in range(int(np.clip(vertices / experiment.n, 1, vertices / 75))):
        graph, points = experiment.sample(rng)
        for method, total in zip((rgg.spectral, rgg.refined), totals, strict=True):
            began = time.perf_counter()
            factors = method(graph, rng, experiment)
            seconds = time.perf_counter() - began
            total += experiment.score(factors, points)["mse"], seconds
    return totals[1] / totals[0]


def oracle(experiment, graph, points, rng, knows_threshold):
    """Return the error of the posterior mean given Σ, by a walk that starts at the truth.

    Without the threshold, whose logarithm then has a flat prior, the points' scale is drawn anew.
    """
    (n, d), precision, threshold = points.shape, 1 / experiment.variances, experiment.threshold
    signs = pair_signs(graph)
    coordinates, total, rounds = np.array(points.T, np.float32, order="C"), 0.0, 150
    for _ in range(rounds):
        walk(coordinates, signs, threshold, np.diag(precision), sweeps=4, rng=rng)
        if not knows_threshold:
            square = rng.chisquare(n * d) / (precision @ np.square(coordinates)).sum()
            coordinates *= np.float32(np.sqrt(square))
            threshold *= square
        total += coordinates.T @ coordinates
    return np.square(total / rounds - points @ points.T).mean()


def limits(d, density):
    experiment, rng = rgg.GeometricGraph(40 * d, d, density=density), np.random.default_rng(7)
    totals = np.zeros(4)
    for _ in range(600 // d):
        graph, points = experiment.sample(rng)
        estimates = (method(graph, rng, experiment) for method in (rgg.spectral, rgg.refined))
        totals[:2] += [experiment.score(factors, points)["mse"] for factors in estimates]
        totals[2:] += [oracle(experiment, graph, points, rng, knows) for knows in (False, True)]
    return totals[1:] / totals[0]


def summary(ratio, dimensions):
    main, rest = [], []
    for d, density, shape in product(dimensions, (0.04, 0.1, 0.3, 0.47, 0.5, 0.8), SHAPES + OTHERS):
        if ratio * d > 5000:
            continue
        if density in (0.1, 0.3) and shape in SHAPES:  # the errors of small graphs vary widely
            main.append(ratios(ratio, d, density, shape, 30_000 if d < 5 else 3000))
        else:
            rest.append(ratios(ratio, d, density, shape))
    main, rest, times = np.array(main)[:, 0], np.array(rest)[:, 0], np.array(main + rest)[:, 1]
    return (
        *(f"{min(v):.2f} to {max(v):.2f}" for v in (main, rest)),
        f"{min(times):.0f} to {max(times):.0f}",
    )


for size in (2, 100, 1000):  # compiles every solver
    ratios(size, 3, 0.3, SHAPES[0])
COLUMNS = "p = 0.1, 0.3: isotropic, linear", "All other settings", "Time"
header("n/d", *COLUMNS)
for ratio in (2, 4, 15, 40, 120, 400):
    row(ratio, *summary(ratio, (5, 10, 20, 48)))

header("d", "n/d", *COLUMNS)
for d, ratio in product((1, 2, 3, 4), (4, 40, 120)):
    row(d, ratio, *summary(ratio, [d]))

header("d, at n/d = 40, isotropic", "p", "`refined`", "Oracle with Σ", "Oracle with Σ and t")
for d, density in product((1, 2), (0.1, 0.3)):
    row(d, density, *(f"{value:.2f}" for value in limits(d, density)))
