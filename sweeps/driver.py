"""Carry a sweep out: plan against the store, keep the workers fed, and write what arrives."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ratesweep.analysis.layout import spell
from ratesweep.sweeps import allocation, plan, provenance, rounds, search
from ratesweep.sweeps.progress import Progress, say
from ratesweep.sweeps.schedule import ATTEMPTS, Loss, Schedule
from ratesweep.sweeps.signals import deferred_signals
from ratesweep.sweeps.spec import Sweep
from ratesweep.sweeps.store import shapes
from ratesweep.sweeps.store.folder import folder_at
from ratesweep.sweeps.store.writer import Writer, writing
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.trials import Failure, Outcomes, Span

if TYPE_CHECKING:
    from ratesweep.sweeps.cluster import Pool

_TICK = 0.25  # seconds between looks at the clock
_GRACE = 1.25  # seconds for running blocks to come in after a signal


def execute(
    sweep: Sweep, *, redo: Sequence[str] = (), keep: bool = False, retry_failed: bool = False
) -> int:
    """Compute what is missing. Returns how many of the results asked for have failed."""
    for label in redo:
        if label not in sweep.labels:
            raise unknown("estimator to redo:", label, sweep.labels)
    axes: dict[str, Sequence[Any]] = {"estimator": sweep.labels, **sweep.grid.axes}
    if isinstance(work := sweep.work, plan.Request):
        trials = int(work.trials.max())
    else:
        axes["n"], trials = search.LADDER[: shapes.SEARCH_RUNGS], shapes.SEARCH_TRIALS
    flags = {"redo": list(redo), "keep": keep, "retry_failed": retry_failed}
    # The store is closed before Ray, whose end may be slow.
    with ExitStack() as outer, ExitStack() as stack:
        run, folder = _Run(sweep, outer, stack, flags), folder_at(sweep.store)
        # A cluster is asked first, so that a wrong address or too small a node leaves no store.
        memory = (
            run.connect().largest_node or math.inf if sweep.cluster.address else allocation.memory()
        )
        if isinstance(work, plan.Request):
            _check_memory(work, memory, bool(sweep.cluster.address))
        else:
            with sweep.opened() as study:
                searches = rounds.begun(sweep, work, study, memory)
        writer = stack.enter_context(writing(folder, sweep.identity, axes, trials, redo, keep))
        if lost := list(dict.fromkeys(writer.cube.damage)):
            say(f"Damage in {', '.join(lost[:5])}{' …' * (len(lost) > 5)}: those trials run again.")
        for label, count in writer.dropped.items():
            say(f"Dropped the {count:,} stored results of {label}.")
        run.begin(writer)
        if isinstance(work, plan.Request):
            writer.request(work)
            return run.fulfil(work)
        say(f"{sweep.store}: searching for the n at which {work.metric} falls to {work.level:g}")
        with sweep.opened():
            rounds.pursue(sweep, work, searches, writer, run.fulfil, retry_failed)
        return writer.failed(sweep.labels)


class _Run:
    """Starts Ray, and enters the store's provenance, only once there is something to run."""

    def __init__(
        self, sweep: Sweep, outer: ExitStack, stack: ExitStack, flags: dict[str, Any]
    ) -> None:
        self._sweep, self._outer, self._stack, self._flags = sweep, outer, stack, flags
        self._cluster: Pool | None = None
        self._received: list[int] = []
        self._progress = Progress()
        self._cpu_seconds = 0.0
        self._record: provenance.Run | None = None

    def begin(self, writer: Writer) -> None:
        self._writer = writer
        if writer.redefined:
            self._enter()

    def fulfil(self, request: plan.Request, stage: str = "") -> int:
        """Returns how many of the request's results have failed."""
        sweep, writer, progress = self._sweep, self._writer, self._progress
        todo = plan.subtract(writer.placement.stored(), self._flags["retry_failed"])
        if not stage:
            stored = todo.done + todo.failed
            say(f"{sweep.store}: {stored:,} results stored, {todo.missing:,} to run")
        if todo.spans:
            progress.total, progress.stage = progress.total + todo.missing, stage
            schedule = Schedule(todo.spans, sweep.cluster.block_seconds, sweep.cluster.block_trials)
            self._enter()
            cluster = self.connect()
            if not progress.started:
                self._stack.enter_context(progress)
            try:
                self._pump(request, schedule, cluster, may_give_up=not (stage or todo.done))
            finally:
                writer.flush()
        if self._received:
            raise KeyboardInterrupt
        return todo.failed + progress.failed

    def _enter(self) -> None:
        if self._record is None:
            sweep = self._sweep
            self._record = provenance.of_sweep(
                sweep.config, sweep.searched, estimators=sweep.labels, **self._flags
            )
            provenance.record(self._writer.cube, self._record)
            self._stack.callback(self._leave, self._record)

    def _leave(self, record: provenance.Run) -> None:
        with suppress(OSError):  # it would hide the error that ended the run
            ending = {"ended": provenance.now(), "results": self._progress.finished}
            provenance.record(
                self._writer.cube, record | ending | {"cpu_seconds": self._cpu_seconds}
            )

    def connect(self) -> "Pool":
        if self._cluster is None:
            from ratesweep.sweeps.cluster import connect

            self._received = self._outer.enter_context(deferred_signals())
            self._cluster = self._outer.enter_context(connect(self._sweep))
        return self._cluster

    def _pump(
        self, request: plan.Request, schedule: Schedule, cluster: "Pool", may_give_up: bool
    ) -> None:
        writer, progress, received = self._writer, self._progress, self._received
        stop_at, next_tick, seconds_left = math.inf, 0.0, math.inf
        while (now := time.monotonic()) < stop_at:
            if received:  # at once: a signal to the whole job ends Ray too, and Ray may end us
                stop_at = min(stop_at, now + _GRACE)
                writer.flush()
            while not received and cluster.has_room and (block := schedule.take(seconds_left / 4)):
                cluster.submit(block, request)
            if not cluster.running:
                return
            writer.flush_if_due()
            for block, result in cluster.collect(_TICK):
                if received and (isinstance(result, Loss) or result.failures):
                    continue  # the signal may be to blame, so these run again on resuming
                if isinstance(result, Outcomes):
                    schedule.finish(block, result.spans, result.span_seconds)
                    self._cpu_seconds += sum(result.span_seconds)
                elif culprit := schedule.lose(block, result.of_node):
                    result = self._death(request, culprit, result.reason)
                else:
                    continue
                writer.add(result)
                progress.finished += len(result.metrics)
                progress.failed += int(np.isnan(result.metrics[:, 0]).sum())
            if may_give_up and _is_hopeless(progress, schedule):
                writer.flush()
                first = next(f for f in writer.failures() if f["estimator"] in request.labels)
                say(
                    f"Stopped early, as every trial so far has failed. The first error, in "
                    f"{first['estimator']} at {spell(first['cell'])}:\n"
                    f"{first['traceback'] or first['error']}"
                )
                return
            if now >= next_tick:
                next_tick, seconds_left = now + _TICK, schedule.seconds_left() / cluster.workers
                progress.show(seconds_left)

    def _death(self, request: plan.Request, span: Span, reason: str) -> Outcomes:
        if self._sweep.timeout:
            reason += f" It may have been ended for outlasting timeout={self._sweep.timeout:g}."
        failure = Failure(
            estimator=request.labels[span.estimators[0]],
            error=f"{reason} This trial was tried {ATTEMPTS} times.",
            traceback="",
            cell=request.grid.cell(span.cell),
            trial=span.trials[0],
        )
        metrics = np.full((1, len(self._sweep.identity.metrics)), np.nan)
        return Outcomes([span], metrics, np.full(1, np.nan, np.float32), [failure], [math.nan])


def _is_hopeless(progress: Progress, schedule: Schedule) -> bool:
    """Whether nothing has worked, after enough tries in enough cells. The numbers are arbitrary."""
    if not progress.failed == progress.finished < progress.total:
        return False
    enough = progress.failed >= 100 or (progress.failed >= 5 and progress.seconds > 15)
    return enough and schedule.has_tried(1000)


def _check_memory(request: plan.Request, available: float, remote: bool) -> None:
    if (need := request.memory.max()) > available:
        cell = request.grid.cell(int(request.memory.argmax()))
        raise InputError(
            f"One trial at {spell(cell)} needs about {need / 1e9:,.1f} GB of memory, and "
            f"{'the largest node' if remote else 'this machine'} has {available / 1e9:,.1f} GB."
            + " If larger nodes will come, declare them with cluster.node_memory."
            * remote
        )
