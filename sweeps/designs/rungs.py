"""The limits on n for one estimator in one setting: the target's, memory and the experiment's."""

import tracemalloc
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ratesweep.analysis.targets import Stop, Target
from ratesweep.sweeps.designs.ladder import FIRST_RUNGS, index_above
from ratesweep.sweeps.spec.grid import Grid
from ratesweep.sweeps.spec.survey import Survey, survey
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Value, extra
from ratesweep.tasks.trials import Study

DEFAULT_MAX_N = 2**24
"""The limit on n if the target sets none, and a trial's cost grows with n.

It bounds the time that is spent on a level that is never reached. The value is arbitrary.
"""

# A trial's cost is taken to grow if a draw at the larger n takes so many more bytes than one at the
# smaller. The values are arbitrary, but a draw of one byte a sample counts as growing.
_SMALLER_N, _LARGER_N = 1024, 8192
_GROWTH_BYTES = 4096


class ExperimentLimits:
    """The `RungLimits` of one estimator in one setting of a real experiment."""

    def __init__(
        self,
        study: Study,
        estimator: int,
        setting: Mapping[str, Value],
        size: str,
        target: Target,
        memory: float,
    ) -> None:
        """`size` names the parameter n, and `memory` is the most bytes that a trial may take."""
        self._study, self._estimator, self._setting = study, estimator, setting
        self._size, self._target, self._memory = size, target, memory
        self._surveys: dict[int, Survey | InputError] = {}

    def survey(self, n: int) -> Survey:
        """Return the memory and theory at n, or raise the experiment's refusal. Both are kept."""
        if n not in self._surveys:
            try:
                self._surveys[n] = survey(self._study, self._cell(n), [self._estimator])
            except InputError as error:
                self._surveys[n] = error
        answer = self._surveys[n]
        if isinstance(answer, InputError):
            raise answer
        return answer

    def limit_at(self, n: int) -> Stop | None:
        """Return the limit that closes the rung n, or None if it is open."""
        if n < self._target.min_n:
            return Stop.MIN_N
        if self._is_above_max_n(n):
            return Stop.MAX_N
        try:
            memory = self.survey(n).memory
        except InputError:
            return Stop.REFUSED
        return Stop.MEMORY if memory > self._memory else None

    def floor_leads(self, n: int) -> bool:
        """Return whether the theory has a floor that is the larger part of the mean at n."""
        if self._target.metric != next(iter(self._study.experiment.metrics)):
            return False  # a theory speaks of the first metric only
        rate = self.survey(n).rates.get(self._estimator, {})
        return rate.get("floor", 0.0) > rate.get("decay", np.inf)

    def check(self) -> None:
        """Raise an InputError that says why, if no rung is open."""
        if any(self.limit_at(n) is None for n in FIRST_RUNGS):
            return
        limits = [self.limit_at(n) for n in FIRST_RUNGS]
        if Stop.MEMORY in limits:
            raise InputError("No n that the search may try fits in memory.")
        if Stop.REFUSED in limits:
            self.survey(FIRST_RUNGS[limits.index(Stop.REFUSED)])  # raises the refusal
        raise InputError("No rung round(2^(j/4)) lies between target.min_n and target.max_n.")

    def _cell(self, n: int) -> dict[str, Value]:
        return {**self._setting, self._size: n}

    def _is_above_max_n(self, n: int) -> bool:
        if self._target.max_n is not None:
            return n > self._target.max_n
        is_lowest_allowed = index_above(n) <= index_above(self._target.min_n)
        return n > DEFAULT_MAX_N and not is_lowest_allowed and self._cost_grows

    @cached_property
    def _cost_grows(self) -> bool:
        """Whether a trial's memory grows with n. If that cannot be measured, it is taken to."""
        was_tracing = tracemalloc.is_tracing()
        try:
            self._bytes_of_a_draw(_SMALLER_N)  # to fill any caches
            smaller = self._bytes_of_a_draw(_SMALLER_N)
            larger = self._bytes_of_a_draw(_LARGER_N)
        except Exception:
            return True
        finally:
            if not was_tracing:
                tracemalloc.stop()
        return bool(larger - smaller > _GROWTH_BYTES)

    def _bytes_of_a_draw(self, n: int) -> float:
        """Return the experiment's estimate, or else a draw's peak, which leaves tracing on."""
        instance = self._study.experiment(**self._cell(n))
        memory_bytes = extra(instance, "memory_bytes")
        if memory_bytes:
            return float(memory_bytes())
        tracemalloc.start()
        tracemalloc.reset_peak()
        before, _ = tracemalloc.get_traced_memory()
        instance.sample(np.random.default_rng(0))
        _, peak = tracemalloc.get_traced_memory()
        return peak - before


class NumberedLimits(NamedTuple):
    """The `ExperimentLimits` of one search, with the numbers of its setting and its estimator."""

    setting: int
    estimator: int
    limits: ExperimentLimits


def checked_limits(
    study: Study, settings: Grid, size: str, target: Target, memory: float
) -> list[NumberedLimits]:
    """Return the limits of each setting and estimator, or refuse if any search could not start."""
    checked = []
    for number, setting in enumerate(settings):
        for estimator in range(len(study.estimators)):
            limits = ExperimentLimits(study, estimator, setting, size, target, memory)
            limits.check()
            checked.append(NumberedLimits(number, estimator, limits))
    return checked
