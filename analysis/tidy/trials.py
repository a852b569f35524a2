"""A tidy table's rows, checked and placed as a store's trials."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ratesweep.analysis import schema
from ratesweep.analysis.tidy import columns, guess, keys, layout, names, vectors
from ratesweep.analysis.tidy.columns import Codes, Levels
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Floats, Value

_KINDS = {"i": "int", "f": "float", "b": "bool", "O": "str"}  # by NumPy's letter
_EXPORTED = ("status", "seconds", schema.WARNED)  # by `query --trials`, beside the metrics
_INERT = re.compile(r"'[-=+@]")  # how such an export starts text that looks like a formula
_ROW_NAMES = re.compile(r"Unnamed: \d+")  # what pandas calls a column that had no name


class Roles(NamedTuple):
    """The columns that a user names. The other numeric ones are metrics."""

    estimator: str
    trial: str
    parameters: Sequence[str] | None
    """None if they are to be found from the table."""
    size: str | None
    """None for `n`, if there is such a parameter or axis."""
    axes: Sequence[str] = ()
    """The columns along which a trial has several rows. An export's are found from the table."""


@dataclass(frozen=True)
class Trials:
    """The trials of a table, as the entries of a cube of estimators and cells."""

    parameters: dict[str, str]
    """The type of each parameter."""
    size: str | None
    metrics: list[str]
    metric_axes: dict[str, str]
    """The axis of each vector metric."""
    axis_values: dict[str, list[Value]]
    """The values along each of those axes."""
    axes: dict[str, list[Value]]
    """The values along each dimension of the cube, from `estimator` on."""
    together: dict[str, NDArray[Any]]
    """The parameters that share the dimension of points, with their value at each."""
    rows: Codes
    """Each trial's estimator and cell, as a flat index in the cube."""
    numbers: Codes
    """Each trial's number in its cell."""
    values: dict[str, NDArray[Any]]
    """The values of each of a store's per-trial variables. A vector's are (trial, axis)."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    def requested(self) -> NDArray[np.int64]:
        """Return how far the trials of each estimator and cell reach. They may have gaps."""
        requested = np.zeros(math.prod(self.shape), np.int64)
        np.maximum.at(requested, self.rows, self.numbers + 1)
        return requested.reshape(self.shape)


def read(frame: pd.DataFrame, roles: Roles, notes: list[str]) -> Trials:
    """Return a table's trials, or refuse it. What is assumed or left out is added to `notes`."""
    frame = _with_columns(frame, roles)
    is_export = _is_export(frame, roles)
    if is_export:
        frame = _without_apostrophes(frame)
    estimators = columns.labels(frame[roles.estimator])
    ids = columns.levels(frame[roles.trial])
    axes = vectors.levels(frame, _axis_columns(frame, roles, is_export), notes)
    others = frame.drop(columns=[roles.estimator, roles.trial, *axes])
    if is_export:
        others = others.drop(columns=list(_EXPORTED), errors="ignore")

    chosen = roles.parameters
    if chosen is None:
        order = [name for name in frame.columns if name not in axes]
        if is_export and order.index("status") == order.index("trial") + 1:
            chosen = [name for name in order[: order.index("trial")] if name in others]
        else:
            groups = columns.combined([estimators.codes, *vectors.key_codes(axes)])
            chosen = guess.parameters(others, groups, ids.codes, roles.size or "n")
        notes.append(f"Taken as parameters: {', '.join(chosen) or 'none'}.")
    parameters = {name: columns.parameter(others[name], notes) for name in chosen}
    size = _size(parameters | axes, roles.size, notes)
    if size in parameters:
        parameters = {size: _as_size(parameters.pop(size))} | parameters
    elif size in axes:
        axes[size] = _as_size(axes[size])
    by_row = _metrics(others.drop(columns=list(chosen)), notes)

    only_cell = np.zeros(len(frame), np.intp)
    cells = columns.combined([only_cell, *(levels.codes for levels in parameters.values())])
    numbers = layout.trial_numbers(cells, ids.codes)
    trials = columns.combined([estimators.codes, cells, numbers])
    key_codes = columns.combined([trials, *vectors.key_codes(axes)])
    keys.check_distinct(frame, [roles.estimator, *parameters, roles.trial, *axes], key_codes)
    row_ids = columns.combined([ids.codes, *vectors.key_codes(axes)])
    keys.check_spellings(frame, {roles.estimator: estimators, **parameters}, row_ids)
    metrics = vectors.fold(by_row, axes, trials)
    one_row = columns.any_row_of_each(trials)
    _note_unpaired(cells[one_row], numbers[one_row], len(estimators.values), notes)
    for name in [name for name in axes if name not in metrics.axes.values()]:
        notes.append(f"No metric varies along {name}, so that is left out.")
        del axes[name]

    name_of = names.in_store([*parameters, *axes, *by_row], notes)
    size = name_of.get(size) if size else None
    parameters = {name_of[name]: levels for name, levels in parameters.items()}
    values = {name_of[name]: column for name, column in metrics.values.items()}
    placed = layout.of_cells(parameters, cells)
    cell_count = math.prod(map(len, placed.axes.values()))
    return Trials(
        parameters={name: _KINDS[levels.values.dtype.kind] for name, levels in parameters.items()},
        size=size,
        metrics=list(values),
        metric_axes={name_of[name]: name_of[axis] for name, axis in metrics.axes.items()},
        axis_values={name_of[name]: levels.values.tolist() for name, levels in axes.items()},
        axes={"estimator": estimators.values.tolist(), **placed.axes},
        together=placed.together,
        rows=(estimators.codes * cell_count + placed.cells)[one_row],
        numbers=numbers[one_row],
        values=_per_trial(values, frame.filter(_EXPORTED if is_export else ()).iloc[one_row]),
    )


def _axis_columns(frame: pd.DataFrame, roles: Roles, is_export: bool) -> Sequence[str]:
    """Return the columns along which a trial has several rows."""
    if roles.axes or not is_export:
        return roles.axes
    axes = vectors.in_export(frame)
    for name in axes:
        if name in (roles.parameters or ()):
            raise InputError(
                f"{name} is a vector metric's axis: its values share their trials, so they are no "
                "independent cells. Leave it out of the parameters."
            )
    return axes


def _with_columns(frame: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """Return the table with a column for every role, also from its index, or refuse it."""
    wanted = [roles.estimator, roles.trial, *(roles.parameters or ()), *roles.axes]
    frame = frame.rename(columns=str)
    indexed = [name for name in frame.index.names if name and name not in frame]
    if len(indexed) > 1 or set(indexed) & set(wanted):
        frame = frame.reset_index(indexed)
    for name in frame.columns[frame.columns.duplicated()]:
        raise InputError(f"Two columns are named {name!r}. Rename or delete one.")
    for name in wanted:
        if name not in frame:
            raise unknown("column", name, frame.columns)
        if wanted.count(name) > 1:
            raise InputError(f"{name} is named twice, as estimator, trial, parameter or axis.")
    if frame.empty:
        raise InputError("The table has no rows.")
    row_names = [name for name in frame.columns if _ROW_NAMES.fullmatch(name)]
    return frame.drop(columns=[name for name in row_names if name not in wanted])


def _is_export(frame: pd.DataFrame, roles: Roles) -> bool:
    """Return whether the table is as `query --trials` writes it."""
    has_columns = {"status", "seconds"} <= set(frame.columns) - {
        *(roles.parameters or ()),
        *roles.axes,
    }
    if (roles.estimator, roles.trial) != ("estimator", "trial") or not has_columns:
        return False
    return bool(frame["status"].isin(["done", "failed"]).all())


def _without_apostrophes(frame: pd.DataFrame) -> pd.DataFrame:
    """Return an export's text without the marks that kept a spreadsheet from running it."""
    frame = frame.copy(deep=False)
    for name in frame.columns:
        if frame[name].dtype.kind == "O":
            marked = [cell for cell in frame[name].unique() if _INERT.match(str(cell))]
            if marked:
                frame[name] = frame[name].astype(object).replace({c: c[1:] for c in marked})
    return frame


def _size(parameters: Mapping[str, Levels], given: str | None, notes: list[str]) -> str | None:
    """Return the parameter or axis that plays the part of n, if any does."""
    size = given or "n"
    if size not in parameters:
        if given:
            raise InputError(
                f"The size must be a parameter or axis. {unknown('parameter', given, parameters)}"
            )
        return None
    values = parameters[size].values
    if (
        values.dtype.kind in "if"
        and 0 < values[0] <= values[-1] < 2**63
        and (values % 1 == 0).all()
    ):
        return size
    if given:
        raise InputError(f"{size} cannot be the size, whose values are whole numbers from 1.")
    notes.append("There is no size, as the values of n are not whole numbers from 1.")
    return None


def _as_size(levels: Levels) -> Levels:
    """Return the size's values as integers. R writes 100000 as 1e+05."""
    return levels._replace(values=levels.values.astype(np.int64))


def _metrics(others: pd.DataFrame, notes: list[str]) -> dict[str, Floats]:
    """Return the values of the columns that have numbers."""
    metrics, ignored = {}, []
    for name in others.columns:
        values = columns.numbers(others[name])
        if values is None or np.isnan(values).all():
            ignored.append(name)
        else:
            metrics[name] = values
    remarks = [f"Ignored as text or empty: {', '.join(ignored)}."] if ignored else []
    if not metrics:
        fault = "No column of numbers is left to be a metric, besides those that name a row."
        raise InputError(" ".join([fault, *remarks]))
    notes += remarks
    return metrics


def _note_unpaired(cells: Codes, numbers: Codes, estimators: int, notes: list[str]) -> None:
    if estimators > 1 and columns.count(columns.combined([cells, numbers])) == len(cells):
        notes.append("No two estimators share a trial's id in a cell, so none can be paired.")


def _per_trial(metrics: Mapping[str, Floats], exported: pd.DataFrame) -> dict[str, NDArray[Any]]:
    """Return a store's per-trial variables. Those that were not `exported` get plain values."""
    is_done = np.ones(len(exported), bool)
    values: dict[str, NDArray[Any]] = {"seconds": np.full(len(exported), np.nan, np.float32)}
    if "status" in exported:
        is_done = (exported["status"] == "done").to_numpy()
        values["seconds"][:] = columns.numbers(exported["seconds"])
    if schema.WARNED in exported:
        values[schema.WARNED] = (exported[schema.WARNED] == 1).to_numpy(np.uint8)
    values["status"] = np.where(is_done, schema.DONE, schema.FAILED).astype(np.uint8)
    for name, column in metrics.items():
        values[name] = np.where(is_done, column.T, np.nan).T
        is_missing = is_done & np.isnan(column).reshape(len(column), -1).any(axis=1)
        if is_missing.any():
            codes = np.where(is_missing, schema.MISSING, schema.SCORED)
            values[schema.status_of(name)] = codes.astype(np.uint8)
    return values
