"""Open a store as a lazy Dataset.

This is kept in place of `xarray.open_zarr`, which takes 1.7 to 2.3 times the CPU time to open a
store and summarize it, and 1.7 to 1.9 times to open and fit one of 1e7 results (1.3 times for one
of 1e4). `python tests/benchmarks/stores.py readers` measures that.
"""

import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from ratesweep.analysis.schema import POINT, WHOLE_STORE
from ratesweep.sweeps.store.chunks import Chunked
from ratesweep.sweeps.store.cube import Cube
from ratesweep.sweeps.store.folder import folder_at
from ratesweep.sweeps.store.request import Indices


def open_results(store: str | os.PathLike[str], *, squeeze: bool = True) -> xr.Dataset:
    """Return a store's results, with sorted axes. `squeeze` makes scalars of those of one value."""
    cube = Cube(folder_at(store))
    attributes = dict(cube.catalog.attributes)
    attributes.pop("coordinates", None)  # xarray writes that one itself
    results = xr.Dataset(_variables(cube), _coordinates(cube), attributes)
    # Sorting scatters the chunks, so the analysis is told which values share one.
    chunk_sizes = dict(zip(cube.axes, cube.tiling.chunk_shape[:-1], strict=True))
    results.encoding["chunk_of"] = {
        name: {value: position // chunk_sizes[name] for position, value in enumerate(values)}
        for name, values in cube.axes.items()
    }
    results.encoding["trial_chunk"] = cube.tiling.segment_length

    positions: dict[str, int | Indices] = {}
    for name in cube.axes:
        index = results.indexes[name]
        if name == POINT and cube.identity.together:
            continue  # points stay in their order of arrival
        if squeeze and len(index) == 1 and name not in ("estimator", cube.identity.size):
            positions[name] = 0
        elif not index.is_monotonic_increasing:
            positions[name] = index.argsort()
    results = results.isel(positions)
    results.encoding[WHOLE_STORE] = results.copy()
    return results


def _coordinates(cube: Cube) -> dict[str, Any]:
    axes = {
        name: (cube.array(name).dims, np.array(values, cube.array(name).dtype))
        for name, values in cube.coordinates().items()
        if name != "trial"
    }
    # The stored trial numbers are 0, 1, 2, …, and a range holds them in no memory.
    return axes | {"trial": pd.RangeIndex(cube.trials)}


def _variables(cube: Cube) -> dict[str, Any]:
    """Return the variables, unread, in the order in which they are to be loaded.

    A live writer stores `status` after the values, so loading takes it first. Nothing is cached:
    old values beside a new `status` would look like damage.
    """
    first = ["status", *cube.statuses_of(cube.identity.metrics), "completed"]
    variables = {}
    for name in first + [name for name in cube.variables if name not in first]:
        array = cube.array(name)
        lazy: Any = indexing.LazilyIndexedArray(_Unread(array))
        variables[name] = xr.Variable(array.dims, indexing.CopyOnWriteArray(lazy))
    return variables


class _Unread(BackendArray):
    """An array that xarray can index, and that reads only the chunks which an index touches."""

    def __init__(self, array: Chunked) -> None:
        self._array = array
        self.shape = array.shape
        self.dtype = array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[int | slice | Indices, ...]) -> NDArray[Any]:
        """Return every combination of the positions in `key`. An integer drops its axis."""
        selection = []
        shape: list[int] = []
        for along, length in zip(key, self.shape, strict=True):
            if isinstance(along, slice):
                positions = np.arange(*along.indices(length))
            else:
                positions = np.asarray(along) % length  # a negative one counts from the end
            selection.append(np.atleast_1d(positions))
            shape.extend(positions.shape)
        return self._array.gather(selection).reshape(shape)
