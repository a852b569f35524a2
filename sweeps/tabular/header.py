"""Telling apart a table's titles, its header and its rows of data."""

from collections.abc import Collection

from ratesweep.sweeps.tabular.numerals import MISSING, is_numeral
from ratesweep.sweeps.tabular.sniffing import Preview
from ratesweep.sweeps.tabular.text import Row
from ratesweep.tasks.errors import InputError

SETTLE_HEADER = "Pass --header LINE for the line that names the columns, or --no-header."

_NUMBERS_START_WITHIN = 30  # rows of about the table's width; arbitrary


def find_header(preview: Preview) -> Row | None:
    """Return the row that the user named, or else the last row of words above the numbers."""
    if preview.options.header is not None:
        return _row_at(preview, preview.options.header)
    # One cell less is allowed, as R writes no separator above its row names.
    wide_rows = [row for row in preview.rows if len(row.cells) >= preview.width - 1]
    first_numbers = max(wide_rows[:_NUMBERS_START_WITHIN], key=preview.count_numerals)
    above = [row for row in preview.rows if row.line < first_numbers.line]
    candidates = [row for row in above if _could_be_header(preview, row)]
    if not candidates:
        return None
    if len(candidates) > 1:
        upper, lower = candidates[-2:]
        if _look_alike(preview, upper, lower):
            raise InputError(
                f"Lines {upper.line} and {lower.line} could each name the columns. "
                "Pass --header LINE to say which."
            )
    return candidates[-1]


def header_with(preview: Preview, names: Collection[str]) -> Row | None:
    """Return the first row with most of these names, unless the user named the header."""
    if preview.options.header is not None or not preview.rows:
        return None
    best = max(preview.rows, key=lambda row: row.count_of(names))
    return best if best.count_of(names) else None


def data_rows(preview: Preview, header: Row | None) -> list[Row]:
    """Return the preview's rows from the first row of data on. There is at least one."""
    rows = _below_titles(preview) if header is None else _below_header(preview, header)
    if not rows:
        raise InputError("It has no rows of data.")
    return rows


def _row_at(preview: Preview, line: int) -> Row | None:
    """Return the row that --header names, or None for --no-header."""
    if line == 0:
        return None
    for row in preview.rows:
        if row.line == line:
            return row
    raise InputError(f"--header {line} is not among the first lines that hold text.")


def _could_be_header(preview: Preview, row: Row) -> bool:
    """Return whether the row has words where the others have numbers, and is no mere title."""
    if preview.count_numerals(row) > 0:
        return False
    if preview.separator == " " and len(row.cells) > preview.width:
        return False  # a sentence
    words = [cell for cell in row.cells if cell not in MISSING]
    if len(words) == 1:
        return row.cells[0] == ""  # one name after an unnamed index; a title starts the row
    return len(words) > 1


def _look_alike(preview: Preview, upper: Row, lower: Row) -> bool:
    """Return whether two rows of words stand together in one form, as names and units do."""
    if upper.line + 1 != lower.line or len(upper.cells) != len(lower.cells):
        return False
    upper_text, lower_text, _ = preview.text_from(upper.line).split("\n", 2)
    # A title such as "Trial 4, March" gives itself away by the space after its comma.
    as_in_prose = preview.separator + " "
    upper_is_title = as_in_prose in upper_text and as_in_prose not in lower_text
    return not upper_is_title


def _below_header(preview: Preview, header: Row) -> list[Row]:
    """Return the rows below the header, less a row of units if the user named the header."""
    rows = [row for row in preview.rows if row.line > header.line]
    may_have_units = preview.options.header and preview.numeric_columns
    if may_have_units and rows and _could_be_header(preview, rows[0]):
        return rows[1:]
    return rows


def _below_titles(preview: Preview) -> list[Row]:
    """Return the rows from the first that looks like data, in a table without a header."""
    for position, row in enumerate(preview.rows):
        if _looks_like_data(preview, row):
            return preview.rows[position:]
    return []


def _looks_like_data(preview: Preview, row: Row) -> bool:
    numerals = preview.count_numerals(row)
    has_full_width = len(row.cells) == preview.width
    if row.filled == 1:  # a spreadsheet pads a title to the full width
        return has_full_width and numerals > 0
    if has_full_width:
        return True
    # A row of numbers with the wrong width is data too, so that it is refused and not skipped.
    if all(is_numeral(cell) for cell in row.cells if cell):
        return True
    return numerals > 0 and numerals == len(preview.numeric_columns)
