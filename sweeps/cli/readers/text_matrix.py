"""Reading a text table that is an adjacency matrix, with or without labels."""

import re

import numpy as np

from ratesweep.sweeps.cli.readers.network import Network, VertexNames, from_matrix
from ratesweep.sweeps.cli.readers.options import EdgeOptions
from ratesweep.sweeps.tabular.header import SETTLE_HEADER, data_rows, find_header
from ratesweep.sweeps.tabular.numerals import is_numeral
from ratesweep.sweeps.tabular.parsing import parse
from ratesweep.sweeps.tabular.sniffing import Preview
from ratesweep.sweeps.tabular.table import TextTable
from ratesweep.sweeps.tabular.text import Row
from ratesweep.tasks.errors import InputError

_FILLED_ROW = re.compile(r"[^\s,;|\"].*")  # from a row's first value to the end of its line


def read_text_matrix(preview: Preview, options: EdgeOptions, notes: list[str]) -> Network:
    """Return the graph of a matrix. Its vertices have the rows' or columns' labels, or count."""
    header = find_header(preview)
    if header is None and preview.options.header is None:
        header = _header_of_numbers(preview)
    table = TextTable(preview, header)
    columns = table.used_columns()
    # Only the number of rows will show whether the first column holds labels or weights.
    parsed = parse(table, notes, numeric=columns[1:], verbatim=columns[:1])
    first_column = parsed.frame[columns[0]].fillna("").str.strip().tolist()
    n = len(first_column)

    row_labels = None
    if len(columns) == n + 1 and _are_labels(first_column):
        row_labels = first_column
        columns = columns[1:]
    elif len(columns) != n or not any(is_numeral(cell) for cell in first_column):
        raise InputError(
            f"It has {n:,} rows and {len(columns):,} columns, so it is no square matrix, with or "
            "without distinct labels. If it is an edge list, pass --format edges."
        )
    column_labels = None
    if header is not None:
        column_labels = [table.names[column] for column in columns]
        if not _are_labels(column_labels):
            raise InputError(f"Line {header.line} must give each vertex its own name.")
    if row_labels and column_labels:
        columns = [columns[i] for i in _match_labels(row_labels, column_labels)]

    matrix = np.column_stack([parsed.numbers(column) for column in columns])
    names: VertexNames = row_labels or column_labels or range(1, n + 1)
    return from_matrix(matrix, names, options, notes)


def count_rows(preview: Preview, first: Row) -> int:
    """Return how many rows the whole file has from `first` on, without the empty ones."""
    return sum(1 for _ in _FILLED_ROW.finditer(preview.text_from(first.line)))


def _are_labels(cells: list[str]) -> bool:
    """Return whether the cells could name vertices: all filled, all distinct, and not weights."""
    if not all(cells) or len(set(cells)) < len(cells):
        return False
    return all(cell.isdigit() for cell in cells) or not all(is_numeral(cell) for cell in cells)


def _header_of_numbers(preview: Preview) -> Row | None:
    """Return the first row if its numbers label the columns.

    That shows by there being a row too many, or by the same numbers labelling the rows.
    """
    first, *rest = data_rows(preview, None)
    column_labels = [cell for cell in first.cells[1:] if cell]
    if not rest or not _are_labels(column_labels):
        return None
    if count_rows(preview, first) == first.filled + 1:
        return first
    row_labels = [row.cells[0] for row in rest]
    if not _are_labels(row_labels) or not set(row_labels).issubset(column_labels):
        return None
    if is_numeral(first.cells[0]):
        raise InputError(
            f"Line {first.line} and the first column could be labels or weights. {SETTLE_HEADER}"
        )
    return first


def _match_labels(row_labels: list[str], column_labels: list[str]) -> list[int]:
    """Return, for each row's label, its position among the columns' labels."""
    for spell in (str, _without_changes_by_r):  # exactly, if possible
        positions = {spell(label): i for i, label in enumerate(column_labels)}
        wanted = [spell(label) for label in row_labels]
        if len(positions) == len(column_labels) and set(wanted) == set(positions):
            return [positions[label] for label in wanted]
    unmatched = next(label for label in row_labels if label not in column_labels)
    raise InputError(f"The row {unmatched!r} has no column of that name. Label both sides alike.")


def _without_changes_by_r(label: str) -> str:
    """Return what R keeps of a column's label: it puts X or V before a number, and dots for spaces.

    >>> [_without_changes_by_r(label) for label in ("X12", "New.York", "New York")]
    ['12', 'newyork', 'newyork']
    """
    return re.sub(r"^[xv](?=\d)|\W", "", label.casefold())
