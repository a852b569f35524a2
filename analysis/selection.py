"""Select from results by value, however the value is spelled."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ratesweep.analysis import commas, schema
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Value
from ratesweep.tasks.streams import rounded


def select(results: xr.Dataset, where: Mapping[str, Any]) -> xr.Dataset:
    """Keep the given values of the given axes.

    A value may be a list, a slice with both ends included, or text such as "1e3,1e4", "100..1e4",
    "..0.1" or "range(8,33,8)".
    """
    axes = ["estimator", *schema.parameters(results), "trial"]
    if schema.WHOLE_STORE not in results.encoding:
        whole, results = results, results.copy()
        results.encoding[schema.WHOLE_STORE] = whole
    for name, wanted in where.items():
        if name not in axes:
            raise unknown("parameter", name, axes)
        keep = _kept(name, np.atleast_1d(results[name].values), wanted)
        if name in results.dims:
            results = results.isel({name: np.flatnonzero(keep)})
    return results


def matching(name: str, present: Sequence[Value], wanted: Any) -> list[Value]:
    keep = _kept(name, np.array(present), wanted)
    return [value for value, kept in zip(present, keep, strict=True) if kept]


def _kept(name: str, present: np.ndarray, wanted: Any) -> np.ndarray:
    keep = np.zeros(len(present), bool)
    for value in _values(wanted, present):
        matches = _matches(present, value)
        if not matches.any():
            shown = ", ".join(map(str, present[:30].tolist()))
            more = f", … ({len(present):,} in all)" if len(present) > 30 else ""
            raise InputError(f"No results at {name}={value}. The store has: {shown}{more}.")
        keep |= matches
    return keep


def _values(wanted: Any, present: np.ndarray) -> list[Any]:
    if not isinstance(wanted, str):
        return list(wanted) if isinstance(wanted, Iterable) else [wanted]
    if _matches(present, wanted).any():
        return [wanted]
    if wanted.startswith("[") and wanted.endswith("]"):
        wanted = wanted[1:-1]
    return commas.split(wanted)


def _matches(present: np.ndarray, value: Any) -> np.ndarray:
    if present.dtype.kind == "b":
        return np.array([str(item).lower() == str(value).lower() for item in present.tolist()])
    if present.dtype.kind not in "if":
        return np.array([item == value for item in present.tolist()], bool)
    if isinstance(value, slice):
        return _between(present, value.start, value.stop)
    if ends := re.fullmatch(r"([^:]*?)(?:\.\.|:)([^:]*)", str(value)):
        return _between(present, *(end.strip() or None for end in ends.groups()))
    if counted := re.fullmatch(r"range\(([^,]+),([^,]+)(?:,([^,]+))?\)", str(value)):
        start, stop, step = (_number(part or 1) for part in counted.groups())
        steps = (present - start) / (step or math.nan)
        inside = (steps > -1e-9) & (steps < (stop - start) / (step or math.nan) - 1e-9)
        return np.asarray(inside & (abs(steps - steps.round()) < 1e-9))
    return _between(present, value, value)


def _between(present: np.ndarray, low: Any, high: Any) -> np.ndarray:
    if present.dtype.kind == "f":
        present = np.array(list(map(rounded, present.tolist())))
    above = True if low is None else present >= _number(low)
    return (
        np.ones(len(present), bool) & above & (True if high is None else present <= _number(high))
    )


def _number(value: Any) -> float:
    """Whole numbers stay exact."""
    try:
        return int(value) if re.fullmatch(r"[-+]?\d{1,18}", str(value)) else rounded(float(value))
    except (ValueError, TypeError):
        return math.nan
