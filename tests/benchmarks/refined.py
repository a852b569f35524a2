"""`refined` against `spectral`, on sizes, densities and shapes that it was not tuned on."""

import time
from itertools import product

import numpy as np

from ratesweep.tasks import rgg

from timing import header, row

SHAPES = [{"spectrum": "isotropic"}, {"spectrum": "linear"}]
OTHERS = [{"spectrum": "power_law", "decay": 0.9}, {"spectrum": "spiked", "spike": 9.0}]


def ratios(ratio, d, density, shape):
    """Of the mean errors, and of the times."""
    experiment, rng = (
        rgg.GeometricGraph(ratio * d, d, density=density, **shape),
        np.random.default_rng(7),
    )
    totals = np.zeros((2, 2))
    for _ in range(int(np.clip(3000 / experiment.n, 1, 40))):
        graph, points = experiment.sample(rng)
        for method, total in zip((rgg.spectral, rgg.refined), totals, strict=True):
            began = time.perf_counter()
            factors = method(graph, rng, experiment)
            seconds = time.perf_counter() - began
            total += experiment.score(factors, points)["mse"], seconds
    return totals[1] / totals[0]


ratios(100, 3, 0.3, SHAPES[0])
header("n/d", "p = 0.1, 0.3: isotropic, linear", "All other settings", "Time")
for ratio in (2, 4, 15, 40, 120, 400):
    found = {
        (d, density, index): ratios(ratio, d, density, shape)
        for d, density, (index, shape) in product(
            (5, 10, 20, 48), (0.04, 0.1, 0.3, 0.47, 0.5, 0.8), enumerate(SHAPES + OTHERS)
        )
        if ratio * d <= 5000
    }
    main = [v[0] for (_, density, index), v in found.items() if density in (0.1, 0.3) and index < 2]
    rest = [
        v[0] for (_, density, index), v in found.items() if density not in (0.1, 0.3) or index >= 2
    ]
    times = [v[1] for v in found.values()]
    row(
        ratio,
        *(f"{min(v):.2f} to {max(v):.2f}" for v in (main, rest)),
        f"{min(times):.0f} to {max(times):.0f}",
    )
