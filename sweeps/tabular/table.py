"""The columns of a text table, as its first rows show them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ratesweep.sweeps.tabular.header import data_rows
from ratesweep.sweeps.tabular.numerals import MISSING, is_numeral
from ratesweep.sweeps.tabular.sniffing import Preview
from ratesweep.sweeps.tabular.text import Row
from ratesweep.tasks.errors import InputError, unknown

RARE = 10  # what holds for under one row in so many is an exception; arbitrary

_INDEX_NAME = re.compile(
    r"""
    (?i: (.*[ _.-])?id      # id, Patient ID, patient_id
       | \#
       | unnamed:[ ]\d+     # what pandas calls a column that had no name
       | \.\.\.1            # and what R's readr calls it
    )
    | .*[a-z]I[dD]          # patientId
    """,
    re.VERBOSE,
)
# These could name a measurement too, so they count only if no value repeats.
_POSSIBLE_INDEX_NAMES = ("index", "idx", "row", "obs", "no", "no.")


@dataclass(frozen=True)
class TextTable:
    """A table whose header is settled. A column is known by its position from 0."""

    preview: Preview
    header: Row | None

    @cached_property
    def first_rows(self) -> list[Row]:
        """The rows of data in the preview."""
        return data_rows(self.preview, self.header)

    @cached_property
    def names(self) -> list[str]:
        """The name of every column, or "" where it has none."""
        width = self.preview.width
        if self.header is None:
            return [""] * width
        if self.has_row_names:
            return ["", *self.header.cells]
        named = len(self.header.cells)
        if any(any(row.cells[named:width]) for row in self.first_rows):
            raise ragged_row(self.header.line, named, width)
        return self.header.cells + [""] * (width - named)

    @cached_property
    def has_row_names(self) -> bool:
        """Whether the first column holds R's row names, above which the header has no cell."""
        width = self.preview.width
        if self.header is None or len(self.header.cells) != width - 1:
            return False
        distinct = len(set(self.first_cells(0))) == len(self.first_rows)
        # An empty last column means that the rows merely end in a separator.
        return distinct and any(self.first_cells(width - 1))

    def first_cells(self, column: int) -> list[str]:
        """Return a column's cells in the first rows."""
        return [row.cells[column] for row in self.first_rows if column < len(row.cells)]

    def first_values(self, column: int) -> list[str]:
        """Return a column's cells in the first rows, without the missing values."""
        return [cell for cell in self.first_cells(column) if cell not in MISSING]

    def used_columns(self) -> list[int]:
        """Return the columns that have a name or anything in them."""
        return [i for i, name in enumerate(self.names) if name or any(self.first_cells(i))]

    def label(self, column: int) -> str:
        """Return a column's name, if that identifies it, or else "column 1" and so on."""
        name = self.names[column]
        if name and self.names.count(name) == 1:
            return name
        return f"column {column + 1}"

    def is_meant_as_numbers(self, column: int) -> bool:
        """Return whether a column has numbers. A few suffice, so that spoilt cells get named."""
        values = self.first_values(column)
        if not values:
            return self.names[column] != ""  # its numbers may begin further down
        return RARE * sum(map(is_numeral, values)) > len(values)

    def is_named_as_index(self, column: int) -> bool:
        """Return whether a column names the rows: under a name such as id, or first under none."""
        name = self.names[column]
        if not name:
            return column == 0
        values = self.first_values(column)
        is_distinct = len(set(values)) == len(values)
        return is_distinct and bool(_INDEX_NAME.fullmatch(name)) and self.is_index(column)

    def is_index(self, column: int) -> bool:
        """Return whether a column numbers the rows, to judge by its name or by its values."""
        values = self.first_values(column)
        if not values or any(is_numeral(value) and not value.isdigit() for value in values):
            return False
        name = self.names[column]
        if _INDEX_NAME.fullmatch(name):
            return True
        if name.lower() in _POSSIBLE_INDEX_NAMES and len(set(values)) == len(values):
            return True
        if column > 0:
            return False
        if self.header is not None and not name:
            return True
        counting = [str(number) for number in range(len(values) + 1)]
        return values in (counting[:-1], counting[1:])

    def find_columns(self, wanted: Sequence[str]) -> list[int]:
        """Return the columns that --columns gives by name or by position from 1."""
        columns = [self._find_column(name.strip()) for name in wanted]
        if len(set(columns)) < len(columns):
            raise InputError("--columns names one column twice.")
        return columns

    def _find_column(self, wanted: str) -> int:
        named = {column: name for column, name in enumerate(self.names) if name}
        exact = [column for column, name in named.items() if name == wanted]
        any_case = [
            column for column, name in named.items() if name.casefold() == wanted.casefold()
        ]
        matches = exact or any_case
        if len(matches) > 1:
            positions = " and ".join(str(column + 1) for column in matches)
            raise InputError(f"Columns {positions} are both {wanted!r}. Give --columns a position.")
        if matches:
            return matches[0]
        position = wanted.removeprefix("column ")
        if position.isdecimal() and 1 <= int(position) <= len(self.names):
            return int(position) - 1
        if self.header is None:
            raise InputError(
                f"It has no header, so no column is {wanted!r}. Give positions from 1 to "
                f"{len(self.names)}, or pass --header LINE."
            )
        raise unknown("column", wanted, named.values())


def ragged_row(line: int, cells: int, width: int) -> InputError:
    """Return the error for a row with too many or too few cells."""
    return InputError(
        f"Line {line} has {cells} cells, and most rows have {width}. Quote any cell that holds the "
        "separator, and write NA for a missing value."
    )
