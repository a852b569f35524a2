"""The arrays that a store has, and the shapes of their chunks."""

import math
from collections.abc import Container, Mapping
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
    """The value where nothing is stored, or None for an axis."""


def form(name: str, identity: Identity) -> Form:
    """Return the form that format 1 gives to one of a store's arrays."""
    if name == "trial":
        return Form([name], "int64", None)
    if name in identity.kinds:
        return Form([name], _DTYPES[identity.kinds[name]], None)
    dims = list(identity.kinds)
    if name in identity.metrics:
        return Form([*dims, "trial"], "float64", math.nan)
    if name == "seconds":
        return Form([*dims, "trial"], "float32", math.nan)
    if name in ("status", schema.WARNED):
        return Form([*dims, "trial"], "uint8", 0)
    if name in ("requested", "completed"):
        return Form(dims, "int64", 0)
    if name in schema.THEORY.values():
        return Form(dims, "float64", math.nan)
    return Form([dim for dim in dims if dim != "n"], "uint8", 0)  # a target's codes


def is_known(name: str, identity: Identity) -> bool:
    """Return whether an array is part of the format, and not one that a user has added."""
    return schema.is_reserved(name) or name in (*identity.parameters, *identity.metrics)


def required(identity: Identity, attributes: Mapping[str, Any]) -> list[str]:
    """Return the arrays that a store with these attributes cannot be without."""
    per_cell = ["requested", "completed", *targets.stored(attributes)]
    return [*identity.kinds, "trial", *per_trial(identity), *per_cell]


def per_trial(identity: Identity, present: Container[str] = ()) -> list[str]:
    """Return the per-trial variables in the order of writing: `status`, the commit, is last.

    The variable for warnings is among them only if it is in `present`.
    """
    optional = [schema.WARNED] if schema.WARNED in present else []
    return [*identity.metrics, "seconds", *optional, "status"]


def document(
    name: str,
    identity: Identity,
    lengths: Mapping[str, int],
    trials: int,
    keys: KeyEncoding = "default",
) -> Document:
    """Return the metadata of an empty array, chunked for axes of these lengths."""
    dims, dtype, fill = form(name, identity)
    is_axis = dims == [name]
    if is_axis:
        size = _TRIAL_AXIS_CHUNK if name == "trial" else _AXIS_CHUNK
        axis = array_document(dims, [0], [size], dtype, fill, keys)
        return axis | {"attributes": {EVERY_CHUNK_STORED: 1}}
    if "n" not in dims:
        lengths = {**lengths, "n": 1}
    if "trial" not in dims:
        trials = 1
    sizes = chunk_shape(identity, lengths, trials)
    size_of = dict(zip([*identity.kinds, "trial"], sizes, strict=True))
    return array_document(dims, [0] * len(dims), [size_of[dim] for dim in dims], dtype, fill, keys)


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
