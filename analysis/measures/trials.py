"""Single trials, as a table."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ratesweep.analysis import schema
from ratesweep.analysis.measures import counts
from ratesweep.analysis.measures.slabs import RequestedCells, Slab


def trial_tables(
    results: xr.Dataset, metric: Sequence[str] | None = None
) -> Iterator[pd.DataFrame]:
    """Yield a row for each trial that has run, in pieces of bounded size with the same columns.

    With vector metrics, a trial has a row for each value of each axis, and every row repeats its
    other numbers. The kept outputs come last, unless `metric` is given; an array has the columns
    `estimate[0]`, `estimate[1]` and so on. The first piece has no row, so there is always one.
    """
    metrics = schema.metrics(results, metric)
    axis_of = {name: schema.axis(results, name) for name in metrics}
    axes: list[str | None] = [axis for axis in dict.fromkeys(axis_of.values()) if axis]
    outputs = [] if metric else schema.outputs(results)
    others = [*counts.with_warnings(results, ["seconds"]), *outputs]
    numbers = [column for name in [*metrics, *others] for column in _columns_of(results, name)]

    walks = {axis: RequestedCells(results, axis) for axis in axes or [None]}
    tables = {
        axis: cells.table().rename(columns=schema.parameter_name) for axis, cells in walks.items()
    }
    # With two axes, each is NaN in the other's rows, which turns integers into floats.
    keys = pd.concat([table[:1] for table in tables.values()])[:0]
    empty = keys.assign(trial=np.array([], int), status=pd.array([], str))
    # An axis stands after `trial`, by which an import tells it from a parameter.
    order = ["estimator", *schema.parameters(results), "trial", *filter(None, axes), "status"]
    empty = empty.reindex(columns=[*order, *numbers])
    yield empty
    for axis, cells in walks.items():
        names = [name for name in metrics if axis_of[name] in (axis, None)] + others
        for slab in cells.slabs(names):
            piece = _piece(results, tables[axis], slab, cells.trial_numbers(slab.span))
            yield piece.reindex(columns=empty.columns).astype(empty.dtypes)


def _piece(
    results: xr.Dataset, table: pd.DataFrame, slab: Slab, trials: NDArray[np.int64]
) -> pd.DataFrame:
    row, trial = np.nonzero(np.isin(slab.status, (schema.DONE, schema.FAILED)))
    is_done = slab.status[row, trial] == schema.DONE
    columns = {
        "trial": trials[trial],
        "status": pd.array(["failed", "done"], str).take(is_done.astype(int)),
    }
    for name, values in slab.values.items():
        numbers = np.atleast_2d(values[row, trial].T)
        columns |= dict(zip(_columns_of(results, name), numbers, strict=True))
    keys = table.iloc[slab.rows[row]].reset_index(drop=True)
    return pd.concat([keys, pd.DataFrame(columns)], axis=1)


def _columns_of(results: xr.Dataset, name: str) -> list[str]:
    axis = schema.axis(results, name)
    if axis is None or name not in schema.outputs(results) or axis not in results.dims:
        return [name]
    return [f"{name}[{index}]" for index in results[axis].values.tolist()]
