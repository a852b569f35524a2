"""Where a table stands in a text and what separates its cells, judged from its first rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from ratesweep.sweeps.cli.readers import files
from ratesweep.sweeps.cli.readers.numerals import MISSING, is_numeral
from ratesweep.tasks.errors import InputError

_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 1000, 2**18
_FEWEST_SAMPLE_ROWS = 30  # however long they are
# Before a separator, a mark with no space after it begins a cell, as in "#N/A,3".
_COMMENT = re.compile(r"\n[ \t]*[#%]+(?:[ \t].*|[^,;\t\n]*)(?=\n)")
# A line that was typed by hand into a file of tabs.
_SPACED_NUMBERS = re.compile(r"\n *[-+\d.]+(?: +[-+\d.]+)+ *(?=\n)")

SETTLE_HEADER = "Pass --header LINE for the line that names the columns, or --no-header."


class Options(NamedTuple):
    """What the user has settled."""

    header: int | None = None
    """Its line number, or 0 for none."""
    decimal: str | None = None
    encoding: str = "utf-8-sig"


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class Layout:
    text: str
    """With its comments emptied, so that lines keep their numbers."""
    separator: str
    """A space stands for any run of spaces and tabs."""
    rows: list[Row]
    """The first ones that are not empty."""
    options: Options
    comments: list[int]
    """The numbers of their lines."""

    @cached_property
    def width(self) -> int:
        """That of most rows. A tie goes to the later rows, since titles come first."""
        widths = Counter(len(row.cells) for row in reversed(self.rows) if row.filled > 1)
        return widths.most_common(1)[0][0] if widths else len(self.rows[-1].cells)

    @cached_property
    def numeric(self) -> list[int]:
        """The columns that hold mostly numbers."""
        body = [row.cells for row in self.rows if len(row.cells) == self.width]
        body = body[len(body) // 4 :]
        columns = (
            [cell for cell in cells if cell not in MISSING] for cells in zip(*body, strict=True)
        )
        return [
            i for i, cells in enumerate(columns) if 2 * sum(map(is_numeral, cells)) > len(cells)
        ]

    def numerals(self, row: Row) -> int:
        return sum(is_numeral(row.cells[i]) for i in self.numeric if i < len(row.cells))

    def header(self) -> Row | None:
        """The line that was named, or else the last row of words above the numbers."""
        if (line := self.options.header) is not None:
            named = [row for row in self.rows if row.line == line]
            if line and not named:
                raise InputError(f"--header {line} is not among the first lines that hold text.")
            return named[0] if named else None
        full = [row for row in self.rows if len(row.cells) >= self.width - 1]
        first = max(full[:_FEWEST_SAMPLE_ROWS], key=self.numerals)
        words = [
            row
            for row in self.rows
            if row.line < first.line and not self.numerals(row) and self._could_name(row)
        ]
        if len(words) > 1 and words[-2].line + 1 == words[-1].line and self._alike(*words[-2:]):
            raise InputError(
                f"Lines {words[-2].line} and {words[-1].line} could each name the columns. "
                "Pass --header LINE to say which."
            )
        return words[-1] if words else None

    def body(self, header: Row | None) -> list[Row]:
        """The sample's rows of data."""
        if header is None:
            rows = [row for row in self.rows if self._is_data(row)]
            rows = [row for row in self.rows if rows and row.line >= rows[0].line]
        else:
            rows = [row for row in self.rows if row.line > header.line]
            units = rows and self.numeric and not self.numerals(rows[0])
            if units and self.options.header and self._could_name(rows[0]):
                rows = rows[1:]
        if not rows:
            raise InputError("It has no rows of data.")
        return rows

    def _is_data(self, row: Row) -> bool:
        if row.filled < 2:
            return len(row.cells) == self.width and self.numerals(row) > 0
        if len(row.cells) == self.width or all(map(is_numeral, filter(None, row.cells))):
            return True
        return bool(self.numeric) and self.numerals(row) == len(self.numeric)

    def _could_name(self, row: Row) -> bool:
        words = [cell for cell in row.cells if cell not in MISSING]
        if self.separator == " " and len(row.cells) > self.width:
            return False
        return len(words) > 1 or (len(words) == 1 and len(row.cells) > 1 and not row.cells[0])

    def _alike(self, upper: Row, lower: Row) -> bool:
        """Not so for a title with a comma in it, which a space follows."""
        lines = self.text.split("\n", lower.line)
        spaced = [f"{self.separator} " in lines[row.line - 1] for row in (upper, lower)]
        return len(upper.cells) == len(lower.cells) and spaced != [True, False]


def split(lines: Iterable[str], separator: str) -> list[Row]:
    """The rows that are not empty, by the same rules of quoting as pandas'."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append(Row(line, [cell.strip() for cell in cells]))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} has a cell that never ends. Is a quote left open?"
        ) from error
    return [row for row in rows if row.filled]


def layout_of(path: Path, content: bytes, options: Options) -> Layout:
    if files.kind(path) in (
        ".xls",
        ".xlsx",
        ".ods",
        ".parquet",
        ".dta",
        ".sav",
        ".rds",
        ".mat",
        ".npy",
        ".npz",
    ):
        raise InputError(f"{files.kind(path)} files are not read. Save the table as CSV.")
    text, comments = _without_comments(_decoded(content, options.encoding), options.header)
    lines = _first_lines(text)
    separator = _separator(lines)
    if separator == "\t" and " " in text:
        text = _SPACED_NUMBERS.sub(lambda line: "\n" + "\t".join(line[0].split()), text)
        lines = _first_lines(text)
    return Layout(text, separator, split(lines, separator), options, comments)


def _decoded(content: bytes, encoding: str) -> str:
    advice = "Save it as UTF-8 text, or pass --encoding, as in --encoding cp1252 or utf-16."
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(f"It is not {encoding.removesuffix('-sig')} text. {advice}") from error
    if "\0" in text:
        raise InputError(f"It holds zero bytes, which text does not. {advice}")
    return text if text.endswith("\n") else text + "\n"


def _without_comments(text: str, header: int | None) -> tuple[str, list[int]]:
    """A comment that is named as the header, as `numpy.savetxt` writes one, loses only its mark."""
    if "#" not in text and "%" not in text:
        return text, []
    text, numbers = "\n" + text, [0]
    position = 0

    def emptied(comment: re.Match[str]) -> str:
        nonlocal position
        numbers.append(numbers[-1] + text.count("\n", position, comment.end()))
        position = comment.end()
        return "\n" + (comment[0].lstrip("\n\t #%") if numbers[-1] == header else "")

    return _COMMENT.sub(emptied, text)[1:], numbers[1:]


def _first_lines(text: str) -> list[str]:
    lines: list[str] = []
    count = 0
    for match in re.finditer(".*\n", text):
        lines.append(match[0])
        count += not match[0].isspace()
        enough = count >= _FEWEST_SAMPLE_ROWS and match.end() > _SAMPLE_CHARACTERS
        if enough or count == _SAMPLE_ROWS:
            break
    if not count:
        raise InputError("It is empty.")
    return lines


def _separator(lines: list[str]) -> str:
    """The first that divides most lines. A comma comes late, as it may be a decimal mark."""
    lines = list(islice((line for line in lines if line.strip(" \t\n,;")), 100))
    lines = lines[len(lines) // 4 :]

    def most(separator: str, numerals: bool = False) -> bool:
        rows = split(lines, separator)
        if numerals:  # as in "1,5 2,25"
            pairs = (pairwise(map(is_numeral, row.cells)) for row in rows)
            return 2 * sum(any(map(all, row)) for row in pairs) > len(rows)
        return 2 * sum(len(row.cells) > 1 for row in rows) > len(rows)

    for separator in "\t;|":
        if most(separator):
            return separator
    if most(",") and not most(" ", numerals=True):
        return ","
    if most(" "):
        return " "
    raise InputError(
        "It has fewer than two columns. Separate them by commas, semicolons, tabs or spaces."
    )
