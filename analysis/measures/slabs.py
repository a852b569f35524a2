"""Walk the cells of a Dataset in slabs: memory stays flat, and empty regions are never read.

A slot is the place of one trial of one estimator in one cell. To read a slab is to read its box:
every combination of its cells' coordinates, over one span of trials. A vector metric's axis is
walked like one more parameter.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ratesweep.analysis import schema
from ratesweep.tasks.errors import InputError

# These bound the memory of a read, and the time that it wastes. The values are arbitrary.
_MOST_SLOTS = 2**21  # in a box
_MOST_WASTE = 8  # a box's slots for each that was requested, unless the box is small
_FEWEST_IN_GROUP = 16  # rows, however many trials they have, as each group reads its chunks anew

type Rows = NDArray[np.intp]
"""Positions in `RequestedCells.table`."""


class Slab(NamedTuple):
    """A slab holds some trials of some cells. `status` and the values are (row, trial)."""

    rows: Rows
    span: slice
    """The trials' positions in the Dataset."""
    status: NDArray[Any]
    values: dict[str, NDArray[Any]]
    """A variable along an axis that is not walked has that axis as a third index."""
    unscored: dict[str, NDArray[np.bool_]]
    """Where each metric with a status of its own has yet to be scored."""

    def scored(self, names: Iterable[str]) -> NDArray[np.bool_]:
        """Return which trials are done and have all these variables, be it as missing values."""
        scored: NDArray[np.bool_] = self.status == schema.DONE
        for name in self.unscored.keys() & set(names):
            scored &= ~self.unscored[name]
        return scored


class RequestedCells:
    """The requested cells are those in which an estimator has trials to run. Each is a row.

    With a vector metric's `axis`, each has a row for each of its values.
    """

    def __init__(self, results: xr.Dataset, axis: str | None = None) -> None:
        self._metrics = schema.metrics(results)
        if "trial" not in results.dims:
            raise InputError("The results have no trial dimension. Select trials with a list.")
        if not results.indexes["trial"].is_monotonic_increasing:
            results = results.sortby("trial")
        self._results = results
        self._axis = [axis] if axis and axis in results.variables else []
        self._dims = [str(dim) for dim in results["requested"].dims]
        completed = _read(results.variables["completed"]) if "completed" in results else 0
        requested = np.nan_to_num(_read(results.variables["requested"]))
        schema.check_counts(requested, completed)
        self.rows_per_cell = 1
        if axis and axis in results.dims:
            self._dims.append(axis)
            self.rows_per_cell = results.sizes[axis]
            requested = np.broadcast_to(
                requested[..., None], (*requested.shape, self.rows_per_cell)
            )
        self._positions = np.argwhere(requested)
        """(row, dimension): where each row lies in the Dataset."""
        self.requested = results.indexes["trial"].searchsorted(requested[requested != 0])
        """For each row, how many of the Dataset's trials were requested."""
        self.awaited = self.requested
        """For each row, how many trials are pending unless they have ended."""
        if schema.IMPORTED in results.attrs:
            self.awaited = np.zeros_like(self.requested)

    def table(self, also: Sequence[str] = ()) -> pd.DataFrame:
        """Return each row's estimator, parameters and axis, and the per-cell variables `also`."""
        positions = dict(zip(self._dims, self._positions.T, strict=True))
        columns = {}
        for name in ["estimator", *schema.parameters(self._results), *self._axis, *also]:
            variable = self._results.variables[name]
            index = tuple(positions[str(dim)] for dim in variable.dims)
            # A parameter that was selected down to a scalar is repeated in every row.
            values = np.full(len(self._positions), _read(variable)[index])
            if values.dtype.kind in "TU":
                values = values.astype(object)
            columns[schema.column(name)] = values
        return pd.DataFrame(columns)

    def slabs(self, names: Sequence[str]) -> Iterator[Slab]:
        """Yield `status` and the named variables, which are NaN wherever a trial has no value."""
        all_rows = np.arange(len(self.requested))
        for rows, span in self._splitter().boxes(all_rows, 0, self._results.sizes["trial"]):
            for part in self.spans(rows, names, span):
                yield self.slab(rows, part, names)

    def groups(self) -> Iterator[Rows]:
        """Yield every row once, in groups whose trials make one slab, unless they are many."""
        return self._splitter().groups(np.arange(len(self.requested)))

    def spans(self, rows: Rows, names: Sequence[str], whole: slice | None = None) -> list[slice]:
        """Return the rows' trials, or those in `whole`, cut so that each span's box is bounded."""
        if whole is None:
            whole = slice(0, max(int(self.requested[rows].max()), 1))
        width = 1 + sum(self._results.sizes[dim] for name in names for dim in self._others(name))
        length = max(_MOST_SLOTS // (_cells_in_box(self._positions[rows]) * width), 1)
        if length < whole.stop - whole.start:
            length = max(length // 4, 1)  # once it takes several, smaller ones cost no more
            if length > self._trial_chunk:
                length -= length % self._trial_chunk
        stop = min(whole.stop, self._results.sizes["trial"])
        starts = range(whole.start, whole.stop, length)
        return [slice(start, min(start + length, stop)) for start in starts]

    def slab(
        self, rows: Rows, span: slice, names: Sequence[str], estimator: int | None = None
    ) -> Slab:
        """Read some rows, or the same cells of the estimator at the given position."""
        positions = self._positions[rows]
        if estimator is not None and "estimator" in self._dims:
            positions[:, self._dims.index("estimator")] = estimator
        box: dict[str, NDArray[np.intp] | slice] = {"trial": span}
        places = {}  # each row's index along each dimension of the box
        for dim, along_dim in zip(self._dims, positions.T, strict=True):
            box[dim], places[dim] = np.unique(along_dim, return_inverse=True)

        def read(name: str) -> NDArray[Any]:
            variable = self._results.variables[name]
            dims = [dim for dim in self._dims if dim in variable.dims]
            order = variable.get_axis_num([*dims, "trial", *self._others(name)])
            slots = _read(variable.isel(box, missing_dims="ignore")).transpose(order)
            return np.asarray(slots[None][np.zeros_like(rows), *(places[dim] for dim in dims)])

        # A live writer commits `status` last, and a metric's own status after that metric's values.
        status = read("status")
        done = status == schema.DONE
        values, unscored = {}, {}
        for name in names:
            # A trial that failed can have warned, too.
            has_value = (status != schema.NOT_RUN) if name == schema.WARNED else done
            needs_value = done
            if schema.status_of(name) in self._results:
                own_status = read(schema.status_of(name))
                unscored[name] = own_status == schema.UNSCORED
                has_value = done & ~unscored[name]
                needs_value = done & (own_status == schema.SCORED)
            if self._others(name):
                has_value, needs_value = has_value[..., None], needs_value[..., None]
            values[name] = np.where(has_value, read(name), np.nan)
            if name in self._metrics:
                self._refuse_lost_values(name, rows, needs_value & np.isnan(values[name]))
        return Slab(rows, span, status, values, unscored)

    def trial_numbers(self, span: slice) -> NDArray[np.int64]:
        return np.asarray(self._results.indexes["trial"][span])

    def _others(self, name: str) -> list[str]:
        """Return the axis of a variable, if it has one that is not walked."""
        dims = map(str, self._results.variables[name].dims)
        return [dim for dim in dims if dim not in (*self._dims, "trial")]

    @cached_property
    def _chunk_sizes(self) -> dict[str, int]:
        """Return a chunk's length along each dimension, as far as xarray has recorded it."""
        sizes = dict.fromkeys(self._axis, self.rows_per_cell)
        for variable in self._results.data_vars.values():
            if "trial" in variable.dims:
                sizes |= variable.encoding.get("preferred_chunks", {})
        return sizes

    @property
    def _trial_chunk(self) -> int:
        return int(self._results.encoding.get("trial_chunk", self._chunk_sizes.get("trial", 1)))

    def _splitter(self) -> _Splitter:
        chunks = np.empty_like(self._positions)
        for index, dim in enumerate(self._dims):
            chunk_at = _chunk_numbers(self._results, dim, self._chunk_sizes.get(dim, 1))
            chunks[:, index] = chunk_at[self._positions[:, index]]
        return _Splitter(self._positions, self.requested, chunks, self._trial_chunk)

    def _refuse_lost_values(self, metric: str, rows: Rows, lost: NDArray[np.bool_]) -> None:
        if not lost.any():
            return
        cell = self.table().iloc[rows[np.nonzero(lost)[0][0]]].to_dict()
        fault = f"trials marked done have no {metric!r}, as at {schema.spell(cell)}."
        own_status = schema.status_of(metric)
        whole = self._results.encoding.get(schema.WHOLE_STORE)
        advice = f"Keep {own_status!r} in a selection: it marks missing and unscored values."
        if own_status in self._results or (whole is not None and own_status not in whole):
            raise InputError(f"The store is damaged: {fault} {schema.REMEDY}")
        if whole is not None:
            raise InputError(f"Some {fault} {advice}")
        raise InputError(
            f"The store is damaged: {fault} {schema.REMEDY} Or has a selection dropped "
            f"{own_status!r}, which marks missing and unscored values?"
        )


class _Splitter(NamedTuple):
    """A splitter halves the requested trials, between chunks, into boxes worth reading."""

    positions: NDArray[np.intp]
    requested: NDArray[np.intp]
    chunks: NDArray[np.intp]
    """(row, dimension): the chunk in which each row lies."""
    trial_chunk: int
    """The number of trials in a chunk."""

    def boxes(self, rows: Rows, start: int, stop: int) -> Iterator[tuple[Rows, slice]]:
        """Yield rows and spans that cover what these rows requested from `start` to `stop`."""
        rows = rows[self.requested[rows] > start]
        if not len(rows):
            return
        depths = self.requested[rows].clip(max=stop) - start
        stop = start + int(depths.max())
        cells_share_a_chunk = self._share_a_chunk(rows)
        trial_chunks = (stop - start) // self.trial_chunk
        middle = start + max(trial_chunks // 2, 1) * self.trial_chunk

        if self._is_worth_reading(rows, depths) or (cells_share_a_chunk and middle >= stop):
            yield rows, slice(start, stop)
        elif middle < stop and (cells_share_a_chunk or start + np.median(depths) <= middle):
            # If most rows end before the middle, the later half has few cells.
            yield from self.boxes(rows, start, middle)
            yield from self.boxes(rows, middle, stop)
        else:
            for half in self._halves(rows):
                yield from self.boxes(half, start, stop)

    def groups(self, rows: Rows) -> Iterator[Rows]:
        """Yield these rows in groups, to be read over all their trials."""
        if not len(rows):
            return
        if self._is_worth_reading(rows, self.requested[rows]):
            yield rows
        elif self._share_a_chunk(rows):
            rows = rows[np.argsort(-self.requested[rows], kind="stable")]
            while len(rows):
                count = max(_MOST_SLOTS // max(self.requested[rows[0]], 1), _FEWEST_IN_GROUP)
                yield rows[:count]
                rows = rows[count:]
        else:
            for half in self._halves(rows):
                yield from self.groups(half)

    def _share_a_chunk(self, rows: Rows) -> bool:
        return bool((self.chunks[rows] == self.chunks[rows[0]]).all())

    def _halves(self, rows: Rows) -> tuple[Rows, Rows]:
        """Return the rows cut in two, across the dimension along which they have most chunks."""
        chunks_by_axis = [np.unique(numbers) for numbers in self.chunks[rows].T]
        axis = int(np.argmax([len(numbers) for numbers in chunks_by_axis]))
        numbers = chunks_by_axis[axis]
        early = self.chunks[rows, axis] < numbers[len(numbers) // 2]
        return rows[early], rows[~early]

    def _is_worth_reading(self, rows: Rows, depths: NDArray[np.intp]) -> bool:
        """Return whether the box around these rows is small, or fits and is well filled."""
        slots = _cells_in_box(self.positions[rows]) * int(depths.max())
        is_small = slots <= _MOST_SLOTS // 4
        is_filled = slots <= _MOST_WASTE * int(depths.sum())
        return is_small or (is_filled and slots <= _MOST_SLOTS)


def _cells_in_box(positions: NDArray[np.intp]) -> int:
    return math.prod(int(np.count_nonzero(np.bincount(along))) for along in positions.T)


def _chunk_numbers(results: xr.Dataset, dim: str, chunk_size: int) -> NDArray[Any]:
    """Return the chunk of each position along a dimension. `sweeps.open` records it by value."""
    chunk_of = results.encoding.get("chunk_of", {}).get(dim)
    if chunk_of:
        return np.array([chunk_of.get(value, 0) for value in results[dim].values.tolist()])
    return np.arange(results.sizes[dim]) // chunk_size


def _read(variable: xr.Variable[Any, Any]) -> NDArray[Any]:
    try:
        return np.asarray(variable.to_numpy())
    except InputError:
        raise
    except (RuntimeError, ValueError) as error:  # what Zarr's codecs raise on a torn chunk
        raise InputError(
            f"The store is damaged: a chunk cannot be read ({error}). {schema.REMEDY}"
        ) from error
