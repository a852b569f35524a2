"""A graph as a file states it, and the explicit choices that make it simple and undirected."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ratesweep.sweeps.cli.readers import files
from ratesweep.tasks.errors import InputError, require

_ROWS = 512  # of a dense matrix at a time


class Choices(NamedTuple):
    threshold: float | None = None
    """An edge is a weight above it."""
    symmetrize: bool = False
    """Join a pair that has an edge in either direction."""


@dataclass(frozen=True)
class Network:
    names: Sequence[Any]
    adjacency: Any
    """Symmetric and boolean, dense or sparse."""


def from_edges(
    names: Sequence[Any],
    ends: tuple[NDArray[Any], NDArray[Any]],
    weights: NDArray[Any] | None,
    directed: bool,
    choices: Choices,
    notes: list[str],
) -> Network:
    n = _checked_size(len(names))
    apart = ends[0] != ends[1]
    _note_loops(int((~apart if weights is None else ~apart & (weights != 0)).sum()), notes)
    rows, columns = ends[0][apart], ends[1][apart]
    present = np.ones(len(rows), bool)
    if weights is not None:
        present = _present(weights[apart], choices, names, rows, columns)
    elif choices.threshold is not None:
        raise InputError("It has no weights, so --threshold has nothing to act on.")

    def matrix(chosen: NDArray[np.bool_]) -> sparse.csr_array:
        return sparse.csr_array((chosen[chosen], (rows[chosen], columns[chosen])), shape=(n, n))

    stated = matrix(present)
    both = stated + stated.T
    if not choices.symmetrize:
        one_way = stated > stated.T if directed else both.multiply(matrix(~present))
        if (found := one_way.nonzero())[0].size:
            raise _asymmetric(names[found[0][0]], names[found[1][0]], directed)
    return Network(names, both)


def from_matrix(
    matrix: Any, names: Sequence[Any] | None, choices: Choices, notes: list[str]
) -> Network:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"An adjacency matrix is square, and this has the shape {matrix.shape}.")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"An adjacency matrix holds real numbers, not {matrix.dtype}.")
    n = _checked_size(matrix.shape[0])
    names = range(n) if names is None else names
    if not isinstance(matrix, np.ndarray):
        if (choices.threshold or 0) < 0:
            raise InputError("A negative --threshold would join all the pairs that it leaves out.")
        entries = sparse.csr_array(matrix).tocoo()
        return from_edges(names, (entries.row, entries.col), entries.data, True, choices, notes)
    _note_loops(int(np.count_nonzero(np.nan_to_num(matrix.diagonal()))), notes)
    joined, own = np.empty((n, n), bool), np.arange(n)
    for top in range(0, n, _ROWS):
        block = np.array(matrix[top : top + _ROWS])
        np.fill_diagonal(block[:, top:], 0)
        joined[top : top + _ROWS] = _present(block, choices, names, own[top:][:_ROWS, None], own)
    np.fill_diagonal(joined, False)
    for top in range(0, n, _ROWS):
        rows, mirror = joined[top : top + _ROWS], joined[:, top : top + _ROWS].T
        if choices.symmetrize:
            rows |= mirror
        elif (one_way := rows > mirror).any():
            i, j = divmod(int(one_way.argmax()), n)
            raise _asymmetric(names[top + i], names[j], True)
    return Network(names, joined)


def is_weight(name: str) -> bool:
    return name.casefold() in ("weight", "weights", "w")


def weight_among(numeric: Mapping[str, Any], choices: Choices, notes: list[str]) -> Any:
    """Of the edges' numeric attributes, the one called weight, or the only one for a threshold."""
    for name, value in numeric.items():
        if is_weight(name):
            return value
    if not numeric:
        return None
    listed = ", ".join(map(repr, numeric))
    if choices.threshold is None:
        notes.append(
            f"Every listed edge counts, whatever its {listed}. If that is a weight, --threshold T "
            "keeps the edges above T."
        )
        return None
    if len(numeric) > 1:
        raise InputError(f"The weight could be any of {listed}. Rename one to 'weight'.")
    return next(iter(numeric.values()))


def _checked_size(n: int) -> int:
    files.refuse_above(files.MOST_VERTICES, n, "vertices")
    if n < 2:
        raise InputError(f"A graph needs 2 or more vertices, and this has {n}.")
    return n


def _present(
    weights: NDArray[Any],
    choices: Choices,
    names: Sequence[Any],
    rows: NDArray[Any],
    columns: NDArray[Any],
) -> NDArray[np.bool_]:
    threshold = choices.threshold
    require(math.isfinite(threshold or 0), "--threshold", threshold, "a finite number")
    odd = (weights != 0) & (weights != 1) if threshold is None else ~np.isfinite(weights)
    if not odd.any():
        return np.asarray(weights > (threshold or 0))
    at = odd.argmax()
    i, j = (np.broadcast_to(index, odd.shape).flat[at] for index in (rows, columns))
    pair, weight = f"the pair {names[i]!r}, {names[j]!r}", weights.flat[at]
    if not np.isfinite(weight):
        raise InputError(f"The weight of {pair} is missing or infinite. Write 0 for no edge.")
    raise InputError(
        f"The graph is weighted: {pair} has {weight:g}, not 0 or 1. Pass --threshold T to keep the "
        "weights above T; --threshold 0 keeps all the positive ones."
    )


def _asymmetric(first: Any, second: Any, directed: bool) -> InputError:
    cause = (
        f"The graph is asymmetric: it has an edge from {first!r} to {second!r} but none back."
        if directed
        else f"The pair {first!r}, {second!r} is listed twice, and only one weight makes an edge."
    )
    return InputError(f"{cause} Pass --symmetrize to join a pair that has either edge.")


def _note_loops(count: int, notes: list[str]) -> None:
    if count:
        notes.append(f"Ignored {count:,} loop{'s' * (count > 1)}.")
