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

from ratesweep.sweeps.executors.protocol import Block
from ratesweep.sweeps.run import driver
from ratesweep.sweeps.run.record import Flags
from ratesweep.sweeps.spec import loading
from ratesweep.tasks.observation import Observed
from ratesweep.tasks.outcomes import Kept, Outcomes


class SimulatedWorkers:
    """An `Executor`. Each trial claims a millisecond, so a block has 1,000. N* is 1,000·a·b."""

    workers, largest_node = 64, 0.0

    def __init__(self, binary, keeps):
        self._keeps = keeps
        self._binary, self._waiting, self._rng = binary, [], np.random.default_rng(0)
        self.blocks = self.results = 0

    @property
    def running(self):
        return len(self._waiting)

    @property
    def has_room(self):
        return self.running < 2 * self.workers

    def submit(self, work):
        self._waiting.append(work)

    def collect(self, timeout):
        ended, self._waiting = self._waiting, []
        for work in ended:
            # A probe of the spot check is answered as if it had been too slow to run.
            yield work, self._outcomes(work) if isinstance(work, Block) else Observed(None, {})

    def _outcomes(self, block):
        counts = [len(span.trials) for span in block.spans]
        cells = [block.parameters[span.cell] for span in block.spans]
        ratio = np.repeat([cell["n"] / 1e3 / cell["a"] / cell["b"] for cell in cells], counts)
        draws = self._rng.random(len(ratio))
        loss = 1.0 * (draws < ndtr(-1.645 * ratio**0.5)) if self._binary else draws / ratio
        seconds = (1e-3 * (1 + draws / 10)).astype(np.float32)
        self.blocks += 1
        self.results += len(loss)
        kept = []
        if self._keeps:  # `Law` has its estimate for its loss, and no truth
            kept = [Kept(("float", "none"), np.arange(len(loss)), loss[:, None])]
        span_seconds = [count / 1e3 for count in counts]
        return Outcomes(block.spans, loss[:, None], seconds, [], span_seconds, kept=kept)


if __name__ == "__main__":
    began = time.perf_counter()
    sweep = loading.load(sys.argv[1], sys.argv[2:])
    executor = SimulatedWorkers(binary="binary" in sweep.store, keeps=sweep.study.most_kept)
    driver.execute(sweep, Flags(), connect=lambda _: nullcontext(executor))
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([executor.blocks, executor.results, seconds, peak * 1024]))
