"""Carry estimators through a store's JSON, which has no tuples and only text for keys.

A library may insist on either, as in `class_weight: {0: 1, 1: 5}`, and a replay must give it
what the run gave it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ratesweep.sweeps.spec.calls import children, with_children

_LONGEST_LIST = 1000


def plain(value: Any) -> Any:
    """A config as JSON, with classes and functions as their import paths."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        if len(value) > _LONGEST_LIST:
            return f"<{len(value):,} values from {value[0]} to {value[-1]}>"
        return list(map(plain, value))
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if hasattr(value, "__qualname__") and hasattr(value, "__module__"):
        return f"{value.__module__}.{value.__qualname__}"
    return str(value) if isinstance(value, Path) else f"<{value!r:.200}>"


def encoded(value: Any) -> Any:
    inside = {key: encoded(item) for key, item in children(value).items()}
    if type(value) is tuple:
        return {"_tuple_": list(inside.values())}
    if type(value) is dict and not all(isinstance(key, str) for key in value):
        return {"_pairs_": [[encoded(key), item] for key, item in inside.items()]}
    return with_children(value, inside)


def decoded(value: Any) -> Any:
    inside = {key: decoded(item) for key, item in children(value).items()}
    if list(inside) == ["_tuple_"]:
        return tuple(inside["_tuple_"])
    if list(inside) == ["_pairs_"]:
        return dict(inside["_pairs_"])
    return with_children(value, inside)
