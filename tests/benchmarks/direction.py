import numpy as np

from ratesweep.tasks import lingam

from timing import best, header, row


def compare(n):
    experiment, rng = lingam.Lingam(n=n), np.random.default_rng(0)
    data, _ = experiment.sample(rng)
    draw = best(lambda: experiment.sample(rng)) / best(lambda: rng.standard_normal((2, n)))
    sobolev = best(lambda: lingam.sobolev(data, rng))
    robust = best(lambda: lingam.median_of_means(data, rng, experiment))
    row(f"{n:,}", f"{draw:.1f}×", f"{sobolev * 1e3:.3g} ms", f"{robust * 1e3:.3g} ms")


header("n", "Draw, over two NumPy normals", "`sobolev`", "`median_of_means`")
for n in (1_000, 100_000, 10_000_000):
    compare(n)
