"""Keep one estimator from changing what the next one sees."""

import copy
from types import FunctionType
from typing import Any

import numpy as np

_IMMUTABLE = (type(None), bool, int, float, complex, str, bytes, np.number, np.bool_, FunctionType)


def is_immutable(value: Any) -> bool:
    return isinstance(value, _IMMUTABLE)


def isolated(value: Any) -> Any:
    """A deep copy, except that arrays which the experiment has marked read-only are shared."""
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value.copy("K") if value.flags.writeable else value.view()
    if is_immutable(value):
        return value
    if type(value) in (tuple, list):
        return type(value)(map(isolated, value))
    if type(value) is dict:
        return {key: isolated(item) for key, item in value.items()}
    if hasattr(type(value), "__dataclass_fields__") and hasattr(value, "__dict__"):
        twin = copy.copy(value)
        vars(twin).update(isolated(vars(value)))
        return twin
    return copy.deepcopy(value)
