"""The geometry of chunks: which ones an array has, and which a selection touches."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.sweeps.store.request import Indices

type Chunk = tuple[int, ...]
"""A position in an array's grid of chunks."""

type Selection = Sequence[Indices]
"""One list of positions for each axis. It selects every combination of them."""

type _Positions = slice | Indices


class Part(NamedTuple):
    """The part of a selection that lies in one chunk."""

    chunk: Chunk
    in_chunk: tuple[_Positions, ...]
    """The NumPy index of the part in the chunk's values."""
    in_selection: tuple[_Positions, ...]
    """The NumPy index of the part in the selected values."""


class _AxisPart(NamedTuple):
    """A `Part` along one axis."""

    chunk: int
    in_chunk: _Positions
    in_selection: _Positions


def parts(selection: Selection, chunk_shape: Sequence[int]) -> list[Part]:
    """Return one part for each chunk that a selection touches."""
    by_axis = [
        _along_axis(positions, size) for positions, size in zip(selection, chunk_shape, strict=True)
    ]
    return [
        Part(
            chunk=tuple(axis.chunk for axis in axes),
            in_chunk=_crossed([axis.in_chunk for axis in axes]),
            in_selection=_crossed([axis.in_selection for axis in axes]),
        )
        for axes in itertools.product(*by_axis)
    ]


def grouped(keys: NDArray[Any]) -> list[tuple[int, Indices]]:
    """Return each distinct key, in rising order, with the indices at which it stands.

    >>> [(key, members.tolist()) for key, members in grouped(np.array([7, 3, 7]))]
    [(3, [1]), (7, [0, 2])]
    """
    if not len(keys):
        return []
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return [(int(keys[members[0]]), members) for members in groups]


def chunks_to_cover[Length: (int, NDArray[np.int64])](length: Length, chunk_size: int) -> Length:
    """Return `length / chunk_size`, rounded up."""
    return (length + chunk_size - 1) // chunk_size


def chunk_grid(shape: Sequence[int], chunk_shape: Sequence[int]) -> tuple[int, ...]:
    """Return the number of chunks along each axis of an array."""
    return tuple(map(chunks_to_cover, shape, chunk_shape, strict=True))


def region(chunk: Chunk, chunk_shape: Sequence[int], shape: Sequence[int]) -> tuple[slice, ...]:
    """Return the index of a chunk's values in the whole array. It stops at the array's edges."""
    return tuple(
        slice(position * size, min((position + 1) * size, length))
        for position, size, length in zip(chunk, chunk_shape, shape, strict=True)
    )


def corner(shape: Sequence[int]) -> tuple[slice, ...]:
    """Return the index of the first `shape` values along each axis of a larger array."""
    return tuple(slice(length) for length in shape)


def _along_axis(positions: Indices, chunk_size: int) -> list[_AxisPart]:
    return [
        _AxisPart(chunk, _sliced(positions[members] % chunk_size), _sliced(members))
        for chunk, members in grouped(positions // chunk_size)
    ]


def _sliced(positions: Indices) -> _Positions:
    """Return consecutive positions as a slice, which copies much faster, and others as they are."""
    if (np.diff(positions) == 1).all():
        return slice(int(positions[0]), int(positions[-1]) + 1)
    return positions


def _crossed(by_axis: list[_Positions]) -> tuple[_Positions, ...]:
    """Return the index of every combination. Slices outside the span of the arrays stay slices."""
    array_axes = [axis for axis, along in enumerate(by_axis) if not isinstance(along, slice)]
    if len(array_axes) < 2:
        return tuple(by_axis)
    first, end = array_axes[0], array_axes[-1] + 1
    as_arrays = [np.r_[along] for along in by_axis[first:end]]
    return (*by_axis[:first], *np.ix_(*as_arrays), *by_axis[end:])
