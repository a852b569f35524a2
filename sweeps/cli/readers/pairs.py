"""Reading two columns of numbers from a text table, for `direction`."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.sweeps.tabular import files
from ratesweep.sweeps.tabular.header import SETTLE_HEADER, find_header
from ratesweep.sweeps.tabular.numerals import is_numeral
from ratesweep.sweeps.tabular.options import TableOptions
from ratesweep.sweeps.tabular.parsing import parse
from ratesweep.sweeps.tabular.sniffing import sniff
from ratesweep.sweeps.tabular.table import RARE, TextTable
from ratesweep.tasks.errors import InputError

_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,18}")  # 18 digits fit in 64 bits
_DECIMAL_COMMA_NUMBER = re.compile(r"-?\d+(,\d+)?")


class ColumnPair(NamedTuple):
    """Two columns of finite numbers. Whole numbers keep their type, and so all their digits."""

    names: list[str]
    x: NDArray[Any]
    y: NDArray[Any]
    dropped: int
    """The number of rows left out for a missing value."""


def read_pair(path: Path, options: TableOptions, notes: list[str]) -> ColumnPair:
    """Return the two columns that the options name, or else the file's only two numeric ones."""
    preview = sniff(path, files.read_bytes(path), options)
    table = TextTable(preview, find_header(preview))
    if table.header is None and options.header is None:
        _check_not_one_column(table)
        _check_first_row_is_data(table)
    columns = table.find_columns(options.columns) if options.columns else _only_two(table, notes)
    parsed = parse(table, notes, numeric=columns)
    x, y = (parsed.numbers(column) for column in columns)
    parsed.check_no_totals()
    dropped = np.isnan(x) | np.isnan(y)
    parsed.note_dropped(dropped, notes)
    names = [table.label(column) for column in columns]
    return ColumnPair(names, x[~dropped], y[~dropped], int(dropped.sum()))


def _only_two(table: TextTable, notes: list[str]) -> list[int]:
    """Return the numeric columns besides any index, which must be exactly two."""
    columns = range(len(table.names))
    numeric = [column for column in columns if table.is_meant_as_numbers(column)]
    indices = [column for column in numeric if table.is_index(column)]
    chosen = [column for column in numeric if column not in indices]
    if len(chosen) != 2:
        listed = _labels(table, chosen[:12]) or "none"
        message = f"It needs two numeric columns, and has {len(chosen)} ({listed})"
        if indices:
            message += f" besides the index ({_labels(table, indices)})"
        raise InputError(f"{message}. Choose two with --columns A B.")
    ignored = [i for i in columns if i not in chosen and any(table.first_cells(i))]
    if ignored:
        notes.append(f"Ignored as index or text: {_labels(table, ignored)}.")
    return chosen


def _labels(table: TextTable, columns: list[int]) -> str:
    return ", ".join(table.label(column) for column in columns)


def _check_not_one_column(table: TextTable) -> None:
    """Refuse one word above rows such as 1,5 and 7,25: they could be one number each, or two."""
    preview = table.preview
    first, *rest = table.first_rows
    line_above = first.line - 1
    one_name_above = any(row.line == line_above and len(row.cells) == 1 for row in preview.rows)
    if preview.separator != "," or not one_name_above:
        return
    if all(_DECIMAL_COMMA_NUMBER.fullmatch(",".join(row.cells)) for row in rest):
        raise InputError(
            f"Line {line_above} could name one column with decimal commas, or be the title of "
            "two. If there are two, pass --no-header."
        )


def _check_first_row_is_data(table: TextTable) -> None:
    """Refuse a first row such as 0,1 or 2019,2020, which may be a header of numbers."""
    first = table.first_rows[0]
    numerals = [cell for cell in first.cells if is_numeral(cell)]
    distinct = len(set(numerals)) == len(numerals)
    could_be_names = len(numerals) >= 2 and distinct and _are_whole(numerals)
    if could_be_names and _first_row_stands_out(table, [int(cell) for cell in numerals]):
        raise InputError(
            f"Line {first.line} ({', '.join(numerals[:4])}) could be the columns' names or a row "
            f"of data. {SETTLE_HEADER}"
        )


def _first_row_stands_out(table: TextTable, numbers: list[int]) -> bool:
    """Return whether the first row, which holds these whole `numbers`, is unlike the others."""
    preview = table.preview
    first, *rest = table.first_rows
    if first.cells[0] == "" or len(first.cells) < preview.width:
        return True  # as a header is, above an index
    full_rows = [row.cells for row in rest if len(row.cells) == preview.width]
    whole_rows = []
    for cells in full_rows:
        numerals = [cells[column] for column in preview.numeric_columns]
        if numerals and _are_whole(numerals):
            whole_rows.append([int(cell) for cell in numerals])
    if RARE * len(whole_rows) < len(full_rows):
        return True  # whole numbers above fractions
    if len(whole_rows) < 2 or len(numbers) != len(preview.numeric_columns):
        return False
    # Years above counts lie outside the counts' range. The last two columns leave out any index.
    outside = (numbers < np.min(whole_rows, axis=0)) | (numbers > np.max(whole_rows, axis=0))
    return bool(outside[-2:].all())


def _are_whole(cells: list[str]) -> bool:
    return all(_WHOLE_NUMBER.fullmatch(cell) for cell in cells)
