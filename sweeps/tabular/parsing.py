"""Reading every row of a text table: one call of pandas' C engine, and checks on its result.

pandas splits the cells, finds the missing values and converts the numbers. What it does not tell
is added here: the line that each row came from, and whether a row was short, long or empty.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ratesweep.sweeps.tabular import files
from ratesweep.sweeps.tabular.numerals import MISSING, decimal_mark, is_numeral
from ratesweep.sweeps.tabular.table import TextTable, ragged_row
from ratesweep.sweeps.tabular.text import Row, split_rows
from ratesweep.tasks.errors import InputError

_TAIL_CHARACTERS = 2**14  # at the file's end, which are searched for a decimal mark; arbitrary
_LINES_LISTED = 5  # in one note; arbitrary
_OPEN_QUOTE = "a table; is a quote left open"
_TOTALS_LABEL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


@dataclass(frozen=True)
class ParsedTable:
    """Every row of data in a table."""

    table: TextTable
    frame: pd.DataFrame
    """The cells, with a row under its line's number and a column under its position from 0."""
    decimal: str

    def numbers(self, column: int, *, infinite: bool = False) -> NDArray[Any]:
        """Return a column's numbers, with NaN for a missing value. Anything else is refused.

        So is an infinity, unless `infinite` allows it.
        """
        cells = self.frame[column]
        missing = cells.isna()
        if cells.dtype.kind in "iuf":
            values = cells
        else:  # it was read as text, or has a cell that pandas does not take for a number
            cells = cells.astype(str).str.strip()
            missing |= cells.isin(MISSING)
            values = _to_numbers(cells.mask(missing), self.decimal)
        stray = ~missing & (np.isnan(values) if infinite else ~np.isfinite(values))
        if stray.any():
            raise self._not_numbers(column, cells[stray])
        return values.to_numpy()

    def note_dropped(self, dropped: NDArray[np.bool_], notes: list[str]) -> None:
        """Say which rows the caller drops for a missing value, if any."""
        if dropped.any():
            notes.append(
                f"Dropped {dropped.sum():,} of {len(dropped):,} rows for a missing value: "
                f"{_list_lines(self.frame.index[dropped].tolist())}."
            )

    def check_no_totals(self, words: Collection[int] = ()) -> None:
        """Refuse a last row that is labelled as a spreadsheet's totals, unlike the rows above.

        In the columns of `words`, mean and sum in lower case are data, such as a method's name.
        """
        line = self.frame.index[-1]
        for column, cells in self.frame.items():
            label = str(cells[line]).strip()
            if column in words and label in ("mean", "sum", "average"):
                continue
            if _TOTALS_LABEL.fullmatch(label) and (cells == cells[line]).sum() == 1:
                raise InputError(
                    f"Line {line} ({label!r}) looks like a row of totals. Delete it, or rename it "
                    "if it is data."
                )

    def _not_numbers(self, column: int, cells: pd.Series[Any]) -> InputError:
        """Return the error for cells that are no finite numbers. It shows the first."""
        line, cell = cells.index[0], str(cells.iloc[0])
        if is_numeral(cell) and "inf" not in cell.lower():
            advice = f"Write it plainly, as in -1234{self.decimal}5: no thousands separators."
        else:
            advice = "Correct it, or empty the cell to mark it as missing."
        count = f" ({len(cells):,} such cells in all)" if len(cells) > 1 else ""
        return InputError(
            f"Line {line}, {self.table.label(column)}: {cell[:40]!r} is not read as a "
            f"finite number{count}. {advice}"
        )


def parse(
    table: TextTable, notes: list[str], *, numeric: Collection[int], verbatim: Collection[int] = ()
) -> ParsedTable:
    """Return all the rows of data that are not empty.

    `numeric` are the columns that will be asked for their numbers. The columns in `verbatim` keep
    their cells as written: 007 stays 007, and NA stays a word.
    """
    preview = table.preview
    first_line = table.first_rows[0].line
    width = len(table.names)
    decimal = preview.options.decimal or _find_decimal_mark(table, numeric)
    _check_widths(table, table.first_rows)

    body = preview.text_from(first_line)
    # A heading of our own fixes the width. Its spare column catches a row with one cell too many.
    columns = range(width + 1)
    heading = preview.separator.join(map(str, columns))
    try:
        frame = pd.read_csv(
            io.BytesIO(f"{heading}\n{body}".encode()),
            engine="c",
            sep=r"\s+" if preview.separator == " " else preview.separator,
            # Between commas, a decimal comma stands in quotes, and is left to `_to_numbers`.
            decimal="." if decimal == preview.separator else decimal,
            dtype={str(column): object for column in verbatim},
            na_values={str(i): [""] if i in verbatim else list(MISSING) for i in columns},
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,  # so that rows can be matched to lines
            low_memory=False,  # so that a column has one type throughout
            index_col=False,
        )
    except pd.errors.ParserError as error:
        too_long = re.search(r"in line (?P<line>\d+), saw (?P<cells>\d+)", str(error))
        if too_long is None:
            raise files.unreadable(_OPEN_QUOTE, error) from error
        line = first_line + int(too_long["line"]) - 2  # to pandas, the first row is line 2
        raise ragged_row(line, int(too_long["cells"]), width) from error
    frame.columns = pd.Index(columns)
    frame.index = first_line + _line_offsets(body, preview.separator, len(frame), notes)
    _note_skipped(table, notes)

    missing = frame.isna()
    _check_row_ends(table, missing)
    blank_lines = _blank_lines(table, missing)
    if blank_lines:
        frame = frame.drop(index=blank_lines)
    return ParsedTable(table, frame, decimal)


def _find_decimal_mark(table: TextTable, columns: Collection[int]) -> str:
    """Return the decimal mark of these columns, from the first rows and the last.

    The last rows count because a sorted column has its thousands there.
    """
    preview = table.preview
    rows = table.first_rows
    if len(preview.text) > _TAIL_CHARACTERS:
        _cut_line, *last_lines = preview.text[-_TAIL_CHARACTERS:].split("\n")
        rows = rows + split_rows(last_lines, preview.separator)
    distinct_cells = [
        dict.fromkeys(row.cells[column] for row in rows if column < len(row.cells))
        for column in columns
    ]
    return decimal_mark(distinct_cells, preview.separator)


def _to_numbers(cells: pd.Series[str], decimal: str) -> pd.Series[Any]:
    """Return the number in each cell of text, or NaN where there is none."""
    cells = cells.str.replace("−", "-")
    if decimal == ",":
        # A point then separates thousands, and must not pass for a decimal mark.
        cells = cells.mask(cells.str.contains(".", regex=False, na=False)).str.replace(",", ".")
    return pd.to_numeric(cells, errors="coerce")


def _line_offsets(body: str, separator: str, rows: int, notes: list[str]) -> pd.Index[int]:
    """Return how many lines of `body` come before each of its rows."""
    lines = body.count("\n")
    if lines == rows or separator == " ":
        return pd.RangeIndex(rows)
    notes.append(f"Quoted cells run on over {lines - rows:,} more lines.")
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True)
    try:
        last_lines = [reader.line_num for _ in reader]
    except csv.Error as error:
        raise files.unreadable(_OPEN_QUOTE, error) from error
    return pd.Index([0, *last_lines][:rows])


def _allows_short_rows(table: TextTable) -> bool:
    """Return whether a row may leave off its last cells: only if it is clear which those are."""
    return table.header is not None and table.preview.separator != " " and not table.has_row_names


def _check_widths(table: TextTable, rows: Iterable[Row]) -> None:
    """Refuse the first row with too many or too few cells. One separator at its end is allowed."""
    width = len(table.names)
    for row in rows:
        too_short = 1 < len(row.cells) < width and not _allows_short_rows(table)
        too_long = len(row.cells) > width + 1 or any(row.cells[width:])
        if too_short or too_long:
            raise ragged_row(row.line, len(row.cells), width)


def _check_row_ends(table: TextTable, missing: pd.DataFrame) -> None:
    """Refuse a row of the wrong width anywhere in the file.

    pandas pads a short row with missing values, so a row that ends in one is split again.
    """
    width, separator = len(table.names), table.preview.separator
    overflowing = missing.index[~missing[width]].tolist()
    ending_in_missing = []
    if not _allows_short_rows(table):
        ending_in_missing = missing.index[missing[width - 1]].tolist()
    if not overflowing and not ending_in_missing:
        return
    lines = table.preview.numbered_lines
    suspects = [
        line for line in ending_in_missing if not _is_plainly_full(lines[line], separator, width)
    ]
    for line in sorted(suspects + overflowing):
        quotes_are_closed = lines[line].count('"') % 2 == 0
        if quotes_are_closed:
            _check_widths(table, split_rows([lines[line]], separator, first_line=line))
        elif not missing.at[line, width]:
            raise ragged_row(line, width + 1, width)


def _is_plainly_full(line: str, separator: str, width: int) -> bool:
    """Return whether a line has all its cells and no quotes. Most lines need no slower check."""
    cells = line.split() if separator == " " else line.split(separator)
    return len(cells) == width and '"' not in line


def _blank_lines(table: TextTable, missing: pd.DataFrame) -> list[int]:
    """Return the lines of empty rows. A row such as NA,NA is not one, though pandas reads it so."""
    all_missing = missing.index[missing.all(axis="columns")]
    if all_missing.empty:
        return []
    lines = table.preview.numbered_lines
    padding = ' \t"' + table.preview.separator
    return [line for line in all_missing if not lines[line].strip(padding)]


def _note_skipped(table: TextTable, notes: list[str]) -> None:
    first_line = table.first_rows[0].line
    above = [row for row in table.preview.rows if row.line < first_line]
    header_line = table.header.line if table.header else None
    titles = [row.line for row in above if row.line != header_line]
    if titles:
        notes.append(f"Skipped as titles: {_list_lines(titles)}.")
    comments = [line for line in table.preview.comment_lines if line > first_line]
    if comments:
        notes.append(f"Skipped as comments among the data: {_list_lines(comments)}.")


def _list_lines(lines: list[int]) -> str:
    """Return the first few of some line numbers, for a note.

    >>> _list_lines([4]), _list_lines([1, 2, 3, 5, 8, 13])
    ('line 4', 'lines 1, 2, 3, 5, 8, …')
    """
    if len(lines) == 1:
        return f"line {lines[0]}"
    listed = [str(line) for line in lines[:_LINES_LISTED]]
    if len(lines) > _LINES_LISTED:
        listed.append("…")
    return f"lines {', '.join(listed)}"
