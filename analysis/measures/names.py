"""What the names in an expression mean in a Dataset, and along which axis they lie."""

import json
import re
from collections.abc import Sequence

import pandas as pd
import xarray as xr

from ratesweep.analysis import schema
from ratesweep.analysis.measures.expressions import Expression
from ratesweep.tasks.errors import InputError

_ENTRY = re.compile(r"([\w.]+)\[(\d+)\]")  # as an export names a column of a kept array


def kept_names(results: xr.Dataset) -> list[str]:
    """Return the variables of kept estimates and truths. An import has them as metrics."""
    if schema.IMPORTED not in results.attrs:
        return schema.outputs(results)
    return [name for name in schema.metrics(results) if name.startswith(("kept_", "estimate_"))]


def expression_in(results: xr.Dataset, text: str) -> Expression:
    """Return an expression of a Dataset's metrics, kept outputs and numeric parameters."""
    per_trial = [*schema.metrics(results), *schema.outputs(results)]
    axes = [axis for name, axis in schema.axes(results.attrs).items() if name in per_trial]
    others = [*schema.parameters(results), *axes, "seconds"]
    known = per_trial + [
        name for name in others if name in results.variables and results[name].dtype.kind in "biuf"
    ]
    aliases = {
        name.removeprefix("kept_").removeprefix("estimate_"): name
        for name in kept_names(results)
        if name.startswith(("kept_", "estimate_"))
    }
    try:
        return Expression(text, dict.fromkeys(known), kind="metric", aliases=aliases)
    except InputError as error:
        for name, index in _ENTRY.findall(text):
            variable = name if name in known else aliases.get(name, name)
            if axis := schema.axis(results, variable):
                value = index if variable in schema.outputs(results) else "VALUE"
                raise InputError(
                    f"{name}[{index}] is one entry of {variable}. Write {name}, and select the "
                    f"entry with {axis}={value}."
                ) from error
        raise


def axis_of(results: xr.Dataset, *expressions: Expression) -> str | None:
    """Return the axis along which these expressions have several values in a trial, if any."""
    results = with_arrays_aligned(results, expressions)
    axes = schema.axes(results.attrs)
    axes |= {axis: axis for axis in axes.values()}
    used = {name: axes[name] for each in expressions for name in each.names if name in axes}
    # An axis that was selected down to one value gives way to one that was not.
    whole = {name: axis for name, axis in used.items() if axis in results.dims}
    if len(set(whole.values())) > 1:
        listed = ", ".join(f"{name} along {axis}" for name, axis in whole.items())
        raise InputError(f"Cannot combine values along different axes: {listed}.")
    kept = (axis for axis in (whole or used).values() if axis in results.variables)
    return next(kept, None)


def with_arrays_aligned(results: xr.Dataset, expressions: Sequence[Expression]) -> xr.Dataset:
    """Return results in which the kept arrays of these expressions share one axis, if they can.

    Each has an axis of its own, but `estimate - truth` is meant entry by entry. Arrays of one
    stored length are matched by position, at the positions that a selection has kept.
    """
    used = {name for expression in expressions for name in expression.names}
    arrays = {
        name: axis
        for name in schema.outputs(results)
        if name in used and (axis := schema.axis(results, name))
    }
    stored = results.encoding.get(schema.WHOLE_STORE, results)
    if len(set(arrays.values())) < 2 or len({stored[axis].size for axis in arrays.values()}) > 1:
        return results
    shared = min(arrays.values(), key=lambda axis: results[axis].size)
    positions, aligned = results[shared].variable, results.copy()
    outputs = json.loads(results.attrs["outputs"])
    for name, axis in arrays.items():
        if axis != shared and axis in results.dims:
            places = results.indexes[axis].get_indexer(pd.Index(positions.values.ravel()))
            if (places >= 0).all():
                entries = results.variables[name].isel(
                    {axis: places if positions.ndim else places[0]}
                )
                entries.dims = tuple(shared if dim == axis else dim for dim in entries.dims)
                aligned[name], outputs[name] = entries, shared
    return aligned.assign_attrs(outputs=json.dumps(outputs))
