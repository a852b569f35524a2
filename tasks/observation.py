"""This module runs a few trials under observation, for the spot check."""

import math
from numbers import Real
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ratesweep.tasks import global_generators
from ratesweep.tasks.blocks import run_seeded
from ratesweep.tasks.checksums import checksum, pickle_digest
from ratesweep.tasks.metrics import Metrics
from ratesweep.tasks.outcomes import Log, Outcomes, Span
from ratesweep.tasks.protocol import Value
from ratesweep.tasks.streams import Streams
from ratesweep.tasks.trials import BoundEstimator, Guard, Runner, Study

SECONDS = 0.3
"""A probe may spend this long. It is arbitrary: a quarter of a percent of two core-minutes."""

DRAW_ALONE = -1
"""This stands for an estimator's position where only the draw was observed."""


class Probe(NamedTuple):
    """A probe names trials to observe. Those that would take too long are skipped.

    A span with no estimators asks for the draws alone.
    """

    spans: list[Span]
    cells: dict[int, dict[str, Value]]
    memory: float
    """Bytes for one trial, or 0 if that is not known."""
    twin: bool
    """Whether this is one of a sweep's two probes that must not share a process."""
    size: str | None
    """The parameter that plays the part of n, if any does."""
    least: int = 2
    """How many trials run however long they take."""
    allowance: int = 0
    """It may take as long as this many of its quickest trials, if that is above `SECONDS`."""


class Trace(NamedTuple):
    """A trace is what one of the user's functions did in one trial."""

    checksum: float
    """It covers the numbers that the function returned, and is NaN if there were none."""
    used_rng: bool
    moved: dict[str, float]
    """The next number of each global generator that it moved."""


class Observation(NamedTuple):
    """An observation is what was seen of one estimator's trial, which did not fail."""

    metrics: list[float]
    """A number for each column."""
    draw: Trace
    estimate: Trace


class Place(NamedTuple):
    """A place is one estimator's trial. `cell` and `estimator` are positions in the sweep."""

    cell: int
    estimator: int
    trial: int


class Observed(NamedTuple):
    """This is what a probe brings back."""

    outcomes: Outcomes | None
    """Those of the first span, which a run can store, if it ran."""
    observations: dict[Place, Observation]


def observe(study: Study, probe: Probe, guard: Guard | None = None) -> Observed:
    """Run those of a probe's spans that there is time for, and return what was seen."""
    log = Log(Metrics(study.experiment))
    observations: dict[Place, Observation] = {}
    outcomes = None
    seconds_by_cell: dict[int, list[float]] = {}
    with log.hearing_warnings():
        for span in probe.spans:
            if not _has_time(probe, span, seconds_by_cell):
                continue
            try:
                observer = _Observer(study, span, probe.cells[span.cell], guard)
            except Exception:  # the experiment may since have come to refuse a stored cell
                continue
            log.take_raised()  # building a cell is no part of a trial
            for trial in span.trials:
                began = perf_counter()
                observations |= observer.observe(trial, log)
                seconds_by_cell.setdefault(span.cell, []).append(perf_counter() - began)
            if span is probe.spans[0]:
                outcomes = log.outcomes([span], [sum(seconds_by_cell[span.cell])])
    return Observed(outcomes, observations)


def _has_time(probe: Probe, span: Span, seconds_by_cell: dict[int, list[float]]) -> bool:
    """Say whether a span should run, given the time of each trial so far."""
    trial_seconds = [seconds for in_cell in seconds_by_cell.values() for seconds in in_cell]
    if len(trial_seconds) < probe.least:
        return True
    budget = max(SECONDS, probe.allowance * min(trial_seconds))
    spent = sum(trial_seconds[1:])  # the first trial also imports and compiles
    needed = _guess_seconds(probe, span.cell, seconds_by_cell) * len(span.trials)
    return spent + needed <= budget


def _guess_seconds(probe: Probe, cell: int, seconds_by_cell: dict[int, list[float]]) -> float:
    """Return the time of a cell's quickest trial, or a guess from other cells at a cost of n²."""
    if cell in seconds_by_cell:
        return min(seconds_by_cell[cell])

    def size(position: int) -> int:
        return max(int(probe.cells[position][probe.size]), 1) if probe.size else 1

    guesses = []
    for timed_cell, seconds in seconds_by_cell.items():
        growth = max(size(cell) / size(timed_cell), 1)
        guesses.append(min(seconds) * growth**2)
    return min(guesses)


class _Observer(Runner):
    """This runner keeps a trace of the draw and of each estimator in the latest trial."""

    def __init__(
        self, study: Study, span: Span, cell: dict[str, Value], guard: Guard | None
    ) -> None:
        super().__init__(study, span.estimators, cell, guard)
        self._span = span
        self._draw_trace: Trace | None = None
        self._estimate_traces: dict[str, Trace] = {}  # by label

    def observe(self, trial: int, log: Log) -> dict[Place, Observation]:
        """Run and log one trial, and return an observation of each estimator that did not fail."""
        first_value = len(log.values)
        self._draw_trace = None
        self._estimate_traces.clear()
        run_seeded(self, trial, log)

        cell, draw = self._span.cell, self._draw_trace
        if draw is None:  # the draw failed
            return {}
        if not self.estimators:
            return {Place(cell, DRAW_ALONE, trial): Observation([], draw, draw)}
        rows = np.reshape(log.values[first_value:], (-1, len(log.metrics.columns))).tolist()
        observations = {}
        for position, estimator, metrics in zip(
            self._span.estimators, self.estimators, rows, strict=True
        ):
            failed = all(map(math.isnan, metrics))
            if not failed:
                estimate = self._estimate_traces[estimator.label]
                observations[Place(cell, position, trial)] = Observation(metrics, draw, estimate)
        return observations

    def draw(self, trial: int) -> Any:
        drawn = super().draw(trial)
        trace = _trace(checksum(drawn), self.draw_streams, trial)
        if not trace.used_rng and _holds_rng(drawn, self.draw_streams, trial):
            trace = trace._replace(used_rng=True)
        self._draw_trace = trace
        return drawn

    def score(self, estimate: Any, truth: Any, estimator: BoundEstimator, trial: int) -> Any:
        # An array may change its signs or labels from run to run and mean the same, so only plain
        # numbers count.
        parts = estimate if isinstance(estimate, tuple) else (estimate,)
        summed = checksum([part for part in parts if isinstance(part, Real)])
        scores = super().score(estimate, truth, estimator, trial)
        self._estimate_traces[estimator.label] = _trace(summed, estimator.streams, trial)
        return scores


def _trace(summed: float, streams: Streams, trial: int) -> Trace:
    """Return the trace of the function that has just run with these streams."""
    used_rng = streams.was_used()
    moved = global_generators.moved(global_generators.loaded(), streams.key, trial)
    return Trace(summed, used_rng, moved)


def _holds_rng(drawn: Any, streams: Streams, trial: int) -> bool:
    """Say whether a draw keeps its unused `rng`, as a simulator does for an estimator to run.

    If it does, setting the generator to another trial's state changes the draw's pickle.
    """
    streams.at(trial + 1)
    in_another_state = pickle_digest(drawn)
    streams.at(trial)
    return in_another_state != pickle_digest(drawn)
