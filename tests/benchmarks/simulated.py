"""Run a sweep with workers that take no time, and print what the driver managed, as JSON.

python simulated.py SWEEP [overrides]
"""

import json
import resource
import sys
import time
from contextlib import nullcontext

import numpy as np
from scipy.special import ndtr

from ratesweep.sweeps.executors import cluster
from ratesweep.sweeps.run import driver
from ratesweep.sweeps.spec import loading
from ratesweep.tasks.observation import Observed
from ratesweep.tasks.outcomes import Outcomes

SOURCE = """
from dataclasses import dataclass

@dataclass(frozen=True)
class Law:
    n: int
    a: float = 1.0
    b: float = 1.0
    metrics = ("loss",)

    def sample(self, rng): return rng.random(), None
    def score(self, estimate, truth): return {"loss": estimate}
    def theory(self, estimator): return {"sample_complexity": self.a * self.b, "sharp": True}

def rule(data): return data
"""


class Pool:
    """Each trial claims a millisecond, so a block has 1,000. N* is 1,000·a·b."""

    workers, blocks, results = 64, 0, 0

    def __init__(self, binary):
        self._binary, self._waiting, self._rng = binary, [], np.random.default_rng(0)
        self._probes = []

    @property
    def running(self):
        return len(self._waiting) + len(self._probes)

    @property
    def has_room(self):
        return self.running < 2 * self.workers

    def submit(self, block, request):
        self._waiting.append((block, [request.grid.cell(span.cell) for span in block.spans]))

    def submit_probe(self, probe):
        self._probes.append(probe)

    def collect(self, timeout):
        while self._probes:  # as if each had been too slow to run
            yield self._probes.pop(), Observed(None, {})
        ended, self._waiting = self._waiting, []
        for block, cells in ended:
            counts = [len(span.trials) for span in block.spans]
            ratio = np.repeat([cell["n"] / 1e3 / cell["a"] / cell["b"] for cell in cells], counts)
            draws = self._rng.random(len(ratio))
            loss = 1.0 * (draws < ndtr(-1.645 * ratio**0.5)) if self._binary else draws / ratio
            seconds = (1e-3 * (1 + draws / 10)).astype(np.float32)
            Pool.blocks, Pool.results = Pool.blocks + 1, Pool.results + len(loss)
            yield (
                block,
                Outcomes(block.spans, loss[:, None], seconds, [], [k / 1e3 for k in counts]),
            )


if __name__ == "__main__":
    sweep = loading.load(sys.argv[1], sys.argv[2:])
    cluster.connect = lambda _: nullcontext(Pool(binary="binary" in sweep.store))
    began = time.perf_counter()
    driver.execute(sweep)
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([Pool.blocks, Pool.results, seconds, peak * 1024]))
