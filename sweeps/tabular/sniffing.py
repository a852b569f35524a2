"""Finding a table's separator, width and numeric columns from its first rows.

`csv.Sniffer`, which pandas would use, expects a table to begin on the first line and knows nothing
of decimal commas.
"""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from ratesweep.sweeps.tabular import files
from ratesweep.sweeps.tabular.numerals import MISSING, is_numeral
from ratesweep.sweeps.tabular.options import TableOptions
from ratesweep.sweeps.tabular.text import Row, decode, empty_comments, split_rows
from ratesweep.tasks.errors import InputError

# These bound the rows that are examined in Python, and so the time. All are arbitrary.
_MOST_PREVIEW_ROWS = 1000  # docs/data.md states it
_MOST_PREVIEW_CHARACTERS = 2**18  # for the long rows of a matrix
_FEWEST_PREVIEW_ROWS = 30  # however long they are
_SEPARATOR_ROWS = 100  # which vote on the separator

_NOT_TEXT = (".xls", ".xlsx", ".ods", ".parquet", ".dta", ".sav", ".rds", ".mat", ".npy", ".npz")
_SPACED_NUMBERS = re.compile(r"\n *[-+\d.]+(?: +[-+\d.]+)+ *(?=\n)")


@dataclass(frozen=True)
class Preview:
    """A table's whole text, with its first rows split into cells."""

    text: str
    """The whole text, with its comments emptied."""
    comment_lines: list[int]
    separator: str
    """A space stands for any run of spaces and tabs."""
    rows: list[Row]
    """The first rows that are not empty, titles and header among them."""
    options: TableOptions

    @cached_property
    def width(self) -> int:
        """The number of cells in most rows. A tie goes to later rows, since titles come first."""
        widths = Counter(len(row.cells) for row in reversed(self.rows) if row.filled > 1)
        if not widths:
            return len(self.rows[-1].cells)
        return max(widths, key=lambda width: widths[width])

    @cached_property
    def numeric_columns(self) -> list[int]:
        """The positions of the columns in which most values are numbers."""
        full_rows = [row.cells for row in self.rows if len(row.cells) == self.width]
        below_titles = full_rows[len(full_rows) // 4 :]
        numeric = []
        for column, cells in enumerate(zip(*below_titles, strict=True)):
            if _most([is_numeral(cell) for cell in cells if cell not in MISSING]):
                numeric.append(column)
        return numeric

    def count_numerals(self, row: Row) -> int:
        """Return how many of the numeric columns hold a number in this row."""
        cells = row.cells
        return sum(is_numeral(cells[i]) for i in self.numeric_columns if i < len(cells))

    def text_from(self, line: int) -> str:
        """Return the text from the start of this line to the end of the file."""
        return self.text.split("\n", line - 1)[-1]

    @cached_property
    def numbered_lines(self) -> list[str]:
        """Every line of the text, at the index that is its number. The first use is slow."""
        return ["", *self.text.split("\n")]


def sniff(
    path: Path, content: bytes, options: TableOptions, expected: Collection[str] = ()
) -> Preview:
    """Return the preview of the table in `content`, the bytes of the file at `path`.

    A line with names that are `expected` of its columns settles the separator.
    """
    suffix = files.format_suffix(path)
    if suffix in _NOT_TEXT:
        raise InputError(f"{suffix} files are not read. Save the table as CSV.")
    text, comment_lines = empty_comments(decode(content, options.encoding), options.header)
    lines = _first_lines(text)
    separator = _separator_between(expected, lines) or _separator(lines)
    if separator == "\t" and " " in text:
        # A row that was added by hand to a file of tabs often has spaces in their place.
        text = _SPACED_NUMBERS.sub(lambda line: "\n" + "\t".join(line[0].split()), text)
        lines = _first_lines(text)
    return Preview(text, comment_lines, separator, split_rows(lines, separator), options)


def _first_lines(text: str) -> list[str]:
    """Return the lines of the preview. Empty ones are among them, but do not count as rows."""
    lines = []
    rows = 0
    for line in re.finditer(".*\n", text):
        lines.append(line[0])
        if not line[0].isspace():
            rows += 1
        if rows == _MOST_PREVIEW_ROWS:
            break
        if rows >= _FEWEST_PREVIEW_ROWS and line.end() > _MOST_PREVIEW_CHARACTERS:
            break
    if rows == 0:
        raise InputError("It is empty.")
    return lines


def _separator_between(names: Collection[str], lines: list[str]) -> str | None:
    """Return the separator that parts one line into the most `names`, if that is two or more.

    If a line is one of the names and no more, the table has one column, and a tab will do.
    """
    if not names:
        return None
    rows = {separator: split_rows(lines[:_SEPARATOR_ROWS], separator) for separator in "\t;|, "}
    found = {
        separator: max((row.count_of(names) for row in rows[separator]), default=0)
        for separator in rows
    }
    best = max(found, key=found.__getitem__)
    if found[best] >= 2:
        return best
    has_lone_name = any(len(row.cells) == 1 and row.count_of(names) for row in rows["\t"])
    return "\t" if has_lone_name else None


def _separator(lines: list[str]) -> str:
    """Return the first separator that divides most lines."""
    filled = [line for line in lines if line.strip(" \t\n,;")][:_SEPARATOR_ROWS]
    below_titles = filled[len(filled) // 4 :]
    for separator in ("\t", ";", "|"):
        if _divides(below_titles, separator):
            return separator
    # A comma comes late, as it may be a decimal mark: "1,5 2,25" is two numbers.
    if _divides(below_titles, ",") and not _spaces_divide_numbers(below_titles):
        return ","
    if _divides(below_titles, " "):
        return " "
    raise InputError(
        "It has fewer than two columns. Separate them by commas, semicolons, tabs or spaces."
    )


def _divides(lines: list[str], separator: str) -> bool:
    """Return whether the separator gives most rows more than one cell."""
    return _most([len(row.cells) > 1 for row in split_rows(lines, separator)])


def _spaces_divide_numbers(lines: list[str]) -> bool:
    """Return whether most rows have two numbers with nothing but spaces between them."""
    votes = []
    for row in split_rows(lines, " "):
        neighbours = pairwise(row.cells)
        votes.append(any(is_numeral(left) and is_numeral(right) for left, right in neighbours))
    return _most(votes)


def _most(votes: list[bool]) -> bool:
    """Return whether more than half of the votes are true."""
    return votes.count(True) > len(votes) / 2
