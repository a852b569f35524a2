"""The pilot of `ratesweep plan`: time a few trials in this process, and extrapolate to the rest."""

import math
import time
import tracemalloc
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ratesweep.sweeps.store.request import Indices, Request, Space
from ratesweep.tasks.blocks import Habits, run_block
from ratesweep.tasks.outcomes import Kept, Outcomes, Span
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.trials import Study

# These trade the pilot's length against its accuracy, which the `plans` benchmark measures.
_MOST_TIMED = 64  # jobs
_TOTAL_SECONDS = 20.0
_FIRST_SECONDS, _FIRST_TRIALS = 0.01, 48  # for each job, whichever ends sooner
_FURTHER_SECONDS = 4.0  # shared among the jobs that weigh most, and at most a third of the run
_ENOUGH_TO_HALVE = 8  # measurements, from which on the cheaper half is left out of a fit

_MOST_CATEGORIES = 20  # of one parameter that get a cost of their own; arbitrary
_BYTES_OF_A_TIMING = 3.0  # what a result's `seconds` takes in a store, once compressed
_ENDLESS = 1_000_000  # trials, of which a block runs as many as its time allows


class Cost(NamedTuple):
    """What the pilot expects of the missing trials."""

    cpu_hours: float
    extrapolated: float
    """The share of those hours that lies in cells that were not timed."""
    peak_memory_bytes: float
    bytes_a_result: float
    kept_bytes_a_result: float
    """The part of those that its kept estimate and truth take."""
    error: str | None
    """The first error that a trial of the pilot raised."""


class _Job(NamedTuple):
    """Some estimators that lack trials in one cell."""

    cell: int
    estimators: tuple[int, ...]


def estimate_cost(study: Study, request: Request, missing: Sequence[Span]) -> Cost:
    """Return what it would cost to run the missing spans of a request."""
    pilot = _Pilot(study, request, missing)
    deadline = pilot.time_a_sample()
    pilot.time_the_heaviest_further(deadline)
    return pilot.cost()


class _Pilot:
    """The measurements of a pilot. Its arrays have one entry a job, and NaN where not measured."""

    def __init__(self, study: Study, request: Request, missing: Sequence[Span]) -> None:
        self._study, self._space = study, request.space
        lacking: Counter[_Job] = Counter()
        for span in missing:
            lacking[_Job(span.cell, span.estimators)] += len(span.trials)
        self._jobs = list(lacking)
        self._missing_trials = np.array(list(lacking.values()))
        cells = np.array([job.cell for job in self._jobs])
        self._sizes = self._space.sizes(cells)
        self._features = _features(self._space, cells)
        self._declared_memory = request.memory_of(cells)
        self._peak_memory = np.full(len(cells), math.nan)
        self._trial_seconds = np.full(len(cells), math.nan)
        self._timed_trials = np.zeros(len(cells), int)
        self._timed_seconds = np.zeros(len(cells))
        self._habits = Habits()  # shared, as in a worker
        self._samples: list[Outcomes] = []

    def time_a_sample(self) -> float:
        """Time random jobs briefly, from small n to large, and return the pilot's deadline."""
        sample = np.random.default_rng(0).permutation(len(self._jobs))[:_MOST_TIMED]
        sample = sample[np.argsort(self._sizes[sample], kind="stable")]
        deadline = math.inf
        for place, job in enumerate(sample.tolist()):
            if len(self._samples) > 1:
                seconds = _extrapolated(self._trial_seconds[sample], self._features[sample])
                if time.monotonic() + 2 * seconds[place] > deadline:  # it takes two trials
                    continue
            self._run_first_trial(job)
            deadline = min(deadline, time.monotonic() + _TOTAL_SECONDS)  # compiling is not counted
            self._time(job, _FIRST_SECONDS, _FIRST_TRIALS)
        return deadline

    def time_the_heaviest_further(self, deadline: float) -> None:
        """Share more time among the timed jobs by their weight in the run, since trials vary."""
        weights = np.nan_to_num(self._missing_trials * self._trial_seconds)
        budget = min(_FURTHER_SECONDS, weights.sum() / 3, deadline - time.monotonic())
        shares = budget * weights / weights.sum()
        for job in np.flatnonzero(shares > self._trial_seconds).tolist():
            self._time(job, shares[job])

    def cost(self) -> Cost:
        """Return the cost of all the jobs, timed or not."""
        hours = self._missing_trials * _extrapolated(self._trial_seconds, self._features) / 3600
        peak = self._declared_memory.max() or _extrapolated(self._peak_memory, self._features).max()
        scores = np.concatenate([outcomes.metrics for outcomes in self._samples])
        kept = [part for outcomes in self._samples for part in outcomes.kept]
        by_form = groupby(sorted(kept, key=_form_text), key=_form_text)
        numbers = [np.concatenate([part.numbers for part in parts]) for _, parts in by_form]
        kept_bytes = sum(map(_compressed_bytes, numbers)) / len(scores)
        errors = [failure["error"] for outcomes in self._samples for failure in outcomes.failures]
        return Cost(
            cpu_hours=float(hours.sum()),
            extrapolated=float(hours[np.isnan(self._trial_seconds)].sum() / hours.sum()),
            peak_memory_bytes=float(peak),
            bytes_a_result=_BYTES_OF_A_TIMING
            + _compressed_bytes(scores) / len(scores)
            + kept_bytes,
            kept_bytes_a_result=kept_bytes,
            error=errors[0] if errors else None,
        )

    def _run_first_trial(self, job: int) -> None:
        """Measure memory on trial 0. It compiles and fills caches, so its time says little."""
        if not self._declared_memory[job]:
            tracemalloc.start()
        self._run(job, range(1), seconds=0.0)
        _, traced = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        self._peak_memory[job] = self._declared_memory[job] or max(traced, 1)

    def _time(self, job: int, seconds: float, most_trials: int = _ENDLESS) -> None:
        """Run a job's next trials for about so long, and update its time for one trial."""
        first = 1 + self._timed_trials[job]
        outcomes = self._run(job, range(first, first + most_trials), seconds)
        self._samples.append(outcomes)
        self._timed_trials[job] += len(outcomes.spans[0].trials)
        self._timed_seconds[job] += outcomes.span_seconds[0]
        self._trial_seconds[job] = self._timed_seconds[job] / self._timed_trials[job]

    def _run(self, job: int, trials: range, seconds: float) -> Outcomes:
        cell, estimators = self._jobs[job]
        span = Span(cell, estimators, trials)
        return run_block(
            self._study, [span], {cell: self._space.cell(cell)}, seconds, habits=self._habits
        )


def _form_text(part: Kept) -> str:
    return repr(part.form)


def _compressed_bytes(table: Floats) -> int:
    """Return about how much room the columns of (result, column) take in a store."""
    return sum(len(zlib.compress(column.tobytes())) for column in table.T)


def _features(space: Space, cells: Indices) -> Floats:
    """Return what the log of a cell's cost is taken to be linear in, as (cell, feature).

    That is the log of each positive parameter, any other number itself, and each category.
    """
    columns = [np.zeros(len(cells))]  # an experiment may have no parameter
    for values in space.values(cells).values():
        axis, positions = np.unique(values, return_inverse=True)
        if axis.dtype.kind not in "if":
            categories = range(1, min(len(axis), _MOST_CATEGORIES))
            columns += [positions == category for category in categories]
        elif (axis > 0).all():
            columns.append(np.log(axis)[positions])
        else:
            columns.append(axis[positions] / (abs(axis).max() or 1))
    features: Floats = np.nan_to_num(np.transpose(columns), posinf=0)
    return features


def _extrapolated(measured: Floats, features: Floats) -> Floats:
    """Return the measurements, with each NaN replaced from a power law through the others."""
    known = np.flatnonzero(~np.isnan(measured))
    if len(known) >= _ENOUGH_TO_HALVE:  # a fixed overhead flattens the cheap end
        known = known[measured[known] >= np.median(measured[known])]
    centre, logs = features[known].mean(axis=0), np.log(measured[known])
    slopes, *_ = np.linalg.lstsq(features[known] - centre, logs - logs.mean(), rcond=1e-6)
    fitted = np.exp(logs.mean() + (features - centre) @ slopes)
    return np.where(np.isnan(measured), fitted, measured)
