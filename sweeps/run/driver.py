"""Carry a sweep out: plan against the store, keep the workers fed, and write what arrives."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ratesweep.analysis.schema import spell
from ratesweep.sweeps.designs import rounds, search
from ratesweep.sweeps.executors import allocation
from ratesweep.sweeps.run.progress import Progress, say
from ratesweep.sweeps.run.schedule import ATTEMPTS, Block, Loss, Schedule
from ratesweep.sweeps.run.signals import deferred_signals
from ratesweep.sweeps.run.spotcheck.check import SpotCheck
from ratesweep.sweeps.run.spotcheck.refusals import Refusal
from ratesweep.sweeps.spec.loading import Sweep
from ratesweep.sweeps.store import plan, provenance, shapes
from ratesweep.sweeps.store.folder import folder_at
from ratesweep.sweeps.store.placement import Placement
from ratesweep.sweeps.store.writer import Writer, writing
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.observation import Probe
from ratesweep.tasks.outcomes import Failure, Outcomes, Span

if TYPE_CHECKING:
    from ratesweep.sweeps.executors.cluster import Pool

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
        run.begin(writer)
        if isinstance(work, plan.Request):
            return run.fulfil(work)
        say(f"{sweep.store}: searching for the n at which {work.metric} falls to {work.level:g}")
        with sweep.opened():
            rounds.pursue(sweep, work, searches, writer, run.fulfil, retry_failed)
        run.redefine()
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
        self._check: SpotCheck | None = None
        self._holding = False
        """Whether the store has earlier trials, and so gets nothing until the check has passed."""

    def begin(self, writer: Writer) -> None:
        self._writer = writer
        if not (writer.stale and writer.has_trials()):  # or else once the spot check has passed
            self.redefine()

    def redefine(self) -> None:
        """Drop what is stale, and record any new definitions. A second call does nothing."""
        for label, count in self._writer.drop_stale().items():
            say(f"Dropped the {count:,} stored results of {label}.")
        if self._writer.redefined:
            self._enter()

    def fulfil(
        self,
        request: plan.Request,
        stage: str = "",
        save_searches: Callable[[], None] | None = None,
    ) -> int:
        """Run what the store lacks of a request, and return how many of its results have failed.

        A search's round has a `stage`, and `save_searches` is called once the store may change.
        """
        sweep, writer, progress = self._sweep, self._writer, self._progress
        self._request, self._save_searches = request, save_searches
        self._holding = self._check is None and writer.has_trials()
        if self._holding:
            placement = Placement(writer.cube, request)
            placement.rows[np.isin(request.labels, writer.stale)] = -1
        else:
            self._record_request()
            placement = writer.placement
        todo = plan.subtract(placement.stored(), self._flags["retry_failed"])
        if not stage:
            stored = todo.done + todo.failed
            say(f"{sweep.store}: {stored:,} results stored, {todo.missing:,} to run")
        if todo.spans:
            progress.total, progress.stage = progress.total + todo.missing, stage
            self._compute(todo, may_give_up=not (stage or todo.done))
        elif self._holding:
            self.redefine()
            writer.request(request, searching=bool(stage))
        if self._received:
            raise KeyboardInterrupt
        return todo.failed + progress.failed

    def _record_request(self) -> None:
        self._writer.request(self._request, searching=self._save_searches is not None)
        if self._save_searches:
            self._save_searches()

    def _compute(self, todo: plan.Plan, may_give_up: bool) -> None:
        sweep, writer = self._sweep, self._writer
        schedule = Schedule(todo.spans, sweep.cluster.block_seconds, sweep.cluster.block_trials)
        if self._check is None:
            keep = self._flags["keep"]
            self._check = SpotCheck(sweep, writer, self._request, todo, schedule, keep)
            if not self._holding:
                self._begin_adding()
        try:
            cluster = self.connect()
            if not self._progress.started:
                self._stack.enter_context(self._progress)
            self._pump(schedule, cluster, self._check, may_give_up)
        except Refusal:
            self._discard()
            if not self._holding:  # all that the store has is from this run
                for label in sweep.labels:
                    writer.forget(label)
            raise
        except BaseException:
            self._end_computing()
            raise
        self._end_computing()

    def _end_computing(self) -> None:
        if self._holding:  # the run was stopped before the spot check ended
            self._discard()
            self.redefine()  # since the command that resumes has no --redo
        self._writer.flush()

    def _discard(self) -> None:
        self._writer.discard()
        self._progress.finished = self._progress.failed = 0

    def _admit(self, check: SpotCheck) -> None:
        """Let any held request and results into the store, as the spot check has passed."""
        if self._holding:
            self.redefine()
            self._record_request()
            self._holding = False
            self._begin_adding()
        if self._record and check.facts.keys() - self._record.keys():
            self._record |= check.facts
            provenance.record(self._writer.cube, self._record)

    def _begin_adding(self) -> None:
        self._enter()
        if not self._sweep.repeatable:
            self._writer.mark_unrepeatable(self._sweep.labels)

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
            from ratesweep.sweeps.executors.cluster import connect

            self._received = self._outer.enter_context(deferred_signals())
            self._cluster = self._outer.enter_context(connect(self._sweep))
        return self._cluster

    def _pump(
        self, schedule: Schedule, cluster: "Pool", check: SpotCheck, may_give_up: bool
    ) -> None:
        writer, progress = self._writer, self._progress
        stop_at, next_tick, seconds_left = math.inf, 0.0, math.inf
        while (now := time.monotonic()) < stop_at:
            if check.is_over:
                self._admit(check)
            if self._received:
                stop_at = min(stop_at, now + _GRACE)
                # At once: a signal to the whole job ends Ray too, and Ray may end us.
                if not self._holding:
                    writer.flush()
            else:
                self._feed(schedule, cluster, check, seconds_left)
            if not cluster.running:
                return
            if not self._holding:
                writer.flush_if_due()
            for job, result in cluster.collect(_TICK):
                if outcomes := self._outcomes(job, result, schedule, check):
                    writer.add(outcomes)
                    progress.finished += len(outcomes.metrics)
                    progress.failed += int(np.isnan(outcomes.metrics[:, 0]).sum())
                    self._cpu_seconds += float(np.nansum(outcomes.span_seconds))
            if may_give_up and not self._holding and _is_hopeless(progress, schedule):
                self._give_up()
                return
            if now >= next_tick:
                next_tick, seconds_left = now + _TICK, schedule.seconds_left() / cluster.workers
                progress.show(seconds_left)

    def _feed(
        self, schedule: Schedule, cluster: "Pool", check: SpotCheck, seconds_left: float
    ) -> None:
        while cluster.has_room and (probe := check.take(cluster.workers)):
            cluster.submit_probe(probe)
        if self._holding and self._writer.is_full:
            return
        while cluster.has_room and (block := schedule.take(seconds_left / 4)):
            cluster.submit(block, self._request)

    def _outcomes(
        self, job: Block | Probe, result: Any, schedule: Schedule, check: SpotCheck
    ) -> Outcomes | None:
        """Account for a block or probe that has ended, and return what it gives the store."""
        # After a signal, that may be to blame for a loss or a failure: those run again on resuming.
        if isinstance(result, Loss) and self._received:
            return None
        if isinstance(job, Probe):
            outcomes = check.finish(job, result)
        elif isinstance(result, Loss):
            culprit = schedule.lose(job, result.of_node)
            outcomes = self._death(culprit, result.reason) if culprit else None
        else:
            schedule.finish(job, result.spans, result.span_seconds)
            outcomes = result
        return None if self._received and outcomes and outcomes.failures else outcomes

    def _give_up(self) -> None:
        self._writer.flush()
        first = next(f for f in self._writer.failures() if f["estimator"] in self._request.labels)
        say(
            f"Stopped early, as every trial so far has failed. The first error, in "
            f"{first['estimator']} at {spell(first['cell'])}:\n"
            f"{first['traceback'] or first['error']}"
        )

    def _death(self, span: Span, reason: str) -> Outcomes:
        request = self._request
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
