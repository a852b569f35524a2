"""What is asked, minus what is stored. Starting, resuming and extending are all this."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import DONE, FAILED, NOT_RUN
from ratesweep.sweeps.store.request import Indices
from ratesweep.tasks.outcomes import Span

NOT_ASKED = 255
"""The status, in a `Statuses` alone, of a trial that lies beyond the request."""

_MOST_PERIODS = 64  # that are tried on a pattern of gaps; arbitrary, and bounds only the time


class Statuses(NamedTuple):
    """The status of a stretch of trials in some cells. A cell's stretches come in order."""

    cells: Indices
    first_trials: Indices
    """The first trial of the stretch in each cell."""
    step: int
    """The distance between its trials, which is more than 1 in a shard."""
    status: NDArray[np.uint8]
    """The codes, as (cell, estimator, trial)."""


@dataclass(frozen=True)
class Missing:
    """The spans that a store lacks of a request, and counts of the results that it has.

    A result is one estimator in one trial.
    """

    spans: list[Span]
    done: int
    failed: int

    @property
    def count(self) -> int:
        return sum(map(results_in, self.spans))


def results_in(span: Span) -> int:
    """Return the number of results in a span."""
    return len(span.trials) * len(span.estimators)


def subtract(stored: Iterable[Statuses], retry_failed: bool = False) -> Missing:
    """Return the trials that have not run, in few spans. With `retry_failed`, failed ones too."""
    spans = _JoinedSpans()
    done = failed = 0
    for stretch in stored:
        done += int(np.count_nonzero(stretch.status == DONE))
        is_missing = stretch.status == NOT_RUN
        if retry_failed:
            is_missing |= stretch.status == FAILED
        else:
            failed += int(np.count_nonzero(stretch.status == FAILED))
        if is_missing.any():
            for span in _spans(stretch, is_missing):
                spans.add(span)
    return Missing(spans.spans, done, failed)


class _JoinedSpans:
    """A list of spans, in which a span that continues an earlier one is joined to it."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._continuations: dict[object, int] = {}
        """The index of each span, by how a span that continued it would begin."""

    def add(self, span: Span) -> None:
        cell, estimators, trials = span
        index = self._continuations.pop((cell, estimators, trials.start, trials.step), None)
        if index is None:
            index = len(self.spans)
            self.spans.append(span)
        else:
            joined = range(self.spans[index].trials.start, trials.stop, trials.step)
            self.spans[index] = Span(cell, estimators, joined)
        self._continuations[cell, estimators, trials.stop, trials.step] = index


def _spans(stretch: Statuses, is_missing: NDArray[np.bool_]) -> Iterator[Span]:
    """Yield the spans that are missing in a stretch. Each ends a whole step past its last trial."""
    _, estimator_count, length = is_missing.shape
    everything = [(tuple(range(estimator_count)), range(length))]
    is_untouched = is_missing.all(axis=(1, 2))
    for row in np.flatnonzero(is_missing.any(axis=(1, 2))):
        for estimators, columns in everything if is_untouched[row] else _gaps(is_missing[row]):
            start = int(stretch.first_trials[row]) + columns.start * stretch.step
            step = columns.step * stretch.step
            trials = range(start, start + len(columns) * step, step)
            yield Span(int(stretch.cells[row]), estimators, trials)


def _gaps(is_missing: NDArray[np.bool_]) -> Iterator[tuple[tuple[int, ...], range]]:
    """Yield evenly spaced columns of (estimator, trial) that lack the same estimators."""
    length = is_missing.shape[1]
    (before_edges,) = (is_missing[:, 1:] != is_missing[:, :-1]).any(axis=0).nonzero()
    edges = before_edges + 1
    # Where shards are missing, the gaps repeat. A span for each gap would grow with the trials.
    if period := _period(is_missing, edges):
        alike = [range(start, length, period) for start in range(period)]
    else:
        alike = [range(start, stop) for start, stop in pairwise([0, *edges.tolist(), length])]
    for columns in alike:
        (estimators,) = is_missing[:, columns.start].nonzero()
        if len(estimators):
            yield tuple(estimators.tolist()), columns


def _period(is_missing: NDArray[np.bool_], edges: Indices) -> int | None:
    """Return the period with which the columns repeat, if they do and have more than two gaps."""
    if len(edges) <= 4:
        return None
    for period in (edges[1:_MOST_PERIODS] - edges[0]).tolist():
        fits_twice = 2 * period <= is_missing.shape[1]
        if fits_twice and (is_missing[:, period:] == is_missing[:, :-period]).all():
            return int(period)
    return None
