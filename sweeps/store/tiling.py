"""Where the per-trial arrays keep each trial."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.sweeps.store.geometry import Chunk, chunk_grid, chunks_to_cover, grouped
from ratesweep.sweeps.store.request import Indices


class Located(NamedTuple):
    """Those of some trials that lie in one chunk."""

    chunk: Chunk
    members: Indices
    """Their indices among the trials that were looked for."""
    slots: Indices
    """Their flat indices in the chunk."""


@dataclass(frozen=True)
class Tiling:
    """The chunks of the per-trial arrays, seen as a table.

    A *row* is one estimator in one cell, named by its flat index in `shape`. The chunks that hold
    the same rows form a *column*. Each chunk of a column holds one *segment* of those rows' trials.
    """

    shape: tuple[int, ...]
    """The lengths of the axes, without that of the trials."""
    chunk_shape: tuple[int, ...]
    """The lengths of a chunk, with that of the trials last."""

    @property
    def segment_length(self) -> int:
        """The number of trials in a segment."""
        return self.chunk_shape[-1]

    @cached_property
    def grid(self) -> tuple[int, ...]:
        """The number of columns along each axis."""
        return chunk_grid(self.shape, self.chunk_shape[:-1])

    @cached_property
    def column(self) -> NDArray[np.int32]:
        """Each row's column, as a flat index in `grid`."""
        axes = zip(self.shape, self.chunk_shape[:-1], strict=True)
        return _flat_indices([np.arange(length) // size for length, size in axes], self.grid)

    @cached_property
    def offset(self) -> NDArray[np.int32]:
        """Each row's place among the rows of its column."""
        sizes = self.chunk_shape[:-1]
        axes = zip(self.shape, sizes, strict=True)
        return _flat_indices([np.arange(length) % size for length, size in axes], sizes)

    def chunk(self, column: int, segment: int) -> Chunk:
        """Return the chunk that holds one segment of a column."""
        return (*map(int, np.unravel_index(column, self.grid)), segment)

    def locate(self, rows: Indices, trials: Indices) -> list[Located]:
        """Return where pairs of a row and a trial lie, chunk by chunk."""
        segments, trials_in_segment = np.divmod(trials, self.segment_length)
        slots = self.offset[rows] * np.intp(self.segment_length) + trials_in_segment
        segment_count = int(segments.max(initial=0)) + 1
        chunk_numbers = self.column[rows].astype(np.int64) * segment_count + segments
        return [
            Located(self.chunk(*divmod(number, segment_count)), members, slots[members])
            for number, members in grouped(chunk_numbers)
        ]

    def segment_counts(self, requested: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return, for each column, how many of its chunks hold requested trials."""
        most_trials = np.zeros(math.prod(self.grid), np.int64)
        np.maximum.at(most_trials, self.column, requested.ravel())
        return chunks_to_cover(most_trials, self.segment_length)


def _flat_indices(by_axis: list[Indices], shape: Sequence[int]) -> NDArray[np.int32]:
    """Return the flat index in `shape` of every combination of these positions.

    They are sums in 32 bits, since `np.ravel_multi_index` would take twice the memory.
    """
    terms = [
        (positions * math.prod(shape[axis + 1 :])).astype(np.int32)
        for axis, positions in enumerate(by_axis)
    ]
    return np.asarray(reduce(np.add.outer, terms).ravel())
