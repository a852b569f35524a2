"""What the figures draw from: one measure of a store, or the part of it that is in one panel."""

import copy
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ratesweep.analysis import schema
from ratesweep.analysis.complexity.table import complexities, size_of
from ratesweep.analysis.measures.summary import Statistics
from ratesweep.analysis.selection import moves_alone
from ratesweep.tasks.errors import InputError, require, unknown
from ratesweep.tasks.protocol import Value

REGIME = schema.THEORY["regime"]
PREDICTED = schema.THEORY["sample_complexity"]

_LEAST_VARIANCE = 1e-20  # of log N*, so that an exact one has a finite weight; arbitrary
_LABEL_DIGITS = 4  # of a value that was computed and not typed; arbitrary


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

    def __init__(self, cells: Statistics, level: float | None, together: Sequence[str]) -> None:
        require(level is None or math.isfinite(level), "level", level, "finite")
        self.cells = cells
        self.level = level
        self.metric = cells.metric
        self.size = cells.size
        self.size_name = schema.parameter_name(cells.size or "n")
        self.together = together
        """The parameters that move together, as a sweep's `points`."""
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
        table = self.by_cell(self.cells.table)
        if table.empty:
            raise InputError("No trials were requested here.")
        if table["done"].max() > 1:
            has = {"failed": "failed trials", "missing": "missing values"}
            causes = [cause for name, cause in has.items() if name in table and table[name].any()]
            cause = " or ".join(causes) or "infinite values"
            raise InputError(f"Every cell with results has {cause}, and is left out.")
        if failed := table["failed"].sum():
            raise InputError(f"No cell has two trials done ({failed:,} failed).")
        raise InputError("No cell has two trials done.")

    def by_cell(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a row for each estimator and cell, so that no trial is counted twice.

        Along a vector metric's axis, it is the row with the fewest values.
        """
        if self.cells.axis is None:
            return table
        keys = ["estimator", *(name for name in self.cells.parameters if name != self.cells.axis)]
        return table.sort_values("done", kind="stable").drop_duplicates(keys).sort_index()

    @property
    def complexities(self) -> pd.DataFrame:
        """Return N*, or its bounds, in each setting."""
        return _rows_at(self._all_complexities.table, self._fixed)

    @property
    def locates_complexity(self) -> bool:
        """Return whether there is a level, and the trials locate N* in some setting."""
        if self.level is None or self.size is None:
            return False
        return bool(self.complexities["sample_complexity"].notna().any())

    def scaled_theory(self, rows: pd.DataFrame) -> pd.Series[float]:
        """Return the theory's N* times its fitted constant, for some rows of `complexities`."""
        return self._all_complexities.scaled_theory.loc[rows.index]

    @cached_property
    def _all_complexities(self) -> _Complexities:
        """Return N* in and out of this panel, so that every panel has the same constants."""
        size_of(self.cells)
        if self.level is None:
            raise InputError(f"There is no N* without a level for {self.metric} to fall to.")
        table = complexities(self.cells, self.level)
        categories = [name for name in self.keys(table, "estimator") if not is_numeric(table[name])]
        return _Complexities(table, _scaled_theory(table, ["estimator", *categories, REGIME]))

    def caveats(self) -> list[str]:
        """Return a legend's remarks on failures and missing values, which select on the outcome."""
        table, remarks = self.cells.table, []
        for count, what in (("failed", "failures"), ("missing", "missing values")):
            if count not in table:
                continue
            usable = self.by_cell(_rows_at(table[table[count] > 0], self._fixed))["usable"]
            if left_out := (~usable).sum():
                remarks.append(f"{left_out:,} cell(s) with {what} left out")
            if dropped := usable.sum():
                remarks.append(f"{what} dropped in {dropped:,} cell(s)")
        return remarks

    def shortened(self, group: Group) -> Group:
        """Return a group for a label, with few digits in the values of points and of an axis."""
        values = dict(group.values)
        for name in values.keys() & {*self.together, self.cells.axis}:
            if isinstance(value := values[name], float):
                values[name] = np.float64(f"{value:.{_LABEL_DIGITS}g}")
        return Group(values, group.rows)

    def column(self, name: str) -> str:
        """Return the column of the parameter that a user names, or refuse the name."""
        columns = ["estimator", *self.cells.parameters]
        if schema.column(name) not in columns:
            raise unknown("parameter", name, map(schema.parameter_name, columns))
        return schema.column(name)

    def keys(self, table: pd.DataFrame, *axes: str) -> list[str]:
        """Return what varies beside `axes`: estimator, categories, ever finer numbers."""
        names = [name for name in self.cells.parameters if name in table]
        counts = {name: table[name].nunique() for name in ("estimator", *names)}
        categories = [name for name in names if not is_numeric(table[name])]
        numbers = [name for name in names if name not in categories]
        numbers.sort(key=lambda name: counts[name])
        in_order = ["estimator", *categories, *numbers]
        return [name for name in in_order if counts[name] > 1 and name not in axes]

    def numeric(self, table: pd.DataFrame) -> list[str]:
        """Return the numeric parameters that vary, the size aside, with the finest first."""
        names = [name for name in self.keys(table) if name != self.size and is_numeric(table[name])]
        return sorted(names, key=lambda name: -table[name].nunique())

    def curve_keys(self, table: pd.DataFrame, x: str) -> tuple[list[str], list[str]]:
        """Return what tells the curves along `x` apart, and what moves with `x` along them."""
        keys, count = self.keys(table, x), table[x].nunique()
        if x in self.together and not moves_alone(table, x, keys):
            moving = [name for name in keys if name in self.together and is_numeric(table[name])]
            return [name for name in keys if name not in moving], moving
        moving = [
            name
            for name in keys
            if is_numeric(table[name])
            and table[name].nunique() == count == table.groupby([x, name]).ngroups
        ]
        return [name for name in keys if name not in moving], moving

    def is_scattered(self, table: pd.DataFrame, x: str) -> bool:
        """Return whether other parameters jump about along `x`, so that no line joins points."""
        if x not in self.together:
            return False
        _, moving = self.curve_keys(table, x)
        in_order = table.sort_values([x, *moving])
        return not all(
            in_order[name].is_monotonic_increasing or in_order[name].is_monotonic_decreasing
            for name in moving
        )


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
