"""Walk the cells of a Dataset in slabs: memory stays flat, and empty regions are never read."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ratesweep.analysis import schema
from ratesweep.tasks.errors import InputError

_SLAB = 2**21  # slots read at once


class Slab(NamedTuple):
    """Some trials of some cells. The arrays are (cell, trial)."""

    rows: NDArray[np.intp]
    """The cells' rows in `Cells.table`."""
    span: slice
    """The trials' positions."""
    trials: NDArray[np.int64]
    status: NDArray[Any]
    values: dict[str, NDArray[Any]]


class Cells:
    """Each estimator and cell in which trials were requested."""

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
        """(row, dimension)"""
        self.requested = results.indexes["trial"].searchsorted(requested[requested != 0])
        """For each row, how many of the Dataset's trials were requested."""

    def table(self, also: Sequence[str] = ()) -> pd.DataFrame:
        """A row for each: its estimator, its parameters, and the per-cell variables in `also`."""
        positions = dict(zip(self._dims, self._positions.T, strict=True))
        columns = {}
        for name in ["estimator", *schema.parameters(self._results), *also]:
            variable = self._results.variables[name]
            values = _read(variable)[tuple(positions[str(dim)] for dim in variable.dims)]
            picked = np.full(len(self._positions), values)
            picked = picked.astype(object) if picked.dtype.kind in "TU" else picked
            columns[schema.column(name)] = picked
        return pd.DataFrame(columns)

    def slabs(self, names: Sequence[str]) -> Iterator[Slab]:
        """`status` and the named variables, which are NaN wherever a trial has no value."""
        results = self._results
        preferred = results["status"].encoding.get("preferred_chunks", {})
        chunks = np.empty_like(self._positions)
        for axis, dim in enumerate(self._dims):
            own = np.arange(results.sizes[dim]) // preferred.get(dim, 1)
            if known := results.encoding.get("chunk_of", {}).get(dim):
                own = np.array([known.get(value, 0) for value in results[dim].values.tolist()])
            chunks[:, axis] = own[self._positions[:, axis]]
        run = results.encoding.get("trial_chunk", preferred.get("trial", 1))
        everything = np.arange(len(chunks)), 0, results.sizes["trial"]
        for rows, span in self._boxes(chunks, run, *everything):
            yield self._slab(rows, span, self._positions[rows], names)

    def beside(self, slab: Slab, estimator: int) -> Slab:
        """The same cells and trials of the estimator at this position."""
        positions = self._positions[slab.rows]
        if "estimator" in self._dims:
            positions[:, self._dims.index("estimator")] = estimator
        return self._slab(slab.rows, slab.span, positions, list(slab.values))

    def _boxes(
        self, chunks: NDArray[np.intp], run: int, rows: NDArray[np.intp], start: int, stop: int
    ) -> Iterator[tuple[NDArray[np.intp], slice]]:
        """Halve the work, on chunk boundaries, until each part is small or else mostly filled."""
        rows = rows[self.requested[rows] > start]
        if not len(rows):
            return
        depth = self.requested[rows].clip(max=stop) - start
        stop = start + int(depth.max())
        slots = (stop - start) * math.prod(len(np.unique(own)) for own in self._positions[rows].T)
        distinct = [np.unique(own) for own in chunks[rows].T]
        whole = all(len(own) == 1 for own in distinct)
        middle = start + max((stop - start) // run // 2, 1) * run
        if slots <= min(_SLAB, max(8 * int(depth.sum()), _SLAB // 4)) or (whole and middle >= stop):
            yield rows, slice(start, stop)
        elif middle < stop and (whole or start + np.median(depth) <= middle):
            yield from self._boxes(chunks, run, rows, start, middle)
            yield from self._boxes(chunks, run, rows, middle, stop)
        else:
            axis = int(np.argmax([len(own) for own in distinct]))
            early = chunks[rows, axis] < distinct[axis][len(distinct[axis]) // 2]
            yield from self._boxes(chunks, run, rows[early], start, stop)
            yield from self._boxes(chunks, run, rows[~early], start, stop)

    def _slab(
        self, rows: NDArray[np.intp], span: slice, positions: NDArray[np.intp], names: Sequence[str]
    ) -> Slab:
        where: dict[str, Any] = {"trial": span}
        used = np.zeros(len(rows), np.intp)
        for dim, own in zip(self._dims, positions.T, strict=True):
            where[dim], places = np.unique(own, return_inverse=True)
            used = used * len(where[dim]) + places

        def read(name: str) -> NDArray[Any]:
            variable = self._results.variables[name]
            box = _read(variable.isel(where)).transpose(
                variable.get_axis_num([*self._dims, "trial"])
            )
            return box.reshape(-1, span.stop - span.start)[used]

        # Status first: a live writer commits it last, so its values are already there.
        status = read("status")
        done = status == schema.DONE
        values = {}
        for name in names:
            # A trial that failed can have warned, too.
            known = status != schema.NOT_RUN if name == schema.WARNED else done
            values[name] = np.where(known, read(name), np.nan)
        for name in values.keys() & self._metrics:
            if (lost := done & np.isnan(values[name])).any():
                cell = self.table().iloc[rows[lost.any(axis=1)][0]].to_dict()
                raise InputError(
                    f"The store is damaged: trials marked done have no {name!r}, as at "
                    f"{schema.spell(cell)}. {schema.REMEDY}"
                )
        return Slab(rows, span, self._results.indexes["trial"][span].to_numpy(), status, values)


def _read(variable: xr.Variable) -> NDArray[Any]:
    try:
        return np.asarray(variable.to_numpy())
    except InputError:
        raise
    except (RuntimeError, ValueError) as error:  # what Zarr's codecs raise on a torn chunk
        raise InputError(
            f"The store is damaged: a chunk cannot be read ({error}). {schema.REMEDY}"
        ) from error
