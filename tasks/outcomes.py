"""What a block of trials hands back, and the log that gathers it."""

import math
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.protocol import Floats, Value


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


class Warned(TypedDict):
    """An example of a warning."""

    estimator: str
    warning: str
    place: str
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
    warned_rows: list[int] = field(default_factory=list)
    warnings: list[Warned] = field(default_factory=list)
    """The first warning of each estimator at each place in the code."""


class Log:
    """The rows of a block, as its trials end."""

    def __init__(self, metrics: tuple[str, ...]) -> None:
        self.metrics = metrics
        self.values: list[float] = []
        self.raised: dict[str, str] = {}
        """The warnings that no row has been charged with yet, by their place in the code."""
        self._seconds: list[float] = []
        self._warned_rows: list[int] = []
        # Each example is kept with its row.
        self._failures: dict[object, tuple[int, Failure]] = {}
        self._warnings: dict[object, tuple[int, Warned]] = {}

    def __len__(self) -> int:
        return len(self._seconds)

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
        self._seconds.append(seconds)

    def failed(self, error: BaseException, label: str, cell: dict[str, Value], trial: int) -> None:
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        place = (label, type(error), frame.f_code, line)
        if place not in self._failures:
            failure = Failure(
                estimator=label,
                error=f"{type(error).__name__}: {error}"[:500],
                traceback="".join(traceback.format_exception(error))[-4000:],
                cell=cell,
                trial=trial,
            )
            self._failures[place] = len(self), failure
        self.values += [math.nan] * len(self.metrics)
        self._seconds.append(math.nan)

    def warned(
        self, raised: Mapping[str, str], label: str, cell: dict[str, Value], trial: int
    ) -> None:
        """Charge the latest row with these warnings."""
        row = len(self) - 1
        self._warned_rows.append(row)
        for place, text in raised.items():
            example = Warned(estimator=label, warning=text, place=place, cell=cell, trial=trial)
            self._warnings.setdefault((label, place), (row, example))

    def take_raised(self) -> dict[str, str]:
        raised, self.raised = self.raised, {}
        return raised

    @contextmanager
    def hearing_warnings(self) -> Iterator[None]:
        """Gather warnings in `raised`, every time. A filter that ignores one still holds."""

        def hear(message: object, category: type, file: str, line: int, *_: object) -> None:
            place = f"{file}, line {line}"
            self.raised.setdefault(place, f"{category.__name__}: {message}"[:500])

        with warnings.catch_warnings(action="always", append=True):
            warnings.showwarning = hear  # type: ignore[assignment]
            yield

    def rewind(self, rows: int) -> None:
        """Forget all but the first `rows` rows."""
        del self.values[rows * len(self.metrics) :], self._seconds[rows:]
        self._warned_rows = [row for row in self._warned_rows if row < rows]
        self._failures = {key: kept for key, kept in self._failures.items() if kept[0] < rows}
        self._warnings = {key: kept for key, kept in self._warnings.items() if kept[0] < rows}

    def outcomes(self, spans: list[Span], span_seconds: list[float]) -> Outcomes:
        return Outcomes(
            spans,
            np.reshape(self.values, (-1, len(self.metrics))),
            np.array(self._seconds, np.float32),
            [failure for _, failure in self._failures.values()],
            span_seconds,
            list(self._warned_rows),
            [example for _, example in self._warnings.values()],
        )
