"""Score a new or redone metric from the kept estimates, before the loop runs what is left.

A quick `score` runs in this process, where it is done before workers would have started. A slow
one, or any under a timeout, goes to the executor.
"""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from ratesweep.analysis.schema import FORM
from ratesweep.sweeps.executors.protocol import Executor
from ratesweep.sweeps.run import signals
from ratesweep.sweeps.run.progress import say
from ratesweep.sweeps.run.record import RunRecord
from ratesweep.sweeps.spec.entanglement import entanglement
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.store import outputs, scoring
from ratesweep.sweeps.store.cube import Entries
from ratesweep.sweeps.store.geometry import grouped
from ratesweep.sweeps.store.request import Indices
from ratesweep.sweeps.store.writer import Store
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rescoring import KeptTrials, Rescored, Rescoring, rescore

# These are arbitrary. The `new_metric` benchmark shows their effect.
_FIRST_ROUND, _GROWTH = 16, 64  # results in the first round, and the most that a round may grow
_ROUND_SECONDS = 3.0  # after which scores are written, so a kill loses no more
_WORKERS_FROM = 30.0  # seconds of scoring still to do, which repay the start of workers
_QUICK_SECONDS = 2e-5  # for a result: below it, this process could not feed workers any faster
_PARTS = 4  # of a round, for each worker
_SAY_EVERY = 10.0  # seconds


class Rescorer:
    """One run's scoring from kept estimates, in rounds that each end with a write."""

    def __init__(
        self,
        sweep: Sweep,
        store: Store,
        record: RunRecord,
        connect: Callable[[], Executor],
        is_interrupted: Callable[[], bool],
    ) -> None:
        self._sweep, self._store, self._record = sweep, store, record
        self._connect, self._is_interrupted = connect, is_interrupted
        self._forms = outputs.faithful_forms(store.cube)
        self._outdated = list(store.outdated_metrics)  # as they are when the store is read
        self._left = int(store.cube.per_cell("completed").sum())
        self._executor: Executor | None = None
        self._round_size = _FIRST_ROUND
        self._warning: str | None = None
        self._scored = 0
        self._metrics: set[str] = set()
        """The metrics that have been written."""

    def run(self) -> None:
        """Score every done trial that lacks a metric and can be scored from what it has kept."""
        if not self._forms:
            return
        with self._sweep.opened() as study:
            if reason := entanglement(study):
                say(f"The kept estimates cannot stand in for trials, as {reason}.")
                return
        say_at = time.monotonic() + _SAY_EVERY
        for stored in self._rounds():
            if self._is_interrupted() or not self._add(stored, self._scores(stored)):
                return
            if time.monotonic() > say_at:
                say(f"{self._scored:,} results scored from their kept estimates so far")
                say_at = time.monotonic() + _SAY_EVERY
        if self._scored:
            metrics = ", ".join(sorted(self._metrics))
            say(f"Scored {metrics} in {self._scored:,} results, from their kept estimates.")
        if self._warning:
            say(f"score() raised a warning, which is not stored. {self._warning}")

    def _rounds(self) -> Iterator[Entries]:
        for stored in scoring.rescorable(self._store.cube, self._store.stale, self._outdated):
            start = 0
            while start < len(stored.rows):
                stop = start + self._round_size
                yield stored.only(slice(start, stop))
                start = stop

    def _add(self, stored: Entries, scores: Floats) -> bool:
        """Write the scores, and return True. If an old metric differs, no score can be trusted."""
        store = self._store
        is_scored = ~np.isinf(scores).any(axis=1) if np.isinf(scores).any() else slice(None)
        stored, scores = stored.only(is_scored), scores[is_scored]
        if not len(scores):
            return True
        again = scoring.as_columns(self._sweep.identity, scores)
        if differing := scoring.disagreement(store.cube, stored, again, self._outdated):
            say(
                f"{differing.example}, from its kept estimate. So the trials run again, to show "
                "whether score() has changed."
            )
            store.distrust(self._metrics)
            return False
        self._record.begin()
        with signals.saving:
            store.take_on_metrics()
            self._metrics |= scoring.add(store.cube, stored, again, self._outdated)
        signals.note_dropped(store)
        self._scored += len(scores)
        return True

    def _scores(self, stored: Entries) -> Floats:
        """Return the metrics of a round's results, and size the next round by their time."""
        if self._sweep.timeout:
            self._executor = self._connect()
        count = len(stored.rows)
        workers = self._executor.workers if self._executor else 1
        part_size = math.ceil(count / (workers * _PARTS)) if self._executor else count
        scores = np.full((count, len(self._sweep.identity.columns())), np.inf)
        seconds = 0.0
        parts = [self._work(stored, start, part_size) for start in range(0, count, part_size)]
        for members, rescored in self._answers(parts):
            scores[members] = rescored.metrics
            seconds += rescored.seconds
            self._warning = self._warning or rescored.warning

        each = max(seconds / count, 1e-9)
        is_settled = count > _FIRST_ROUND or seconds > _ROUND_SECONDS  # a first call may compile
        self._left -= count
        if is_settled and each > _QUICK_SECONDS and each * self._left > _WORKERS_FROM:
            self._executor = self._connect()
        fitting = math.ceil(_ROUND_SECONDS / each) * workers
        self._round_size = min(fitting, _GROWTH * self._round_size)
        return scores

    def _work(self, stored: Entries, start: int, count: int) -> tuple[Indices, Rescoring]:
        """Return the work of scoring some results, and their indices in the order of its answer."""
        cube = self._store.cube
        part = stored.only(slice(start, start + count))
        groups, order = [], []
        for code, of_form in grouped(part.values[FORM]):
            form, columns = self._forms[code]
            for row, of_row in grouped(part.rows[of_form]):
                members = of_form[of_row]
                cell = cube.cell(row)
                del cell["estimator"]
                numbers = np.array([part.values[column][members] for column in columns])
                groups.append(KeptTrials(cell, form, numbers.reshape(len(columns), len(members))))
                order.append(members)
        return start + np.concatenate(order), Rescoring(groups)

    def _answers(
        self, parts: list[tuple[Indices, Rescoring]]
    ) -> Iterator[tuple[Indices, Rescored]]:
        """Yield each part's answer. The trials of one whose worker dies are left to the loop."""
        if not self._executor:
            with self._sweep.opened() as study, threadpool_limits(1):
                answers = [(members, rescore(study, work)) for members, work in parts]
            yield from answers
            return
        members_of = {id(work): members for members, work in parts}
        waiting = [work for _, work in parts]
        while (waiting or self._executor.running) and not self._is_interrupted():
            while waiting and self._executor.has_room:
                self._executor.submit(waiting.pop())
            for work, answer in self._executor.collect(timeout=0.25):
                if isinstance(answer, Rescored):
                    yield members_of[id(work)], answer
