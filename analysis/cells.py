"""Walk the cells of a Dataset in slabs: memory stays flat, and empty regions are never read."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ratesweep.analysis import layout
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Value

_SLAB = 2**21  # slots read at once

_OWN_COLUMNS = frozenset(
    {"metric", "mean", "se", "low", "high", "done", "failed", "pending", "binary"}
    | {"level", "sample_complexity", "log_se", "bound"}
)

_REMEDY = "Run the sweep again: that recomputes what was lost."

Box: TypeAlias = tuple[slice, ...]


def column(parameter: str) -> str:
    """A parameter's column in a table. One named like a statistic, say `mean`, is `grid.mean`."""
    return f"grid.{parameter}" if parameter in _OWN_COLUMNS else parameter


def spell(values: dict[Any, Value]) -> str:
    return ", ".join(
        f"{name}={value:.12g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in values.items()
    )


class Slab(NamedTuple):
    """Some trials of some cells. The arrays are (cell, trial)."""

    rows: NDArray[np.intp]
    """The cells' rows in `Cells.table`."""
    trials: NDArray[np.int64]
    status: NDArray[Any]
    values: dict[str, NDArray[Any]]


class Cells:
    """Each estimator and cell in which trials were requested."""

    def __init__(self, results: xr.Dataset) -> None:
        self._metrics = layout.metrics(results)
        if "trial" not in results.dims:
            raise InputError("The results have no trial dimension. Select trials with a list.")
        if not results.indexes["trial"].is_monotonic_increasing:
            results = results.sortby("trial")
        self._results = results
        self._dims = [str(dim) for dim in results["requested"].dims]
        requested = np.nan_to_num(_read(results["requested"]))
        self._flat = np.flatnonzero(requested)
        self.requested = results.indexes["trial"].searchsorted(requested.ravel()[self._flat])
        """For each row, how many of the Dataset's trials were requested."""
        self._depth = np.zeros(requested.shape, np.int32)
        self._depth.flat[self._flat] = self.requested

    def table(self, also: Sequence[str] = ()) -> pd.DataFrame:
        """A row for each: its estimator, its parameters, and the per-cell variables in `also`."""
        indices = np.unravel_index(self._flat, self._depth.shape) if self._dims else ()
        positions = dict(zip(self._dims, indices, strict=True))
        columns = {}
        for name in ["estimator", *layout.parameters(self._results), *also]:
            variable = self._results[name]
            values = _read(variable)[tuple(positions[str(dim)] for dim in variable.dims)]
            picked = np.full(len(self._flat), values)
            columns[column(name)] = picked.astype(object) if picked.dtype.kind in "TU" else picked
        return pd.DataFrame(columns)

    def slabs(self, names: Sequence[str]) -> Iterator[Slab]:
        """`status` and the named variables, which are NaN wherever a trial is not done."""
        preferred = self._results["status"].encoding.get("preferred_chunks", {})
        chunks = [preferred.get(dim, 1) for dim in self._dims]
        run = preferred.get("trial", 1)
        whole = tuple(slice(0, size) for size in self._depth.shape)
        for box in _boxes(self._depth, chunks, whole):
            depth = self._depth[box]
            used = np.flatnonzero(depth)
            rows = np.searchsorted(self._flat, _flat_indices(box, self._depth.shape)[used])
            step = max(_SLAB // depth.size // run, 1) * run
            for start in range(0, depth.max(), step):
                where = dict(zip(self._dims, box, strict=True))
                where["trial"] = slice(start, min(start + step, depth.max()))
                yield self._slab(self._results.isel(where), names, used, rows)

    def _slab(
        self, part: xr.Dataset, names: Sequence[str], used: NDArray[np.intp], rows: NDArray[np.intp]
    ) -> Slab:
        trials = part.indexes["trial"].to_numpy()

        def read(name: str) -> NDArray[Any]:
            axes = part[name].get_axis_num([*self._dims, "trial"])
            return _read(part[name]).transpose(axes).reshape(-1, len(trials))[used]

        # Status first: a live writer commits it last, so its values are already there.
        status = read("status")
        done = status == layout.DONE
        values = {name: np.where(done, read(name), np.nan) for name in names}
        for name in values.keys() & self._metrics:
            if (lost := done & np.isnan(values[name])).any():
                cell = self.table().iloc[rows[lost.any(axis=1)][0]].to_dict()
                raise InputError(
                    f"The store is damaged: trials marked done have no {name!r}, as at "
                    f"{spell(cell)}. {_REMEDY}"
                )
        return Slab(rows, trials, status, values)


def _read(array: xr.DataArray) -> NDArray[Any]:
    try:
        return array.to_numpy()
    except (RuntimeError, ValueError) as error:  # what a codec raises on a torn chunk
        raise InputError(
            f"The store is damaged: a chunk of {array.name!r} cannot be read ({error}). {_REMEDY}"
        ) from error


def _flat_indices(box: Box, shape: tuple[int, ...]) -> NDArray[np.intp]:
    flat = np.zeros((), np.intp)
    for part, size in zip(box, shape, strict=True):
        flat = np.add.outer(flat * size, np.arange(part.start, part.stop))
    return flat.ravel()


def _boxes(depth: NDArray[np.int32], chunks: list[int], box: Box) -> Iterator[Box]:
    """Halve `box`, on chunk boundaries, until each part is small and mostly filled, or empty."""
    part = depth[box]
    if not part.any():
        return
    slots = part.size * int(part.max())
    counts = [-(-size // chunk) for size, chunk in zip(part.shape, chunks, strict=True)]
    if max(counts, default=1) == 1 or slots <= min(_SLAB, max(8 * int(part.sum()), _SLAB // 16)):
        yield box
        return
    axis = int(np.argmax(counts))
    middle = box[axis].start + counts[axis] // 2 * chunks[axis]
    for half in (slice(box[axis].start, middle), slice(middle, box[axis].stop)):
        yield from _boxes(depth, chunks, (*box[:axis], half, *box[axis + 1 :]))
