"""Select from results by value, however the value is spelled."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ratesweep.analysis import layout
from ratesweep.tasks.errors import InputError, unknown

_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[]*\])")


def select(results: xr.Dataset, where: Mapping[str, Any]) -> xr.Dataset:
    """Keep the given values of the given axes. A value may be a list, or text such as "1e3,1e4"."""
    axes = ["estimator", *layout.parameters(results), "trial"]
    for name, wanted in where.items():
        if name not in axes:
            raise unknown("parameter", name, axes)
        present = np.atleast_1d(results[name].values)
        keep = np.zeros(len(present), bool)
        for value in _values(wanted, present):
            matches = _matches(present, value)
            if not matches.any():
                shown = ", ".join(map(str, present[:30].tolist()))
                more = f", … ({len(present):,} in all)" if len(present) > 30 else ""
                raise InputError(f"No results at {name}={value}. The store has: {shown}{more}.")
            keep |= matches
        if name in results.dims:
            results = results.isel({name: np.flatnonzero(keep)})
    return results


def _values(wanted: Any, present: np.ndarray) -> list[Any]:
    if not isinstance(wanted, str):
        return list(wanted) if isinstance(wanted, Iterable) else [wanted]
    if _matches(present, wanted).any():
        return [wanted]
    if wanted.startswith("[") and wanted.endswith("]"):
        wanted = wanted[1:-1]
    return [item.strip() for item in _COMMA_OUTSIDE_BRACKETS.split(wanted)]


def _matches(present: np.ndarray, value: Any) -> np.ndarray:
    match present.dtype.kind:
        case "b":
            return np.array([str(item).lower() == str(value).lower() for item in present.tolist()])
        case "i" if re.fullmatch(r"[-+]?\d+", str(value)):
            return np.asarray(present == int(value))
        case "i":
            return np.asarray(present == _number(value))
        case "f":
            return np.isclose(present, float(f"{_number(value):.12g}"), rtol=1e-14, atol=0)
    return np.array([item == value for item in present.tolist()])


def _number(value: Any) -> float:
    try:
        return float(value)
    except ValueError:
        return math.nan
