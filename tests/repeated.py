"""Datasets whose cells are repeats of one study, with kept outputs."""

import json

import numpy as np
import xarray as xr

import planted


def studies(**values):
    """Return results whose cells are repeated studies. Each variable is (study, trial).

    `estimate`, `truth` and names that start with `estimate_` are kept outputs, the rest metrics.
    """
    first = next(iter(values.values()))
    results = planted.dataset(lambda shape, n: 0.0, {"n": np.arange(len(first))}, first.shape[-1])
    dims, shape = results["loss"].dims, results["loss"].shape
    for name, array in values.items():
        results[name] = dims, np.broadcast_to(array, shape).astype(float)
    outputs = [name for name in values if name.split("_")[0] in ("estimate", "truth")]
    results.attrs["metrics"] += [name for name in values if name not in [*outputs, "loss"]]
    results.attrs["outputs"] = json.dumps(dict.fromkeys(outputs, ""))
    return results


def side_by_side(**by_label):
    """Return the results of several estimators as one Dataset."""
    parts = [part.assign_coords(estimator=[label]) for label, part in by_label.items()]
    return xr.concat(parts, "estimator")
