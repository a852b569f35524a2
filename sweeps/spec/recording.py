"""Write a sweep's settings as the JSON that a store keeps, and read them back for a replay.

JSON has no tuples, and only text for keys. A library may insist on a tuple, or on other keys as in
`class_weight: {0: 1, 1: 5}`, and a replay must give it what the run gave it. So the estimators are
encoded, with `_tuple_` and `_pairs_` to mark those.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ratesweep.sweeps.spec.calls import children, with_children

_LONGEST_LIST = 1000  # that is written out in full; arbitrary


def recorded(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings as JSON."""
    encoded = settings | {"estimators": _encoded(settings["estimators"])}
    return {str(key): _plain(value) for key, value in encoded.items()}


def decoded(value: Any) -> Any:
    """Return recorded settings with their tuples, and their keys that are not text."""
    inside = {key: decoded(item) for key, item in children(value).items()}
    if list(inside) == ["_tuple_"]:
        return tuple(inside["_tuple_"])
    if list(inside) == ["_pairs_"]:
        return dict(inside["_pairs_"])
    return with_children(value, inside)


def _plain(value: Any) -> Any:
    """Return a value as JSON, with classes and functions as their import paths."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        if len(value) > _LONGEST_LIST:
            return f"<{len(value):,} values from {value[0]} to {value[-1]}>"
        return list(map(_plain, value))
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if hasattr(value, "__qualname__") and hasattr(value, "__module__"):
        return f"{value.__module__}.{value.__qualname__}"
    return str(value) if isinstance(value, Path) else f"<{value!r:.200}>"


def _encoded(value: Any) -> Any:
    inside = {key: _encoded(item) for key, item in children(value).items()}
    if type(value) is tuple:
        return {"_tuple_": list(inside.values())}
    if type(value) is dict and not all(isinstance(key, str) for key in value):
        return {"_pairs_": [[_encoded(key), item] for key, item in inside.items()]}
    return with_children(value, inside)
