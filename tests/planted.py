"""Datasets in the store's layout, drawn from laws that the test chooses."""

import json

import numpy as np
import xarray as xr
from scipy.special import ndtr, ndtri

DOUBLING = [250, 500, 1000, 2000, 4000]


def dataset(draw, axes, trials, theory=None):
    """`draw(shape, **axes)` gives the metric, and `theory(**axes)` the terms of a rate."""
    dims = ["estimator", *axes]
    shape = (1, *map(len, axes.values()))
    mesh = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
    values = draw((*shape, trials), **{name: grid[..., None] for name, grid in mesh.items()})
    variables = {
        "loss": ([*dims, "trial"], np.broadcast_to(values, (*shape, trials)).astype(float)),
        "seconds": ([*dims, "trial"], np.zeros((*shape, trials))),
        "status": ([*dims, "trial"], np.ones((*shape, trials), np.uint8)),
        "requested": (dims, np.full(shape, trials)),
    }
    for term, value in (theory(**mesh) if theory else {}).items():
        variables[f"theory_{term}"] = (dims, np.broadcast_to(value, shape).astype(float))
    return xr.Dataset(
        variables,
        coords={"estimator": ["rule"], **axes, "trial": np.arange(trials)},
        attrs={"parameters": list(axes), "metrics": ["loss"]},
    )


def along(values, axis, coordinates, *, size=None, theory=None, **axes):
    """Return results with a vector metric. `values` is (*axes, trial, axis)."""
    results = dataset(lambda shape, **_: 0.0, axes, values.shape[-2], theory)
    results = results.assign_coords({axis: coordinates})
    results["loss"] = ([*results["status"].dims, axis], values[None].astype(float))
    return results.assign_attrs(axes=json.dumps({"loss": axis}), size=size or axis)


def scattered(draw, points, trials, size="n", **axes):
    """Return results whose `points` move together, crossed with `axes`."""
    count = len(next(iter(points.values())))

    def at_points(shape, point, **others):
        return draw(shape, **{name: np.array(at)[point] for name, at in points.items()}, **others)

    results = dataset(at_points, {**axes, "point": np.arange(count)}, trials)
    rows = zip(*(np.asarray(values).tolist() for values in points.values()), strict=True)
    labels = [json.dumps(dict(zip(points, row, strict=True))) for row in rows]
    along_points = {name: ("point", values) for name, values in points.items()}
    results = results.assign_coords(point=labels, **along_points)
    return results.assign_attrs(parameters=[*axes, *points], size=size)


def errors(rng, complexity, n, shape):
    """0/1 errors with probability Φ(−c√n), which is 0.05 at n = complexity."""
    return rng.random(shape) < ndtr(ndtri(0.05) * np.sqrt(n / complexity))


def noisy(law, noise=0.05, seed=0):
    rng = np.random.default_rng(seed)
    return lambda shape, **axes: law(**axes) * rng.normal(1, noise, shape)


def only(table):
    (row,) = table.itertuples()
    return row


def shares(law, trials, axes, seed=0):
    rng = np.random.default_rng(seed)
    return dataset(lambda shape, **at: 1.0 * (rng.random(shape) < law(**at)), axes, trials)
