"""What is asked, minus what is stored. Starting, resuming and extending are all this."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import DONE, FAILED, NOT_RUN
from ratesweep.sweeps.spec.grid import Grid
from ratesweep.tasks.outcomes import Span
from ratesweep.tasks.protocol import Floats

NOT_ASKED = 255
_MOST_GAPS = 64  # edges of gaps that one period may have


@dataclass(frozen=True)
class Request:
    """A fixed grid, or one round of a search."""

    labels: list[str]
    grid: Grid
    trials: NDArray[np.int64]
    """(estimator, cell)"""
    memory: Floats
    """Bytes for one trial in each cell, or 0 if the experiment does not say."""
    theory: dict[str, Floats]
    """By the store's variable: (estimator, cell)."""


class Stored(NamedTuple):
    """The status of some trials, as (cell, estimator, trial). A cell's parts come in order."""

    cells: NDArray[np.intp]
    first_trials: NDArray[np.intp]
    step: int
    status: NDArray[np.uint8]


@dataclass(frozen=True)
class Plan:
    """The counts are of results: one estimator in one trial."""

    spans: list[Span]
    done: int
    failed: int

    @property
    def missing(self) -> int:
        return sum(map(size, self.spans))


def size(span: Span) -> int:
    return len(span.trials) * len(span.estimators)


def subtract(stored: Iterable[Stored], retry_failed: bool = False) -> Plan:
    spans: list[Span] = []
    growing: dict[tuple[object, ...], int] = {}  # where in `spans` each next trial would belong
    done = failed = 0
    for cells, firsts, step, status in stored:
        done += int(np.count_nonzero(status == DONE))
        missing = status == NOT_RUN
        if retry_failed:
            missing |= status == FAILED
        else:
            failed += int(np.count_nonzero(status == FAILED))
        if not missing.any():
            continue
        everyone = tuple(range(status.shape[1]))
        untouched = missing.all(axis=(1, 2))
        for row in np.flatnonzero(missing.any(axis=(1, 2))):
            cell, first = int(cells[row]), int(firsts[row])
            runs = [(everyone, range(status.shape[2]))] if untouched[row] else _runs(missing[row])
            for estimators, own in runs:
                start, stride = first + own.start * step, own.step * step
                stop = start + len(own) * stride
                if (at := growing.pop((cell, estimators, start, stride), len(spans))) < len(spans):
                    start = spans[at].trials.start
                spans[at : at + 1] = [Span(cell, estimators, range(start, stop, stride))]
                growing[cell, estimators, stop, stride] = at
    return Plan(spans, done, failed)


def _runs(missing: NDArray[np.bool_]) -> Iterable[tuple[tuple[int, ...], range]]:
    """Evenly spaced trials that lack the same estimators."""
    changes = np.flatnonzero((missing[:, 1:] != missing[:, :-1]).any(axis=0)) + 1
    length, some = missing.shape[1], np.asarray(missing.any(axis=0))
    runs = [range(start, stop) for start, stop in pairwise([0, *changes.tolist(), length])]
    # Where shards are missing, the gaps repeat. A span for each would grow with the trials.
    for period in (changes[1:_MOST_GAPS] - changes[0]).tolist() if len(changes) > 4 else ():
        if 2 * period <= length and (missing[:, period:] == missing[:, :-period]).all():
            runs = [
                range(start, length, period) for start in np.flatnonzero(some[:period]).tolist()
            ]
            break
    for run in runs:
        if some[run.start]:
            yield tuple(np.flatnonzero(missing[:, run.start]).tolist()), run
