"""Walk the cells of a Dataset in slabs: memory stays flat, and empty regions are never read.

A slot is the place of one trial of one estimator in one cell. To read a slab is to read its box:
every combination of its cells' coordinates, over one span of trials.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ratesweep.analysis import schema
from ratesweep.tasks.errors import InputError

# These bound the memory of a read, and the time that it wastes. The values are arbitrary.
_MOST_SLOTS = 2**21  # in a box, unless it lies in one chunk
_MOST_WASTE = 8  # a box's slots for each that was requested, unless the box is small


class Slab(NamedTuple):
    """A slab holds some trials of some cells. `status` and the values are (cell, trial)."""

    rows: NDArray[np.intp]
    """The cells' rows in `RequestedCells.table`."""
    span: slice
    """The trials' positions in the Dataset."""
    trials: NDArray[np.int64]
    """The trials' numbers."""
    status: NDArray[Any]
    values: dict[str, NDArray[Any]]


class RequestedCells:
    """The requested cells are those in which an estimator has trials to run. Each is a row."""

    def __init__(self, results: xr.Dataset) -> None:
        self._metrics = schema.metrics(results)
        if "trial" not in results.dims:
            raise InputError("The results have no trial dimension. Select trials with a list.")
        if not results.indexes["trial"].is_monotonic_increasing:
            results = results.sortby("trial")
        self._results = results
        self._dims = [str(dim) for dim in results["requested"].dims]
        completed = _read(results.variables["completed"]) if "completed" in results else 0
        requested = np.nan_to_num(_read(results.variables["requested"]))
        schema.check_counts(requested, completed)
        self._positions = np.argwhere(requested)
        """(row, dimension): where each row lies in the Dataset."""
        self.requested = results.indexes["trial"].searchsorted(requested[requested != 0])
        """For each row, how many of the Dataset's trials were requested."""

    def table(self, also: Sequence[str] = ()) -> pd.DataFrame:
        """Return each row's estimator and parameters, and the per-cell variables in `also`."""
        positions = dict(zip(self._dims, self._positions.T, strict=True))
        columns = {}
        for name in ["estimator", *schema.parameters(self._results), *also]:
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
        results = self._results
        chunk_sizes = results["status"].encoding.get("preferred_chunks", {})
        chunks = np.empty_like(self._positions)
        for axis, dim in enumerate(self._dims):
            chunk_at = _chunk_numbers(results, dim, chunk_sizes.get(dim, 1))
            chunks[:, axis] = chunk_at[self._positions[:, axis]]
        trial_chunk = results.encoding.get("trial_chunk", chunk_sizes.get("trial", 1))
        splitter = _Splitter(self._positions, self.requested, chunks, trial_chunk)
        for rows, span in splitter.boxes(np.arange(len(chunks)), 0, results.sizes["trial"]):
            yield self._slab(rows, span, self._positions[rows], names)

    def beside(self, slab: Slab, estimator: int) -> Slab:
        """Return the same cells and trials of the estimator at this position."""
        positions = self._positions[slab.rows]
        if "estimator" in self._dims:
            positions[:, self._dims.index("estimator")] = estimator
        return self._slab(slab.rows, slab.span, positions, list(slab.values))

    def _slab(
        self, rows: NDArray[np.intp], span: slice, positions: NDArray[np.intp], names: Sequence[str]
    ) -> Slab:
        """Read the box around `positions`, and keep the cells that lie at them."""
        box: dict[str, NDArray[np.intp] | slice] = {"trial": span}
        in_box = np.zeros(len(rows), np.intp)  # each row's index among the box's cells
        for dim, along_dim in zip(self._dims, positions.T, strict=True):
            distinct, places = np.unique(along_dim, return_inverse=True)
            box[dim] = distinct
            in_box = in_box * len(distinct) + places

        def read(name: str) -> NDArray[Any]:
            variable = self._results.variables[name]
            order = variable.get_axis_num([*self._dims, "trial"])
            slots = _read(variable.isel(box)).transpose(order)
            return slots.reshape(-1, span.stop - span.start)[in_box]

        # Status first: a live writer commits it last, so its values are already there.
        status = read("status")
        done = status == schema.DONE
        values = {}
        for name in names:
            # A trial that failed can have warned, too.
            has_value = (status != schema.NOT_RUN) if name == schema.WARNED else done
            values[name] = np.where(has_value, read(name), np.nan)
            if name in self._metrics:
                self._refuse_lost_values(name, rows, done & np.isnan(values[name]))
        trials = self._results.indexes["trial"][span].to_numpy()
        return Slab(rows, span, trials, status, values)

    def _refuse_lost_values(
        self, metric: str, rows: NDArray[np.intp], lost: NDArray[np.bool_]
    ) -> None:
        if lost.any():
            first_row = rows[lost.any(axis=1)][0]
            cell = self.table().iloc[first_row].to_dict()
            raise InputError(
                f"The store is damaged: trials marked done have no {metric!r}, as at "
                f"{schema.spell(cell)}. {schema.REMEDY}"
            )


class _Splitter(NamedTuple):
    """A splitter halves the requested trials, between chunks, into boxes worth reading."""

    positions: NDArray[np.intp]
    requested: NDArray[np.intp]
    chunks: NDArray[np.intp]
    """(row, dimension): the chunk in which each row lies."""
    trial_chunk: int
    """The number of trials in a chunk."""

    def boxes(
        self, rows: NDArray[np.intp], start: int, stop: int
    ) -> Iterator[tuple[NDArray[np.intp], slice]]:
        """Yield rows and spans that cover what these rows requested from `start` to `stop`."""
        rows = rows[self.requested[rows] > start]
        if not len(rows):
            return
        depths = self.requested[rows].clip(max=stop) - start
        stop = start + int(depths.max())
        chunks_by_axis = [np.unique(numbers) for numbers in self.chunks[rows].T]
        cells_share_a_chunk = all(len(numbers) == 1 for numbers in chunks_by_axis)
        trial_chunks = (stop - start) // self.trial_chunk
        middle = start + max(trial_chunks // 2, 1) * self.trial_chunk

        if self._is_worth_reading(rows, depths) or (cells_share_a_chunk and middle >= stop):
            yield rows, slice(start, stop)
        elif middle < stop and (cells_share_a_chunk or start + np.median(depths) <= middle):
            # If most rows end before the middle, the later half has few cells.
            yield from self.boxes(rows, start, middle)
            yield from self.boxes(rows, middle, stop)
        else:
            axis = int(np.argmax([len(numbers) for numbers in chunks_by_axis]))
            numbers = chunks_by_axis[axis]
            early = self.chunks[rows, axis] < numbers[len(numbers) // 2]
            yield from self.boxes(rows[early], start, stop)
            yield from self.boxes(rows[~early], start, stop)

    def _is_worth_reading(self, rows: NDArray[np.intp], depths: NDArray[np.intp]) -> bool:
        """Return whether the box around these rows is small, or fits and is well filled."""
        cells = math.prod(len(np.unique(along_dim)) for along_dim in self.positions[rows].T)
        slots = cells * int(depths.max())
        is_small = slots <= _MOST_SLOTS // 4
        is_filled = slots <= _MOST_WASTE * int(depths.sum())
        return is_small or (is_filled and slots <= _MOST_SLOTS)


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
