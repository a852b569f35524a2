"""The arrays that a store has, and the shapes of their chunks."""

import math
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

from ratesweep.analysis import schema, targets
from ratesweep.sweeps.store.catalog import Document, KeyEncoding, array_document
from ratesweep.sweeps.store.identity import Identity

EVERY_CHUNK_STORED = "every_chunk_stored"
"""An attribute of an axis, which says that a chunk that is missing has been lost.

Zarr itself leaves out a chunk of zeros, so a missing one would otherwise read as that.
"""

# These trade the number of files against the bytes that each write replaces. None is part of the
# format, and none is finely tuned: tests/benchmarks/stores.py shows their effect.
_MOST_SLOTS = 2**16  # in a chunk that the grid fills
_ROOMY_SLOTS = 2**15  # up to which a small grid's chunks leave room for more values
_LEAST_RUN = 64  # trials in a chunk
_FIRST_RUN = 1024  # trials, and
_FIRST_ESTIMATORS = 8  # estimators, that a chunk takes before it takes a second cell
_AXIS_CHUNK = 4096  # values of a parameter
_TRIAL_AXIS_CHUNK = 2**18  # numbers of trials

_DTYPES = {"int": "int64", "float": "float64", "bool": "bool", "str": "string"}


class Form(NamedTuple):
    """What an array is, however it is cut into chunks."""

    dims: list[str]
    dtype: str
    fill: float | None
    """The value where nothing is stored, or None if that may be any."""


def form(name: str, identity: Identity) -> Form:
    """Return the form of one of a store's arrays."""
    if name in (coordinates := coordinate_kinds(identity)):
        dim = schema.POINT if name in identity.together else name
        return Form([dim], _DTYPES[coordinates[name]], None)
    dims = list(identity.kinds)
    if name in identity.metrics or name in identity.outputs:
        axis = identity.vector_axes.get(name)
        return Form([*dims, "trial", *([axis] if axis else [])], "float64", math.nan)
    if name == "seconds":
        return Form([*dims, "trial"], "float32", math.nan)
    if name in ("status", schema.WARNED):
        return Form([*dims, "trial"], "uint8", 0)
    if name in map(schema.status_of, identity.metrics):
        return Form([*dims, "trial"], "uint8", None)
    if name == schema.FORM:
        return Form([*dims, "trial"], "uint32", 0)
    if name in ("requested", "completed"):
        return Form(dims, "int64", 0)
    if name in schema.THEORY.values():
        return Form(dims, "float64", math.nan)
    return Form([dim for dim in dims if dim != identity.size], "uint8", 0)  # a target's codes


def coordinate_kinds(identity: Identity) -> dict[str, str]:
    """Return the type of each array that labels a dimension."""
    of_outputs = {axis: "int" for axis in identity.outputs.values() if axis}
    of_metrics = {axis: type(values[0]).__name__ for axis, values in identity.axis_values.items()}
    return identity.kinds | {"trial": "int"} | identity.parameters | of_metrics | of_outputs


def is_known(name: str, identity: Identity) -> bool:
    """Return whether an array is part of the format, and not one that a user has added."""
    is_per_trial = name in per_trial(identity, [name])
    return schema.is_reserved(name) or is_per_trial or name in coordinate_kinds(identity)


def required(identity: Identity, attributes: Mapping[str, Any]) -> list[str]:
    """Return the arrays that a store with these attributes cannot be without."""
    per_cell = ["requested", "completed", *targets.stored(attributes)]
    return [*coordinate_kinds(identity), *per_trial(identity), *per_cell]


def per_trial(identity: Identity, present: Container[str] = ()) -> list[str]:
    """Return the per-trial variables in the order of writing: `status`, the commit, is last.

    Those that a store gains on first use are among them only if they are in `present`.
    """
    optional = [schema.WARNED, schema.FORM, *map(schema.status_of, identity.metrics)]
    gained = [name for name in optional if name in present]
    return [*identity.metrics, *identity.outputs, "seconds", *gained, "status"]


def document(
    name: str,
    identity: Identity,
    lengths: Mapping[str, int],
    trials: int,
    keys: KeyEncoding = "default",
) -> Document:
    """Return the metadata of an empty array, chunked for axes of these lengths."""
    dims, dtype, fill = form(name, identity)
    if name in coordinate_kinds(identity):
        size = _TRIAL_AXIS_CHUNK if name == "trial" else _AXIS_CHUNK
        axis = array_document(dims, [0], [size], dtype, fill, keys)
        return axis | {"attributes": {EVERY_CHUNK_STORED: 1}}
    lengths = {dim: length for dim, length in lengths.items() if dim in dims}
    sizes = chunk_shape(identity, lengths, trials if "trial" in dims else 1)
    size_of = dict(zip([*identity.kinds, "trial"], sizes, strict=True))
    chunks = [size_of.get(dim, 1) for dim in dims]  # each column of a vector has its own chunks
    return array_document(dims, [0] * len(dims), chunks, dtype, fill, keys)


def document_beside(name: str, identity: Identity, status: Sequence[int]) -> Document:
    """Return the metadata of a new per-trial array, given the shape of a chunk of `status`."""
    dims, dtype, fill = form(name, identity)
    chunks = [*status, 1][: len(dims)]
    return array_document(dims, [0] * len(dims), chunks, dtype, fill)


def chunk_shape(identity: Identity, lengths: Mapping[str, int], trials: int) -> tuple[int, ...]:
    """Return the shape of a chunk along (estimator, *parameters, trial).

    A chunk spans many cells, because a file costs a millisecond. It starts with one row, and grows
    in the order in which a run fills it.
    """
    chunk = dict.fromkeys(identity.kinds, 1) | {"trial": _LEAST_RUN}
    grid = {name: lengths.get(name, 1) for name in identity.kinds}
    first_cell = {
        "estimator": min(grid["estimator"], _FIRST_ESTIMATORS),
        "trial": min(trials, _FIRST_RUN),
    }
    numeric = [name for name, kind in identity.kinds.items() if kind in ("int", "float")]
    chunk = _doubled(chunk, first_cell, _MOST_SLOTS)
    chunk = _doubled(chunk, grid, _MOST_SLOTS)
    chunk = _doubled(chunk, grid | {"trial": trials}, _MOST_SLOTS)
    chunk = _doubled(chunk, dict.fromkeys(numeric, math.inf), _ROOMY_SLOTS)
    return tuple(chunk.values())


def _doubled(chunk: dict[str, int], goals: Mapping[str, float], most_slots: int) -> dict[str, int]:
    """Return a chunk doubled along each axis in turn, until it reaches its goals or is full."""
    chunk = dict(chunk)
    while short := [name for name, goal in goals.items() if chunk[name] < goal]:
        for name in short:
            if 2 * math.prod(chunk.values()) > most_slots:
                return chunk
            chunk[name] *= 2
    return chunk
