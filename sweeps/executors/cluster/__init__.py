"""Ray: embedded, on a cluster that is already up, or through its Jobs server.

The only package that knows Ray. Importing it takes half a second, so callers do that late.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import ray

from ratesweep.sweeps.executors.cluster.pool import Pool
from ratesweep.sweeps.executors.cluster.session import embedded, joined
from ratesweep.sweeps.spec.sweep import Sweep

__all__ = ["Pool", "connect", "embedded"]


@contextmanager
def connect(sweep: Sweep) -> Iterator[Pool]:
    """The Ray that this process is already on, or else the sweep's, or else an embedded one."""
    with ExitStack() as stack:
        address = sweep.cluster.address
        if ray.is_initialized():
            pool = Pool(sweep, local=not address and len(ray.nodes()) == 1)  # type: ignore[no-untyped-call]
            stack.callback(pool.cancel)  # a Ray of our own ends them as it shuts down
        else:
            stack.enter_context(joined(address) if address else embedded(sweep.cluster.workers))
            pool = Pool(sweep, local=not address)
        stack.callback(pool.close)
        yield pool
