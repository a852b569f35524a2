"""What the figures draw from: one metric of a store, or the part of it that is in one panel."""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ratesweep.analysis import schema
from ratesweep.analysis.complexity.table import complexities
from ratesweep.analysis.measures.summary import Statistics
from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.protocol import Value

REGIME = schema.THEORY["regime"]
PREDICTED = schema.THEORY["sample_complexity"]

_LEAST_VARIANCE = 1e-20  # of log N*, so that an exact one has a finite weight; arbitrary


class Group(NamedTuple):
    """A group is the rows of one curve or panel, with the values that they share."""

    values: dict[str, Value]
    rows: pd.DataFrame


class _Complexities(NamedTuple):
    """These are N* in every setting, and the theory's N* times its fitted constant."""

    table: pd.DataFrame
    scaled_theory: pd.Series[float]


class View:
    """A view holds the means and N* that a figure may draw. `at` narrows it to one panel."""

    def __init__(self, cells: Statistics, level: float | None) -> None:
        require(level is None or math.isfinite(level), "level", level, "finite")
        self.cells = cells
        self.level = level
        self.metric = cells.metric
        self.binary = cells.binary
        self.estimators: list[str] = cells.table["estimator"].unique().tolist()
        self._means = cells.usable
        self._fixed: Mapping[str, Value] = {}

    def at(self, values: Mapping[str, Value]) -> Self:
        """Return the part of this view in which some columns have these values."""
        part = copy.copy(self)
        part._means = _rows_at(self._means, values)
        part._fixed = {**self._fixed, **values}
        return part

    @property
    def means(self) -> pd.DataFrame:
        """Return the usable cells, or say why there is none."""
        if len(self._means):
            return self._means
        table = self.cells.table
        if table.empty:
            raise InputError("No trials were requested here.")
        if table["done"].max() > 1:
            raise InputError("Every cell with results has failed trials, and is left out.")
        if failed := table["failed"].sum():
            raise InputError(f"No cell has two trials done ({failed:,} failed).")
        raise InputError("No cell has two trials done.")

    @property
    def complexities(self) -> pd.DataFrame:
        """Return N*, or its bounds, in each setting."""
        return _rows_at(self._all_complexities.table, self._fixed)

    @property
    def locates_complexity(self) -> bool:
        """Return whether there is a level, and the trials locate N* in some setting."""
        if self.level is None:
            return False
        return bool(self.complexities["sample_complexity"].notna().any())

    def scaled_theory(self, rows: pd.DataFrame) -> pd.Series[float]:
        """Return the theory's N* times its fitted constant, for some rows of `complexities`."""
        return self._all_complexities.scaled_theory.loc[rows.index]

    @cached_property
    def _all_complexities(self) -> _Complexities:
        """Return N* in and out of this panel, so that every panel has the same constants."""
        if self.level is None:
            raise InputError(f"There is no N* without a level for {self.metric} to fall to.")
        table = complexities(self.cells, self.level)
        categories = [name for name in self.keys(table, "estimator") if not is_numeric(table[name])]
        return _Complexities(table, _scaled_theory(table, ["estimator", *categories, REGIME]))

    def caveats(self) -> list[str]:
        """Return a legend's remarks on failures, which select on the outcome."""
        table = self.cells.table
        usable = _rows_at(table[table["failed"] > 0], self._fixed)["usable"]
        remarks = []
        if left_out := (~usable).sum():
            remarks.append(f"{left_out:,} cell(s) with failures left out")
        if dropped := usable.sum():
            remarks.append(f"failures dropped in {dropped:,} cell(s)")
        return remarks

    def column(self, name: str) -> str:
        """Return the column of the parameter that a user names, or refuse the name."""
        columns = ["estimator", *self.cells.parameters]
        if schema.column(name) not in columns:
            raise unknown("parameter", name, map(schema.parameter_name, columns))
        return schema.column(name)

    def keys(self, table: pd.DataFrame, *axes: str) -> list[str]:
        """Return what varies beside n and `axes`: estimator, categories, ever finer numbers."""
        names = [name for name in self.cells.parameters if name != "n"]
        counts = {name: table[name].nunique() for name in ("estimator", *names)}
        categories = [name for name in names if not is_numeric(table[name])]
        numbers = [name for name in names if name not in categories]
        numbers.sort(key=lambda name: counts[name])
        in_order = ["estimator", *categories, *numbers]
        return [name for name in in_order if counts[name] > 1 and name not in axes]

    def numeric(self, table: pd.DataFrame) -> list[str]:
        """Return the numeric parameters that vary, n aside, with the finest first."""
        names = [name for name in self.keys(table) if is_numeric(table[name])]
        return sorted(names, key=lambda name: -table[name].nunique())

    def curve_keys(self, table: pd.DataFrame, x: str) -> tuple[list[str], list[str]]:
        """Return what tells the curves along `x` apart, and what moves with `x` on a diagonal."""
        keys, count = self.keys(table, x), table[x].nunique()
        moving = [
            name
            for name in keys
            if is_numeric(table[name])
            and table[name].nunique() == count == table.groupby([x, name]).ngroups
        ]
        return [name for name in keys if name not in moving], moving


def groups(table: pd.DataFrame, keys: Sequence[str], most: int) -> tuple[list[Group], int]:
    """Return at most `most` groups, evenly spaced in the keys' order, and the count of all."""
    if not keys:
        return [Group({}, table)], 1
    group_number = table.groupby(list(keys), dropna=False).ngroup().to_numpy()
    total = int(group_number.max()) + 1
    chosen = []
    for number in np.linspace(0, total - 1, min(most, total)).round():
        rows = table[group_number == number]
        chosen.append(Group({key: rows[key].iloc[0] for key in keys}, rows))
    return chosen, total


def is_numeric(values: pd.Series) -> bool:
    """Return whether a column holds numbers. Booleans count as categories."""
    return values.dtype.kind in "iuf"


def positive(values: pd.Series) -> pd.Series[float]:
    """Return the values, with NaN wherever a log axis has no place."""
    return values.astype(float).where((values > 0) & (values < math.inf))


def _scaled_theory(table: pd.DataFrame, keys: list[str]) -> pd.Series[float]:
    """Return the theory's N* times a constant for each group, by weighted least squares in logs."""
    predicted = positive(table[PREDICTED])
    gap = np.log(table["sample_complexity"] / predicted)
    weight = (1 / (table["log_se"] ** 2 + _LEAST_VARIANCE)).where(gap.notna())
    sums = (
        pd.DataFrame({"gap": weight * gap, "weight": weight})
        .groupby([table[key] for key in keys], dropna=False)
        .transform("sum")
    )
    scaled: pd.Series[float] = predicted * np.exp(sums["gap"] / sums["weight"])
    return scaled


def _rows_at(table: pd.DataFrame, values: Mapping[str, Value]) -> pd.DataFrame:
    for name, value in values.items():
        table = table[table[name] == value]
    return table
