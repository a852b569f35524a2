"""A paper's table: measures pivoted, with each entry as `0.151 (0.003)`."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self

import numpy as np
import pandas as pd

from ratesweep.analysis import schema
from ratesweep.analysis.measures import tables
from ratesweep.tasks.errors import InputError, unknown

_MOST_SIDE_BY_SIDE = 8  # estimators, unless the user asks for more; arbitrary
_MOST_ENTRIES = 10**7  # a sparse table can be far larger than its rows; arbitrary
_SELF_EXPLAINING = ("estimator", "measure")  # a heading needs only their value


def entry(value: float, se: float) -> str:
    """Return a value and its Monte Carlo error, with the digits that its interval supports.

    >>> entry(0.15123, 0.0031), entry(0.15123, 0.0012), entry(1, 0), entry(2.5, math.nan)
    ('0.151 (0.003)', '0.1512 (0.0012)', '1 (0)', '2.5')
    """
    if not (math.isfinite(value) and math.isfinite(se)):
        return tables.number(value)
    return f"{tables.rounded(value, 2 * se)} ({tables.rounded(se, 2 * se)})"


@dataclass(frozen=True)
class Pivot:
    """A pivot has some of a table's keys down its side, and the others across its top."""

    side: pd.DataFrame
    """The keys of each row."""
    top: list[list[str]]
    """For each key across the top, its heading over each column."""
    entries: list[list[str]]
    """Each column's entries."""
    constant: dict[str, Any]
    """The keys that have one value, and are in neither place."""

    @classmethod
    def of(cls, table: pd.DataFrame, rows: Sequence[str] = (), columns: Sequence[str] = ()) -> Self:
        """Pivot a table of `measure`. Keys that vary, and are not named, are placed too."""
        keys = list(table.loc[:, :"measure"].columns)
        rows, columns = _layout(table, keys, _known(rows, keys), _known(columns, keys))
        (side, row), (top, column) = _distinct(table[rows]), _distinct(table[columns])
        if len(side) * len(top) > _MOST_ENTRIES:
            raise InputError(
                f"That table has {len(side):,} rows and {len(top):,} columns. Select less, or "
                "move some of its --columns to its --rows."
            )
        entries = np.full((len(top), len(side)), "", object)
        entries[column, row] = list(map(entry, table["value"], table["se"], strict=True))
        headings = [[_heading(key, value) for value in top[key].tolist()] for key in columns]
        constant = {key: table[key].iloc[0] for key in keys if key not in (*rows, *columns)}
        side = side.rename(columns=schema.parameter_name)
        return cls(side, headings, entries.tolist(), constant)

    @property
    def caption(self) -> str:
        """Return what the entries are."""
        place = {schema.parameter_name(key): value for key, value in self.constant.items()}
        quantity = f"{place.pop('measure', 'value')} (Monte Carlo error)"
        return f"{quantity} at {schema.spell(place)}" if place else quantity

    def text(self) -> str:
        body = tables.aligned(self._columns(), self._are_numeric(), len(self.side.columns))
        return f"{tables.wrapped(self.caption)}\n{body}"

    def csv(self) -> str:
        """Return CSV. An entry is left as it is, even if it starts with a minus."""
        headings = [tables.inert(heading) for heading in self._headings()]
        entries = pd.DataFrame(self.entries, index=headings).T
        whole = pd.concat([tables.inert_table(self.side), entries], axis=1)
        return whole.to_csv(index=False, lineterminator="\n").removesuffix("\n")

    def markdown(self) -> str:
        return tables.markdown(self._columns(), self._are_numeric())

    def latex(self) -> str:
        """Return a `tabular` for the package booktabs."""
        names = [tables.latex_text(name) for name in self.side.columns]
        alignment = "".join("r" if is_numeric else "l" for is_numeric in self._are_numeric())
        lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule"]
        for level in range(len(self.top) - 1):
            lines += self._latex_groups(level)
        lines += [_latex_row([*names, *map(tables.latex_text, self.top[-1])]), r"\midrule"]
        above: list[str] = []
        for row in zip(*self._side_columns(), *self.entries, strict=True):
            keys, entries = list(row[: len(names)]), row[len(names) :]
            # A key is left out where it and those before it are as in the row above.
            repeated = sum(keys[:count] == above[:count] for count in range(1, len(keys)))
            if above and not repeated and len(keys) > 1:
                lines.append(r"\addlinespace")
            shown = [""] * repeated + [tables.latex_text(key) for key in keys[repeated:]]
            lines.append(_latex_row([*shown, *map(_latex_number, entries)]))
            above = keys
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])

    def _latex_groups(self, level: int) -> list[str]:
        """Return the headings that span several columns at one level, and the rules under them."""
        cells, rules = [""] * len(self.side.columns), []
        first = len(cells) + 1
        for headings, members in groupby(zip(*self.top[: level + 1], strict=True)):
            count = len(list(members))
            cells.append(rf"\multicolumn{{{count}}}{{c}}{{{tables.latex_text(headings[-1])}}}")
            rules.append(rf"\cmidrule(lr){{{first}-{first + count - 1}}}")
            first += count
        return [_latex_row(cells), " ".join(rules)]

    def _headings(self) -> list[str]:
        return [", ".join(filter(None, parts)) for parts in zip(*self.top, strict=True)]

    def _side_columns(self) -> list[list[str]]:
        return [list(map(tables.spell_key, column.tolist())) for _, column in self.side.items()]

    def _columns(self) -> list[list[str]]:
        """Return each column as its heading and then its entries."""
        headings = [*self.side.columns, *self._headings()]
        columns = [*self._side_columns(), *self.entries]
        return [[heading, *column] for heading, column in zip(headings, columns, strict=True)]

    def _are_numeric(self) -> list[bool]:
        return [*tables.are_numeric(self.side), *[True] * len(self.entries)]


def _known(names: Sequence[str], keys: list[str]) -> list[str]:
    """Return the columns of the keys that a user names."""
    for name in names:
        if name not in keys and schema.column(name) not in keys:
            raise unknown("row or column", name, map(schema.parameter_name, keys))
    return [name if name in keys else schema.column(name) for name in names]


def _layout(
    table: pd.DataFrame, keys: list[str], rows: list[str], columns: list[str]
) -> tuple[list[str], list[str]]:
    """Return the keys of the rows and of the columns. By default estimators stand side by side."""
    named = [*rows, *columns]
    for key in named:
        if named.count(key) > 1:
            raise InputError(f"{key} is named twice among the rows and the columns.")
    in_order = ["measure", *keys[1:-1], "estimator"]
    free = [key for key in in_order if key not in named and table[key].nunique(dropna=False) > 1]
    if rows and not columns:
        # Parameters that move together would leave such columns almost empty.
        size = table.groupby(rows, dropna=False).ngroups
        columns = [key for key in free if table.groupby([*rows, key], dropna=False).ngroups > size]
    elif not columns:
        are_few = table["estimator"].nunique() <= _MOST_SIDE_BY_SIDE
        columns = ["estimator"] if "estimator" in free and are_few else ["measure"]
    else:
        columns = _with_followers(table, columns, free)
    rows = [*rows, *(key for key in free if key not in columns)]
    # A table needs a key along each edge, even if that key has one value.
    spare = [key for key in ("measure", "estimator", *keys) if key not in (*rows, *columns)]
    if not spare and not (rows and columns):
        raise InputError("Leave at least one name for the rows, and one for the columns.")
    return rows or spare[:1], columns or spare[:1]


def _with_followers(table: pd.DataFrame, columns: list[str], free: list[str]) -> list[str]:
    """Return the columns' keys, each followed by the free keys that move together with it."""
    placed: list[str] = []
    for column in columns:
        placed.append(column)
        count = table.groupby(placed, dropna=False).ngroups
        placed += [
            key
            for key in free
            if key not in placed and table.groupby([*placed, key], dropna=False).ngroups == count
        ]
    return placed


def _distinct(keys: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the distinct rows, sorted, and which each is. Text keeps its order of appearance."""
    ranks = [
        pd.factorize(column, sort=column.dtype.kind in "biuf")[0] for _, column in keys.items()
    ]
    _, first, which = np.unique(ranks, axis=1, return_index=True, return_inverse=True)
    return keys.iloc[first].reset_index(drop=True), which


def _heading(key: str, value: Any) -> str:
    text = tables.spell_key(value)
    return text if key in _SELF_EXPLAINING or not text else f"{schema.parameter_name(key)}={text}"


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_number(text: str) -> str:
    r"""Return an entry with a true minus sign and powers of ten.

    >>> print(_latex_number("-1.5e-07 (3e-08)"))
    $-$1.5$\times10^{-7}$ (3$\times10^{-8}$)
    """
    text = re.sub(r"e([-+]\d+)", lambda match: rf"$\times10^{{{int(match[1])}}}$", text)
    return re.sub(r"^-(?=.)", "$-$", text).replace("inf", r"$\infty$")
