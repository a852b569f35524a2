"""Two columns of numbers from a text table."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.sweeps.cli.readers import files
from ratesweep.sweeps.cli.readers.layout import SETTLE_HEADER, Options, layout_of
from ratesweep.sweeps.cli.readers.numerals import MISSING, is_numeral
from ratesweep.sweeps.cli.readers.table import Table
from ratesweep.tasks.errors import InputError

_WHOLE = re.compile(r"-?[0-9]{1,18}")


class Pair(NamedTuple):
    names: list[str]
    x: NDArray[Any]
    y: NDArray[Any]
    dropped: int


def read_pair(
    path: Path, columns: Sequence[str] | None, options: Options, notes: list[str]
) -> Pair:
    layout = layout_of(path, files.content(path), options)
    table = Table(layout, layout.header(), notes)
    if table.header is None and options.header is None:
        _check_first_row_is_data(table)
    chosen = table.find(columns) if columns else _only_two(table)
    cells = table.read(chosen)
    x, y = map(cells.numbers, chosen)
    kept = cells.complete(np.isnan(x) | np.isnan(y))
    return Pair([table.label(i) for i in chosen], x[kept], y[kept], int((~kept).sum()))


def _only_two(table: Table) -> list[int]:
    """A column of numbers counts even if most of its cells are spoilt, so that those get named."""
    numeric = []
    for column in range(len(table.names)):
        cells = [cell for cell in table.cells(column) if cell not in MISSING]
        if 10 * sum(map(is_numeral, cells)) > len(cells) or (table.names[column] and not cells):
            numeric.append(column)
    chosen = [column for column in numeric if not table.is_index(column)]
    if len(chosen) != 2:
        listed = ", ".join(table.label(column) for column in chosen[:12]) or "none"
        indices = ", ".join(table.label(column) for column in numeric if column not in chosen)
        raise InputError(
            f"It needs two numeric columns, and has {len(chosen)} ({listed})"
            f"{f' besides the index ({indices})' if indices else ''}. "
            "Choose two with --columns A B."
        )
    others = [i for i in range(len(table.names)) if i not in chosen and any(table.cells(i))]
    if others:
        table.notes.append(f"Ignored as index or text: {', '.join(map(table.label, others))}.")
    return chosen


def _check_first_row_is_data(table: Table) -> None:
    first, *rest = table.sample
    numeric = table.layout.numeric
    above = [row for row in table.layout.rows if row.line == first.line - 1]
    one_name = above and len(above[0].cells) == 1 and table.layout.separator == ","
    if one_name and all(re.fullmatch(r"-?\d+(,\d+)?", ",".join(row.cells)) for row in rest):
        raise InputError(
            f"Line {first.line - 1} could name one column with decimal commas, or be the title of "
            "two. If there are two, pass --no-header."
        )
    rows = [[row.cells[i] for i in numeric] for row in rest if len(row.cells) == table.layout.width]
    names = [cell for cell in first.cells if is_numeral(cell)]
    if not all(map(_WHOLE.fullmatch, names)) or len(set(names)) < max(len(names), 2):
        return
    # Names such as 0, 1 or 2019, 2020 stand out from fractions, or from the range of counts.
    whole = [list(map(int, row)) for row in rows if row and all(map(_WHOLE.fullmatch, row))]
    stands_out = 10 * len(whole) < len(rows) or len(first.cells) < table.layout.width
    if len(whole) > 1 and len(names) == len(numeric):
        own = np.array(list(map(int, names)))
        outside = (own < np.min(whole, axis=0)) | (own > np.max(whole, axis=0))
        stands_out |= bool(outside[-2:].all())
    if stands_out or not first.cells[0]:
        raise InputError(
            f"Line {first.line} ({', '.join(names[:4])}) could be the columns' names or a row of "
            f"data. {SETTLE_HEADER}"
        )
