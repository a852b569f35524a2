"""This module runs a block of trials, each as if every global generator had been seeded for it.

Seeding them all takes some 20 µs for each of the user's functions. So quick trials seed only those
that the code has been seen to use. The others are *watched*: they are seeded once and looked at
after the span. If one turns out to matter, the span runs again with it seeded for every trial.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np

from ratesweep.tasks import global_generators
from ratesweep.tasks.global_generators import GlobalGenerator
from ratesweep.tasks.metrics import Metrics
from ratesweep.tasks.outcomes import Log, Outcomes, Span
from ratesweep.tasks.protocol import Value
from ratesweep.tasks.trials import Guard, Runner, Study

# Generators are watched only in trials quicker than this, for each estimator. In slower ones,
# seeding costs under 1%. The 1% is arbitrary.
_QUICK_SECONDS = 0.005
# In a span of fewer trials, watching costs about as much as seeding. A rough estimate.
_FEWEST_WATCHED = 16
# A process runs this many trials both ways at first, and then one for each span. Arbitrary.
_TRIALS_COMPARED = 32
# Watched generators are seeded as for this key and trial. Any would do.
_WATCH_KEY, _WATCH_TRIAL = b"", 0


@dataclass
class Habits:
    """Habits are what one process has learnt of a study's code."""

    used: set[str] = field(default_factory=set)
    """The modules whose global generators it uses."""
    compared: dict[tuple[int, ...], int] = field(default_factory=dict)
    """For each choice of estimators, how many trials came out the same with and without seeding."""


def run_block(
    study: Study,
    spans: Sequence[Span],
    cells: Mapping[int, dict[str, Value]],
    seconds: float,
    guard: Guard | None = None,
    habits: Habits | None = None,
) -> Outcomes:
    """Run `spans` in order, and stop after the trial that uses up `seconds`."""
    deadline = perf_counter() + seconds
    habits = habits or Habits()
    log = Log(Metrics(study.experiment))
    finished, span_seconds = [], []
    with log.hearing_warnings():
        for span in spans:
            began = perf_counter()
            rows_before = len(log)
            runner = Runner(study, span.estimators, cells[span.cell], guard)
            log.take_raised()  # building a cell is no part of a trial
            count = _attempt(runner, span, log, deadline, habits)
            while count is None:
                log.rewind(rows_before)
                began = perf_counter()
                count = _attempt(runner, span, log, deadline, habits)
            finished.append(span._replace(trials=span.trials[:count]))
            ended = perf_counter()
            span_seconds.append(ended - began)
            if ended > deadline:
                break
    return log.outcomes(finished, span_seconds)


def run_trial(study: Study, estimator: int, cell: dict[str, Value], trial: int) -> dict[str, Any]:
    """Return one result of `run_block`. Its exception and its warnings are left to the caller."""
    log = _RaisingLog(Metrics(study.experiment))
    run_seeded(Runner(study, [estimator], cell, None), trial, log)
    return log.metrics.by_metric(log.values)


def run_seeded(runner: Runner, trial: int, log: Log) -> None:
    """Run one trial with every global generator seeded, even one that the trial itself imports."""
    rows_before = len(log)
    while True:
        seeded = global_generators.loaded()
        runner.run(range(trial, trial + 1), seeded, log)
        if global_generators.loaded() == seeded:
            return
        log.rewind(rows_before)


class _RaisingLog(Log):
    """This log raises a trial's error, where a plain one would record it."""

    def failed(self, error: BaseException, label: str, cell: dict[str, Value], trial: int) -> None:
        raise error


def _attempt(runner: Runner, span: Span, log: Log, deadline: float, habits: Habits) -> int | None:
    """Run a span, and return how many of its trials ran before the deadline.

    Return None if they used a generator that was not seeded. The next attempt will seed it.
    """
    # The first trial shows whether the others are quick, and imports what they need.
    began = perf_counter()
    run_seeded(runner, span.trials[0], log)
    ended = perf_counter()
    rest = span.trials[1:]
    if ended > deadline or not rest:
        return 1

    loaded = global_generators.loaded()
    watched = []
    is_quick = ended - began < _QUICK_SECONDS * len(span.estimators)
    if is_quick and len(rest) >= _FEWEST_WATCHED:
        watched = [generator for generator in loaded if generator.module not in habits.used]
    seeded = [generator for generator in loaded if generator not in watched]

    global_generators.seed(watched, _WATCH_KEY, _WATCH_TRIAL)
    first_value = len(log.values)
    count = runner.run(rest, seeded, log, deadline)

    moved = global_generators.moved(watched, _WATCH_KEY, _WATCH_TRIAL)
    if moved:
        habits.used.update(moved)
        return None
    if global_generators.loaded() != loaded:  # a later trial imported another library
        return None
    if watched:
        # Code can also read a generator without moving it, as through `np.random.get_state`.
        compared = habits.compared.get(span.estimators, 0)
        wanted = max(_TRIALS_COMPARED - compared, 1)
        repeated = rest[: min(wanted, count)]
        if not _same_when_seeded(runner, repeated, loaded, log, first_value):
            habits.used.update(generator.module for generator in watched)
            return None
        habits.compared[span.estimators] = compared + len(repeated)
    return 1 + count


def _same_when_seeded(
    runner: Runner, trials: range, generators: list[GlobalGenerator], log: Log, first_value: int
) -> bool:
    """Say whether the values logged from `first_value` on come again with `generators` seeded."""
    again = Log(log.metrics)
    runner.run(trials, generators, again)
    log.take_raised()  # these trials' warnings were recorded the first time
    before = log.values[first_value : first_value + len(again.values)]
    return np.array_equal(before, again.values, equal_nan=True)
