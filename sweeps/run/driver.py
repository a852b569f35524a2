"""Carry a sweep out: make its design, open its store, and run the loop between them."""

import math
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property

from ratesweep.analysis.targets import Target
from ratesweep.sweeps.designs import design_of
from ratesweep.sweeps.designs.design import MemoryLimit
from ratesweep.sweeps.executors import allocation, local
from ratesweep.sweeps.executors.protocol import Connect, Executor
from ratesweep.sweeps.run.loop import Loop
from ratesweep.sweeps.run.progress import say
from ratesweep.sweeps.run.record import Flags, RunRecord
from ratesweep.sweeps.run.rescoring import Rescorer
from ratesweep.sweeps.run.signals import Interrupted, deferred_signals
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.store.folder import folder_at
from ratesweep.sweeps.store.writer import Store, writing
from ratesweep.tasks.errors import unknown

_DAMAGE_SHOWN = 5  # chunks


def _connect_to_ray(sweep: Sweep) -> AbstractContextManager[Executor]:
    from ratesweep.sweeps.executors import cluster  # importing Ray takes half a second

    return cluster.connect(sweep)


def execute(
    sweep: Sweep,
    flags: Flags,
    connect: Connect = _connect_to_ray,
    connect_locally: Connect = local.connect,
) -> int:
    """Compute what the sweep's store lacks, and return how many results asked for have failed."""
    for label in flags.redo:
        if label not in (known := [*sweep.labels, *sweep.identity.metrics]):
            raise unknown("estimator or metric to redo:", label, known)
    if advice := sweep.grid.advice():
        say(advice)
    folder = folder_at(sweep.store)
    with _Connection(sweep, connect, connect_locally) as connection:
        # A cluster is asked first, so that a wrong address or too small a node leaves no store.
        design = design_of(sweep, connection.memory_limit(), flags.retry_failed)
        # The store is closed before the executor, whose end may be slow.
        with writing(folder, sweep.identity, design.extent, flags.redo, flags.keep) as store:
            _report_damage(store)
            record = RunRecord(store, sweep, flags)
            loop = Loop(sweep, flags, design, store, record)
            try:
                if store.may_lack_metrics:
                    connection.rescore(Rescorer(sweep, store, record))
                design.resume(store)
                if isinstance(sweep.goal, Target):
                    _search(sweep, sweep.goal, loop, connection)
                else:
                    _fill_grid(sweep, loop, connection)
                _report_differing(store)
                return design.count_failed(store)
            finally:
                loop.close()


def _fill_grid(sweep: Sweep, loop: Loop, connection: _Connection) -> None:
    loop.flush_and_ask()
    stored = loop.done_before + loop.failed_before
    say(f"{sweep.store}: {stored:,} results stored, {loop.progress.total:,} to run")
    connection.compute(loop, may_give_up=not loop.done_before)


def _search(sweep: Sweep, target: Target, loop: Loop, connection: _Connection) -> None:
    goal = f"{target.metric} falls to {target.level:g}"
    say(f"{sweep.store}: searching for the {sweep.identity.size} at which {goal}")
    loop.flush_and_ask()
    connection.compute(loop, may_give_up=False)  # trials that fail at a small n may work higher up


def _report_damage(store: Store) -> None:
    chunks = list(dict.fromkeys(store.cube.damage))
    if chunks:
        more = " …" if len(chunks) > _DAMAGE_SHOWN else ""
        say(f"Damage in {', '.join(chunks[:_DAMAGE_SHOWN])}{more}: those trials run again.")


def _report_differing(store: Store) -> None:
    if store.differing:
        say(
            f"{store.differing:,} results came out differently, or failed, when they ran again for "
            "another metric. Their stored metrics stand, and only the new one is from the second "
            "run. If an old metric was edited, pass --redo for it."
        )


class _Connection(ExitStack):
    """An executor that starts only when it is needed, so a run with nothing to do starts nothing.

    From then on signals are only noted, for the loop to act on. They are raised on exit.
    """

    def __init__(self, sweep: Sweep, connect: Connect, connect_locally: Connect) -> None:
        super().__init__()
        self._sweep, self._connect, self._connect_locally = sweep, connect, connect_locally
        self._signals: list[int] = []

    @cached_property
    def _executor(self) -> Executor:
        self._signals = self.enter_context(deferred_signals())
        return self.enter_context(self._connect(self._sweep))

    def memory_limit(self) -> MemoryLimit:
        if self._sweep.cluster.address:
            return MemoryLimit(self._executor.largest_node or math.inf, is_of_cluster=True)
        return MemoryLimit(allocation.memory())

    def rescore(self, rescorer: Rescorer) -> None:
        """Run a rescorer on the cluster, if there is one, and otherwise without waiting for Ray."""
        if not rescorer.can_run():
            return
        if self._sweep.cluster.address:
            rescorer.run(self._executor, self._signals)
            if self._signals:
                raise Interrupted(self._signals[0])
        else:
            with self._connect_locally(self._sweep) as executor:
                rescorer.run(executor, received_signals=[])  # here a signal raises at once

    def compute(self, loop: Loop, may_give_up: bool) -> None:
        if loop.has_work:
            executor = self._executor
            loop.compute(executor, self._signals, may_give_up)
