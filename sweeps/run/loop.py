"""The one loop that carries every run, whatever its design and its executor.

design → minus what the store has → schedule → executor → intake → store → design
"""

import math
import time

import numpy as np

from ratesweep.analysis.schema import spell
from ratesweep.sweeps.designs.design import Design
from ratesweep.sweeps.executors.protocol import Answer, Block, Executor, Loss, Work
from ratesweep.sweeps.run.intake import Intake
from ratesweep.sweeps.run.progress import Progress, say
from ratesweep.sweeps.run.record import Flags, RunRecord
from ratesweep.sweeps.run.schedule import ATTEMPTS, Schedule
from ratesweep.sweeps.run.spotcheck.check import SpotCheck
from ratesweep.sweeps.run.spotcheck.refusals import Refusal
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.store import examples
from ratesweep.sweeps.store.writer import Store
from ratesweep.tasks.observation import Observed, Probe
from ratesweep.tasks.outcomes import Failure, Outcomes, Span

_TICK = 0.25  # seconds that the loop waits for an answer before it looks at the clock and signals
_GRACE = 1.25  # seconds for running blocks to come in after a signal; a block takes 1 by default

# A grid in which nothing has worked is given up after this many tries. The numbers are arbitrary.
_HOPELESS_FAILURES, _HOPELESS_CELLS = 100, 1000
_HOPELESS_SLOW_FAILURES, _HOPELESS_SECONDS = 5, 15


class Loop:
    """One run's work. Call `flush_and_ask`; then `compute` if there is any to do; then `close`."""

    def __init__(
        self, sweep: Sweep, flags: Flags, design: Design, store: Store, record: RunRecord
    ) -> None:
        self._sweep, self._flags, self._design, self._store = sweep, flags, design, store
        self._record = record
        self._intake = Intake(store, design, sweep, flags, record)
        options = sweep.cluster
        self._schedule = Schedule(design.space, options.block_seconds, options.block_trials)
        self._check: SpotCheck | None = None
        """The spot check, from when there is first something to run until it has passed."""
        self._cpu_seconds = 0.0
        self.progress = Progress()
        self.has_work = False
        """Whether any request has lacked trials."""
        self.done_before = self.failed_before = 0
        """The results that were asked for and already in the store."""

    def flush_and_ask(self) -> None:
        """Write the outcomes so far, and schedule what the store lacks of any new requests.

        The two go together, since a design reads from the store every trial that has ended.
        """
        self._intake.flush()
        while request := self._design.next_request(self._store, self._schedule.is_pending):
            self._intake.add_request(request)
            missing = self._store.missing(request, self._flags.retry_failed)
            self.done_before += missing.done
            self.failed_before += missing.failed
            self._schedule.add(request, missing.spans)
            if missing.spans and not self.has_work:
                self.has_work = True
                self._check = SpotCheck(
                    self._sweep, self._store, request, missing, self._schedule, self._flags.keep
                )
                if not self._intake.is_holding:
                    self._intake.begin_adding()
            self.progress.total += missing.count
        self._intake.save_design()  # some searches may have stopped
        self.progress.stage = self._design.stage()
        if not self.has_work:  # no trial will be added, so nothing needs checking
            self._intake.release()
            self._intake.take_on_metrics()

    def compute(self, executor: Executor, signals: list[int], may_give_up: bool) -> None:
        """Go round until the design asks for no more, or a signal appears in `signals`."""
        with self.progress:
            try:
                self._go_round(executor, signals, may_give_up)
                if signals:
                    self._wind_down(executor)
            except Refusal:
                self._intake.take_back()
                self.progress.reset()
                raise
            except BaseException:
                self._end_intake()
                raise
            self._end_intake()

    def close(self) -> None:
        """Complete the run's entry in the store."""
        self._record.end(self.progress.finished, self._cpu_seconds)

    def _go_round(self, executor: Executor, signals: list[int], may_give_up: bool) -> None:
        while not signals:
            self._submit(executor)
            if not executor.running:
                return
            for work, answer in executor.collect(_TICK):
                self._receive(work, answer, is_interrupted=bool(signals))
            if signals or self._intake.is_holding:
                continue
            if self._should_flush():
                self.flush_and_ask()
            if may_give_up and self._is_hopeless():
                self._give_up()
                return

    def _submit(self, executor: Executor) -> None:
        """Fill the executor: with the spot check's probes first, and then with blocks."""
        while executor.has_room and (work := self._next_work(executor.workers)):
            executor.submit(work)
        self.progress.show(self._schedule.seconds_left() / executor.workers)

    def _next_work(self, workers: int) -> Work | None:
        if self._check and (probe := self._check.take(workers)):
            return probe
        if self._intake.is_holding and self._intake.is_full:
            return None
        return self._schedule.take(workers)

    def _should_flush(self) -> bool:
        """Return whether a flush is due, or workers would stand idle for want of a request.

        A design learns of its trials from the store. So when no block is left to hand out, any
        search whose own trials are in gets its turn at once, whatever else is still running.
        """
        if self._intake.is_due:
            return True
        return not self._schedule.has_waiting() and self._design.is_ready(self._schedule.is_pending)

    def _receive(self, work: Work, answer: Answer, is_interrupted: bool) -> None:
        """Account for work that has ended, and pass its outcomes to the intake.

        A loss or a failure after a signal may be its doing. Those trials run again on resuming.
        """
        if is_interrupted and isinstance(answer, Loss):
            return
        if isinstance(work, Probe):
            outcomes = self._finish_probe(work, answer)
        else:
            assert isinstance(work, Block)
            outcomes = self._finish_block(work, answer)
        if not outcomes or (is_interrupted and outcomes.failures):
            return
        self._intake.add_outcomes(outcomes)
        self.progress.finished += len(outcomes.metrics)
        self.progress.failed += int(outcomes.is_failed.sum())
        self._cpu_seconds += float(np.nansum(outcomes.span_seconds))

    def _finish_probe(self, probe: Probe, answer: Answer) -> Outcomes | None:
        assert self._check
        assert isinstance(answer, Observed | Loss)
        outcomes = self._check.finish(probe, answer)  # with the last probe, this may raise Refusal
        if self._check.is_over:
            if self._intake.is_holding:
                self._intake.release()
                self._intake.begin_adding()
            self._record.add(self._check.facts)
            self._check = None
        return outcomes

    def _finish_block(self, block: Block, answer: Answer) -> Outcomes | None:
        if isinstance(answer, Loss):
            culprit = self._schedule.lose(block, answer)
            return self._failure_of(culprit, answer) if culprit else None
        assert isinstance(answer, Outcomes)
        self._schedule.finish(block, answer.spans, answer.span_seconds)
        return answer

    def _failure_of(self, culprit: Span, loss: Loss) -> Outcomes:
        """Return the outcome of one result that has killed its worker at every attempt."""
        space, reason = self._design.space, loss.reason
        if self._sweep.timeout:
            reason += f" It may have been ended for outlasting timeout={self._sweep.timeout:g}."
        failure = Failure(
            estimator=space.labels[culprit.estimators[0]],
            error=f"{reason} This trial was tried {ATTEMPTS} times.",
            traceback="",
            cell=space.cell(culprit.cell),
            trial=culprit.trials[0],
        )
        metrics = np.full((1, len(self._sweep.identity.columns())), np.nan)
        return Outcomes([culprit], metrics, np.full(1, np.nan, np.float32), [failure], [math.nan])

    def _wind_down(self, executor: Executor) -> None:
        """After a signal, submit nothing more, and store what comes in for a moment longer."""
        deadline = time.monotonic() + _GRACE
        while executor.running and time.monotonic() < deadline:
            # At once: a signal to the whole job ends Ray too, and Ray may end this process.
            self._intake.flush()
            for work, answer in executor.collect(_TICK):
                self._receive(work, answer, is_interrupted=True)

    def _end_intake(self) -> None:
        """Write what is left. Outcomes that are still held were never checked, and are dropped."""
        if self._intake.is_holding:
            self.progress.reset()
        self._intake.flush()

    def _is_hopeless(self) -> bool:
        """Return whether nothing has worked, after enough tries in enough cells."""
        progress = self.progress
        if progress.failed < progress.finished or progress.finished == progress.total:
            return False
        is_slow = progress.seconds > _HOPELESS_SECONDS
        enough = _HOPELESS_SLOW_FAILURES if is_slow else _HOPELESS_FAILURES
        return progress.failed >= enough and self._schedule.has_tried(_HOPELESS_CELLS)

    def _give_up(self) -> None:
        self._intake.flush()
        failures = examples.failures(self._store.cube)
        first = next(each for each in failures if each["estimator"] in self._sweep.labels)
        say(
            f"Stopped early, as every trial so far has failed. The first error, in "
            f"{first['estimator']} at {spell(first['cell'])}:\n"
            f"{first['traceback'] or first['error']}"
        )
