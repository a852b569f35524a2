"""A tidy table of anyone's results as a Dataset like a store's."""

import json
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from ratesweep.analysis import schema
from ratesweep.analysis.tidy import trials
from ratesweep.analysis.tidy.trials import Roles, Trials
from ratesweep.tasks.errors import InputError


def from_table(
    frame: pd.DataFrame,
    *,
    estimator: str,
    trial: str,
    parameters: Sequence[str] | None = None,
    size: str | None = None,
    axis: str | Sequence[str] = (),
) -> xr.Dataset:
    """Return the results in a table that has a row for each estimator, cell and trial.

    The arguments name columns, and the other numeric ones become metrics. Without `parameters`
    they are found from the table, unless it leaves a doubt. `size` is the parameter that plays
    the part of n. Trials with one id in a cell are paired, and are numbered from 0 in the order of
    their ids. Notes on what was assumed or ignored go to standard error.

    `axis` is a column along which one trial has several rows, such as the checkpoints of a run.
    The metrics that vary along it become vector metrics.

    >>> frame = pd.DataFrame({"method": "ols", "rep": [1, 2], "n": 50, "error": [0.5, 0.25]})
    >>> results = from_table(frame, estimator="method", trial="rep", parameters=["n"])
    >>> results["error"].sel(estimator="ols", n=50).values.tolist()
    [0.5, 0.25]
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"from_table takes a pandas DataFrame, not a {type(frame).__name__}.")
    named = None if parameters is None else schema.as_list(parameters)
    notes: list[str] = []
    table = trials.read(
        frame, Roles(estimator, trial, named, size, schema.as_list(axis or ())), notes
    )
    for note in notes:
        print(note, file=sys.stderr)

    results = xr.Dataset(_variables(table), _coordinates(table), _attributes(table))
    never_squeezed = ("estimator", schema.POINT, table.size)
    single = [name for name, values in table.axes.items() if len(values) == 1]
    results = results.squeeze([name for name in single if name not in never_squeezed])
    results.encoding[schema.WHOLE_STORE] = results.copy()
    return results


def _attributes(table: Trials) -> dict[str, Any]:
    return {
        "format_version": schema.FORMAT_VERSION,
        "experiment": "imported table",
        "parameters": list(table.parameters),
        "metrics": table.metrics,
        "size": table.size or "",
        "axes": json.dumps(table.metric_axes),
        schema.IMPORTED: json.dumps({}),
    }


def _coordinates(table: Trials) -> dict[str, Any]:
    return {
        **{name: (name, values) for name, values in (table.axes | table.axis_values).items()},
        **{name: (schema.POINT, values.tolist()) for name, values in table.together.items()},
        "trial": pd.RangeIndex(int(table.numbers.max()) + 1),
    }


def _variables(table: Trials) -> dict[str, Any]:
    dims, shape = list(table.axes), (*table.shape, int(table.numbers.max()) + 1)
    completed = np.bincount(table.rows, minlength=math.prod(table.shape))
    variables: dict[str, Any] = {
        "requested": xr.Variable(dims, table.requested()),
        "completed": xr.Variable(dims, completed.reshape(table.shape)),
    }
    slots = table.rows * shape[-1] + table.numbers
    order = np.argsort(slots)
    slots = slots[order]
    for name, values in table.values.items():
        axis = [table.metric_axes[name]] if name in table.metric_axes else []
        width = values[0].size
        entries = np.add.outer(slots * width, np.arange(width)).ravel() if axis else slots
        sparse = _Sparse((*shape, *values.shape[1:]), entries, values[order].ravel(), _fill(name))
        lazy: Any = indexing.LazilyIndexedArray(sparse)
        variables[name] = xr.Variable([*dims, "trial", *axis], indexing.CopyOnWriteArray(lazy))
    return variables


def _fill(name: str) -> float:
    """Return what a store's variable holds where there is no trial."""
    if name in ("status", schema.WARNED):
        return 0
    return schema.SCORED if name.endswith(schema.status_of("")) else math.nan


class _Sparse(BackendArray):
    """An array that xarray can index, and that holds only the values which the table has.

    A dense one would give every cell the room of the cell that has the most trials.
    """

    def __init__(
        self, shape: tuple[int, ...], slots: NDArray[np.intp], values: NDArray[Any], fill: float
    ) -> None:
        """Make an array with `values` at the flat indices `slots`, which are in rising order."""
        self.shape = shape
        self.dtype = values.dtype
        self._slots = slots
        self._values = values
        self._fill = values.dtype.type(fill)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> NDArray[Any]:
        """Return every combination of the positions in `key`. An integer drops its axis."""
        wanted = np.zeros((), np.intp)
        for along, length in zip(key, self.shape, strict=True):
            wanted = np.add.outer(wanted * length, np.arange(length)[along])
        nearest = self._slots.searchsorted(wanted).clip(max=len(self._slots) - 1)
        is_stored = self._slots[nearest] == wanted
        return np.asarray(np.where(is_stored, self._values[nearest], self._fill))
