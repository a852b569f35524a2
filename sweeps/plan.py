"""What is asked, minus what is stored. Starting, resuming and extending are all this."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.layout import DONE, FAILED, NOT_RUN
from ratesweep.sweeps.grid import Grid
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.trials import Span

NOT_ASKED = 255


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
    by_cell: dict[int, list[Span]] = defaultdict(list)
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
            runs = [(everyone, 0, status.shape[2])] if untouched[row] else _runs(missing[row])
            for estimators, start, stop in runs:
                trials = range(first + start * step, first + stop * step, step)
                _append(by_cell[cell], Span(cell, estimators, trials))
    return Plan([span for spans in by_cell.values() for span in spans], done, failed)


def _runs(missing: NDArray[np.bool_]) -> Iterable[tuple[tuple[int, ...], int, int]]:
    """Stretches of trials that lack the same estimators."""
    changes = np.flatnonzero((missing[:, 1:] != missing[:, :-1]).any(axis=0)) + 1
    for start, stop in pairwise([0, *changes.tolist(), missing.shape[1]]):
        if estimators := tuple(np.flatnonzero(missing[:, start]).tolist()):
            yield estimators, start, stop


def _append(spans: list[Span], span: Span) -> None:
    last, new = spans[-1] if spans else None, span.trials
    if last and last.estimators == span.estimators and last.trials.stop == new.start:
        spans[-1] = last._replace(trials=range(last.trials.start, new.stop, new.step))
    else:
        spans.append(span)
