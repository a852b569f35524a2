"""Run a few trials under observation, for the spot check."""

import dataclasses
import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from time import perf_counter
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from ratesweep.tasks import global_generators
from ratesweep.tasks.blocks import run_seeded
from ratesweep.tasks.outcomes import Log, Outcomes, Span
from ratesweep.tasks.protocol import Value
from ratesweep.tasks.streams import Streams
from ratesweep.tasks.trials import Guard, Runner, Study

SECONDS = 0.3
"""What a probe may spend: a quarter of a percent of two core-minutes."""

# A checksum reads a bounded part of a draw.
_MOST_ITEMS, _MOST_DEPTH, _MOST_NUMBERS = 16, 3, 1000


class Probe(NamedTuple):
    """Trials to observe. Those that would take too long are skipped.

    A span with no estimators asks for the draws alone.
    """

    spans: list[Span]
    cells: dict[int, dict[str, Value]]
    memory: float
    """Bytes for one trial, or 0 if that is not known."""
    twin: bool
    """Whether this is one of a sweep's two probes that must not share a process."""
    least: int = 2
    """How many trials run however long they take."""
    allowance: int = 0
    """It may take as long as this many of its quickest trials, if that is above `SECONDS`."""


class Trace(NamedTuple):
    """What one of the user's functions did in one trial."""

    checksum: float
    """It covers the numbers that the function returned, and is NaN if there were none."""
    used_rng: bool
    moved: dict[str, float]
    """The next number of each global generator that it moved."""


class Observation(NamedTuple):
    """One estimator's trial, which did not fail."""

    metrics: list[float]
    draw: Trace
    estimate: Trace


DRAW_ALONE = -1
"""In place of an estimator's position."""


class Place(NamedTuple):
    cell: int
    estimator: int
    trial: int


class Observed(NamedTuple):
    outcomes: Outcomes | None
    """Those of the first span, which a run can store, if it ran."""
    observations: dict[Place, Observation]


def observe(study: Study, probe: Probe, guard: Guard | None = None) -> Observed:
    log = Log(tuple(study.experiment.metrics))
    observations: dict[Place, Observation] = {}
    outcomes = None
    times: dict[int, list[float]] = {}  # of each trial, by cell
    with log.hearing_warnings():
        for span in probe.spans:
            if not _has_time(probe, span, times):
                continue
            try:
                runner = _Observer(study, span, probe.cells[span.cell], guard)
            except Exception:  # the experiment may since have come to refuse a stored cell
                continue
            log.take_raised()
            for trial in span.trials:
                began = perf_counter()
                observations |= runner.observe(trial, log)
                times.setdefault(span.cell, []).append(perf_counter() - began)
            if span is probe.spans[0]:
                outcomes = log.outcomes([span], [sum(times[span.cell])])
    return Observed(outcomes, observations)


def _has_time(probe: Probe, span: Span, times: dict[int, list[float]]) -> bool:
    """Say whether a span should run. A cell that is not timed yet is guessed at a cost of n²."""
    seconds = [one for timed in times.values() for one in timed]
    if len(seconds) < probe.least:
        return True
    sizes = {cell: max(int(probe.cells[cell]["n"]), 1) for cell in (span.cell, *times)}
    guesses = (min(times[cell]) * max(sizes[span.cell] / sizes[cell], 1) ** 2 for cell in times)
    each = min(times.get(span.cell) or guesses)
    spent = sum(seconds[1:])  # the first trial also imports and compiles
    return spent + each * len(span.trials) <= max(SECONDS, probe.allowance * min(seconds))


class _Observer(Runner):
    def __init__(
        self, study: Study, span: Span, cell: dict[str, Value], guard: Guard | None
    ) -> None:
        super().__init__(study, span.estimators, cell, guard)
        self._span = span
        self._traces: dict[Streams, Trace] = {}

    def observe(self, trial: int, log: Log) -> dict[Place, Observation]:
        start = len(log.values)
        self._traces.clear()
        run_seeded(self, trial, log)
        if not self._estimators and (trace := self._traces.get(self._streams)):
            return {Place(self._span.cell, DRAW_ALONE, trial): Observation([], trace, trace)}
        rows = np.reshape(log.values[start:], (-1, len(log.metrics))).tolist()
        observations = {}
        for index, (_, streams, _), metrics in zip(
            self._span.estimators, self._estimators, rows, strict=True
        ):
            if not math.isnan(metrics[0]):
                traces = self._traces[self._streams], self._traces[streams]
                observations[Place(self._span.cell, index, trial)] = Observation(metrics, *traces)
        return observations

    def draw(self, streams: Streams, trial: int) -> Any:
        drawn = super().draw(streams, trial)
        self._trace(_checksum(drawn), streams, trial)
        if not streams.was_used() and _holds_rng(drawn, streams, trial):
            self._traces[streams] = self._traces[streams]._replace(used_rng=True)
        return drawn

    def score(self, estimate: Any, truth: Any, streams: Streams, trial: int) -> Any:
        # An array may change its signs or labels from run to run, and mean the same.
        numbers = estimate if isinstance(estimate, tuple) else (estimate,)
        checksum = _checksum([number for number in numbers if isinstance(number, Real)])
        scores = super().score(estimate, truth, streams, trial)
        self._trace(checksum, streams, trial)
        return scores

    def _trace(self, checksum: float, streams: Streams, trial: int) -> None:
        used_rng = streams.was_used()
        moved = global_generators.moved(global_generators.loaded(), streams.key, trial)
        self._traces[streams] = Trace(checksum, used_rng, moved)


def _holds_rng(drawn: Any, streams: Streams, trial: int) -> bool:
    """Say whether a draw keeps its unused `rng`, as a simulator does for an estimator to run."""
    streams.at(trial + 1)
    moved = _digest(drawn)
    streams.at(trial)
    return moved != _digest(drawn)


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    with suppress(Exception):  # the user's data need not be fit to pickle
        digest.update(cloudpickle.dumps(value, 5, lambda buffer: digest.update(buffer.raw())))
    return digest.hexdigest()


def _checksum(value: Any) -> float:
    """Return a weighted sum, which moves as little as the numbers do if they are rounded."""
    try:
        parts = list(_numbers(value, _MOST_DEPTH))
    except Exception:  # the user's objects owe us nothing, and this must not fail their trial
        return math.nan
    if not parts:
        return math.nan
    with np.errstate(all="ignore"):
        numbers = np.concatenate(parts).astype(float)
        numbers = numbers[np.isfinite(numbers)]
        return float(numbers @ np.cos(np.arange(len(numbers))))


def _numbers(value: Any, depth: int) -> Iterator[np.ndarray]:
    """Yield some numbers of each array, table or plain number inside `value`."""
    if isinstance(value, Real | np.ndarray | np.generic) or hasattr(type(value), "to_numpy"):
        array = np.asarray(value)
        if array.dtype.kind in "biufc":
            yield array.flat[:: array.size // _MOST_NUMBERS + 1].real
        return
    items: Sequence[Any] = ()
    if isinstance(value, tuple | list):
        items = value
    elif isinstance(value, Mapping):
        items = [value[key] for key in sorted(value, key=str)]
    elif dataclasses.is_dataclass(value):
        items = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    for item in items[:_MOST_ITEMS] if depth else ():
        yield from _numbers(item, depth - 1)
