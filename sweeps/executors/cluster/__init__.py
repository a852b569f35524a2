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
    """Yield an executor on the Ray that this process is on, or the sweep's, or an embedded one."""
    with ExitStack() as stack:
        address = sweep.cluster.address
        if ray.is_initialized():
            is_one_node = len(ray.nodes()) == 1  # type: ignore[no-untyped-call]
            pool = Pool(sweep, is_local=is_one_node and not address)
            stack.callback(pool.cancel)  # a Ray of our own ends them as it shuts down
        else:
            stack.enter_context(joined(address) if address else embedded(sweep.cluster.workers))
            pool = Pool(sweep, is_local=not address)
        stack.callback(pool.close)
        yield pool
