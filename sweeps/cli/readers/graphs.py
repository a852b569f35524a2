"""Reading a graph, for `recover`: telling the file's format, and calling the reader for it."""

import re
from codecs import BOM_UTF8
from pathlib import Path

from ratesweep.sweeps.cli.readers.edge_columns import customary_header
from ratesweep.sweeps.cli.readers.edge_list import read_edge_list
from ratesweep.sweeps.cli.readers.network import Network, from_matrix
from ratesweep.sweeps.cli.readers.networkx_formats import read_dictionary_edges, read_graphml
from ratesweep.sweeps.cli.readers.options import EdgeOptions
from ratesweep.sweeps.cli.readers.stored_matrix import read_matrix_market, read_numpy
from ratesweep.sweeps.cli.readers.text_matrix import count_rows, read_text_matrix
from ratesweep.sweeps.tabular import files
from ratesweep.sweeps.tabular.header import data_rows, find_header
from ratesweep.sweeps.tabular.options import TableOptions
from ratesweep.sweeps.tabular.sniffing import Preview, sniff
from ratesweep.tasks.errors import InputError

_NOT_READ = (".gml", ".gexf", ".net", ".dot", ".gv", ".json", ".adjlist", ".pkl", ".gpickle")
_DICTIONARY_EDGE = re.compile(r"\s*\S+ \S+ \{.*\}\n")  # as in: 3 7 {'weight': 2}
_BOOLEAN = re.compile(rb"\b(?:True|TRUE|False|FALSE)\b")
_FOUR_BOOLEANS = re.compile(rb"(?:%b[,;\t ]){3}%b" % (_BOOLEAN.pattern, _BOOLEAN.pattern))
_BOOLEANS_WITHIN = 2**20  # bytes from the start that are searched for them; arbitrary


def read_graph(
    path: Path, table_options: TableOptions, edge_options: EdgeOptions, notes: list[str]
) -> Network:
    """Return the graph in a file of any of the formats in docs/data.md."""
    suffix = files.format_suffix(path)
    if suffix in _NOT_READ:
        raise InputError(f"{suffix} files are not read. Save the graph as GraphML or an edge list.")
    columns = table_options.columns
    if columns and (table_options.format == "matrix" or len(columns) not in (2, 3)):
        raise InputError("--columns takes an edge list's two ends, and then perhaps its weight.")
    if suffix in (".npy", ".npz"):
        _refuse_table_options(table_options)
        return from_matrix(read_numpy(path), None, edge_options, notes)

    named_as_xml = suffix in (".graphml", ".xml")
    content = files.read_bytes(path, files.MOST_XML_BYTES if named_as_xml else files.MOST_BYTES)
    opening = content[:100].removeprefix(BOM_UTF8).lstrip().lower()
    if named_as_xml or opening.startswith((b"<?xml", b"<graphml")):
        _refuse_table_options(table_options)
        files.refuse_above(files.MOST_XML_BYTES, len(content), "bytes")
        return read_graphml(content, edge_options, notes)
    if suffix == ".mtx" or re.match(rb"%+ *matrixmarket", opening):
        _refuse_table_options(table_options)
        matrix = read_matrix_market(content.removeprefix(BOM_UTF8))
        return from_matrix(matrix, range(1, matrix.shape[0] + 1), edge_options, notes)
    preview = sniff(path, _booleans_as_digits(content), table_options)
    return _read_text(preview, edge_options, notes)


def _refuse_table_options(options: TableOptions) -> None:
    if options != TableOptions():
        raise InputError(
            "--format, --columns, --header, --decimal and --encoding are only for text tables."
        )


def _booleans_as_digits(content: bytes) -> bytes:
    """Return a matrix of True and False, as pandas and R write one, as a matrix of 1 and 0.

    pandas could read the words, but the header and the labels are found by where the numbers are.
    """
    if not _FOUR_BOOLEANS.search(content, 0, _BOOLEANS_WITHIN):
        return content
    return _BOOLEAN.sub(lambda word: b"1" if word[0] in (b"True", b"TRUE") else b"0", content)


def _read_text(preview: Preview, edge_options: EdgeOptions, notes: list[str]) -> Network:
    if preview.options.columns:
        return read_edge_list(preview, edge_options, notes)
    if _DICTIONARY_EDGE.match(preview.text):
        return read_dictionary_edges(preview.text, edge_options, notes)
    if _is_matrix(preview):
        return read_text_matrix(preview, edge_options, notes)
    return read_edge_list(preview, edge_options, notes)


def _is_matrix(preview: Preview) -> bool:
    """Return whether a text table is an adjacency matrix, and not an edge list."""
    if preview.options.format:
        return preview.options.format == "matrix"
    if customary_header(preview):
        return False
    # Past its first column a matrix has only numbers, and an edge list seldom has three such.
    numeric = [column for column in preview.numeric_columns if column > 0]
    if not numeric or numeric != list(range(1, len(numeric) + 1)):
        return False
    if len(numeric) >= 3:
        return True

    rows = data_rows(preview, find_header(preview))
    size = len(preview.numeric_columns)
    if size >= 2 and len(rows) <= 3 and count_rows(preview, rows[0]) == size:
        raise InputError(
            f"These {len(rows)} rows of {len(rows)} numbers could be an edge list or an adjacency "
            "matrix. Pass --format edges or --format matrix."
        )
    # The one matrix left is 2 × 2, with labels on both sides and nothing in the corner.
    return len(preview.rows) == 3 and preview.width == 3 and preview.rows[0].cells[0] == ""
