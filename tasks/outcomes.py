"""These are the outcomes that a block of trials hands back, and the log that gathers them."""

import math
import traceback
import warnings
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.kept import Form
from ratesweep.tasks.metrics import Metrics
from ratesweep.tasks.protocol import Floats, Value

# These bound the text that a store keeps of each example, in characters. Both are arbitrary.
_LONGEST_MESSAGE = 500
_LONGEST_TRACEBACK = 4000


class Span(NamedTuple):
    """A span is a run of evenly spaced trials in one cell.

    `cell` and `estimators` are positions in the sweep.
    """

    cell: int
    estimators: tuple[int, ...]
    trials: range


class Failure(TypedDict):
    """This is an example of a failed trial, as a store keeps it."""

    estimator: str
    error: str
    traceback: str
    cell: dict[str, Value]
    trial: int


class Warned(TypedDict):
    """This is an example of a warning, as a store keeps it."""

    estimator: str
    warning: str
    place: str
    cell: dict[str, Value]
    trial: int


class Kept(NamedTuple):
    """These are the kept estimates and truths of the rows that share a form."""

    form: Form
    rows: NDArray[np.intp]
    numbers: Floats
    """An array of (row, number)."""


@dataclass(frozen=True)
class Outcomes:
    """Outcomes have a row for each span, trial and estimator, in that order."""

    spans: list[Span]
    metrics: Floats
    """An array of (row, column), with NaN for a missing value. A failure has no other."""
    seconds: NDArray[np.float32]
    """The time of each row's call to its estimator, or NaN for a failure."""
    failures: list[Failure]
    """The first failure of each estimator at each place in the code."""
    span_seconds: list[float]
    warned_rows: list[int] = field(default_factory=list)
    warnings: list[Warned] = field(default_factory=list)
    """The first warning of each estimator at each place in the code."""
    kept: list[Kept] = field(default_factory=list)

    @property
    def is_failed(self) -> NDArray[np.bool_]:
        """Whether each row is a failure."""
        return np.asarray(np.isnan(self.metrics).all(axis=1))


class _Examples[Example: (Failure, Warned)]:
    """This keeps the first example under each key, and the row that it came from."""

    def __init__(self) -> None:
        self.by_key: dict[object, Example] = {}
        self._rows: dict[object, int] = {}

    def add(self, key: object, row: int, example: Example) -> None:
        self.by_key.setdefault(key, example)
        self._rows.setdefault(key, row)

    def rewind(self, rows: int) -> None:
        for key, row in list(self._rows.items()):
            if row >= rows:
                del self.by_key[key], self._rows[key]


class Log:
    """A log gathers the rows of a block, as its trials end."""

    def __init__(self, metrics: Metrics) -> None:
        self.metrics = metrics
        self.values: list[float] = []
        """The metrics of every row, one row after another."""
        self.raised: dict[str, str] = {}
        """The warnings that no row has been charged with yet, by their place in the code."""
        self._seconds: list[float] = []
        self._warned_rows: list[int] = []
        self._kept: dict[Form, tuple[list[int], list[list[float]]]] = {}
        """For each form, its rows and the numbers of each."""
        self._failures: _Examples[Failure] = _Examples()
        self._warnings: _Examples[Warned] = _Examples()

    def __len__(self) -> int:
        return len(self._seconds)

    def done(
        self,
        scores: Mapping[str, Any],
        seconds: float,
        kept: tuple[Form, list[float]] | None = None,
    ) -> None:
        """Add the row of a scored estimate. Raise, and add nothing, if it has no fit metric."""
        row = self.metrics.row(scores)
        if math.isnan(row[0]) and all(map(math.isnan, row)):
            raise self.metrics.not_finite(self.metrics.columns[0], math.nan)
        if kept:
            form, numbers = kept
            rows_so_far, numbers_so_far = self._kept.setdefault(form, ([], []))
            rows_so_far.append(len(self._seconds))
            numbers_so_far.append(numbers)
        self.values += row
        self._seconds.append(seconds)

    def failed(self, error: BaseException, label: str, cell: dict[str, Value], trial: int) -> None:
        """Add the row of a failed trial."""
        frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
        key = (label, type(error), frame.f_code, line)
        if key not in self._failures.by_key:  # formatting a traceback is slow
            failure = Failure(
                estimator=label,
                error=f"{type(error).__name__}: {error}"[:_LONGEST_MESSAGE],
                traceback="".join(traceback.format_exception(error))[-_LONGEST_TRACEBACK:],
                cell=cell,
                trial=trial,
            )
            self._failures.add(key, len(self), failure)
        self.values += [math.nan] * len(self.metrics.columns)
        self._seconds.append(math.nan)

    def warned(
        self, raised: Mapping[str, str], label: str, cell: dict[str, Value], trial: int
    ) -> None:
        """Charge the latest row with these warnings."""
        row = len(self) - 1
        self._warned_rows.append(row)
        for place, text in raised.items():
            example = Warned(estimator=label, warning=text, place=place, cell=cell, trial=trial)
            self._warnings.add((label, place), row, example)

    def take_raised(self) -> dict[str, str]:
        """Return the warnings in `raised`, and leave it empty."""
        raised = self.raised
        self.raised = {}
        return raised

    @contextmanager
    def hearing_warnings(self) -> Iterator[None]:
        """Gather warnings in `raised`, every time. A filter that ignores one still holds."""

        def hear(message: object, category: type, file: str, line: int, *_: object) -> None:
            place = f"{file}, line {line}"
            self.raised.setdefault(place, f"{category.__name__}: {message}"[:_LONGEST_MESSAGE])

        with warnings.catch_warnings(action="always", append=True):
            warnings.showwarning = hear  # type: ignore[assignment]
            yield

    def rewind(self, rows: int) -> None:
        """Forget all but the first `rows` rows."""
        del self.values[rows * len(self.metrics.columns) :]
        for kept_rows, numbers in self._kept.values():
            staying = bisect_left(kept_rows, rows)
            del kept_rows[staying:], numbers[staying:]
        del self._seconds[rows:]
        self._warned_rows = [row for row in self._warned_rows if row < rows]
        self._failures.rewind(rows)
        self._warnings.rewind(rows)

    def outcomes(self, spans: list[Span], span_seconds: list[float]) -> Outcomes:
        """Return the rows so far, which are those of `spans`."""
        return Outcomes(
            spans=spans,
            metrics=np.reshape(self.values, (-1, len(self.metrics.columns))),
            seconds=np.array(self._seconds, np.float32),
            failures=list(self._failures.by_key.values()),
            span_seconds=span_seconds,
            warned_rows=list(self._warned_rows),
            warnings=list(self._warnings.by_key.values()),
            kept=[
                Kept(form, np.array(rows), np.array(numbers, float))
                for form, (rows, numbers) in self._kept.items()
                if rows
            ],
        )
