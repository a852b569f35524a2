"""Score a new or redone metric from the kept estimates, before the loop runs what is left."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ratesweep.analysis.schema import FORM
from ratesweep.sweeps.executors.protocol import Executor
from ratesweep.sweeps.run import signals
from ratesweep.sweeps.run.progress import say
from ratesweep.sweeps.run.record import RunRecord
from ratesweep.sweeps.spec.entanglement import entanglement
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.store import outputs, scoring
from ratesweep.sweeps.store.cube import Entries, StoredForm, joined
from ratesweep.sweeps.store.geometry import grouped
from ratesweep.sweeps.store.writer import Store
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rescoring import KeptTrials, Rescored, Rescoring

# These are arbitrary. The `new_metric` benchmark shows their effect.
_FIRST_PIECE, _GROWTH = 16, 64  # results in a piece of work before any is timed, and its growth
_PIECE_SECONDS = 0.25
_REPEATED = 64  # results that are scored twice
_WRITE_EVERY, _MOST_WAITING = 3.0, 2**21  # seconds, so that a kill loses no more; and numbers
_SAY_EVERY = 10.0  # seconds
_MOST_LOSSES = 10  # of workers. Then the rest is left to the loop, which finds the trial to blame


class _Piece(NamedTuple):
    """Some stored results, and the work of scoring them in that order."""

    stored: Entries
    work: Rescoring


class Rescorer:
    """One run's scoring from kept estimates. What it cannot score is left for the loop to run."""

    def __init__(self, sweep: Sweep, store: Store, record: RunRecord) -> None:
        self._sweep, self._store, self._record = sweep, store, record
        self._forms = outputs.faithful_forms(store.cube)
        self._outdated = list(store.outdated_metrics)  # as they are when the store is read
        self._piece_size = _FIRST_PIECE
        self._to_repeat = _REPEATED if sweep.repeatable else 0
        self._waiting: list[tuple[Entries, Floats]] = []
        """The scores that are yet to be compared and written."""
        self._write_at = time.monotonic() + _WRITE_EVERY
        self._say_at = time.monotonic() + _SAY_EVERY
        self._is_trusted = True
        """False once the kept estimates are seen not to stand in for their trials."""
        self._warning: str | None = None
        self._scored = 0
        self._metrics: set[str] = set()
        """The metrics that have been written."""

    def can_run(self) -> bool:
        """Return whether the store has kept estimates that can stand in for their trials."""
        if not self._forms:
            return False
        with self._sweep.opened() as study:
            reason = entanglement(study)
        if reason:
            say(f"The kept estimates cannot stand in for their trials, as {reason}.")
        return not reason

    def run(self, executor: Executor, received_signals: list[int]) -> None:
        """Score the done trials that lack a metric, until all have it or a signal appears."""
        pieces = self._pieces()
        running: dict[int, _Piece] = {}  # by the id of its work
        losses = 0
        while not received_signals:
            goes_on = self._is_trusted and losses < _MOST_LOSSES
            while goes_on and executor.has_room and (piece := next(pieces, None)):
                running[id(piece.work)] = piece
                executor.submit(piece.work)
            if not running:
                break
            for work, answer in executor.collect(_PIECE_SECONDS):
                piece = running.pop(id(work))
                if isinstance(answer, Rescored):
                    self._receive(piece.stored, answer)
                else:
                    losses += 1
            waiting = sum(scores.size for _, scores in self._waiting)
            if waiting >= _MOST_WAITING or time.monotonic() > self._write_at:
                self._write()
        self._write()
        if self._is_trusted and self._scored:
            metrics = ", ".join(sorted(self._metrics))
            say(f"Scored {metrics} in {self._scored:,} results, from their kept estimates.")
        if self._warning:
            say(f"score() raised a warning, which is not stored. {self._warning}")

    def _pieces(self) -> Iterator[_Piece]:
        for stored in scoring.rescorable(self._store.cube, self._store.stale, self._outdated):
            for code, of_form in grouped(stored.values[FORM]):
                # In the order of rows, so that each cell is built once.
                in_order = stored.only(of_form[np.argsort(stored.rows[of_form], kind="stable")])
                start = 0
                while start < len(in_order.rows):
                    stop = start + self._piece_size
                    yield self._piece(in_order.only(slice(start, stop)), self._forms[code])
                    start = stop

    def _piece(self, stored: Entries, form: StoredForm) -> _Piece:
        """Return the piece for results of one form, which are in the order of their rows."""
        numbers = np.array([stored.values[column] for column in form.columns])
        numbers = numbers.reshape(len(form.columns), len(stored.rows))
        starts = np.flatnonzero(np.diff(stored.rows, prepend=-1))
        groups = []
        for row, of_row in zip(stored.rows[starts], np.hsplit(numbers, starts[1:]), strict=True):
            cell = self._store.cube.cell(row)
            del cell["estimator"]
            groups.append(KeptTrials(cell, form.form, of_row))
        is_repeated = self._to_repeat > 0
        self._to_repeat -= len(stored.rows)
        return _Piece(stored, Rescoring(groups, is_repeated))

    def _receive(self, stored: Entries, answer: Rescored) -> None:
        if answer.is_random and self._is_trusted:
            self._give_up("score() draws random numbers, so the trials run again.")
        count = len(stored.rows)
        fitting = math.ceil(_PIECE_SECONDS * count / max(answer.seconds, 1e-9))
        self._piece_size = min(fitting, _GROWTH * max(count, self._piece_size))
        self._warning = self._warning or answer.warning
        scores = answer.metrics
        if np.isinf(scores).any():
            is_scored = ~np.isinf(scores).any(axis=1)
            stored, scores = stored.only(is_scored), scores[is_scored]
        if self._is_trusted and len(scores):
            self._waiting.append((stored, scores))

    def _give_up(self, reason: str) -> None:
        """Score nothing more, and take back all that has been written."""
        say(reason)
        self._is_trusted, self._waiting = False, []
        self._store.distrust(self._metrics)

    def _write(self) -> None:
        """Write the waiting scores, unless an old metric differs."""
        waiting, self._waiting = self._waiting, []
        self._write_at = time.monotonic() + _WRITE_EVERY
        if not waiting:
            return
        store, stored = self._store, joined([stored for stored, _ in waiting])
        scores = np.concatenate([scores for _, scores in waiting])
        again = scoring.as_columns(self._sweep.identity, scores)
        if differing := scoring.disagreement(store.cube, stored, again, self._outdated):
            self._give_up(
                f"{differing.example}, from its kept estimate. So the trials run again, to show "
                "whether score() has changed."
            )
            return
        self._record.begin()
        with signals.saving:
            store.take_on_metrics()
            self._metrics |= scoring.add(store.cube, stored, again, self._outdated)
        signals.note_dropped(store)
        self._scored += len(scores)
        if time.monotonic() > self._say_at:
            say(f"{self._scored:,} results scored from their kept estimates so far")
            self._say_at = time.monotonic() + _SAY_EVERY
