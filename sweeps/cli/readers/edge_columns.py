"""Which columns of an edge list hold the two ends, and which the weight."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ratesweep.sweeps.cli.readers.network import choose_weight, is_weight_name
from ratesweep.sweeps.cli.readers.options import EdgeOptions
from ratesweep.sweeps.tabular.numerals import is_numeral
from ratesweep.sweeps.tabular.sniffing import Preview
from ratesweep.sweeps.tabular.table import TextTable
from ratesweep.sweeps.tabular.text import Row
from ratesweep.tasks.errors import InputError

# The customary names of the ends, once `_stem` has made "from" of FromNodeId and "1" of node_1.
_END_STEMS = [
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("head", "tail"),
    ("u", "v"),
    ("i", "j"),
    ("1", "2"),
    ("a", "b"),
]
_FILLER = re.compile(r"node|vertex|id|^v(?=\d)|[\W_]")
# Beside a third of their series, node1 and node2 or i and j are vertices, and name no ends.
_THIRD_STEMS = {"3", "c", "k"}
_THIRD_VERTEX = re.compile(r"(node|vertex|id|v)[\W_]?[3c]", re.IGNORECASE)

_HEADER_WITHIN = 10  # rows from the top, in which customary names are sought; arbitrary
_COUNTS_BY_CHANCE = 3  # so few rows may begin with 1, 2, 3 and yet have no index; arbitrary


class EdgeColumns(NamedTuple):
    """The positions from 0 of an edge list's columns."""

    source: int
    target: int
    weight: int | None = None


def named_ends(names: Sequence[str]) -> tuple[int, int] | None:
    """Return the positions of two customary names for an edge's ends, if there are such.

    >>> named_ends(["weight", "FromNodeId", "ToNodeId"])
    (1, 2)
    """
    # On their own, 1 and 2 or a and b are more likely vertices.
    if any(is_numeral(name) or name.lower() in ("a", "b") for name in names):
        return None
    stems = [_stem(name) for name in names]
    if not _THIRD_STEMS.isdisjoint(stems):
        return None
    for source, target in _END_STEMS:
        if stems.count(source) == 1 and stems.count(target) == 1:
            return stems.index(source), stems.index(target)
    return None


def customary_header(preview: Preview) -> Row | None:
    """Return the row near the top that gives the ends their customary names, if there is one."""
    for row in preview.rows[:_HEADER_WITHIN]:
        ends = named_ends(row.cells)
        if ends and len(row.cells) >= preview.width - 1:
            return None if _series_goes_on(preview, row, ends) else row
    return None


def find_edge_columns(table: TextTable, options: EdgeOptions, notes: list[str]) -> EdgeColumns:
    """Return the columns that the user named, or those with customary names, or the first ones."""
    wanted = table.preview.options.columns
    if wanted:
        return EdgeColumns(*table.find_columns(wanted))
    columns = table.used_columns()
    ends = named_ends(table.names)
    if ends is None:
        if len(columns) > 2 and _begins_with_index(table):
            columns = columns[1:]
        if not _first_two_are_ends(table, columns):
            raise InputError(
                "It is not clear which two columns hold an edge's ends. Pass --columns A B, or "
                "--columns A B WEIGHT, by name or by position from 1."
            )
        ends = columns[0], columns[1]
    others = [column for column in columns if column not in ends]
    return EdgeColumns(*ends, weight=_weight_column(table, others, options, notes))


def _stem(name: str) -> str:
    return _FILLER.sub("", name.lower())


def _series_goes_on(preview: Preview, row: Row, ends: tuple[int, int]) -> bool:
    """Return whether a row such as node1,node2 is an edge, as a node3 in any row shows."""
    if _stem(row.cells[ends[0]]) not in ("1", "a"):
        return False
    cells = (cell for other in preview.rows for cell in other.cells[: max(ends) + 1])
    return any(_THIRD_VERTEX.fullmatch(cell) for cell in cells)


def _begins_with_index(table: TextTable) -> bool:
    return table.header is not None and table.is_index(0) and not _share_a_word(table, 0, 1)


def _first_two_are_ends(table: TextTable, columns: list[int]) -> bool:
    """Return whether nothing speaks against taking the first two of `columns` as the ends."""
    if len(columns) <= 2:
        return len(columns) == 2
    first, second, *others = columns
    numeric = set(table.preview.numeric_columns)
    if any(_share_a_word(table, first, other) for other in others if other not in numeric):
        return False  # a later column names vertices too
    if len(table.first_rows) > _COUNTS_BY_CHANCE and table.is_index(first):
        return False  # the first may only count the rows
    disjoint = set(table.first_cells(first)).isdisjoint(table.first_cells(second))
    if disjoint and (first in numeric) != (second in numeric):
        return False  # one has numbers, and the other words
    if numeric.isdisjoint(columns[:3]) and not _share_a_word(table, first, second):
        return False  # any two of three columns of words could be the ends
    # Without a header, nothing tells the weight among several further columns of numbers.
    return table.header is not None or len(numeric.intersection(others)) <= 1


def _share_a_word(table: TextTable, first: int, second: int) -> bool:
    """Return whether two columns have a value in common. Numbers meet by chance, so are ignored."""
    common = set(table.first_cells(first)) & set(table.first_cells(second))
    return any(cell and not is_numeral(cell) for cell in common)


def _weight_column(
    table: TextTable, columns: list[int], options: EdgeOptions, notes: list[str]
) -> int | None:
    """Return the one of `columns` that holds the weights, if any does."""
    numeric = [column for column in columns if column in table.preview.numeric_columns]
    if table.header is None:
        return numeric[0] if numeric else None
    attributes = {}
    for column in columns:
        is_measurement = column in numeric and not table.is_index(column)
        if is_measurement or is_weight_name(table.names[column]):
            attributes[table.label(column)] = column
    return choose_weight(attributes, options, notes)
