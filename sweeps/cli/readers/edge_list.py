"""Reading a text table that has a row for each edge."""

import re
import unicodedata

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ratesweep.sweeps.cli.readers.edge_columns import (
    EdgeColumns,
    customary_header,
    find_edge_columns,
    named_ends,
)
from ratesweep.sweeps.cli.readers.network import ListedEdges, Network, from_edges
from ratesweep.sweeps.cli.readers.options import EdgeOptions
from ratesweep.sweeps.tabular.header import SETTLE_HEADER, find_header
from ratesweep.sweeps.tabular.numerals import MISSING, is_numeral
from ratesweep.sweeps.tabular.parsing import ParsedTable, parse
from ratesweep.sweeps.tabular.sniffing import Preview
from ratesweep.sweeps.tabular.table import TextTable
from ratesweep.sweeps.tabular.text import Row
from ratesweep.tasks.errors import InputError

_NO_VERTEX = -1  # pandas' code for a missing value
_WHOLE_AS_FLOAT = re.compile(r"[0-9]+(\.0+|(\.[0-9]+)?[eE]\+[0-9]{1,2})")
_FEW_WORDS = 0.25  # a smaller share of words among numbered vertices gets a note; arbitrary


def read_edge_list(preview: Preview, options: EdgeOptions, notes: list[str]) -> Network:
    """Return the graph in an edge list, with its vertices in the order of their first mention."""
    header_is_settled = preview.options.header is not None
    if header_is_settled:
        header = find_header(preview)
    else:
        header = customary_header(preview) or find_header(preview)
    table = TextTable(preview, header)
    columns = find_edge_columns(table, options, notes)
    numeric = [] if columns.weight is None else [columns.weight]
    parsed = parse(table, notes, numeric=numeric, verbatim=[columns.source, columns.target])
    names, ends = _number_vertices(parsed.frame[[columns.source, columns.target]])

    _check_no_lone_cell(parsed, ends)
    _check_no_comment_as_vertex(parsed, names, ends)
    _check_no_open_quote(parsed, names, ends)
    if not header_is_settled:
        if header is None:
            _check_first_row_is_edge(table, ends, notes)
        else:
            _check_header_is_no_edge(table, header, columns, names, notes)
    _check_one_spelling_each(names)
    _note_unexpected_words(names, notes)
    _note_similar_names(names, notes)

    dropped = ends.min(axis=1) == _NO_VERTEX
    if dropped[-1]:  # with both ends it is an edge, whatever their names
        parsed.check_no_totals()
    weights = None
    if columns.weight is not None:
        weights = parsed.numbers(columns.weight)
        dropped |= np.isnan(weights)
        weights = weights[~dropped]
    parsed.note_dropped(dropped, notes)
    edges = ListedEdges(ends[~dropped, 0], ends[~dropped, 1], weights, directed=False)
    return from_edges(names, edges, options, notes)


def _number_vertices(cells: pd.DataFrame) -> tuple[list[str], NDArray[np.intp]]:
    """Return the vertices' names, and for each of the cells its vertex's position among them."""
    # Each distinct spelling is tidied once, as a graph has far fewer vertices than edges.
    spelling_of_cell, spellings = pd.factorize(cells.to_numpy(object).ravel())
    tidied = [unicodedata.normalize("NFC", spelling.strip()) for spelling in spellings]
    # NA is a missing value among numbers, but among words it may be a name, such as Namibia's.
    missing = {""}
    has_na = not (MISSING - missing).isdisjoint(tidied)
    if has_na and all(name in MISSING or is_numeral(name) for name in tidied):
        missing |= MISSING
    vertices = np.array([None if name in missing else name for name in tidied], object)
    vertex_of_spelling, names = pd.factorize(vertices)
    # An empty cell has the spelling -1, and so takes the entry that is appended here.
    vertex_of_cell = np.append(vertex_of_spelling, _NO_VERTEX)[spelling_of_cell]
    return list(names), vertex_of_cell.reshape(cells.shape)


def _first_line_with(parsed: ParsedTable, ends: NDArray[np.intp], vertices: list[int]) -> int:
    """Return the number of the first line that mentions any of these vertices."""
    mentions = np.isin(ends, vertices).any(axis=1)
    return int(parsed.frame.index[mentions][0])


def _check_no_lone_cell(parsed: ParsedTable, ends: NDArray[np.intp]) -> None:
    """Refuse a row with no separator, which would pass for an edge with one end missing."""
    preview = parsed.table.preview
    incomplete = parsed.frame.index[(ends == _NO_VERTEX).any(axis=1)]
    if incomplete.empty:
        return
    lines = preview.numbered_lines
    for line in incomplete:
        text = lines[line]
        if preview.separator not in text.strip(" "):
            raise InputError(f"Line {line} ({text[:40]!r}) is one cell, and an edge needs two.")


def _check_no_comment_as_vertex(
    parsed: ParsedTable, names: list[str], ends: NDArray[np.intp]
) -> None:
    """Refuse a name such as #7, unless it is clear that it is a vertex and that none was lost."""
    marked = [vertex for vertex, name in enumerate(names) if name[0] in "#%"]
    if not marked:
        return
    first_line = parsed.frame.index[0]
    comments_among_edges = any(line > first_line for line in parsed.table.preview.comment_lines)
    some_is_a_target = np.isin(ends[:, 1], marked).any()
    if comments_among_edges or not some_is_a_target:
        raise InputError(
            f"Line {_first_line_with(parsed, ends, marked)}: {names[marked[0]]!r} could be a "
            "vertex or begin a comment. Put a space after a comment's mark, or rename the vertex."
        )


def _check_no_open_quote(parsed: ParsedTable, names: list[str], ends: NDArray[np.intp]) -> None:
    """Refuse a name that runs over several lines: it has swallowed the edges on them."""
    for vertex, name in enumerate(names):
        if "\n" in name:
            line = _first_line_with(parsed, ends, [vertex])
            raise InputError(f"Line {line} opens a quote that it does not close.")


def _check_first_row_is_edge(table: TextTable, ends: NDArray[np.intp], notes: list[str]) -> None:
    """Refuse a first row that reads like a header, if its names never come again."""
    row = table.first_rows[0]
    isolated = len(ends) > 1 and not np.isin(ends[0], ends[1:]).any()
    # pandas writes 0,1 above columns that have no names.
    counts_columns = row.cells == [str(column) for column in range(len(row.cells))]
    only_words = table.preview.count_numerals(row) == 0
    if isolated and (counts_columns or only_words):
        raise _header_or_edge(row)
    if counts_columns and table.preview.separator == ",":
        notes.append(f"Line {row.line} is taken as an edge; --header {row.line} skips it.")


def _check_header_is_no_edge(
    table: TextTable, header: Row, columns: EdgeColumns, names: list[str], notes: list[str]
) -> None:
    """Refuse a header whose names come again as vertices."""
    if table.names[columns.source] in names or table.names[columns.target] in names:
        raise _header_or_edge(header)
    if not named_ends(table.names):
        notes.append(f"Line {header.line} is taken as the header; --no-header makes it an edge.")


def _header_or_edge(row: Row) -> InputError:
    return InputError(
        f"Line {row.line} ({', '.join(row.cells[:3])[:60]}) could be the columns' names or an "
        f"edge. {SETTLE_HEADER}"
    )


def _check_one_spelling_each(names: list[str]) -> None:
    """Refuse 2.0 beside 2, or 1e+05 beside 100000. Programs write one column so and not another."""
    known = set(names)
    for name in filter(_WHOLE_AS_FLOAT.fullmatch, names):
        value = float(name)
        if value.is_integer() and f"{value:.0f}" in known:
            raise InputError(
                f"{name!r} and '{value:.0f}' could be one vertex or two. Write each in one way."
            )


def _note_unexpected_words(names: list[str], notes: list[str]) -> None:
    """Point out a few words among numbered vertices, or else names such as NA."""
    # `isdigit` settles most names, and is much faster.
    words = [name for name in names if not (name.isdigit() or is_numeral(name))]
    if len(words) < _FEW_WORDS * len(names):
        unexpected = words
    else:
        unexpected = [word for word in words if word in MISSING]
    if unexpected:
        notes.append(f"Taken as names of vertices: {', '.join(map(repr, unexpected[:5]))}.")


def _note_similar_names(names: list[str], notes: list[str]) -> None:
    """Point out the first two names that differ only as Ann and ann do, or 007 and 7."""
    seen: dict[str, str] = {}
    for name in names:
        key = unicodedata.normalize("NFKC", name).casefold().lstrip("0").rstrip(".")
        if key in seen:
            notes.append(f"Names that look alike stay apart, such as {seen[key]!r} and {name!r}.")
            return
        seen[key] = name
