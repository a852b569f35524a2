"""Sweeps on 2 cores, with every result stored, as a share of two bare processes that store none."""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from dataclasses import dataclass

import numpy as np
import ray
import xyzpy
from ray import tune

from ratesweep import sweeps
from ratesweep.sweeps.executors import cluster

from timing import header, row

WORKERS, SECONDS = 2, 12
RNG = np.random.default_rng()  # the peers are spared a stream for each trial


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


def bare(n, trials, seeded=False):
    experiment = Location(n)
    for trial in range(trials):
        rng = np.random.default_rng(trial) if seeded else RNG
        data, truth = experiment.sample(rng)
        score = experiment.score(mean(data, rng), truth)
        del data  # as a worker does: two large draws at once would be slower
    return score["squared_error"]


def one(n, trial):
    return bare(n, 1)


def ours(pool, n, trials):
    grid = {"experiment": Location, "estimators": [mean], "grid": {"n": n}}
    sweeps.run(grid | {"trials": trials, "store": tempfile.mkdtemp(dir=".")})


def harvester():
    return xyzpy.Harvester(xyzpy.Runner(one, "error"), f"{tempfile.mkdtemp(dir='.')}/results.h5")


def crop(pool, n, trials):
    sown = harvester().Crop(parent_dir=tempfile.mkdtemp(dir="."), num_batches=8 * WORKERS)
    sown.sow_combos({"n": [n], "trial": range(trials)}, verbosity=0)
    sown.grow_missing(executor=pool, verbosity=0, subprocess=False)
    sown.reap(verbosity=0)


def harvest(pool, n, trials):
    harvester().harvest_combos({"n": [n], "trial": range(trials)}, executor=pool, verbosity=0)


def task_each(pool, n, trials):
    task = ray.remote(one)
    ray.get([task.remote(n, trial) for trial in range(trials)])


def tuner(pool, n, trials):
    tune.Tuner(
        lambda config: {"error": bare(n, 1)},
        tune_config=tune.TuneConfig(num_samples=trials, reuse_actors=True),
        run_config=tune.RunConfig(storage_path=os.path.abspath("tune"), verbose=0),  # noqa: PTH100
    ).fit()


def seconds(function, *arguments):
    began = time.perf_counter()
    with redirect_stdout(sys.stderr):
        function(*arguments)
    return time.perf_counter() - began


def limit(pool, n, trials):
    list(pool.map(bare, [n] * WORKERS, [trials // WORKERS] * WORKERS))


def seeded_limit(pool, n, trials):
    list(pool.map(bare, [n] * WORKERS, [trials // WORKERS] * WORKERS, [True] * WORKERS))


def running(function, pool, n, trials):
    """Less its start-up, which is what it takes on one cheap trial for each core."""
    start = min(seconds(function, pool, 10, WORKERS) for _ in range(2))
    return seconds(function, pool, n, trials) - start


def compare(pool, n):
    """Ours and the bare processes take turns, against drift. Slow peers get fewer trials."""
    trials = WORKERS * int(SECONDS * 200 / seconds(bare, n, 200))
    turns = (limit, ours, seeded_limit) * 2 + (limit,)
    times = [running(function, pool, n, trials) for function in turns]
    each, our_time = np.mean(times[::3]) / trials, np.mean(times[1::3])
    shares = [each * trials / our_time, np.mean(times[2::3]) / our_time]
    for peer, most in ((crop, trials), (harvest, 20_000), (task_each, 5000), (tuner, 400)):
        count = min(trials, most)
        shares.append(each * count / running(peer, pool, n, count))
    row(f"{WORKERS * each * 1e3:.2g} ms", *(f"{share:.1%}" for share in shares))


def uneven(pool):
    sizes, trials = [8_000, 80_000, 800_000, 8_000_000], 200
    ideal = sum(seconds(limit, pool, n, trials) for n in sizes)
    wall = running(ours, pool, sizes, trials)
    print(f"\nCosts 1,000-fold apart: {wall:.1f} s, against {ideal:.1f} s: {wall / ideal:.2f}.")


if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(WORKERS, spawn) as pool, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        limit(pool, 10, 100_000)
        began = time.perf_counter()
        with cluster.embedded(WORKERS):
            ours(pool, 10, 100)
            print(f"Ray starts and runs a first sweep in {time.perf_counter() - began:.1f} s.")
            print(f"A further sweep starts in {seconds(ours, pool, 10, WORKERS):.2f} s.")
            peers = "xyzpy Crop", "xyzpy Harvester", "A Ray task each", "Tune"
            header("Trial", "ratesweep", "… of processes that seed each trial", *peers)
            for n in (8_000, 850_000):
                compare(pool, n)
            uneven(pool)
