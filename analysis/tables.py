"""Tables as text, CSV, JSON and LaTeX. Whatever a user wrote in a label stays text."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ratesweep.analysis.layout import spell

if TYPE_CHECKING:
    import pandas as pd

_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after \\, a [ or * would be read as its argument
)


def number(value: float) -> str:
    """Four significant digits, and whole numbers in full."""
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def text(table: pd.DataFrame, exact: Iterable[str] = ()) -> str:
    """Aligned columns. Floats are rounded, but for those in the columns `exact`."""
    numeric = [dtype.kind in "iuf" for dtype in table.dtypes]
    return aligned([[name, *cells] for name, cells in _cells(table, exact).items()], numeric)


def aligned(columns: list[list[str]], numeric: list[bool]) -> str:
    padded = []
    for cells, right in zip(columns, numeric, strict=True):
        width = max(map(len, cells))
        padded.append([cell.rjust(width) if right else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))


def titled(table: pd.DataFrame, keys: Iterable[str], title: str = "") -> str:
    """As `text`, with the columns among `keys` that never change moved into a heading."""
    keys = [key for key in keys if key in table]
    constant = {key: table[key].iloc[0] for key in keys if table[key].nunique() == 1}
    heading = " at ".join(filter(None, [title, spell(constant)]))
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
    exact = set(exact)
    cells = {}
    for name in table.columns:
        show: Callable[[Any], str] = str
        if table[name].dtype.kind == "f":
            show = "{:.12g}".format if name in exact else number
        cells[name] = [show(value) for value in table[name].tolist()]
    return cells


def _with_text(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    table = table.copy(deep=False)
    for name in table.columns:
        if table[name].dtype.kind == "O":
            table[name] = table[name].map({cell: change(cell) for cell in table[name].unique()})
    return table


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _finite(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
