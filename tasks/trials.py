"""One trial: draw once, give every estimator the same draw, and score each."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, Literal, TypeAlias

from ratesweep.tasks import global_generators
from ratesweep.tasks.global_generators import GlobalGenerator
from ratesweep.tasks.isolation import is_immutable, is_unshared, isolated
from ratesweep.tasks.outcomes import Log
from ratesweep.tasks.protocol import Estimator, Experiment, Value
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

    def bind(self, experiment: Experiment, streams: Streams) -> Callable[[Any, int], Any]:
        """Return a function of the data and the trial's number. No state lasts between calls."""
        given = {"experiment": experiment} if self.takes_experiment else {}
        stateless = all(map(is_immutable, [self.function, *self.options.values()]))
        keywords, style = {**self.options, **given}, self.rng
        own = partial(self.function, **keywords) if keywords else self.function

        def call(data: Any, trial: int) -> Any:
            function = own
            if not stateless:
                function = partial(isolated(self.function), **isolated(dict(self.options)), **given)
            if style == "unused":
                return function(data)
            rng = streams.at(trial)
            return function(data, rng=rng) if style == "keyword" else function(data, rng)

        return call


@dataclass(frozen=True)
class Study:
    """All that a worker needs beside the coordinates of its trials."""

    experiment: type[Experiment]
    defaults: Mapping[str, Value]
    estimators: tuple[Labelled, ...]
    seed: int


class Runner:
    """Runs trials of some estimators in one cell."""

    def __init__(
        self, study: Study, estimators: Sequence[int], cell: dict[str, Value], guard: Guard | None
    ) -> None:
        experiment = study.experiment(**cell)
        wrap = guard or (lambda function: function)
        self._cell = cell
        key = cell_key(study.seed, study.experiment.__name__, cell, study.defaults)
        self._streams = Streams(key)
        self._sample, self._score = wrap(experiment.sample), wrap(experiment.score)
        self._estimators = []
        for estimator in (study.estimators[index] for index in estimators):
            streams = Streams(estimator_key(key, estimator.label))
            call = wrap(estimator.bind(experiment, streams))
            self._estimators.append((estimator.label, streams, call))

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
        cell = self._cell
        last = self._estimators[-1][2] if self._estimators else None
        for count, trial in enumerate(trials, start=1):
            if seeded:
                global_generators.seed(seeded, self._streams.key, trial)
            try:
                data, truth = self.draw(self._streams, trial)
            except _FAILURES as error:
                self._fail_all(error, trial, log)
            else:
                raised_by_draw = log.take_raised() if log.raised else None
                filters = list(warnings.filters)
                for label, streams, call in self._estimators:
                    if seeded:
                        global_generators.seed(seeded, streams.key, trial)
                    try:
                        own = data if call is last and is_unshared(data) else isolated(data)
                        began = perf_counter()
                        estimate = call(own, trial)
                        seconds = perf_counter() - began
                        log.done(self.score(estimate, isolated(truth), streams, trial), seconds)
                    except _FAILURES as error:
                        log.failed(error, label, cell, trial)
                    if warnings.filters != filters:
                        _restore(filters)
                    if raised_by_draw or log.raised:
                        log.warned((raised_by_draw or {}) | log.take_raised(), label, cell, trial)
                data = truth = own = estimate = None  # or two draws would be in memory at once
            if perf_counter() > deadline:
                return count
        return len(trials)

    def draw(self, streams: Streams, trial: int) -> Any:
        """Return the trial's data and truth."""
        drawn = self._sample(streams.at(trial))
        # An array with two rows would unpack without complaint, and score as nonsense.
        if not isinstance(drawn, (tuple, list)) or len(drawn) != 2:
            raise TypeError(f"sample() must return (data, truth), but gave {drawn!r:.200}")
        return drawn

    def score(self, estimate: Any, truth: Any, streams: Streams, trial: int) -> Any:
        """Return the metrics of an estimate, which was made with these streams."""
        return self._score(estimate, truth)

    def _fail_all(self, error: BaseException, trial: int, log: Log) -> None:
        raised = log.take_raised()
        for label, _, _ in self._estimators:
            log.failed(error, label, self._cell, trial)
            if raised:
                log.warned(raised, label, self._cell, trial)


def _restore(filters: list[Any]) -> None:
    """Put the warning filters back, so that one estimator's do not hold for the next."""
    warnings.resetwarnings()
    warnings.filters[:] = filters  # type: ignore[index]
