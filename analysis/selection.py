"""Select from results by value, however the value is spelled."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ratesweep.analysis import commas, schema
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Value
from ratesweep.tasks.streams import rounded

_MOST_LISTED = 30  # values in the message for one that matches nothing; arbitrary
_STEP_TOLERANCE = 1e-9  # how far rounding may put a value off a range, in steps; arbitrary
_MOST_OF_THE_POINTS = 0.5  # the share on which a parameter of `points` must move alone; arbitrary
_STORE_HAS = "The store has"

_BETWEEN = re.compile(r"([^:]*?)(?:\.\.|:)([^:]*)")  # low..high or low:high, with optional ends
_RANGE = re.compile(r"range\(([^,]+),([^,]+)(?:,([^,]+))?\)")  # range(start,stop[,step])


def select(results: xr.Dataset, where: Mapping[str, Any]) -> xr.Dataset:
    """Return the results at the given values of the given axes.

    A value may be a list, a slice with both ends included, or text such as "1e3,1e4", "100..1e4",
    "..0.1" or "range(8,33,8)". An axis is `estimator`, `trial`, a parameter, or the axis of a
    vector metric or of a kept output. A parameter of a sweep's `points` selects whole points.
    """
    axes = selectable(results)
    if schema.WHOLE_STORE not in results.encoding:
        whole = results
        results = whole.copy()
        results.encoding[schema.WHOLE_STORE] = whole
    together = [name for name in where if name in axes and schema.POINT in results[name].dims]
    first_of_points = together[0] if together else None
    for name, wanted in where.items():
        if name not in axes:
            raise unknown("parameter", name, axes)
        present = np.atleast_1d(results[name].values)
        is_narrowed = schema.POINT in results[name].dims and name != first_of_points
        keep = _kept(name, present, wanted, "The points so far have" if is_narrowed else _STORE_HAS)
        for dimension in results[name].dims:
            results = results.isel({dimension: np.flatnonzero(keep)})
    return results


def selectable(results: xr.Dataset) -> list[str]:
    """Return the names by which these results can be selected."""
    of_vectors = [axis for axis in schema.axes(results.attrs).values() if axis in results.variables]
    return list(dict.fromkeys(["estimator", *schema.parameters(results), *of_vectors, "trial"]))


def moving_together(results: xr.Dataset) -> list[str]:
    """Return the columns of the parameters that vary along a sweep's `points`."""
    if schema.POINT in schema.parameters(results):  # then it is just a parameter's name
        return []
    names = [name for name in schema.parameters(results) if schema.POINT in results[name].dims]
    return [schema.column(name) for name in names if len(np.unique(results[name])) > 1]


def moves_alone(table: pd.DataFrame, name: str, varying: Sequence[str]) -> bool:
    """Return whether most rows have another that differs from them in this parameter alone."""
    others = list(dict.fromkeys(["estimator", *(other for other in varying if other != name)]))
    return bool(table.duplicated(others, keep=False).mean() > _MOST_OF_THE_POINTS)


def matching(name: str, present: Sequence[Value], wanted: Any) -> list[Value]:
    """Return those of an axis's values that `wanted` names, in any of the ways of `select`."""
    keep = _kept(name, np.array(present), wanted)
    return [value for value, kept in zip(present, keep, strict=True) if kept]


def _kept(name: str, present: np.ndarray, wanted: Any, lead: str = _STORE_HAS) -> np.ndarray:
    """Return which of an axis's values are wanted. Each item wanted must match some value."""
    keep = np.zeros(len(present), bool)
    for value in _values(wanted, present):
        matches = _matches(present, value)
        if not matches.any():
            raise InputError(f"No results at {name}={value}. {lead}: {_listed(present)}.")
        keep |= matches
    return keep


def _listed(present: np.ndarray) -> str:
    """Return an axis's distinct values, or the first of many, with the range of any numbers."""
    values = sorted(set(present.tolist()))
    shown = ", ".join(map(str, values[:_MOST_LISTED]))
    if len(values) <= _MOST_LISTED:
        return shown
    extent = f", from {min(values):.6g} to {max(values):.6g}" if present.dtype.kind in "if" else ""
    return f"{shown}, … ({len(values):,} in all{extent})"


def _values(wanted: Any, present: np.ndarray) -> list[Any]:
    """Return the items in `wanted`. Text is split at its commas, unless it matches as it is."""
    if not isinstance(wanted, str):
        return list(wanted) if isinstance(wanted, Iterable) else [wanted]
    if _matches(present, wanted).any():
        return [wanted]
    if wanted.startswith("[") and wanted.endswith("]"):
        wanted = wanted[1:-1]
    return commas.split(wanted)


def _matches(present: np.ndarray, value: Any) -> np.ndarray:
    """Return which of an axis's values one item names."""
    if present.dtype.kind == "b":
        return np.array([str(item).lower() == str(value).lower() for item in present.tolist()])
    if present.dtype.kind not in "if":
        return np.array([item == value for item in present.tolist()], bool)
    if isinstance(value, slice):
        return _between(present, value.start, value.stop)
    if match := _BETWEEN.fullmatch(str(value)):
        low, high = match.groups()
        return _between(present, low.strip() or None, high.strip() or None)
    if match := _RANGE.fullmatch(str(value)):
        start, stop, step = match.groups(default="1")
        return _in_range(present, _number(start), _number(stop), _number(step))
    return _between(present, value, value)


def _in_range(present: np.ndarray, start: float, stop: float, step: float) -> np.ndarray:
    """Return which values lie a whole number of steps from `start`, and before `stop`."""
    if step == 0:
        return np.zeros(len(present), bool)
    steps = (present - start) / step
    inside = (steps > -_STEP_TOLERANCE) & (steps < (stop - start) / step - _STEP_TOLERANCE)
    on_a_step = abs(steps - steps.round()) < _STEP_TOLERANCE
    return np.asarray(inside & on_a_step)


def _between(present: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Return which values lie from `low` to `high`, both included. An end of None is open."""
    if present.dtype.kind == "f":
        present = np.array([rounded(value) for value in present.tolist()])
    inside = np.ones(len(present), bool)
    if low is not None:
        inside &= present >= _number(low)
    if high is not None:
        inside &= present <= _number(high)
    return inside


def _number(value: Any) -> float:
    """Return the number that a value spells, or NaN. A whole number stays exact."""
    try:
        return int(value) if re.fullmatch(r"[-+]?\d{1,18}", str(value)) else rounded(float(value))
    except ValueError, TypeError:
        return math.nan
