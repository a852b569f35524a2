"""Making a simple, undirected graph of the edges or the matrix that a file states.

Loops are dropped with a note. Weights and directions are dropped only as the user's options say.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ratesweep.sweeps.cli.readers.options import EdgeOptions
from ratesweep.sweeps.tabular import files
from ratesweep.tasks.errors import InputError, require

type VertexNames = Sequence[str] | range
"""The name of each vertex, or a range where the file only numbers them."""

_ROWS_AT_A_TIME = 512  # of a dense matrix, which bounds the temporary arrays; arbitrary
_SYMMETRIZE = "Pass --symmetrize to join a pair that has either edge."


@dataclass(frozen=True)
class Network:
    """A simple, undirected graph with named vertices."""

    names: VertexNames
    adjacency: NDArray[np.bool_] | sparse.csr_array


@dataclass(frozen=True)
class ListedEdges:
    """Edges as a file lists them, with any loops and repeats. A vertex is its position from 0."""

    sources: NDArray[np.integer]
    targets: NDArray[np.integer]
    weights: NDArray[Any] | None
    directed: bool


def from_edges(
    names: VertexNames, edges: ListedEdges, options: EdgeOptions, notes: list[str]
) -> Network:
    """Return the sparse graph of these edges."""
    n = len(names)
    _check_size(n)
    is_loop = edges.sources == edges.targets
    sources, targets = edges.sources[~is_loop], edges.targets[~is_loop]
    if edges.weights is None:
        if options.threshold is not None:
            raise InputError("It has no weights, so --threshold has nothing to act on.")
        _note_loops(np.count_nonzero(is_loop), notes)
        is_edge = np.ones(len(sources), bool)
    else:
        _note_loops(np.count_nonzero(edges.weights[is_loop]), notes)
        is_edge = _are_edges(edges.weights[~is_loop], options.threshold, names, sources, targets)

    as_listed = _sparse_matrix(n, sources[is_edge], targets[is_edge])
    adjacency = as_listed + as_listed.T
    if options.symmetrize:
        return Network(names, adjacency)
    if edges.directed:
        rows, columns = (as_listed > as_listed.T).nonzero()
        if len(rows) > 0:
            raise _asymmetric(names[rows[0]], names[columns[0]])
    else:
        listed_as_no_edge = _sparse_matrix(n, sources[~is_edge], targets[~is_edge])
        rows, columns = adjacency.multiply(listed_as_no_edge).nonzero()
        if len(rows) > 0:
            raise InputError(
                f"The pair {names[rows[0]]!r}, {names[columns[0]]!r} is listed twice, and only "
                f"one weight makes an edge. {_SYMMETRIZE}"
            )
    return Network(names, adjacency)


def from_matrix(
    matrix: Any, names: VertexNames | None, options: EdgeOptions, notes: list[str]
) -> Network:
    """Return the graph of a NumPy or SciPy matrix. Without `names`, vertices count from 0."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"An adjacency matrix is square, and this has the shape {matrix.shape}.")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"An adjacency matrix holds real numbers, not {matrix.dtype}.")
    _check_size(matrix.shape[0])
    if names is None:
        names = range(matrix.shape[0])
    if isinstance(matrix, np.ndarray):
        return _from_dense(matrix, names, options, notes)
    if options.threshold is not None and options.threshold < 0:
        raise InputError("A negative --threshold would join all the pairs that it leaves out.")
    entries = sparse.csr_array(matrix).tocoo()  # by way of CSR, which adds up repeated entries
    edges = ListedEdges(entries.row, entries.col, entries.data, directed=True)
    return from_edges(names, edges, options, notes)


def is_weight_name(name: str) -> bool:
    """Return whether a column or an attribute is called a weight."""
    return name.casefold() in ("weight", "weights", "w")


def choose_weight[Attribute](
    attributes: Mapping[str, Attribute], options: EdgeOptions, notes: list[str]
) -> Attribute | None:
    """Return the weight among the edges' numeric attributes, which are given by name.

    It is the one called weight, or else the only one if there is a threshold to apply.
    """
    for name, attribute in attributes.items():
        if is_weight_name(name):
            return attribute
    if not attributes:
        return None
    listed = ", ".join(map(repr, attributes))
    if options.threshold is None:
        notes.append(
            f"Every listed edge counts, whatever its {listed}. If that is a weight, --threshold T "
            "keeps the edges above T."
        )
        return None
    if len(attributes) > 1:
        raise InputError(f"The weight could be any of {listed}. Rename one to 'weight'.")
    (only,) = attributes.values()
    return only


def _from_dense(
    matrix: NDArray[Any], names: VertexNames, options: EdgeOptions, notes: list[str]
) -> Network:
    """Return the dense graph of a square array, which may be mapped and larger than the memory."""
    n = len(matrix)
    _note_loops(np.count_nonzero(np.nan_to_num(matrix.diagonal())), notes)
    bands = [slice(top, top + _ROWS_AT_A_TIME) for top in range(0, n, _ROWS_AT_A_TIME)]
    vertices = np.arange(n)
    adjacency = np.empty((n, n), bool)
    for band in bands:
        weights = np.array(matrix[band])
        np.fill_diagonal(weights[:, band], 0)  # the diagonal may hold anything
        sources = vertices[band, np.newaxis]
        adjacency[band] = _are_edges(weights, options.threshold, names, sources, vertices)
    np.fill_diagonal(adjacency, False)  # its zeros are above a negative threshold

    for band in bands:
        mirrored = adjacency[:, band].T
        if options.symmetrize:
            adjacency[band] |= mirrored
            continue
        one_way = adjacency[band] > mirrored
        if one_way.any():
            row, column = divmod(int(one_way.argmax()), n)
            raise _asymmetric(names[band.start + row], names[column])
    return Network(names, adjacency)


def _are_edges(
    weights: NDArray[Any],
    threshold: float | None,
    names: VertexNames,
    sources: NDArray[np.integer],
    targets: NDArray[np.integer],
) -> NDArray[np.bool_]:
    """Return which weights make an edge. Without a threshold, each must be 0 or 1.

    `sources` and `targets` broadcast against `weights`, and serve to name a pair in an error.
    """
    if threshold is None:
        invalid = (weights != 0) & (weights != 1)
    else:
        require(math.isfinite(threshold), "--threshold", threshold, "a finite number")
        invalid = ~np.isfinite(weights)
    if not invalid.any():
        return np.asarray(weights > (threshold or 0))

    first = invalid.argmax()
    source = np.broadcast_to(sources, weights.shape).flat[first]
    target = np.broadcast_to(targets, weights.shape).flat[first]
    weight = weights.flat[first]
    pair = f"the pair {names[source]!r}, {names[target]!r}"
    if not np.isfinite(weight):
        raise InputError(f"The weight of {pair} is missing or infinite. Write 0 for no edge.")
    raise InputError(
        f"The graph is weighted: {pair} has {weight:g}, not 0 or 1. Pass --threshold T to keep the "
        "weights above T; --threshold 0 keeps all the positive ones."
    )


def _sparse_matrix(
    n: int, rows: NDArray[np.integer], columns: NDArray[np.integer]
) -> sparse.csr_array:
    """Return the n × n matrix that is true at these places."""
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=(n, n))


def _check_size(n: int) -> None:
    files.refuse_above(files.MOST_VERTICES, n, "vertices")
    if n < 2:
        raise InputError(f"A graph needs 2 or more vertices, and this has {n}.")


def _asymmetric(source: str | int, target: str | int) -> InputError:
    return InputError(
        f"The graph is asymmetric: it has an edge from {source!r} to {target!r} but none back. "
        f"{_SYMMETRIZE}"
    )


def _note_loops(count: int | np.integer, notes: list[str]) -> None:
    if count == 1:
        notes.append("Ignored 1 loop.")
    elif count > 1:
        notes.append(f"Ignored {count:,} loops.")
