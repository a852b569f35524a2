"""A sweep, with every result stored, beside bare processes and beside one Ray task a trial."""

import multiprocessing
import tempfile
import time
from dataclasses import dataclass

import numpy as np
import ray

from ratesweep import sweeps
from ratesweep.sweeps import cluster

from timing import header, row

WORKERS, SECONDS = 2, 20


@dataclass(frozen=True)
class Location:
    n: int
    metrics = ("squared_error",)

    def sample(self, rng):
        return rng.standard_normal(self.n), 0.0

    def score(self, estimate, truth):
        return {"squared_error": (estimate - truth) ** 2}


def mean(data, rng):
    return data.mean()


def bare(n, trials):
    experiment, rng = Location(n), np.random.default_rng()
    for _ in range(trials):
        data, truth = experiment.sample(rng)
        experiment.score(mean(data, rng), truth)


def rate(trials, function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return trials / (time.perf_counter() - began)


def sweep(n, trials):
    with tempfile.TemporaryDirectory() as store:
        grid = {"experiment": Location, "estimators": [mean], "grid": {"n": n}}
        sweeps.run(grid | {"trials": trials, "store": store})


def task_each(n, trials):
    task = ray.remote(bare)
    ray.get([task.remote(n, 1) for _ in range(trials)])


def compare(pool, n):
    trials = int(SECONDS * rate(200, bare, n, 200))
    limit = rate(trials * WORKERS, pool.starmap, bare, [(n, trials)] * WORKERS)
    ours = rate(trials * WORKERS, sweep, n, trials * WORKERS)
    few = min(trials, 5000)
    row(
        f"{WORKERS / limit * 1e3:.2g} ms",
        f"{ours / limit:.0%}",
        f"{rate(few, task_each, n, few) / limit:.0%}",
    )


if __name__ == "__main__":
    with multiprocessing.Pool(WORKERS) as pool:
        began = time.perf_counter()
        with cluster.embedded(WORKERS):
            print(f"Ray starts in {time.perf_counter() - began:.1f} s.")
            sweep(10, 100)
            header("Trial", "ratesweep", "One Ray task a trial")
            for n in (8_000, 900_000):
                compare(pool, n)
