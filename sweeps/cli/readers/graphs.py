"""Which reader a graph's file needs."""

import re
from collections.abc import Sequence
from pathlib import Path

from ratesweep.sweeps.cli.readers import files
from ratesweep.sweeps.cli.readers.edge_list import customary_header, read_edges
from ratesweep.sweeps.cli.readers.layout import Layout, Options, layout_of
from ratesweep.sweeps.cli.readers.network import Choices, Network, from_matrix
from ratesweep.sweeps.cli.readers.networkx_formats import read_dictionary_edges, read_graphml
from ratesweep.sweeps.cli.readers.stored_matrix import read_market, read_numpy
from ratesweep.sweeps.cli.readers.text_matrix import read_matrix, row_count
from ratesweep.tasks.errors import InputError

_MOST_XML_BYTES = 2**28  # networkx takes about 20 times a file's size in memory
_BOOLEAN = re.compile(rb"\b(?:True|TRUE|False|FALSE)\b")
_BOOLEAN_ROW = re.compile(rb"(?:%b[,;\t ]){3}%b" % (_BOOLEAN.pattern, _BOOLEAN.pattern))
_OTHER_FORMATS = (".gml", ".gexf", ".net", ".dot", ".gv", ".json", ".adjlist", ".pkl", ".gpickle")


def read_graph(
    path: Path,
    form: str | None,
    columns: Sequence[str] | None,
    options: Options,
    choices: Choices,
    notes: list[str],
) -> Network:
    """`form`, `columns` and `options` are for text tables."""
    kind = files.kind(path)
    if kind in _OTHER_FORMATS:
        raise InputError(f"{kind} files are not read. Save the graph as GraphML or an edge list.")
    if columns and (form == "matrix" or len(columns) not in (2, 3)):
        raise InputError("--columns takes an edge list's two ends, and then perhaps its weight.")
    if kind in (".npy", ".npz"):
        _only_for_tables(form, columns, options)
        return from_matrix(read_numpy(path), None, choices, notes)
    xml = kind in (".graphml", ".xml")
    content = files.content(path, _MOST_XML_BYTES if xml else files.MOST_BYTES)
    start = content[:100].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if xml or start.startswith((b"<?xml", b"<graphml")):
        _only_for_tables(form, columns, options)
        files.refuse_above(_MOST_XML_BYTES, len(content), "bytes")
        return read_graphml(content, choices, notes)
    if kind == ".mtx" or re.match(rb"%+ *matrixmarket", start):
        _only_for_tables(form, columns, options)
        matrix = read_market(content.removeprefix(b"\xef\xbb\xbf"))
        return from_matrix(matrix, range(1, matrix.shape[0] + 1), choices, notes)
    if _BOOLEAN_ROW.search(content, 0, 2**20):  # a matrix, as pandas and R write one of booleans
        content = _BOOLEAN.sub(lambda word: b"1" if len(word[0]) == 4 else b"0", content)
    layout = layout_of(path, content, options)
    if not columns and re.match(r"\s*\S+ \S+ \{.*\}\n", layout.text):
        return read_dictionary_edges(layout.text, choices, notes)
    if columns or (form or _form(layout)) == "edges":
        return read_edges(layout, columns, choices, notes)
    return read_matrix(layout, choices, notes)


def _only_for_tables(form: str | None, columns: Sequence[str] | None, options: Options) -> None:
    if form or columns or options != Options():
        raise InputError(
            "--format, --columns, --header, --decimal and --encoding are only for text tables."
        )


def _form(layout: Layout) -> str:
    """Past its first column a matrix has only numbers, and an edge list seldom has three such."""
    numeric = [column for column in layout.numeric if column]
    if customary_header(layout) or 1 not in numeric or numeric[-1] > len(numeric):
        return "edges"
    if len(numeric) > 2:
        return "matrix"
    rows = layout.body(layout.header())
    if len(rows) <= 3 and row_count(layout, rows[0]) == len(layout.numeric) > 1:
        raise InputError(
            f"These {len(rows)} rows of {len(rows)} numbers could be an edge list or an adjacency "
            "matrix. Pass --format edges or --format matrix."
        )
    corner = layout.rows[0].cells[0]
    return "matrix" if len(layout.rows) == 3 == layout.width and not corner else "edges"
