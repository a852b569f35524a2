"""The one reader of text tables: a single pass of pandas' C engine, and checks on its result."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ratesweep.sweeps.cli.readers import files
from ratesweep.sweeps.cli.readers.layout import Layout, Row, split
from ratesweep.sweeps.cli.readers.numerals import MISSING, decimal_mark, is_numeral
from ratesweep.tasks.errors import InputError, unknown

_TAIL = 2**14  # characters; in a sorted column the large numbers come last
_ID = re.compile(r"(?i:(.*[ _.-])?id|#|unnamed: \d+|\.\.\.1)|.*[a-z]I[dD]")
_ID_IF_DISTINCT = ("index", "idx", "row", "obs", "no", "no.")


@dataclass
class Table:
    """Columns are known by their positions from 0, and rows by their line numbers."""

    layout: Layout
    header: Row | None
    notes: list[str]

    @cached_property
    def sample(self) -> list[Row]:
        return self.layout.body(self.header)

    @cached_property
    def names(self) -> list[str]:
        """Empty where a column has none."""
        width = self.layout.width
        if self.header is None:
            return [""] * width
        cells = self.header.cells
        if not self._row_names and any(any(row.cells[len(cells) : width]) for row in self.sample):
            raise _ragged(self.header.line, len(cells), width)
        return [""] * self._row_names + cells + [""] * (width - len(cells) - self._row_names)

    def label(self, column: int) -> str:
        """The name, if that identifies it, or else the position from 1."""
        name = self.names[column]
        return name if name and self.names.count(name) == 1 else f"column {column + 1}"

    def cells(self, column: int) -> list[str]:
        """In the sample."""
        return [row.cells[column] for row in self.sample if column < len(row.cells)]

    def find(self, wanted: Sequence[str]) -> list[int]:
        """By name, in any letter case if that is clear, or else by position from 1."""
        found = [self._find(name.strip()) for name in wanted]
        if len(set(found)) < len(found):
            raise InputError("--columns names one column twice.")
        return found

    def is_index(self, column: int) -> bool:
        """Whether it labels the rows, by its name or by counting them."""
        cells = [cell for cell in self.cells(column) if cell not in MISSING]
        if not cells or not all(cell.isdigit() for cell in cells if is_numeral(cell)):
            return False
        name = self.names[column]
        if _ID.fullmatch(name) or (name.lower() in _ID_IF_DISTINCT and len({*cells}) == len(cells)):
            return True
        counts = any(cells == [str(i + first) for i in range(len(cells))] for first in (0, 1))
        return column == 0 and (counts or (self.header is not None and not name))

    def read(self, numeric: Collection[int], text: Collection[int] = ()) -> "Cells":
        """Every row that is not empty. The columns `text` are kept as they are written."""
        layout, first, width = self.layout, self.sample[0].line, len(self.names)
        decimal = layout.options.decimal or self._decimal(numeric)
        source = layout.text.split("\n", first - 1)[-1]
        # A header of our own fixes the width. Its spare column catches a row that is too long.
        heading = layout.separator.join(map(str, range(width + 1)))
        self._check_widths(self.sample, width)
        # Older versions of pandas keep 17 digits of a number, leading zeros among them.
        zeros = f"{re.escape(decimal)}0000000"
        tiny = re.search(rf"{zeros}(?<![1-9]{zeros})(?<!\d0{zeros})0*[1-9]", source)
        exact = numeric if tiny else ()
        try:
            frame = pd.read_csv(
                io.BytesIO(f"{heading}\n{source}".encode()),
                engine="c",
                sep=r"\s+" if layout.separator == " " else layout.separator,
                decimal="." if decimal == layout.separator else decimal,
                dtype={str(column): object for column in (*text, *exact)},
                na_values={str(i): [""] if i in text else list(MISSING) for i in range(width + 1)},
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
                index_col=False,
            )
        except pd.errors.ParserError as error:
            if long := re.search(r"in line (\d+), saw (\d+)", str(error)):
                raise _ragged(int(long[1]) + first - 2, int(long[2]), width) from error
            raise files.unreadable("a table; is a quote left open", error) from error
        frame.index = self._line_numbers(source, len(frame)) + first
        frame.columns = pd.RangeIndex(width + 1)
        self._note_skipped(first)
        return Cells(self, self._without_empty_rows(frame), decimal)

    @cached_property
    def _row_names(self) -> bool:
        """R writes no name, and no separator, above its row names."""
        short = self.header is not None and len(self.header.cells) == self.layout.width - 1
        distinct = len(set(self.cells(0))) == len(self.sample)
        return short and distinct and any(self.cells(self.layout.width - 1))

    def _find(self, name: str) -> int:
        for fold in (str, str.casefold):
            matches = [i for i, own in enumerate(self.names) if own and fold(own) == fold(name)]
            if len(matches) > 1:
                places = " and ".join(str(i + 1) for i in matches)
                raise InputError(f"Columns {places} are both {name!r}. Give --columns a position.")
            if matches:
                return matches[0]
        position = name.removeprefix("column ")
        if position.isdecimal() and 1 <= int(position) <= len(self.names):
            return int(position) - 1
        if self.header is None:
            raise InputError(
                f"It has no header, so no column is {name!r}. Give positions from 1 to "
                f"{len(self.names)}, or pass --header LINE."
            )
        raise unknown("column", name, filter(None, self.names))

    def _decimal(self, columns: Collection[int]) -> str:
        ending = self.layout.text[-_TAIL:].split("\n")[1:] if len(self.layout.text) > _TAIL else []
        rows = self.sample + split(ending, self.layout.separator)
        cells = ({row.cells[i]: 0 for row in rows if i < len(row.cells)} for i in columns)
        return decimal_mark(cells, self.layout.separator)

    @property
    def _may_be_short(self) -> bool:
        """Cells may be left off a row's end only where a header shows what the others are."""
        return self.header is not None and self.layout.separator != " " and not self._row_names

    def _check_widths(self, rows: list[Row], width: int) -> None:
        for row in rows:
            short = 1 < len(row.cells) < width and not self._may_be_short
            if short or len(row.cells) > width + 1 or any(row.cells[width:]):
                raise _ragged(row.line, len(row.cells), width)

    def _line_numbers(self, source: str, rows: int) -> pd.Index:
        """From 0."""
        if (lines := source.count("\n")) == rows or self.layout.separator == " ":
            return pd.RangeIndex(rows)
        self.notes.append(f"Quoted cells run on over {lines - rows:,} more lines.")
        reader = csv.reader(
            io.StringIO(source), delimiter=self.layout.separator, skipinitialspace=True
        )
        try:
            return pd.Index([0, *(reader.line_num for _ in reader)][:rows])
        except csv.Error as error:
            raise files.unreadable("a table; is a quote left open", error) from error

    def _without_empty_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """To pandas an empty row, a short one and one of missing values look the same."""
        width, separator = frame.shape[1] - 1, self.layout.separator
        missing = frame.isna().to_numpy()
        empty, long = missing.all(axis=1), ~missing[:, width]
        short = missing[:, width - 1] & (not self._may_be_short)
        if not (empty | long | short).any():
            return frame
        lines = ["", *self.layout.text.split("\n")]

        def is_plainly_full(text: str) -> bool:
            cells = text.split(None if separator == " " else separator)
            return len(cells) == width and '"' not in text

        odd = [line for line in frame.index[short] if not is_plainly_full(lines[line])]
        for line in sorted([*odd, *frame.index[long]]):
            if lines[line].count('"') % 2 == 0:
                rows = [Row(line, row.cells) for row in split([lines[line]], separator)]
                self._check_widths(rows, width)
            elif pd.notna(frame.loc[line, width]):
                raise _ragged(line, width + 1, width)
        blank = [
            line
            for line in frame.index[np.flatnonzero(empty)]
            if not lines[line].strip(f' \t"{separator}')
        ]
        return frame.drop(index=blank)

    def _note_skipped(self, first: int) -> None:
        above = [row.line for row in self.layout.rows if row.line < first and row != self.header]
        if above:
            self.notes.append(f"Skipped as titles: {_lines(above)}.")
        if inside := [line for line in self.layout.comments if line > first]:
            self.notes.append(f"Skipped as comments among the data: {_lines(inside)}.")


@dataclass(frozen=True)
class Cells:
    table: Table
    frame: pd.DataFrame
    decimal: str

    def numbers(self, column: int) -> NDArray[Any]:
        """NaN where a value is missing. Anything else that is no finite number is refused."""
        cells = values = self.frame[column]
        missing = cells.isna()
        if cells.dtype.kind not in "iuf":
            cells = cells.astype(str).str.strip()
            missing |= cells.isin(MISSING)
            plain = cells.str.replace("−", "-")
            if self.decimal == ",":
                plain = plain.str.replace(".", "?").str.replace(",", ".")
            values = pd.to_numeric(plain.mask(missing), errors="coerce")
            if values.dtype.kind == "f":  # `to_numeric` tells the numbers, and `float` rounds best
                values = plain.where(values.notna()).astype(object).astype(float)
        if (stray := ~(missing | np.isfinite(values))).any():
            cell = str(cells[line := stray.idxmax()])
            advice = "Correct it, or empty the cell to mark it as missing."
            if is_numeral(cell) and "inf" not in cell.lower():
                advice = f"Write it plainly, as in -1234{self.decimal}5: no thousands separators."
            more = f" ({stray.sum():,} such cells in all)" if stray.sum() > 1 else ""
            raise InputError(
                f"Line {line}, {self.table.label(column)}: {cell[:40]!r} is not read as a "
                f"finite number{more}. {advice}"
            )
        return values.to_numpy()

    def complete(self, missing: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The rows to keep. The others are counted in a note."""
        if missing.any():
            self.table.notes.append(
                f"Dropped {missing.sum():,} of {len(missing):,} rows for a missing value: "
                f"{_lines(self.frame.index[missing].tolist())}."
            )
        return ~missing


def _ragged(line: int, cells: int, width: int) -> InputError:
    return InputError(
        f"Line {line} has {cells} cells, and most rows have {width}. Quote any cell that holds the "
        "separator, and write NA for a missing value."
    )


def _lines(numbers: list[int]) -> str:
    shown = ", ".join(map(str, numbers[:5])) + ", …" * (len(numbers) > 5)
    return f"line{'s' * (len(numbers) > 1)} {shown}"
