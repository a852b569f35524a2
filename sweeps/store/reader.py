"""Open a store as a lazy Dataset."""

import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from ratesweep.analysis.schema import WHOLE_STORE
from ratesweep.sweeps.store.chunks import Chunked
from ratesweep.sweeps.store.cube import Cube
from ratesweep.sweeps.store.folder import folder_at


def open_results(store: str | os.PathLike[str], *, squeeze: bool = True) -> xr.Dataset:
    cube = Cube(folder_at(store))
    coordinates: dict[str, Any] = {
        name: (name, np.array(values, cube.array(name).dtype)) for name, values in cube.axes.items()
    }
    # The stored trial numbers are 0, 1, 2, …, and a range holds them in no memory.
    coordinates["trial"] = pd.RangeIndex(cube.trials)
    variables = {}
    # A live writer stores `status` after the values, so loading takes it first. Nothing is cached:
    # old values beside a new `status` would look like damage.
    order = sorted(cube.variables, key=lambda name: (name != "status", name != "completed"))
    for array in map(cube.array, order):
        lazy: Any = indexing.LazilyIndexedArray(_Lazy(array))
        variables[array.name] = xr.Variable(array.dims, indexing.CopyOnWriteArray(lazy))
    results = xr.Dataset(variables, coordinates, cube.catalog.attributes)
    # Sorting scatters the chunks, so the analysis is told which values share one.
    results.encoding["chunk_of"] = {
        name: {value: at // size for at, value in enumerate(values)}
        for (name, values), size in zip(cube.axes.items(), cube.tiling.chunks, strict=False)
    }
    results.encoding["trial_chunk"] = cube.tiling.run
    positions: dict[str, int | np.ndarray] = {}
    for name in cube.axes:
        index = results.indexes[name]
        if squeeze and len(index) == 1 and name not in ("estimator", "n"):
            positions[name] = 0
        elif not index.is_monotonic_increasing:
            positions[name] = index.argsort()
    results = results.isel(positions)
    results.encoding[WHOLE_STORE] = results.copy()
    return results


class _Lazy(BackendArray):
    def __init__(self, array: Chunked) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        outer = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, outer, self._outer)

    def _outer(self, key: tuple[Any, ...]) -> NDArray[Any]:
        indices = [
            np.arange(*part.indices(size)) if isinstance(part, slice) else np.asarray(part) % size
            for part, size in zip(key, self.shape, strict=True)
        ]
        values = self._array.gather([np.atleast_1d(index) for index in indices])
        return values.reshape([len(index) for index in indices if index.ndim])
