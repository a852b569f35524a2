"""Find an array's chunks, and read one that may be torn."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.core.sync import sync

Chunk: TypeAlias = tuple[int, ...]
"""A position in an array's grid of chunks."""


def region(chunk: Sequence[int], shape: Sequence[int]) -> tuple[slice, ...]:
    """The slices of a chunk, given the shape of all chunks."""
    return tuple(slice(at * size, (at + 1) * size) for at, size in zip(chunk, shape, strict=True))


def grouped(
    points: NDArray[np.intp], shape: Sequence[int]
) -> Iterator[tuple[Chunk, NDArray[np.intp]]]:
    """Each chunk that holds any of the (point, axis) `points`, and the rows of those it holds."""
    if not len(points):
        return
    chunks = points // shape
    keys = np.ravel_multi_index(tuple(chunks.T), tuple(chunks.max(axis=0) + 1))
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield tuple(chunks[rows[0]].tolist()), rows


def occupied(array: zarr.Array[Any], requested: NDArray[np.int64]) -> Iterator[Chunk]:
    """The chunks of a per-trial array that hold requested trials."""
    cells = np.argwhere(requested)
    for column, rows in grouped(cells, array.chunks[:-1]):
        depth = int(requested[tuple(cells[rows].T)].max())
        for run in range(-(-depth // array.chunks[-1])):
            yield (*column, run)


def name(array: zarr.Array[Any], chunk: Chunk) -> str:
    return f"{array.path}/{array.metadata.encode_chunk_key(chunk)}"


def read(array: zarr.Array[Any], chunk: Chunk, torn: list[str]) -> NDArray[Any]:
    """A chunk's values. One that cannot be decoded is deleted, and its name added to `torn`."""
    try:
        return np.asarray(array[region(chunk, array.chunks)])
    except (RuntimeError, ValueError):
        torn.append(name(array, chunk))
        sync(array.store.delete(torn[-1]))
        return np.asarray(array[region(chunk, array.chunks)])


def read_all(array: zarr.Array[Any], torn: list[str]) -> NDArray[Any]:
    try:
        return np.asarray(array[...])
    except (RuntimeError, ValueError):
        for chunk in np.ndindex(array.cdata_shape):
            read(array, chunk, torn)
        return np.asarray(array[...])
