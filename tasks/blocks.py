"""Run a block of trials, each as if every global generator had been seeded for it.

Seeding them all takes some 20 µs for each of the user's functions. So quick trials seed only those
that the code has been seen to use. The others are watched, and if one turns out to matter, the
trials run again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from ratesweep.tasks import global_generators
from ratesweep.tasks.outcomes import Log, Outcomes, Span
from ratesweep.tasks.protocol import Value
from ratesweep.tasks.trials import Guard, Runner, Study

_QUICK = 0.005  # seconds for a trial of one estimator, above which seeding costs under 1%
_FEWEST_WATCHED = 16  # trials, below which watching costs about as much as seeding
_COMPARED = 32  # trials that a process runs both ways at first; then it is one for each span


@dataclass
class Habits:
    """What one process has learnt of a study's code."""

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
    deadline, habits = perf_counter() + seconds, habits or Habits()
    log = Log(tuple(study.experiment.metrics))
    finished, span_seconds = [], []
    with log.hearing_warnings():
        for span in spans:
            began, rows = perf_counter(), len(log)
            runner = Runner(study, span.estimators, cells[span.cell], guard)
            log.take_raised()  # building a cell is no part of a trial
            while not (count := _attempt(runner, span, log, deadline, habits)):
                log.rewind(rows)
                began = perf_counter()
            finished.append(span._replace(trials=span.trials[:count]))
            ended = perf_counter()
            span_seconds.append(ended - began)
            if ended > deadline:
                break
    return log.outcomes(finished, span_seconds)


def run_trial(study: Study, estimator: int, cell: dict[str, Value], trial: int) -> dict[str, float]:
    """Return one result of `run_block`. Its exception and its warnings are left to the caller."""
    log = _RaisingLog(tuple(study.experiment.metrics))
    run_seeded(Runner(study, [estimator], cell, None), trial, log)
    return dict(zip(log.metrics, log.values, strict=True))


def run_seeded(runner: Runner, trial: int, log: Log) -> None:
    """Run one trial with every global generator seeded, even one that the trial itself imports."""
    rows, seeded = len(log), None
    while seeded != global_generators.loaded():
        if seeded is not None:
            log.rewind(rows)
        seeded = global_generators.loaded()
        runner.run(range(trial, trial + 1), seeded, log)


class _RaisingLog(Log):
    def failed(self, error: BaseException, label: str, cell: dict[str, Value], trial: int) -> None:
        raise error


def _attempt(runner: Runner, span: Span, log: Log, deadline: float, habits: Habits) -> int:
    """Return how many trials ran, or 0 if they used a generator that was not seeded."""
    began = perf_counter()
    run_seeded(runner, span.trials[0], log)
    ended, rest = perf_counter(), span.trials[1:]
    if ended > deadline or not rest:
        return 1
    loaded, watched = global_generators.loaded(), []
    if len(rest) >= _FEWEST_WATCHED and ended - began < _QUICK * len(span.estimators):
        watched = [generator for generator in loaded if generator.module not in habits.used]
    seeded = [generator for generator in loaded if generator not in watched]
    global_generators.seed(watched, b"", 0)
    start = len(log.values)
    count = runner.run(rest, seeded, log, deadline)
    if moved := global_generators.moved(watched, b"", 0):
        habits.used.update(moved)
        return 0
    if global_generators.loaded() != loaded:
        return 0
    # Code can also read a generator without moving it, as through `np.random.get_state`.
    if watched:
        compared = habits.compared.get(span.estimators, 0)
        trials = rest[:count][: max(_COMPARED - compared, 1)]
        if not _same_when_seeded(runner, trials, log, start):
            habits.used.update(generator.module for generator in watched)
            return 0
        habits.compared[span.estimators] = compared + len(trials)
    return 1 + count


def _same_when_seeded(runner: Runner, trials: range, log: Log, start: int) -> bool:
    """Say whether the values that were logged from `start` on come again under full seeding."""
    again = Log(log.metrics)
    runner.run(trials, global_generators.loaded(), again)
    log.take_raised()
    before = log.values[start : start + len(again.values)]
    return np.array_equal(before, again.values, equal_nan=True)
