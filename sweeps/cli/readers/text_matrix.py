"""A text table that is an adjacency matrix, with or without labels."""

import re

import numpy as np

from ratesweep.sweeps.cli.readers.layout import SETTLE_HEADER, Layout, Row
from ratesweep.sweeps.cli.readers.network import Choices, Network, from_matrix
from ratesweep.sweeps.cli.readers.numerals import is_numeral
from ratesweep.sweeps.cli.readers.table import Table
from ratesweep.tasks.errors import InputError


def row_count(layout: Layout, first: Row) -> int:
    """From `first` on, without the empty ones."""
    rest = layout.text.split("\n", first.line - 1)[-1]
    return sum(1 for _ in re.finditer(r"[^\s,;|\"].*", rest))


def read_matrix(layout: Layout, choices: Choices, notes: list[str]) -> Network:
    header = layout.header()
    if header is None and layout.options.header is None:
        header = _numbered_header(layout)
    table = Table(layout, header, notes)
    used = [i for i, name in enumerate(table.names) if name or any(table.cells(i))]
    cells = table.read(used[1:], text=used[:1])
    n, first = len(cells.frame), cells.frame[used[0]].fillna("").str.strip().tolist()
    labelled = len(used) == n + 1 and _are_labels(first)
    if len(used) != n + labelled or not (labelled or any(map(is_numeral, first))):
        raise InputError(
            f"It has {n:,} rows and {len(used):,} columns, so it is no square matrix, with or "
            "without distinct labels. If it is an edge list, pass --format edges."
        )
    used = used[labelled:]
    across = [table.names[i] for i in used] if header else None
    if across and not _are_labels(across):
        raise InputError(f"Line {header and header.line} must give each vertex its own name.")
    if labelled and across:
        used = [used[i] for i in _matching(first, across)]
    matrix = np.column_stack([cells.numbers(column) for column in used])
    return from_matrix(matrix, first if labelled else across or range(1, n + 1), choices, notes)


def _are_labels(cells: list[str]) -> bool:
    fractions = all(map(is_numeral, cells)) and not all(map(str.isdigit, cells))
    return all(cells) and len(set(cells)) == len(cells) and not fractions


def _numbered_header(layout: Layout) -> Row | None:
    """Numbers that label the columns show by a row too many, or by labelling the rows too."""
    first, *rest = layout.body(None)
    labels = [cell for cell in first.cells[1:] if cell]
    if not (rest and _are_labels(labels)):
        return None
    if row_count(layout, first) == first.filled + 1:
        return first
    down = [row.cells[0] for row in rest]
    if not (_are_labels(down) and set(down) <= set(labels)):
        return None
    if is_numeral(first.cells[0]):
        raise InputError(
            f"Line {first.line} and the first column could be labels or weights. {SETTLE_HEADER}"
        )
    return first


def _matching(down: list[str], across: list[str]) -> list[int]:
    """The column of each row. R puts X or V before a column's number, and dots for spaces."""
    for spelling in (str, lambda name: re.sub(r"^[xv](?=\d)|\W", "", name.casefold())):
        places = {spelling(name): i for i, name in enumerate(across)}
        if len(places) == len(across) and set(map(spelling, down)) == set(places):
            return [places[spelling(name)] for name in down]
    lone = next(name for name in down if name not in across)
    raise InputError(f"The row {lone!r} has no column of that name. Label both sides alike.")
