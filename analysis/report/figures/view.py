"""What the figures draw from: one reading of a store, or the part of it that is in one panel."""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ratesweep.analysis import schema
from ratesweep.analysis.complexity.table import complexities
from ratesweep.analysis.measures.summary import Statistics
from ratesweep.tasks.errors import InputError, require, unknown

REGIME = schema.THEORY["regime"]
PREDICTED = schema.THEORY["sample_complexity"]
SCALED = " scaled"
"""The theory's N* times its fitted constant. No parameter's name starts with a space."""


class Group(NamedTuple):
    values: dict[str, Any]
    rows: pd.DataFrame


class View:
    def __init__(self, cells: Statistics, level: float | None) -> None:
        require(level is None or math.isfinite(level), "level", level, "finite")
        self.cells, self.level = cells, level
        self.metric, self.binary = cells.metric, cells.binary
        self.estimators: list[str] = cells.table["estimator"].unique().tolist()
        self._means = cells.usable
        self._fixed: Mapping[str, Any] = {}

    @cached_property
    def complexities(self) -> pd.DataFrame | None:
        """Of the whole reading, so that every panel has the same constants."""
        if self.level is None:
            return None
        table = complexities(self.cells, self.level)
        predicted = positive(table[PREDICTED])
        gap = np.log(table["sample_complexity"] / predicted)
        weight = (1 / (table["log_se"] ** 2 + 1e-20)).where(gap.notna())
        categories = [name for name in self.keys(table, "estimator") if not is_numeric(table[name])]
        sums = (
            pd.DataFrame({"gap": weight * gap, "weight": weight})
            .groupby([table[name] for name in ("estimator", *categories, REGIME)], dropna=False)
            .transform("sum")
        )
        return table.assign(**{SCALED: predicted * np.exp(sums["gap"] / sums["weight"])})

    @property
    def means(self) -> pd.DataFrame:
        """The usable cells. There is at least one."""
        if len(self._means):
            return self._means
        if self.cells.table.empty:
            raise InputError("No trials were requested here.")
        if self.cells.table["done"].max() > 1:
            raise InputError("Every cell with results has failed trials, and is left out.")
        failed = self.cells.table["failed"].sum()
        raise InputError(
            "No cell has two trials done" + f" ({failed:,} failed)" * bool(failed) + "."
        )

    @property
    def found(self) -> pd.DataFrame:
        """N*, or its bounds, in each setting."""
        if self.complexities is None:
            raise InputError(f"There is no N* without a level for {self.metric} to fall to.")
        return _rows_at(self.complexities, self._fixed)

    def caveats(self) -> list[str]:
        """Failures select on the outcome, so a figure that travels alone must own up to them."""
        table = self.cells.table
        usable = _rows_at(table[table["failed"] > 0], self._fixed)["usable"]
        wordings = ("{:,} cell(s) with failures left out", "failures dropped in {:,} cell(s)")
        counts = ((~usable).sum(), usable.sum())
        return [text.format(count) for text, count in zip(wordings, counts, strict=True) if count]

    def at(self, values: Mapping[str, Any]) -> Self:
        part = copy.copy(self)
        part._means, part._fixed = _rows_at(self._means, values), {**self._fixed, **values}
        return part

    def column(self, name: str) -> str:
        known = ["estimator", *self.cells.parameters]
        if schema.column(name) not in known:
            raise unknown("parameter", name, [own.removeprefix("grid.") for own in known])
        return schema.column(name)

    def keys(self, table: pd.DataFrame, *axes: str) -> list[str]:
        """What varies beside n and `axes`: the estimator, categories, then ever finer numbers."""
        names = [name for name in self.cells.parameters if name != "n"]
        counts = {name: table[name].nunique() for name in ("estimator", *names)}
        order = {name: counts[name] * is_numeric(table[name]) for name in names}
        names.sort(key=order.__getitem__)
        return [name for name in ("estimator", *names) if counts[name] > 1 and name not in axes]

    def numeric(self, table: pd.DataFrame) -> list[str]:
        """The numeric parameters that vary, n aside, with the finest first."""
        names = [name for name in self.keys(table) if is_numeric(table[name])]
        return sorted(names, key=lambda name: -table[name].nunique())

    def curve_keys(self, table: pd.DataFrame, x: str) -> tuple[list[str], list[str]]:
        """What tells the curves along `x` apart, and what moves with `x`, as on a diagonal."""
        keys, count = self.keys(table, x), table[x].nunique()
        moving = [
            name
            for name in keys
            if is_numeric(table[name])
            and table[name].nunique() == count == table.groupby([x, name]).ngroups
        ]
        return [name for name in keys if name not in moving], moving


def groups(table: pd.DataFrame, keys: Sequence[str], most: int) -> tuple[list[Group], int]:
    """At most `most`, evenly spaced in the keys' order, and how many there are in all."""
    if not keys:
        return [Group({}, table)], 1
    number = table.groupby(list(keys), dropna=False).ngroup().to_numpy()
    total = int(number.max()) + 1
    parts = [table[number == k] for k in np.linspace(0, total - 1, min(most, total)).round()]
    return [Group({key: part[key].iloc[0] for key in keys}, part) for part in parts], total


def is_numeric(values: "pd.Series[Any]") -> bool:
    return values.dtype.kind in "iuf"


def positive(values: "pd.Series[Any]") -> "pd.Series[float]":
    """NaN wherever a log axis has no place."""
    return values.astype(float).where((values > 0) & (values < math.inf))


def _rows_at(table: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
    for name, value in values.items():
        table = table[table[name] == value]
    return table
