"""Designs, which decide the trials to ask for next: a fixed grid, or searches for N*."""

from ratesweep.analysis.targets import Target
from ratesweep.sweeps.designs.design import Design, MemoryLimit
from ratesweep.sweeps.designs.fixed import FixedGrid
from ratesweep.sweeps.spec.sweep import Sweep

_NO_LIMIT = MemoryLimit()


def design_of(sweep: Sweep, memory: MemoryLimit = _NO_LIMIT, retry_failed: bool = False) -> Design:
    """Return a sweep's design, or raise `InputError` if one of its cells cannot run."""
    if isinstance(sweep.goal, Target):
        from ratesweep.sweeps.designs.searches import Searches  # a grid has no need of its SciPy

        return Searches(sweep, sweep.goal, memory, retrace_finished=retry_failed)
    return FixedGrid(sweep, sweep.goal, memory)
