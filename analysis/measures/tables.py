"""Tables as text, CSV, JSON and LaTeX. Whatever a user wrote in a label stays text."""

from __future__ import annotations

import json
import math
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ratesweep.analysis.schema import spell

if TYPE_CHECKING:
    import pandas as pd

WIDTH = 80
"""Of a terminal."""

_MOST_DIGITS = 6
_COUNTS = ("done", "failed", "pending", "warned", "paired")
_ESTIMATES = [  # a value, its interval, and what else is shown to the same place
    ("mean", "low", "high", "se"),
    ("paired_ratio", "paired_low", "paired_high"),
]

_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after \\, a [ or * would be read as its argument
    | {"→": r"$\to$", "∞": r"$\infty$", "≤": r"$\le$"}
)


def number(value: float) -> str:
    """Four significant digits, and whole numbers in full."""
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def decimals(error: float) -> int:
    """The last decimal place that an error supports: its second digit up to 35, else its first.

    >>> decimals(0.02), decimals(0.05), decimals(120)
    (3, 2, -1)
    """
    return -math.floor(math.log10(max(error, 1e-300) / 3.5))


def rounded(value: float, error: float) -> str:
    """A value with the digits that its error supports, up to 6.

    >>> rounded(0.123456, 0.002), rounded(27_812, 2400), rounded(4.6321e12, 4e11)
    ('0.1235', '27800', '4.6e+12')
    """
    if not (math.isfinite(value) and 0 < error < math.inf):
        return number(value)
    size = math.floor(math.log10(max(abs(value), error)))
    places = min(decimals(error), _MOST_DIGITS - 1 - size)
    if -5 < size < 6:
        return f"{round(value, places):z.{max(places, 0)}f}"
    return f"{value:.{max(size + places, 0)}e}"


def with_interval(value: float, low: float, high: float) -> str:
    """A value and its interval. The shorter arm sets the digits, and no end is rounded to 0.

    >>> with_interval(1.2345, 1.1, 1.4), with_interval(25.1, 0.013, 48_321)
    ('1.23 [1.10, 1.40]', '25 [0.013, 48000]')
    """
    error = min((arm for arm in (value - low, high - value) if arm > 0), default=0)
    # On a log scale the ends may be of quite other sizes than the value.
    ends = (
        rounded(end, min(max(error, abs(end - value) / 3), abs(end) or error))
        for end in (low, high)
    )
    return f"{rounded(value, error)} [{', '.join(ends)}]"


def wrapped(lines: str, indent: str = "") -> str:
    """Text that fits a terminal. A line that goes on keeps its indent."""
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
    """Aligned columns. Floats are rounded, but for the `keys`, which lead and name a row."""
    keys = [key for key in keys if key in table]
    numeric = [dtype.kind in "iuf" for dtype in table.dtypes]
    columns = [[name, *cells] for name, cells in _cells(table, keys).items()]
    return aligned(columns, numeric, len(keys), width)


def aligned(
    columns: list[list[str]], numeric: list[bool], keys: int = 1, width: float = WIDTH
) -> str:
    """Columns that do not fit the width go on in a table below, after the first `keys` again."""
    padded = []
    for cells, right in zip(columns, numeric, strict=True):
        longest = max(map(len, cells))
        padded.append([cell.rjust(longest) if right else cell.ljust(longest) for cell in cells])
    parts = [padded[: keys + 1]]
    for column in padded[keys + 1 :]:
        if len("  ".join(cells[0] for cells in (*parts[-1], column))) > width:
            parts.append(padded[:keys])
        parts[-1].append(column)
    return "\n\n".join(
        "\n".join("  ".join(row).rstrip() for row in zip(*part, strict=True)) for part in parts
    )


def titled(table: pd.DataFrame, keys: Iterable[str], title: str = "") -> str:
    """As `text`, with the keys and the counts that never change moved into a heading."""
    keys = [key for key in keys if key in table]
    movable = [*keys, *(name for name in _COUNTS if name in table and name not in keys)]
    constant = {name: table[name].iloc[0] for name in movable if table[name].nunique() == 1}
    heading = wrapped(" at ".join(filter(None, [title, spell(constant)])))
    return f"{heading}\n{text(table.drop(columns=list(constant)), keys)}".lstrip("\n")


def latex(table: pd.DataFrame, exact: Iterable[str] = ()) -> str:
    columns = [[name, *cells] for name, cells in _cells(table, exact).items()]
    header, *rows = (
        " & ".join(cell.translate(_LATEX) for cell in row) + r" \\"
        for row in zip(*columns, strict=True)
    )
    alignment = "".join("r" if dtype.kind in "iuf" else "l" for dtype in table.dtypes)
    return "\n".join(
        [rf"\begin{{tabular}}{{{alignment}}}", header, r"\hline", *rows, r"\end{tabular}"]
    )


def csv(pieces: Iterable[pd.DataFrame]) -> Iterator[str]:
    for index, piece in enumerate(pieces):
        piece = _with_text(piece, _inert).rename(columns=_inert)
        yield piece.to_csv(index=False, header=index == 0, lineterminator="\n")


def json_list(pieces: Iterable[pd.DataFrame]) -> Iterator[str]:
    """One object a line, with floats in full. NaN is null, and an infinity is a string."""
    opening = "[\n"
    for piece in pieces:
        for record in piece.to_dict("records"):
            yield opening + json.dumps({name: _finite(value) for name, value in record.items()})
            opening = ",\n"
    yield "[]\n" if opening == "[\n" else "\n]\n"


def _cells(table: pd.DataFrame, exact: Iterable[str]) -> dict[str, list[str]]:
    exact, errors = set(exact), _errors(table)
    cells = {}
    for name in table.columns:
        values = table[name].tolist()
        if table[name].dtype.kind != "f":
            cells[name] = list(map(str, values))
        elif name in exact:
            cells[name] = list(map("{:.12g}".format, values))
        elif name in errors:
            cells[name] = list(map(rounded, values, errors[name]))
        else:
            cells[name] = list(map(number, values))
    return cells


def _errors(table: pd.DataFrame) -> dict[str, list[float]]:
    """The error that sets each column's digits, for the estimates of a summary."""
    errors: dict[str, list[float]] = {}
    for value, low, high, *others in _ESTIMATES:
        if {value, low, high} <= set(table.columns):
            arms = table[[low, high]].sub(table[value], axis=0).abs()
            error = arms.where(arms > 0).min(axis=1).tolist()
            errors |= dict.fromkeys([value, low, high, *others], error)
    return errors


def _with_text(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    table = table.copy(deep=False)
    for name in table.columns:
        if table[name].dtype.kind == "O":
            if len(table) and isinstance(table[name].iloc[0], list):
                table[name] = table[name].map(json.dumps)
            table[name] = table[name].map({cell: change(cell) for cell in table[name].unique()})
    return table


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _finite(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
