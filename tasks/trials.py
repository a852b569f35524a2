"""Run a block of trials: draw once, give every estimator the same draw, and score each."""

import math
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.isolation import is_immutable, is_unshared, isolated
from ratesweep.tasks.protocol import Estimator, Experiment, Floats, Value
from ratesweep.tasks.streams import Streams, cell_key, estimator_key

Guard: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]
"""Wraps the draw, each estimator's call, and its scoring."""


class Timeout(BaseException):
    """Not an `Exception`, which the user's code might catch and carry on."""


_FAILURES = (Exception, SystemExit, Timeout)


@dataclass(frozen=True)
class Labelled:
    """An estimator under its label, with its options and the way that it wants to be called."""

    label: str
    function: Estimator
    options: Mapping[str, Any]
    rng: Literal["second", "keyword", "unused"]
    takes_experiment: bool

    def bind(self, experiment: Experiment, cell: bytes, trials: range) -> Callable[[Any, int], Any]:
        """A function of the data and the trial's number. No state lasts between calls."""
        given = {"experiment": experiment} if self.takes_experiment else {}
        at = Streams(estimator_key(cell, self.label), trials).at
        stateless = all(map(is_immutable, [self.function, *self.options.values()]))
        keywords, style = {**self.options, **given}, self.rng
        own = partial(self.function, **keywords) if keywords else self.function

        def call(data: Any, trial: int) -> Any:
            function = own
            if not stateless:
                function = partial(isolated(self.function), **isolated(dict(self.options)), **given)
            rng = at(trial)
            if style == "keyword":
                return function(data, rng=rng)
            return function(data, rng) if style == "second" else function(data)

        return call


@dataclass(frozen=True)
class Study:
    """All that a worker needs beside the coordinates of its trials."""

    experiment: type[Experiment]
    defaults: Mapping[str, Value]
    estimators: tuple[Labelled, ...]
    seed: int


class Span(NamedTuple):
    """Evenly spaced trials in one cell. `cell` and `estimators` are positions in the sweep."""

    cell: int
    estimators: tuple[int, ...]
    trials: range


class Failure(TypedDict):
    estimator: str
    error: str
    traceback: str
    cell: dict[str, Value]
    trial: int


@dataclass(frozen=True)
class Outcomes:
    """A row for each span, trial and estimator, in that order. A failure's metrics are NaN."""

    spans: list[Span]
    metrics: Floats
    seconds: NDArray[np.float32]
    failures: list[Failure]
    """The first failure of each estimator at each place in the code."""
    span_seconds: list[float]


def run_block(
    study: Study,
    spans: Sequence[Span],
    cells: Mapping[int, dict[str, Value]],
    seconds: float,
    guard: Guard | None = None,
) -> Outcomes:
    """Run `spans` in order, and stop after the trial that uses up `seconds`."""
    deadline = perf_counter() + seconds
    log = _Log(tuple(study.experiment.metrics))
    finished, span_seconds = [], []
    for span in spans:
        began = perf_counter()
        count = _run_span(study, span, cells[span.cell], deadline, log, guard)
        finished.append(span._replace(trials=span.trials[:count]))
        ended = perf_counter()
        span_seconds.append(ended - began)
        if ended > deadline:
            break
    return Outcomes(
        finished,
        np.reshape(log.values, (-1, len(log.metrics))),
        np.array(log.seconds, np.float32),
        list(log.failures.values()),
        span_seconds,
    )


def run_trial(study: Study, estimator: int, cell: dict[str, Value], trial: int) -> dict[str, float]:
    """One result of `run_block`, with its exception left to the caller."""
    log = _RaisingLog(tuple(study.experiment.metrics))
    _run_span(study, Span(0, (estimator,), range(trial, trial + 1)), cell, math.inf, log, None)
    return dict(zip(log.metrics, log.values, strict=True))


class _Log:
    def __init__(self, metrics: tuple[str, ...]) -> None:
        self.metrics = metrics
        self.values: list[float] = []
        self.seconds: list[float] = []
        self.failures: dict[object, Failure] = {}

    def done(self, scores: Mapping[str, float], seconds: float) -> None:
        values, count = self.values, len(self.values)
        try:
            for metric in self.metrics:
                score = scores[metric]
                # float() would drop an imaginary part.
                if not isinstance(score, float) and isinstance(score, np.complexfloating):
                    raise TypeError
                if not math.isfinite(score := float(score)):
                    raise ValueError(f"a metric is not finite: {metric}={score}")
                values.append(score)
        except BaseException as error:
            del values[count:]
            if isinstance(error, LookupError | TypeError):
                raise TypeError(
                    f"score() must map each of {self.metrics} to one real number, "
                    f"not {scores!r:.200}"
                ) from None
            raise
        self.seconds.append(seconds)

    def failed(self, error: BaseException, label: str, cell: dict[str, Value], trial: int) -> None:
        self.values += [math.nan] * len(self.metrics)
        self.seconds.append(math.nan)
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        place = (label, type(error), frame.f_code, line)
        if place not in self.failures:
            self.failures[place] = Failure(
                estimator=label,
                error=f"{type(error).__name__}: {error}"[:500],
                traceback="".join(traceback.format_exception(error))[-4000:],
                cell=cell,
                trial=trial,
            )


class _RaisingLog(_Log):
    def failed(self, error: BaseException, label: str, cell: dict[str, Value], trial: int) -> None:
        raise error


def _run_span(
    study: Study,
    span: Span,
    cell: dict[str, Value],
    deadline: float,
    log: _Log,
    guard: Guard | None,
) -> int:
    experiment = study.experiment(**cell)
    key = cell_key(study.seed, study.experiment.__name__, cell, study.defaults)
    chosen = [study.estimators[index] for index in span.estimators]
    calls = [
        (estimator.label, estimator.bind(experiment, key, span.trials)) for estimator in chosen
    ]
    sample: Callable[..., Any] = experiment.sample
    score: Callable[..., Any] = experiment.score
    if guard:
        sample, score = guard(sample), guard(score)
        calls = [(label, guard(call)) for label, call in calls]
    at, last = Streams(key, span.trials).at, calls[-1][1]
    for count, trial in enumerate(span.trials, start=1):
        try:
            data, truth = _pair(sample(at(trial)))
        except _FAILURES as error:
            for label, _ in calls:
                log.failed(error, label, cell, trial)
        else:
            for label, call in calls:
                try:
                    own = data if call is last and is_unshared(data) else isolated(data)
                    began = perf_counter()
                    estimate = call(own, trial)
                    seconds = perf_counter() - began
                    log.done(score(estimate, isolated(truth)), seconds)
                except _FAILURES as error:
                    log.failed(error, label, cell, trial)
            data = truth = own = estimate = None  # or two draws would be in memory at once
        if perf_counter() > deadline:
            return count
    return len(span.trials)


def _pair(drawn: Any) -> Any:
    # An array with two rows would unpack without complaint, and score as nonsense.
    if not isinstance(drawn, (tuple, list)) or len(drawn) != 2:
        raise TypeError(f"sample() must return (data, truth), but gave {drawn!r:.200}")
    return drawn
