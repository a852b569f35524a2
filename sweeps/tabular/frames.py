"""Reading a whole table with named columns, from text or Parquet, for `import` and `points`."""

import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ratesweep.sweeps.tabular import files
from ratesweep.sweeps.tabular.header import find_header, header_with
from ratesweep.sweeps.tabular.numerals import MISSING, is_numeral
from ratesweep.sweeps.tabular.options import TableOptions
from ratesweep.sweeps.tabular.parsing import ParsedTable, parse
from ratesweep.sweeps.tabular.sniffing import sniff
from ratesweep.sweeps.tabular.table import RARE, TextTable
from ratesweep.tasks.errors import InputError

_PARQUET_MARK = b"PAR1"  # the first bytes of such a file
_SAMPLE = 1000  # cells, by which a column of text is told from one of numbers; arbitrary


def read_frame(
    path: Path,
    options: TableOptions,
    notes: list[str],
    *,
    expected: Collection[str],
    verbatim: Collection[str] = (),
    labels: Collection[str] = (),
    more_labels: bool = False,
) -> pd.DataFrame:
    """Return a table's columns by name, under an index that is named "line" or "row".

    The header is the row that has most of the `expected` names. In a text table, the columns in
    `verbatim` are text, and those in `labels` are too unless they have hardly any words. Any other
    column is read as numbers unless it has hardly any, so that its spoilt cells get named. Among
    labels, NA and None are words. With `more_labels`, any column of words may hold labels.
    """
    content = files.read_bytes(path)
    if content.startswith(_PARQUET_MARK) or files.format_suffix(path) == ".parquet":
        frame = _read_parquet(content, options)
        return frame.set_axis(_respelt(list(map(str, frame)), expected, notes), axis="columns")
    preview = sniff(path, content, options, expected)
    header = header_with(preview, expected) or find_header(preview)
    if header is None:
        raise InputError(f"No line names its columns, such as {', '.join(list(expected)[:5])}.")
    table = TextTable(preview, header._replace(cells=_respelt(header.cells, expected, notes)))
    columns = _named_columns(table, expected, notes)
    as_written = [column for column in columns if table.names[column] in verbatim]
    numeric = [column for column in columns if column not in as_written]
    parsed = parse(table, notes, numeric=numeric, verbatim=as_written)
    parsed.check_no_totals(words=as_written)
    _check_unnamed_are_empty(parsed)

    cells = {column: _tidied(parsed.frame[column], [""]) for column in as_written}
    cells |= _converted(parsed, numeric, labels, more_labels)
    frame = pd.DataFrame({table.names[column]: cells[column] for column in columns}, copy=False)
    for name in frame.columns.intersection([*verbatim, *labels]):
        _check_no_open_quote(frame[name])
    return frame.rename_axis("line")


def _converted(
    parsed: ParsedTable, columns: list[int], labels: Collection[str], more_labels: bool
) -> dict[int, pd.Series[Any]]:
    """Return each of these columns as numbers or as text, by the rules of `read_frame`."""
    cells: dict[int, pd.Series[Any]] = {}
    to_read_again = []
    for column in columns:
        read, is_label = parsed.frame[column], parsed.table.names[column] in labels
        may_be_label = is_label or (more_labels and isinstance(read.dtype, pd.StringDtype))
        if _share_of_numerals(read) > (1 - 1 / RARE if is_label else 1 / RARE):
            cells[column] = pd.Series(parsed.numbers(column, infinite=True), read.index)
        elif may_be_label and read.hasnans:
            to_read_again.append(column)
        else:
            cells[column] = _tidied(read, [""] if is_label else MISSING)
    if to_read_again:
        again = parse(parsed.table, [], numeric=[], verbatim=to_read_again).frame
        cells |= {column: _tidied(again[column], [""]) for column in to_read_again}
    return cells


def _respelt(names: list[str], expected: Collection[str], notes: list[str]) -> list[str]:
    """Return the columns' names, with an expected one for any that differs from it only in case."""
    names = [unicodedata.normalize("NFC", name) for name in names]
    for wanted in expected:
        alike = [name for name in names if name.casefold() == wanted.casefold()]
        if len(alike) == 1 and alike[0] not in expected:
            notes.append(f"The column {alike[0]} is taken as {wanted}.")
            names[names.index(alike[0])] = wanted
    return names


def _share_of_numerals(cells: pd.Series[Any]) -> float:
    """Return the share of a column's values that are meant as numbers, from an even sample."""
    if cells.dtype.kind in "iuf":
        return 1.0
    values = cells.dropna()
    sample = values.iloc[:: len(values) // _SAMPLE + 1]
    return float(np.mean([is_numeral(str(cell).strip()) for cell in sample])) if len(sample) else 1


def _check_no_open_quote(labels: pd.Series[Any]) -> None:
    """Refuse a label that runs over several lines: it has swallowed the rows on them."""
    for label in labels.unique() if labels.dtype == object else ():
        if isinstance(label, str) and "\n" in label:
            line = int(labels.index[labels == label][0])
            raise InputError(f"Line {line} opens a quote that it does not close.")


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
        if not name and column > 0 and parsed.frame[column].notna().any():
            line = int(parsed.frame[column].dropna().index[0])
            raise InputError(f"Line {line} has a value in column {column + 1}, which has no name.")


def _tidied(cells: pd.Series[Any], missing: Collection[str]) -> pd.Series[Any]:
    """Return text without outer spaces and in one Unicode form, or else the cells as they are."""
    # Each distinct spelling is tidied once, as there are far fewer of them than rows.
    codes, spellings = pd.factorize(cells)
    tidied = [
        unicodedata.normalize("NFC", spelling.strip()) if isinstance(spelling, str) else spelling
        for spelling in spellings
    ]
    # A missing cell has the code -1, and so takes the entry that is appended here.
    values = np.array([*(None if text in missing else text for text in tidied), None], object)
    return pd.Series(values[codes], cells.index, dtype=object)
