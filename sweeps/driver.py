"""Carry a sweep out: plan against the store, keep the workers fed, and write what arrives."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from ratesweep.analysis.cells import spell
from ratesweep.sweeps import plan
from ratesweep.sweeps.progress import Progress, say
from ratesweep.sweeps.schedule import ATTEMPTS, Schedule
from ratesweep.sweeps.spec import Sweep
from ratesweep.sweeps.store.writer import Writer, writing
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.trials import Failure, Outcomes, Span

if TYPE_CHECKING:
    from ratesweep.sweeps.cluster import Cluster

_TICK = 0.25  # seconds between looks at the clock
_GRACE = 1.5  # seconds for running blocks to come in after a signal


class Interrupted(KeyboardInterrupt):
    """A signal ended the run. What had finished is stored."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


def execute(sweep: Sweep, *, redo: Sequence[str] = (), keep: bool = False) -> int:
    """Compute what is missing. Returns how many of the results asked for have failed."""
    _check_memory(sweep)
    with writing(sweep, redo=redo, keep=keep) as writer:
        if lost := writer.repair():
            say(f"Damage in {', '.join(lost[:5])}{' …' * (len(lost) > 5)}: those trials run again.")
        todo = plan.subtract(writer.stored())
        say(f"{sweep.store}: {todo.done + todo.failed:,} results stored, {todo.missing:,} to run")
        if not todo.spans:
            return todo.failed
        from ratesweep.sweeps.cluster import connect  # only now: importing Ray takes half a second

        schedule = Schedule(todo.spans, sweep.cluster.block_seconds, sweep.cluster.block_trials)
        with _signals() as received, connect(sweep) as cluster, Progress(todo.missing) as progress:
            try:
                _pump(sweep, schedule, cluster, writer, progress, received)
            finally:
                writer.flush()
        return todo.failed + progress.failed


def _pump(
    sweep: Sweep,
    schedule: Schedule,
    cluster: "Cluster",
    writer: Writer,
    progress: Progress,
    received: list[int],
) -> None:
    stop_at, next_tick, seconds_left = math.inf, 0.0, math.inf
    while (now := time.monotonic()) < stop_at:
        if received:
            stop_at = min(stop_at, now + _GRACE)
        while not received and cluster.has_room and (block := schedule.take(seconds_left / 4)):
            cluster.submit(block)
        if not cluster.running:
            return
        writer.flush_if_due()
        for block, result in cluster.collect(_TICK):
            if isinstance(result, Outcomes):
                schedule.finish(block, result.spans, result.span_seconds)
            elif not received and (culprit := schedule.lose(block)):
                result = _death(sweep, culprit, result)
            else:
                continue
            writer.add(result)
            progress.finished += len(result.metrics)
            progress.failed += int(np.isnan(result.metrics[:, 0]).sum())
        if now >= next_tick:
            next_tick, seconds_left = now + _TICK, schedule.seconds_left() / cluster.workers
            progress.show(seconds_left)


def _death(sweep: Sweep, span: Span, reason: str) -> Outcomes:
    failure = Failure(
        estimator=sweep.labels[span.estimators[0]],
        error=f"{reason} This trial was tried {ATTEMPTS} times.",
        traceback="",
        cell=sweep.grid.cell(span.cell),
        trial=span.trials[0],
    )
    metrics = np.full((1, len(sweep.identity.metrics)), np.nan)
    return Outcomes([span], metrics, np.full(1, np.nan, np.float32), [failure], [math.nan])


def _check_memory(sweep: Sweep) -> None:
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if (need := sweep.memory.max()) > machine:
        cell = sweep.grid.cell(int(sweep.memory.argmax()))
        raise InputError(
            f"One trial at {spell(cell)} needs about {need / 1e9:,.1f} GB of memory, and this "
            f"machine has {machine / 1e9:,.1f} GB."
        )


@contextmanager
def _signals() -> Iterator[list[int]]:
    """Put SIGINT and SIGTERM off to the end, so that neither lands inside Ray or a write."""
    received: list[int] = []
    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in ((signal.SIGINT, signal.SIGTERM) if on_main_thread else ())
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:  # also in place of an error: a signal to the whole group ends Ray as well
            raise Interrupted(received[0])
