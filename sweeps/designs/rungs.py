"""The values of n at which an estimator can run in a setting."""

import tracemalloc
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ratesweep.analysis.targets import Stop, Target
from ratesweep.sweeps.designs.search import FIRST_RUNGS
from ratesweep.sweeps.spec.grid import Grid
from ratesweep.sweeps.spec.survey import Survey, survey
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Value, extra
from ratesweep.tasks.trials import Study

DEFAULT_MAX_N = 2**24
"""Where a trial's cost grows with n: beyond it, a level that is never reached would take hours."""


class Rungs:
    def __init__(
        self,
        study: Study,
        estimator: int,
        setting: Mapping[str, Value],
        target: Target,
        memory: float,
    ) -> None:
        """`memory` is the most that one trial may take, in bytes."""
        self._study, self._estimator, self._setting = study, estimator, setting
        self._target, self._memory = target, memory
        self._surveys: dict[int, Survey | InputError] = {}

    def survey(self, n: int) -> Survey:
        if n not in self._surveys:
            try:
                self._surveys[n] = survey(self._study, {**self._setting, "n": n}, [self._estimator])
            except InputError as error:
                self._surveys[n] = error
        if isinstance(found := self._surveys[n], InputError):
            raise found
        return found

    def bar(self, n: int) -> Stop | None:
        most = self._target.max_n
        if n < self._target.min_n:
            return Stop.MIN_N
        if n > most if most else n > max(DEFAULT_MAX_N, self._target.min_n) and self._cost_grows:
            return Stop.MAX_N
        try:
            return Stop.MEMORY if self.survey(n).memory > self._memory else None
        except InputError:
            return Stop.REFUSED

    def floor_leads(self, n: int) -> bool:
        if self._target.metric != self._study.experiment.metrics[0]:
            return False
        rate = self.survey(n).rates.get(self._estimator, {})
        return rate.get("floor", 0.0) > rate.get("decay", np.inf)

    def check(self) -> None:
        """Refuse a setting in which no search could start."""
        bars = []
        for n in FIRST_RUNGS:
            if not (bar := self.bar(n)):
                return
            bars.append(bar)
        if Stop.MEMORY in bars:
            raise InputError("No n that the search may try fits in memory.")
        if Stop.REFUSED in bars:
            self.survey(FIRST_RUNGS[bars.index(Stop.REFUSED)])
        raise InputError("No rung round(2^(j/4)) lies between target.min_n and target.max_n.")

    @cached_property
    def _cost_grows(self) -> bool:
        """By the experiment's estimate of its memory, or else by the peaks of two small draws."""
        tracing, peaks = tracemalloc.is_tracing(), []
        try:
            for n in (1024, 1024, 8192):  # the first fills any caches
                instance = self._study.experiment(**{**self._setting, "n": n})
                if estimate := extra(instance, "memory_bytes"):
                    peaks.append(estimate())
                    continue
                tracemalloc.start()
                tracemalloc.reset_peak()
                before = tracemalloc.get_traced_memory()[0]
                instance.sample(np.random.default_rng(0))
                peaks.append(tracemalloc.get_traced_memory()[1] - before)
        except Exception:
            return True
        finally:
            if not tracing:
                tracemalloc.stop()
        return bool(peaks[2] - peaks[1] > 4096)


def checked_rungs(
    study: Study, settings: Grid, target: Target, memory: float
) -> list[tuple[int, int, Rungs]]:
    """For each setting and estimator, with their numbers."""
    found = [
        (number, estimator, Rungs(study, estimator, setting, target, memory))
        for number, setting in enumerate(settings)
        for estimator in range(len(study.estimators))
    ]
    for *_, rungs in found:
        rungs.check()
    return found
