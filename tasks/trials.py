"""A trial draws once, gives every estimator a copy of the same draw, and scores each.

This code runs for every trial, some of which take 100 µs, so a microsecond here shows.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, Literal

from ratesweep.tasks import global_generators, kept
from ratesweep.tasks.global_generators import GlobalGenerator
from ratesweep.tasks.isolation import is_immutable, isolated
from ratesweep.tasks.outcomes import Log
from ratesweep.tasks.protocol import Estimator, Experiment, Value
from ratesweep.tasks.streams import Streams, cell_key, estimator_key

type Guard = Callable[[Callable[..., Any]], Callable[..., Any]]
"""A guard wraps the draw, each estimator's call and its scoring, as a timeout does."""


class Timeout(BaseException):
    """A call took too long. This is no `Exception`, which the user's code might catch."""


FAILURES = (Exception, SystemExit, Timeout)
"""What the user's code may raise to fail a trial."""


@dataclass(frozen=True)
class Labelled:
    """This is an estimator under its label, with its options and the way to call it."""

    label: str
    function: Estimator
    options: Mapping[str, Any]
    rng: Literal["second", "keyword", "unused"]
    """How it takes its generator: as its second argument, as `rng=`, or not at all."""
    takes_experiment: bool

    def bind(self, experiment: Experiment, streams: Streams) -> Callable[[Any, int], Any]:
        """Return a function of the data and the trial's number. No state lasts between calls."""
        supplied = {"experiment": experiment} if self.takes_experiment else {}
        keywords = {**self.options, **supplied}
        shared = partial(self.function, **keywords) if keywords else self.function
        is_stateless = all(map(is_immutable, [self.function, *self.options.values()]))
        rng_style = self.rng

        def call(data: Any, trial: int) -> Any:
            if is_stateless:
                function = shared
            else:
                options = isolated(dict(self.options))
                function = partial(isolated(self.function), **options, **supplied)
            if rng_style == "second":
                return function(data, streams.at(trial))
            if rng_style == "keyword":
                return function(data, rng=streams.at(trial))
            return function(data)

        return call


@dataclass(frozen=True)
class Study:
    """A study is all that a worker needs beside the coordinates of its trials."""

    experiment: type[Experiment]
    defaults: Mapping[str, Value]
    estimators: tuple[Labelled, ...]
    seed: int
    most_kept: int = kept.DEFAULT_MOST
    """The most numbers that are kept of an estimate, and of a truth. With 0, none are."""


@dataclass(frozen=True, slots=True)
class BoundEstimator:
    """This is an estimator that is ready to be called in one cell."""

    label: str
    streams: Streams
    call: Callable[[Any, int], Any]
    """It takes the data and the trial's number, and returns the estimate."""


class Runner:
    """A runner runs the trials of some estimators in one cell.

    The spot check overrides `draw` and `score` to see what the user's code does.
    """

    def __init__(
        self, study: Study, estimators: Sequence[int], cell: dict[str, Value], guard: Guard | None
    ) -> None:
        experiment = study.experiment(**cell)
        guarded = guard or (lambda function: function)
        key = cell_key(study.seed, study.experiment.__name__, cell, study.defaults)
        self.cell = cell
        self.draw_streams = Streams(key)
        self.estimators: list[BoundEstimator] = []
        for position in estimators:
            estimator = study.estimators[position]
            streams = Streams(estimator_key(key, estimator.label))
            call = guarded(estimator.bind(experiment, streams))
            self.estimators.append(BoundEstimator(estimator.label, streams, call))
        self._most_kept = study.most_kept
        self._sample = guarded(experiment.sample)
        self._score = guarded(experiment.score)

    def run(
        self,
        trials: range,
        seeded: Sequence[GlobalGenerator],
        log: Log,
        deadline: float = math.inf,
    ) -> int:
        """Log trials until one ends after `deadline`, and return how many ran.

        The global generators in `seeded` are seeded before the draw and before each estimator.
        """
        for count, trial in enumerate(trials, start=1):
            self._run_trial(trial, seeded, log)
            if perf_counter() > deadline:
                return count
        return len(trials)

    def draw(self, trial: int) -> Any:
        """Return the trial's data and truth."""
        drawn = self._sample(self.draw_streams.at(trial))
        # An array with two rows would unpack without complaint, and score as nonsense.
        if not isinstance(drawn, (tuple, list)) or len(drawn) != 2:
            raise TypeError(f"sample() must return (data, truth), but gave {drawn!r:.200}")
        return drawn

    def score(self, estimate: Any, truth: Any, estimator: BoundEstimator, trial: int) -> Any:
        """Return the metrics of the estimate that `estimator` has just made."""
        return self._score(estimate, truth)

    def _run_trial(self, trial: int, seeded: Sequence[GlobalGenerator], log: Log) -> None:
        """Log one row for each estimator."""
        if seeded:
            global_generators.seed(seeded, self.draw_streams.key, trial)
        try:
            data, truth = self.draw(trial)
        except FAILURES as error:
            self._fail_all(error, trial, log)
            return
        draw_warnings = log.take_raised()
        filters = list(warnings.filters)

        for estimator in self.estimators:
            if seeded:
                global_generators.seed(seeded, estimator.streams.key, trial)
            try:
                self._run_estimator(estimator, data, truth, trial, log)
            except FAILURES as error:
                log.failed(error, estimator.label, self.cell, trial)
            if warnings.filters != filters:
                _restore(filters)
            if draw_warnings or log.raised:
                log.warned(draw_warnings | log.take_raised(), estimator.label, self.cell, trial)

    def _run_estimator(
        self, estimator: BoundEstimator, data: Any, truth: Any, trial: int, log: Log
    ) -> None:
        """Time, score and log one estimate. Its copy of the data is freed before the next's."""
        # Even the last estimator gets a copy: the truth, or the next draw, may share its memory.
        data_copy = isolated(data)
        began = perf_counter()
        estimate = estimator.call(data_copy, trial)
        seconds = perf_counter() - began
        # Before `score`, which may change the estimate.
        parts = kept.taken_apart(estimate, truth, self._most_kept) if self._most_kept else None
        log.done(self.score(estimate, isolated(truth), estimator, trial), seconds, parts)

    def _fail_all(self, error: BaseException, trial: int, log: Log) -> None:
        """Log a failed draw as a failure of every estimator."""
        draw_warnings = log.take_raised()
        for estimator in self.estimators:
            log.failed(error, estimator.label, self.cell, trial)
            if draw_warnings:
                log.warned(draw_warnings, estimator.label, self.cell, trial)


def _restore(filters: list[Any]) -> None:
    """Put the warning filters back, so that one estimator's do not hold for the next."""
    warnings.resetwarnings()
    warnings.filters[:] = filters  # type: ignore[index]
