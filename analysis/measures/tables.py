"""Tables as text, CSV, JSON, Markdown and LaTeX. Whatever a user wrote in a label stays text."""

import json
import math
import re
import textwrap
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ratesweep.analysis.schema import spell, spell_value

if TYPE_CHECKING:
    import pandas as pd

type Row = Mapping[Hashable, Any]
"""One row of a table, by column."""

WIDTH = 80
"""The width of a terminal."""

_MOST_DIGITS = 6  # significant ones in an estimate, however small its error; arbitrary
_COUNTS = ("done", "failed", "pending", "missing", "warned", "paired")


class _EstimateColumns(NamedTuple):
    """These columns of a summary are all rounded to the place that their interval supports."""

    value: str
    low: str
    high: str
    others: tuple[str, ...] = ()


_ESTIMATES = [
    _EstimateColumns("mean", "low", "high", others=("se",)),
    _EstimateColumns("paired_ratio", "paired_low", "paired_high"),
    _EstimateColumns(
        "paired_difference",
        "paired_difference_low",
        "paired_difference_high",
        others=("paired_difference_se",),
    ),
]

_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after \\, a [ or * would be read as its argument
    | {"→": r"$\to$", "∞": r"$\infty$", "≤": r"$\le$"}
)
# An underscore inside a word means nothing to Markdown, and neither does a < before a space.
_MARKDOWN = re.compile(r"[\\`*\[\]|&$~]|<(?! )|(?<![^\W_])_|_(?![^\W_])")


def number(value: float) -> str:
    """Return four significant digits, or the whole part of a number from 10⁴ up to 10⁹."""
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def spell_key(value: Any) -> str:
    """Return a coordinate as text. An axis is NaN, so blank, in rows that do not lie along it."""
    return "" if isinstance(value, float) and math.isnan(value) else spell_value(value)


def decimals(error: float) -> int:
    """Return the last decimal place that an error supports.

    That is its second digit if its first two are under 35, and otherwise its first.

    >>> decimals(0.02), decimals(0.05), decimals(120)
    (3, 2, -1)
    """
    return -math.floor(math.log10(max(error, 1e-300) / 3.5))


def rounded(value: float, error: float) -> str:
    """Return a value with the digits that its error supports, up to 6.

    >>> rounded(0.123456, 0.002), rounded(27_812, 2400), rounded(4.6321e12, 4e11)
    ('0.1235', '27800', '4.6e+12')
    """
    if not (math.isfinite(value) and 0 < error < math.inf):
        return number(value)
    magnitude = math.floor(math.log10(max(abs(value), error)))
    places = min(decimals(error), _MOST_DIGITS - 1 - magnitude)
    if -5 < magnitude < 6:
        return f"{round(value, places):z.{max(places, 0)}f}"
    return f"{value:.{max(magnitude + places, 0)}e}"


def with_interval(value: float, low: float, high: float) -> str:
    """Return a value and its interval. The shorter arm sets the digits; no end is rounded to 0.

    >>> with_interval(1.2345, 1.1, 1.4), with_interval(25.1, 0.013, 48_321)
    ('1.23 [1.10, 1.40]', '25 [0.013, 48000]')
    """
    arms = [arm for arm in (value - low, high - value) if arm > 0]
    error = min(arms, default=0)

    def rounded_end(end: float) -> str:
        # On a log scale the ends may be of quite other sizes than the value.
        end_error = max(error, abs(end - value) / 3)
        return rounded(end, min(end_error, abs(end) or error))

    return f"{rounded(value, error)} [{rounded_end(low)}, {rounded_end(high)}]"


def wrapped(lines: str, indent: str = "") -> str:
    """Return text that fits a terminal. A line that goes on keeps its indent."""
    return "\n".join(
        textwrap.fill(
            line,
            WIDTH,
            initial_indent=indent,
            subsequent_indent=indent + " " * (len(line) - len(line.lstrip())),
            break_long_words=False,
            break_on_hyphens=False,
        )
        for line in lines.splitlines()
    )


def text(table: pd.DataFrame, keys: Iterable[str] = (), width: float = WIDTH) -> str:
    """Return aligned columns. Floats are rounded, but for the `keys`, which lead and name a row."""
    keys = [key for key in keys if key in table]
    return aligned(_text_columns(table, keys), are_numeric(table), len(keys), width)


def aligned(
    columns: list[list[str]], numeric: list[bool], keys: int = 1, width: float = WIDTH
) -> str:
    """Return columns of text side by side, with the numeric ones set to the right.

    Columns that do not fit the width go on in a table below, after the first `keys` again.
    """
    padded = []
    for column, is_numeric in zip(columns, numeric, strict=True):
        longest = max(map(len, column))
        pad = str.rjust if is_numeric else str.ljust
        padded.append([pad(entry, longest) for entry in column])

    parts = [padded[: keys + 1]]
    for column in padded[keys + 1 :]:
        header = "  ".join(entries[0] for entries in (*parts[-1], column))
        if len(header) > width:
            parts.append(padded[:keys])
        parts[-1].append(column)
    return "\n\n".join(map(_side_by_side, parts))


def titled(table: pd.DataFrame, keys: Iterable[str], title: str = "") -> str:
    """Return the table as `text`, with the keys and counts that never change in a heading."""
    keys = [key for key in keys if key in table]
    counts = [name for name in _COUNTS if name in table and name not in keys]
    constant = {name: table[name].iloc[0] for name in keys + counts if _is_constant(table[name])}
    heading = wrapped(" at ".join(part for part in (title, spell(constant)) if part))
    body = text(table.drop(columns=list(constant)), keys)
    return f"{heading}\n{body}".lstrip("\n")


def latex(table: pd.DataFrame, exact: Iterable[str] = ()) -> str:
    """Return a `tabular` environment. Floats are rounded, but for the columns in `exact`."""
    lines = []
    for row in zip(*_text_columns(table, exact), strict=True):
        lines.append(" & ".join(map(latex_text, row)) + r" \\")
    header, *rows = lines
    alignment = "".join("r" if is_numeric else "l" for is_numeric in are_numeric(table))
    return "\n".join(
        [rf"\begin{{tabular}}{{{alignment}}}", header, r"\hline", *rows, r"\end{tabular}"]
    )


def latex_text(text: str) -> str:
    """Return text that LaTeX prints as it is, on one line."""
    return " ".join(text.splitlines()).translate(_LATEX)


def markdown(columns: list[list[str]], numeric: list[bool]) -> str:
    """Return columns of text, each led by its heading, as a table in GitHub's Markdown."""
    padded = []
    for column, is_numeric in zip(columns, numeric, strict=True):
        escaped = [_MARKDOWN.sub(r"\\\g<0>", " ".join(entry.splitlines())) for entry in column]
        width = max(3, *map(len, escaped))
        heading, *entries = (e.rjust(width) if is_numeric else e.ljust(width) for e in escaped)
        padded.append([heading, "-" * (width - 1) + (":" if is_numeric else "-"), *entries])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*padded, strict=True))


def csv(pieces: Iterable[pd.DataFrame]) -> Iterator[str]:
    """Yield the pieces of a table as one CSV text, with floats in full."""
    for index, piece in enumerate(pieces):
        yield inert_table(piece).to_csv(index=False, header=index == 0, lineterminator="\n")


def json_list(pieces: Iterable[pd.DataFrame]) -> Iterator[str]:
    """Yield the pieces of a table as one JSON list, with an object a line and floats in full."""
    is_first = True
    for piece in pieces:
        for record in piece.to_dict("records"):
            line = json.dumps({name: _json_value(value) for name, value in record.items()})
            yield f"[\n{line}" if is_first else f",\n{line}"
            is_first = False
    yield "[]\n" if is_first else "\n]\n"


def _is_constant(column: pd.Series) -> bool:
    return column.nunique() == 1 and not column.hasnans


def are_numeric(table: pd.DataFrame) -> list[bool]:
    """Return which columns hold numbers, and so are set to the right."""
    return [dtype.kind in "iuf" for dtype in table.dtypes]


def _side_by_side(columns: list[list[str]]) -> str:
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _text_columns(table: pd.DataFrame, exact: Iterable[str]) -> list[list[str]]:
    """Return each column as its name and then its entries. Floats outside `exact` are rounded."""
    exact = set(exact)
    errors = _errors(table)
    columns = []
    for name in table.columns:
        values = table[name].tolist()
        if table[name].dtype.kind != "f" or name in exact:
            columns.append([name, *map(spell_key, values)])
        elif name in errors:
            columns.append([name, *map(rounded, values, errors[name], strict=True)])
        else:
            columns.append([name, *map(number, values)])
    return columns


def _errors(table: pd.DataFrame) -> dict[str, list[float]]:
    """Return the errors that set the digits of a summary's estimates, by column."""
    errors: dict[str, list[float]] = {}
    for value, low, high, others in _ESTIMATES:
        if {value, low, high} <= set(table.columns):
            arms = table[[low, high]].sub(table[value], axis=0).abs()
            shorter_arm = arms.where(arms > 0).min(axis=1).tolist()
            errors |= dict.fromkeys([value, low, high, *others], shorter_arm)
    return errors


def inert_table(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its lists as JSON, and with no text that looks like a formula."""
    table = table.copy(deep=False)
    for name in table.columns:
        column = table[name]
        if column.dtype.kind != "O":
            continue
        if len(column) and isinstance(column.iloc[0], list):
            column = column.map(json.dumps)
        table[name] = column.map({entry: inert(entry) for entry in column.dropna().unique()})
    return table.rename(columns=inert)


def inert(entry: str) -> str:
    """Return text that a spreadsheet will not run, even if it starts like a formula."""
    return f"'{entry}" if entry.startswith(("=", "+", "-", "@", "\t", "\r")) else entry


def _json_value(value: Any) -> Any:
    """Return a value that JSON can hold: NaN is null, and an infinity is a string."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
