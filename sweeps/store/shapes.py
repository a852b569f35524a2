"""The arrays that a store has, and how they are cut into chunks."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis import schema, targets
from ratesweep.sweeps.store.catalog import Document, array_document
from ratesweep.sweeps.store.chunks import Chunk, grouped
from ratesweep.sweeps.store.identity import Identity

WHOLE = "every_chunk_stored"
"""On an axis. Zarr itself leaves out a chunk of zeros, and a lost one would read as that."""

_CHUNK = 2**16  # slots, when the grid fills them
_ROOMY_CHUNK = 2**15  # slots, up to which a small grid's chunks leave room to grow
_AXIS_CHUNK, _TRIAL_CHUNK = 4096, 2**18
_DTYPES = {"int": "int64", "float": "float64", "bool": "bool", "str": "string"}


def chunk_shape(identity: Identity, lengths: Mapping[str, int], trials: int) -> tuple[int, ...]:
    """For (estimator, *parameters, trial). A chunk spans many cells: a file costs a millisecond."""
    sizes = [lengths.get(name, 1) for name in identity.kinds]
    chunk = [1] * len(sizes) + [64]

    def double(limits: Sequence[float], slots: int) -> None:
        while growing := [axis for axis, limit in enumerate(limits) if chunk[axis] < limit]:
            for axis in growing:
                if 2 * math.prod(chunk) > slots:
                    return
                chunk[axis] *= 2

    double([min(sizes[0], 8), *[1] * (len(sizes) - 1), min(trials, 1024)], _CHUNK)
    double([*sizes, 1], _CHUNK)
    double([*sizes, trials], _CHUNK)
    numeric = (kind in ("int", "float") for kind in identity.kinds.values())
    double([*(math.inf if grows else 1 for grows in numeric), 1], _ROOMY_CHUNK)
    return tuple(chunk)


class Form(NamedTuple):
    """What an array is, however it is cut into chunks."""

    dims: list[str]
    dtype: str
    fill: float | None
    """None for an axis."""


def form(name: str, identity: Identity) -> Form:
    dims = list(identity.kinds)
    if kind := (identity.kinds | {"trial": "int"}).get(name):
        return Form([name], _DTYPES[kind], None)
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


def document(
    name: str, identity: Identity, lengths: Mapping[str, int], trials: int, keys: str = "default"
) -> Document:
    """Return the metadata of an empty array, chunked for axes of these lengths."""
    dims, dtype, fill = form(name, identity)
    if dims == [name]:
        chunk = _TRIAL_CHUNK if name == "trial" else _AXIS_CHUNK
        return array_document(dims, [0], [chunk], dtype, fill, keys) | {"attributes": {WHOLE: 1}}
    if "n" not in dims:
        lengths = {**lengths, "n": 1}
    sizes = chunk_shape(identity, lengths, trials if "trial" in dims else 1)
    chunks = dict(zip([*identity.kinds, "trial"], sizes, strict=True))
    return array_document(dims, [0] * len(dims), [chunks[dim] for dim in dims], dtype, fill, keys)


def per_trial(identity: Identity, present: Container[str] = ()) -> list[str]:
    """Return the per-trial variables in the order of writing: `status` is the commit.

    The one for warnings is among them only if it is in `present`.
    """
    optional = [schema.WARNED] if schema.WARNED in present else []
    return [*identity.metrics, "seconds", *optional, "status"]


@dataclass(frozen=True)
class Tiling:
    """Where the per-trial arrays keep each row: one estimator in one cell, by its flat index.

    The chunks that hold the same rows form a column, and each holds a run of their trials.
    """

    shape: tuple[int, ...]
    """Without the trials."""
    chunks: tuple[int, ...]

    @property
    def run(self) -> int:
        return self.chunks[-1]

    @cached_property
    def grid(self) -> tuple[int, ...]:
        return tuple(
            -(-size // chunk) for size, chunk in zip(self.shape, self.chunks, strict=False)
        )

    @cached_property
    def column(self) -> NDArray[np.int32]:
        parts = (
            np.arange(size) // chunk
            for size, chunk in zip(self.shape, self.chunks[:-1], strict=True)
        )
        return _flat(list(parts), self.grid)

    @cached_property
    def offset(self) -> NDArray[np.int32]:
        """Each row's place inside its chunks."""
        parts = (
            np.arange(size) % chunk
            for size, chunk in zip(self.shape, self.chunks[:-1], strict=True)
        )
        return _flat(list(parts), self.chunks[:-1])

    def chunk(self, column: int, run: int) -> Chunk:
        return (*map(int, np.unravel_index(column, self.grid)), run)

    def locate(
        self, rows: NDArray[np.intp], trials: NDArray[np.intp]
    ) -> tuple[list[Chunk], list[NDArray[np.intp]], NDArray[np.intp]]:
        """The chunks that hold these trials, which each one holds, and where, by flat index."""
        run, place = np.divmod(trials, self.run)
        runs = int(run.max(initial=0)) + 1
        groups = grouped(self.column[rows].astype(np.int64) * runs + run)
        chunks = [self.chunk(*divmod(key, runs)) for key, _ in groups]
        return chunks, [own for _, own in groups], place + self.offset[rows] * np.intp(self.run)

    def region(self, chunk: Chunk) -> tuple[slice, ...]:
        """A chunk's rows, in a per-cell array."""
        starts = [at * size for at, size in zip(chunk[:-1], self.chunks[:-1], strict=True)]
        return tuple(
            slice(start, min(start + size, end))
            for start, size, end in zip(starts, self.chunks[:-1], self.shape, strict=True)
        )

    def runs(self, requested: NDArray[np.int64]) -> NDArray[np.int64]:
        """For each column, how many of its chunks hold requested trials."""
        depth = np.zeros(math.prod(self.grid), np.int64)
        np.maximum.at(depth, self.column, requested.ravel())
        return -(-depth // self.run)


def _flat(positions: list[NDArray[np.intp]], sizes: Sequence[int]) -> NDArray[np.int32]:
    strides = np.cumprod([1, *sizes[:0:-1]])[::-1]
    terms = [
        (own * stride).astype(np.int32) for own, stride in zip(positions, strides, strict=True)
    ]
    return np.asarray(reduce(np.add.outer, terms).ravel())
