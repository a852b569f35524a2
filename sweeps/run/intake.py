"""The way by which a run's new requests and its outcomes enter the store."""

import time

from ratesweep.sweeps.designs.design import Design
from ratesweep.sweeps.run import signals
from ratesweep.sweeps.run.progress import say
from ratesweep.sweeps.run.record import Flags, RunRecord
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.store.request import Request
from ratesweep.sweeps.store.writer import Store
from ratesweep.tasks.outcomes import Outcomes

# A kill loses what is in the buffer, and a flush rewrites whole chunks. The `stores` benchmark
# measures the balance.
_LEAST_WAIT, _MOST_WAIT = 2.0, 7.0  # seconds between flushes
_WAIT_PER_FLUSH_SECOND = 200  # within those bounds, for each second that the last flush took
_MOST_BUFFERED = 2**19  # results, or fewer if they hold more than this many numbers each:
_NUMBERS_A_RESULT = 8


class Intake:
    """A buffer before the store, which writes outcomes in batches.

    If the store has earlier trials, the intake starts by holding: no trial enters, and none that is
    stale is dropped, until `release`. The loop calls that once the spot check has passed.
    A store with no trials has nothing to protect, so the intake writes from the start, and
    `take_back` empties the store again if the check fails.
    """

    def __init__(
        self, store: Store, design: Design, sweep: Sweep, flags: Flags, record: RunRecord
    ) -> None:
        self._store, self._design, self._sweep, self._record = store, design, sweep, record
        self._may_differ = flags.keep or not sweep.repeatable
        self.is_holding = store.has_trials()
        self._requests: list[Request] = []
        self._outcomes: list[Outcomes] = []
        self._buffered = 0
        self._flush_at = time.monotonic() + _LEAST_WAIT
        if not (self.is_holding and store.stale):  # so there is nothing that could be lost
            self._adopt_definitions()

    def add_request(self, request: Request) -> None:
        """Have a request declared in the store: now, or else on `release`."""
        self._requests.append(request)
        self.save_design()

    def save_design(self) -> None:
        """Have the design save its state and its new requests, unless they are being held."""
        if not self.is_holding:
            requests, self._requests = self._requests, []
            self._design.declare_and_save(self._store, requests)

    def add_outcomes(self, outcomes: Outcomes) -> None:
        """Keep outcomes for the next flush."""
        self._outcomes.append(outcomes)
        numbers = outcomes.metrics.size + sum(part.numbers.size for part in outcomes.kept)
        self._buffered += max(len(outcomes.metrics), numbers // _NUMBERS_A_RESULT)

    @property
    def is_full(self) -> bool:
        return self._buffered >= _MOST_BUFFERED

    @property
    def is_due(self) -> bool:
        return self.is_full or time.monotonic() >= self._flush_at

    def flush(self) -> None:
        """Write the buffered outcomes, unless they are being held."""
        if self.is_holding:
            return
        began = time.monotonic()
        batch = self._take_outcomes()
        if batch:
            with signals.saving:
                self._store.append(self._design.space, batch, self._may_differ)
            signals.note_dropped(self._store)
        ended = time.monotonic()
        wait = _WAIT_PER_FLUSH_SECOND * (ended - began)
        self._flush_at = ended + min(max(wait, _LEAST_WAIT), _MOST_WAIT)

    def release(self) -> None:
        """Stop holding: drop what is stale, and declare the requests that were held."""
        if self.is_holding:
            self.is_holding = False
            self._adopt_definitions()
            self.save_design()

    def take_on_metrics(self) -> None:
        """Make the sweep's metrics the store's, in a run that has no result to bring them."""
        if self._store.outdated_metrics:
            self._record.begin()
            self._store.take_on_metrics()

    def begin_adding(self) -> None:
        """Record in the store that this run adds trials, before the first of them enters."""
        self._record.begin()
        if not self._sweep.repeatable:
            self._store.mark("unrepeatable", self._sweep.labels)

    def take_back(self) -> None:
        """Leave the store without any result of this run, as the spot check has failed."""
        self._take_outcomes()
        if not self.is_holding:  # the check has not passed, so the store began with no trials
            for label in self._sweep.labels:
                self._store.forget(label)

    def _take_outcomes(self) -> list[Outcomes]:
        batch, self._outcomes, self._buffered = self._outcomes, [], 0
        return batch

    def _adopt_definitions(self) -> None:
        """Drop the stale results, and make the sweep's definitions the store's."""
        for label, count in self._store.drop_stale().items():
            say(f"Dropped the {count:,} stored results of {label}.")
        signals.note_dropped(self._store)
        if self._store.is_redefined and not self._store.outdated_metrics:
            self._record.begin()
