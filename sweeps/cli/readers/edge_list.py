"""A text table with a row for each edge."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ratesweep.sweeps.cli.readers.layout import SETTLE_HEADER, Layout, Row
from ratesweep.sweeps.cli.readers.network import (
    Choices,
    Network,
    from_edges,
    is_weight,
    weight_among,
)
from ratesweep.sweeps.cli.readers.numerals import MISSING, is_numeral
from ratesweep.sweeps.cli.readers.table import Cells, Table
from ratesweep.tasks.errors import InputError

_ENDS = [("source", "target"), ("from", "to"), ("src", "dst"), ("head", "tail"), ("u", "v")]
_ENDS += [("i", "j"), ("1", "2"), ("a", "b")]
_FILLER = re.compile(r"node|vertex|id|^v(?=\d)|[\W_]")
_SERIES = {"3", "c", "k"}  # beside these, 1 and 2 or i and j label the columns of a matrix
_FLOAT = re.compile(r"[0-9]+(\.0+|(\.[0-9]+)?[eE]\+[0-9]{1,2})")
_THIRD = re.compile(r"(node|vertex|id|v)[\W_]?[3c]", re.IGNORECASE)


def _bare(cell: str) -> str:
    return _FILLER.sub("", cell.lower())


def named_ends(cells: Sequence[str]) -> list[int] | None:
    """The positions of two customary names for an edge's ends.

    >>> named_ends(["weight", "FromNodeId", "ToNodeId"])
    [1, 2]
    """
    if any(map(is_numeral, cells)) or {"a", "b"} & {cell.lower() for cell in cells}:
        return None
    plain = list(map(_bare, cells))
    if _SERIES & set(plain):
        return None
    pairs = (pair for pair in _ENDS if all(plain.count(name) == 1 for name in pair))
    return next(([plain.index(name) for name in pair] for pair in pairs), None)


def customary_header(layout: Layout) -> Row | None:
    """node1, node2 is one unless node3 follows."""
    for row in layout.rows[:10]:
        if len(row.cells) >= layout.width - 1 and (ends := named_ends(row.cells)):
            cells = (cell for other in layout.rows for cell in other.cells[: max(ends) + 1])
            in_series = _bare(row.cells[ends[0]]) in ("1", "a")
            return None if in_series and any(map(_THIRD.fullmatch, cells)) else row
    return None


def read_edges(
    layout: Layout, columns: Sequence[str] | None, choices: Choices, notes: list[str]
) -> Network:
    settled = layout.options.header is not None
    header = layout.header() if settled else customary_header(layout) or layout.header()
    table = Table(layout, header, notes)
    first, second, *weight = table.find(columns) if columns else _columns(table, choices)
    cells = table.read(weight, text=(first, second))
    codes, names = _vertices(cells.frame[[first, second]].to_numpy(object).ravel())
    ends = codes.reshape(-1, 2)
    _check_rows(cells, ends, names)
    if not settled:
        _check_header(table, (first, second), ends, names)
    _check_spellings(names)
    _note_odd_names(names, notes)
    weights = cells.numbers(weight[0]) if weight else None
    missing = ends.min(axis=1) < 0
    kept = cells.complete(missing if weights is None else missing | np.isnan(weights))
    weights = None if weights is None else weights[kept]
    return from_edges(names, (ends[kept, 0], ends[kept, 1]), weights, False, choices, notes)


def _columns(table: Table, choices: Choices) -> list[int]:
    """The two ends, and the weight if there is one."""
    used = [i for i in range(len(table.names)) if table.names[i] or any(table.cells(i))]
    numeric = table.layout.numeric
    if not (ends := named_ends(table.names)):
        if len(used) > 2 and table.header and table.is_index(0) and not _share(table, 0, 1):
            used = used[1:]
        ends, rest = used[:2], used[2:]
        unclear = len(ends) < 2 or any(_share(table, ends[0], i) for i in rest if i not in numeric)
        if rest and not unclear:
            counts_rows = len(table.sample) > 3 and table.is_index(ends[0])
            apart = set(table.cells(ends[0])).isdisjoint(table.cells(ends[1]))
            unclear = counts_rows or (apart and (ends[0] in numeric) != (ends[1] in numeric))
            unclear |= not {*ends, rest[0]} & set(numeric) and not _share(table, *ends)
            unclear |= table.header is None and len(set(rest) & set(numeric)) > 1
        if unclear:
            raise InputError(
                "It is not clear which two columns hold an edge's ends. Pass --columns A B, or "
                "--columns A B WEIGHT, by name or by position from 1."
            )
    others = [i for i in used if i not in ends]
    if table.header is None:
        return ends + [i for i in others if i in numeric]
    attributes = {
        table.label(i): i
        for i in others
        if is_weight(table.names[i]) or (i in numeric and not table.is_index(i))
    }
    weight = weight_among(attributes, choices, table.notes)
    return ends if weight is None else [*ends, weight]


def _share(table: Table, first: int, second: int) -> bool:
    """Whether they have a value in common that is no number, as numbers meet by chance."""
    return not all(map(is_numeral, set(table.cells(first)) & set(table.cells(second)) - {""}))


def _vertices(cells: NDArray[Any]) -> tuple[NDArray[Any], list[str]]:
    """Numbered in order of appearance, with -1 for an empty cell, or an NA among numbers."""
    codes, written = pd.factorize(cells)
    plain = [unicodedata.normalize("NFC", name.strip()) or None for name in written]
    if any(name in MISSING for name in plain) and all(
        name is None or name in MISSING or is_numeral(name) for name in plain
    ):
        plain = [None if name in MISSING else name for name in plain]
    merged, names = pd.factorize(np.array(plain, object))
    return np.append(merged, -1)[codes], list(names)


def _check_rows(cells: Cells, ends: NDArray[Any], names: list[str]) -> None:
    layout, lines = cells.table.layout, cells.frame.index.to_numpy()
    if (lone := lines[(ends < 0).any(axis=1)]).size:
        text = layout.text.split("\n")
        for line in lone:
            if layout.separator not in (row := text[line - 1]).strip(" "):
                raise InputError(f"Line {line} ({row[:40]!r}) is one cell, and an edge needs two.")
    marked = [code for code, name in enumerate(names) if name[0] in "#%"]
    commented = any(line > lines[0] for line in layout.comments)
    if marked and (commented or not np.isin(ends[:, 1], marked).any()):
        line = lines[np.isin(ends, marked).any(axis=1).argmax()]
        raise InputError(
            f"Line {line}: {names[marked[0]]!r} could be a vertex or begin a comment. Put a space "
            "after a comment's mark, or rename the vertex."
        )
    for code, name in enumerate(names):
        if "\n" in name:
            line = lines[(ends == code).any(axis=1).argmax()]
            raise InputError(f"Line {line} opens a quote that it does not close.")


def _check_header(
    table: Table, columns: tuple[int, int], ends: NDArray[Any], names: list[str]
) -> None:
    """A header's names are not vertices, and an edge's names mostly come again."""
    if table.header:
        row, doubtful = table.header, any(table.names[i] in names for i in columns)
    else:
        row = table.sample[0]
        alone = not np.isin(ends[0], ends[1:]).any() and len(ends) > 1
        positions = row.cells == list(map(str, range(len(row.cells))))  # as pandas writes
        doubtful = alone and (positions or not table.layout.numerals(row))
        if positions and table.layout.separator == ",":
            table.notes.append(
                f"Line {row.line} is taken as an edge; --header {row.line} skips it."
            )
    if doubtful:
        raise InputError(
            f"Line {row.line} ({', '.join(row.cells[:3])[:60]}) could be the columns' names or an "
            f"edge. {SETTLE_HEADER}"
        )
    if table.header and not named_ends(table.names):
        table.notes.append(f"Line {row.line} is taken as the header; --no-header makes it an edge.")


def _check_spellings(names: list[str]) -> None:
    """Programs write a whole number as 2.0 or 1e+05 in one column, and plainly in the other."""
    known = set(names)
    for name in filter(_FLOAT.fullmatch, names):
        if (value := float(name)).is_integer() and f"{value:.0f}" in known:
            raise InputError(
                f"{name!r} and '{value:.0f}' could be one vertex or two. Write each in one way."
            )


def _note_odd_names(names: list[str], notes: list[str]) -> None:
    words = [name for name in names if not (name.isdigit() or is_numeral(name))]
    few = 4 * len(words) < len(names)
    if odd := words if few else [name for name in words if name in MISSING]:
        notes.append(f"Taken as names of vertices: {', '.join(map(repr, odd[:5]))}.")
    seen: dict[str, str] = {}
    for name in names:
        key = unicodedata.normalize("NFKC", name).casefold().lstrip("0").rstrip(".")
        if (other := seen.setdefault(key, name)) != name:
            notes.append(f"Names that look alike stay apart, such as {other!r} and {name!r}.")
            return
