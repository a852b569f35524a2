import numpy as np

from ratesweep.tasks import lingam

from timing import best, header, row

rng = np.random.default_rng(0)
header("n", "Draw, over two NumPy normals", "`sobolev`", "`median_of_means`")
for n in (1_000, 100_000, 10_000_000):
    experiment = lingam.Lingam(n=n)
    data, _ = experiment.sample(rng)
    draw = best(lambda: experiment.sample(rng)) / best(lambda: rng.standard_normal((2, n)))  # noqa: B023
    rules = (
        lambda: lingam.sobolev(data, rng),
        lambda: lingam.median_of_means(data, rng, experiment),
    )  # noqa: B023
    row(f"{n:,}", f"{draw:.1f}×", *(f"{best(rule) * 1e3:.3g} ms" for rule in rules))
