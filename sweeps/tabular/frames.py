"""Reading a whole table with named columns, from text or Parquet, for `import` and `points`."""

import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ratesweep.sweeps.tabular import files
from ratesweep.sweeps.tabular.header import find_header, header_with
from ratesweep.sweeps.tabular.numerals import MISSING
from ratesweep.sweeps.tabular.options import TableOptions
from ratesweep.sweeps.tabular.parsing import ParsedTable, parse
from ratesweep.sweeps.tabular.sniffing import sniff
from ratesweep.sweeps.tabular.table import TextTable
from ratesweep.tasks.errors import InputError

_PARQUET_MARK = b"PAR1"  # the first bytes of such a file


def read_frame(
    path: Path,
    options: TableOptions,
    notes: list[str],
    *,
    expected: Collection[str],
    verbatim: Collection[str] = (),
) -> pd.DataFrame:
    """Return a table's columns by name, under an index that is named "line" or "row".

    The header is the row that has most of the `expected` names. In a text table, a column is
    read as numbers if it is meant as numbers and not in `verbatim`, and otherwise as text.
    """
    content = files.read_bytes(path)
    if content.startswith(_PARQUET_MARK) or files.format_suffix(path) == ".parquet":
        return _read_parquet(content, options)
    preview = sniff(path, content, options, expected)
    header = header_with(preview, expected) or find_header(preview)
    if header is None:
        raise InputError(f"No line names its columns, such as {', '.join(list(expected)[:5])}.")
    table = TextTable(preview, header)
    columns = _named_columns(table, expected, notes)
    as_written = [column for column in columns if table.names[column] in verbatim]
    numeric = [i for i in columns if i not in as_written and table.is_meant_as_numbers(i)]
    parsed = parse(table, notes, numeric=numeric, verbatim=as_written)
    parsed.check_no_totals(words=as_written)
    _check_unnamed_are_empty(parsed)
    cells: dict[str, Any] = {}
    for column in columns:
        if column in numeric:
            cells[table.names[column]] = parsed.numbers(column, infinite=True)
        else:
            missing = [""] if column in as_written else MISSING
            cells[table.names[column]] = _tidied(parsed.frame[column], missing)
    return pd.DataFrame(cells, index=parsed.frame.index.rename("line"), copy=False)


def _read_parquet(content: bytes, options: TableOptions) -> pd.DataFrame:
    import pyarrow as pa

    if options != TableOptions():
        raise InputError("--header, --decimal and --encoding are only for text tables.")
    try:
        frame = pd.read_parquet(pa.BufferReader(content))
        frame = frame.reset_index([name for name in frame.index.names if name is not None])
    except (pa.ArrowException, OSError, ValueError) as error:
        raise files.unreadable("Parquet", error) from error
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))


def _named_columns(table: TextTable, expected: Collection[str], notes: list[str]) -> list[int]:
    """Return the columns that have a name, but for an index that the caller does not expect."""
    columns = []
    for column in table.used_columns():
        name = table.names[column]
        if name not in expected and table.is_named_as_index(column):
            notes.append(f"Ignored as an index: {table.label(column)}.")
        elif name and table.names.count(name) > 1:
            raise InputError(f"Two columns are named {name!r}. Rename or delete one.")
        elif name:
            columns.append(column)
    return columns


def _check_unnamed_are_empty(parsed: ParsedTable) -> None:
    """Refuse a value under no name. The first column may hold the names of the rows."""
    for column, name in enumerate(parsed.table.names):
        line = None if name or column == 0 else parsed.frame[column].first_valid_index()
        if line is not None:
            raise InputError(f"Line {line} has a value in column {column + 1}, which has no name.")


def _tidied(cells: pd.Series[Any], missing: Collection[str]) -> pd.Series[Any]:
    """Return text without outer spaces and in one Unicode form, or else the cells as they are."""
    # Each distinct spelling is tidied once, as there are far fewer of them than rows.
    codes, spellings = pd.factorize(cells)
    tidied = [
        unicodedata.normalize("NFC", spelling.strip()) if isinstance(spelling, str) else spelling
        for spelling in spellings
    ]
    for code, text in enumerate(tidied):
        if isinstance(text, str) and "\n" in text and len(missing) == 1:
            line = int(cells.index[codes == code][0])
            raise InputError(f"Line {line} opens a quote that it does not close.")
    # A missing cell has the code -1, and so takes the entry that is appended here.
    values = np.array([*(None if text in missing else text for text in tidied), None], object)
    return pd.Series(values[codes], cells.index, dtype=object)
