"""The text of a table: decoding it, emptying its comments, and splitting a few lines into cells.

Nothing here removes a line, so that every message can give a line's number in the user's file.
"""

import csv
import io
import re
from collections.abc import Iterable
from typing import NamedTuple

from ratesweep.tasks.errors import InputError

# pandas' own `comment` takes one mark only, and also cuts a row at a cell such as #N/A.
_COMMENT = re.compile(
    r"""
    \n [ \t]* [#%]+     # a search for \n is much faster than one for ^
    (?: [ \t].*         # a space and then anything,
      | [^,;\t\n]*      # or no space and no separator, since "#N/A,3" is data
    )
    (?=\n)
    """,
    re.VERBOSE,
)


class Row(NamedTuple):
    """A row of a table, with its cells stripped of quotes and outer spaces."""

    line: int
    """The number of the line on which it begins, from 1."""
    cells: list[str]

    @property
    def filled(self) -> int:
        """The number of cells that are not empty."""
        return len(self.cells) - self.cells.count("")

    def count_of(self, names: Iterable[str]) -> int:
        """Return how many of `names` are among the cells, in any letter case."""
        cells = {cell.casefold() for cell in self.cells}
        return len(cells.intersection(name.casefold() for name in names))


def decode(content: bytes, encoding: str) -> str:
    """Return the text, without a byte-order mark, and with a newline at the end of every line."""
    advice = "Save it as UTF-8 text, or pass --encoding, as in --encoding cp1252 or utf-16."
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise InputError(f"It is not {encoding.removesuffix('-sig')} text. {advice}") from error
    if "\0" in text:  # valid UTF-8, but they would become part of a vertex's name
        raise InputError(f"It holds zero bytes, which text does not. {advice}")
    return text if text.endswith("\n") else text + "\n"


def empty_comments(text: str, header_line: int | None) -> tuple[str, list[int]]:
    """Return the text with its comments emptied, and the numbers of their lines.

    A comment on `header_line`, as `numpy.savetxt` writes one, loses only its mark.
    """
    if "#" not in text and "%" not in text:
        return text, []
    text = "\n" + text  # so that the first line follows a newline like the others
    pieces = []
    comment_lines = []
    line = position = 0
    for comment in _COMMENT.finditer(text):
        line += text.count("\n", position, comment.end())
        comment_lines.append(line)
        pieces.append(text[position : comment.start() + 1])
        if line == header_line:
            pieces.append(comment[0].lstrip("\n\t #%"))
        position = comment.end()
    pieces.append(text[position:])
    return "".join(pieces).removeprefix("\n"), comment_lines


def split_rows(lines: Iterable[str], separator: str, first_line: int = 1) -> list[Row]:
    """Return the rows that are not empty, split by the same rules of quoting as pandas'.

    Unlike pandas, this tells how many cells each row has. It is slow, and only for a few rows.
    """
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    line = first_line
    try:
        for cells in reader:
            rows.append(Row(line, [cell.strip() for cell in cells]))
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {line} has a cell that never ends. Is a quote left open?"
        ) from error
    return [row for row in rows if row.filled]
