"""These copies keep one estimator from changing what the next one sees."""

import copy
from types import FunctionType
from typing import Any

import numpy as np

from ratesweep.tasks.global_generators import numpy_generator

_IMMUTABLE = (float, int, type(None), complex, str, bytes, np.number, np.bool_, FunctionType)


def is_immutable(value: Any) -> bool:
    """Say whether a value may be shared without a copy."""
    return isinstance(value, _IMMUTABLE)


def isolated(value: Any) -> Any:
    """Return a deep copy, in which arrays that the experiment has marked read-only are shared."""
    if isinstance(value, _IMMUTABLE):
        return value
    kind = type(value)
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.copy("K") if value.flags.writeable else value.view()
    if kind is tuple or kind is list:
        return kind(map(isolated, value))
    if kind is dict:
        return {key: isolated(item) for key, item in value.items()}
    if hasattr(kind, "__dataclass_fields__") and hasattr(value, "__dict__"):
        duplicate = copy.copy(value)
        vars(duplicate).update(isolated(vars(value)))
        return duplicate
    # SciPy's distributions hold NumPy's global generator, and a copy would repeat its draws.
    shared = numpy_generator()
    return copy.deepcopy(value, {id(shared): shared})
