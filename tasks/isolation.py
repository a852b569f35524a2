"""Keep one estimator from changing what the next one sees."""

import copy
from sys import getrefcount
from types import FunctionType
from typing import Any

import numpy as np

from ratesweep.tasks.global_generators import numpy_generator

_IMMUTABLE = (float, int, type(None), complex, str, bytes, np.number, np.bool_, FunctionType)


def is_immutable(value: Any) -> bool:
    return isinstance(value, _IMMUTABLE)


def isolated(value: Any) -> Any:
    """A deep copy, except that arrays which the experiment has marked read-only are shared."""
    if isinstance(value, _IMMUTABLE):
        return value
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value.copy("K") if value.flags.writeable else value.view()
    if type(value) in (tuple, list):
        return type(value)(map(isolated, value))
    if type(value) is dict:
        return {key: isolated(item) for key, item in value.items()}
    if hasattr(type(value), "__dataclass_fields__") and hasattr(value, "__dict__"):
        twin = copy.copy(value)
        vars(twin).update(isolated(vars(value)))
        return twin
    # SciPy's distributions hold NumPy's global generator, and a copy would repeat its draws.
    shared = numpy_generator()
    return copy.deepcopy(value, {id(shared): shared})


def is_unshared(value: Any) -> bool:
    """Whether the caller's variable is the only way to this array, or to each in this tuple.

    Then the last estimator may have it without a copy.
    """
    if type(value) is tuple:
        held = getrefcount(value) == _ONE_HOLDER
        return held and all(
            is_immutable(value[k]) or is_unshared(value[k]) for k in range(len(value))
        )
    plain = type(value) is np.ndarray and value.base is None and not value.dtype.hasobject
    return plain and getrefcount(value) == _ONE_HOLDER


def _holders(value: Any) -> int:
    return getrefcount(value)


def _count_of_one_holder() -> int:
    """It differs between versions of Python."""
    value = np.empty(0)
    return _holders(value)


_ONE_HOLDER = _count_of_one_holder()
