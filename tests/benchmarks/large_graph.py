"""One whole trial at n = 100,000, d = 64, with its peak memory; then `recover` on all cores."""

import os
import resource
import subprocess
import sys
import time

import numpy as np

from ratesweep.tasks import rgg

from timing import best, header, row

rng = np.random.default_rng(0)
if sys.argv[1:]:
    adjacency = np.asarray(rgg.GeometricGraph(20_000, 32, "linear").sample(rng)[0], bool)
    print(best(lambda: rgg.recover(adjacency, 32)))
    sys.exit()

experiment, began = rgg.GeometricGraph(100_000, 64), time.perf_counter()
graph, points = experiment.sample(rng)
drawn = time.perf_counter()
error = experiment.score(rgg.spectral(graph, rng, experiment), points)["mse"]
times = drawn - began, time.perf_counter() - drawn
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
header("Draw", "`spectral`", "MSE", "Peak memory", "Estimate")
row(
    *(f"{t:.0f} s" for t in times),
    f"{error:.4f}",
    *(f"{b / 1e9:.2f} GB" for b in (peak, experiment.memory_bytes())),
)

unlimited = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
header("One thread", f"All {os.cpu_count()} cores")
row(
    *(
        f"{float(subprocess.check_output([sys.executable, __file__, 'recover'], env=env)):.2f} s"
        for env in (None, unlimited)
    )
)
