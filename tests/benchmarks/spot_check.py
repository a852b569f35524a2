"""What the spot check adds to a run of a minute on 2 cores.

The trials sleep, so that the machine's drift does not hide a cost of 1%.
"""

import tempfile
import time
from dataclasses import dataclass

from ratesweep import sweeps
from ratesweep.sweeps.executors import cluster

from timing import header, row

WORKERS, SECONDS = 2, 60


@dataclass(frozen=True)
class Wait:
    n: int
    wait: float
    metrics = ("draw",)

    def sample(self, rng):
        time.sleep(self.wait)
        return rng.random(), None

    def score(self, estimate, truth):
        return {"draw": estimate}


def echo(data):
    return data


def seconds(store, n, wait, trials, repeatable=True):
    sweep = {"experiment": Wait, "estimators": [echo], "grid": {"n": n, "wait": wait}}
    began = time.perf_counter()
    sweeps.run(sweep | {"trials": trials, "store": store, "repeatable": repeatable})
    return time.perf_counter() - began


if __name__ == "__main__":
    header("Trial", "With `repeatable: false`", "A new store", "A new cell in that store")
    with cluster.embedded(WORKERS), tempfile.TemporaryDirectory() as folder:
        seconds(f"{folder}/warm", 1, 0.01, 200)
        for wait in (0.01, 0.5):
            trials = round(WORKERS * SECONDS / wait)
            plain = seconds(f"{folder}/plain{wait}", 1, wait, trials, repeatable=False)
            checked = [seconds(f"{folder}/checked{wait}", n, wait, trials) for n in (1, 2)]
            row(f"{wait * 1e3:g} ms", f"{plain:.1f} s", *(f"{x / plain - 1:+.1%}" for x in checked))
