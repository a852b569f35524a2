"""An experiment's metrics as columns: one for a plain metric, and several for a vector."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ratesweep.tasks.protocol import Experiment


def columns_of(name: str, width: int | None) -> list[str]:
    """Return the columns of a variable. No name has a slash, so none is taken for another's column.

    >>> columns_of("error", None), columns_of("path", 2)
    (['error'], ['path/0', 'path/1'])
    """
    return [name] if width is None else [f"{name}/{position}" for position in range(width)]


def variable_of(column: str) -> str:
    """Return the variable that a column belongs to."""
    return column.partition("/")[0]


def spell_column(column: str) -> str:
    """Return a column as a message names it.

    >>> spell_column("error"), spell_column("path/3")
    ('error', 'path[3]')
    """
    name, _, position = column.partition("/")
    return f"{name}[{position}]" if position else name


class Metrics:
    """This turns what an experiment's `score` returns into a row of numbers."""

    def __init__(self, experiment: type[Experiment]) -> None:
        declared = experiment.metrics
        self.widths: dict[str, int | None] = dict.fromkeys(declared)
        """The length of each vector metric, and None for a plain one."""
        if isinstance(declared, Mapping):
            for name, axes in declared.items():
                for values in (axes or {}).values():
                    self.widths[name] = len(values)
        self.columns = [column for each in self.widths.items() for column in columns_of(*each)]

    def row(self, scores: Mapping[str, Any]) -> list[float]:
        """Return a number for each column, with NaN where one is missing. Raise if any is unfit."""
        row: list[float] = []
        try:
            for metric, width in self.widths.items():
                score = scores[metric]
                if width is not None:
                    row += _vector(metric, score, width)
                elif isinstance(score, float):  # the usual case, tested first for speed
                    row.append(float(score))
                else:
                    row.append(_number(score))
        except LookupError, TypeError:
            raise TypeError(
                f"score() must map each of {tuple(self.widths)} to one real number, or to one for "
                f"each value of its axis, not {scores!r:.200}"
            ) from None
        if not math.isfinite(sum(row)):
            for column, value in zip(self.columns, row, strict=True):
                if math.isinf(value):
                    raise self.not_finite(column, value)
        return row

    def by_metric(self, row: list[float]) -> dict[str, float | list[float]]:
        """Return a row as `score` would give it."""
        values = iter(row)
        return {
            metric: next(values) if width is None else [next(values) for _ in range(width)]
            for metric, width in self.widths.items()
        }

    @staticmethod
    def not_finite(column: str, value: float) -> ValueError:
        """Return the error that fails a trial for this value."""
        return ValueError(f"a metric is not finite: {spell_column(column)}={value}")


def _number(score: Any) -> float:
    if isinstance(score, np.complexfloating):  # float() would drop the imaginary part
        raise TypeError
    return math.nan if score is None else float(score)


def _vector(metric: str, score: Any, width: int) -> list[float]:
    if score is None:
        return [math.nan] * width
    if np.iscomplexobj(score):
        raise TypeError
    values = np.ma.filled(np.asanyarray(score, float), math.nan)
    if values.shape != (width,):
        raise ValueError(
            f"score() gave {metric} the shape {values.shape}, and its axis has {width} values"
        )
    return list(values.tolist())
