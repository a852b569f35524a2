"""Open a store as a lazy Dataset."""

import os

import numpy as np
import pandas as pd
import xarray as xr
from zarr.storage import LocalStore

from ratesweep.sweeps.store import files


def open_results(store: str | os.PathLike[str], *, squeeze: bool = True) -> xr.Dataset:
    path = files.local_path(store)
    files.check_is_store(path)
    # The stored trial numbers are 0, 1, 2, …, and a range holds them in no memory.
    results: xr.Dataset = xr.open_zarr(
        LocalStore(path, read_only=True), chunks=None, consolidated=True, drop_variables="trial"
    )
    results = results.assign_coords(trial=pd.RangeIndex(results.sizes["trial"]))
    positions: dict[str, int | np.ndarray] = {}
    for name in ("estimator", *results.attrs["parameters"]):
        if results[name].dtype.kind == "T":  # on NumPy's own strings, `idxmin` and others fail
            results = results.assign_coords({name: results[name].to_numpy().astype(object)})
        index = results.indexes[name]
        if squeeze and len(index) == 1 and name not in ("estimator", "n"):
            positions[name] = 0
        elif not index.is_monotonic_increasing:
            positions[name] = index.argsort()
    return results.isel(positions)
