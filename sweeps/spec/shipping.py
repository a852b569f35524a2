"""Pickle a user's code by value, so that workers run what was launched, with no files."""

import functools
import io
import marshal
import random
import sys
from collections.abc import Mapping
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from ratesweep.sweeps.spec.unpickling import cached, dispatching
from ratesweep.sweeps.spec.usercode import is_users_module
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.global_generators import numpy_generator


def pickled(value: Any, parts: Mapping[str, Any]) -> bytes:
    """Return two pickles: `value`, and the user's functions and classes in it by module and name.

    `parts` names what `value` is made of, so that an error can say which is to blame.
    """
    by_value = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if is_users_module(name) and module.__name__ == name and name not in by_value
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return _dumps("The sweep", value)
    except InputError:
        for name, part in parts.items():
            _dumps(name, part)
        raise
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _dumps(name: str, value: Any) -> bytes:
    try:
        pickler = _Pickler(buffer := io.BytesIO())
        pickler.dump(value)
        pickler.dump({module: dict(named) for module, named in pickler.named.items()})
    except Exception as error:
        raise InputError(
            f"{name} uses an object that cannot be sent to workers ({error}). Create it inside a "
            "function, under functools.cache if it is slow to make."
        ) from error
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """What cloudpickle would refuse, send by name, or get wrong."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.named: dict[str, dict[str, Any]] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType | type | functools._lru_cache_wrapper):
            module, name = value.__module__, getattr(value, "__qualname__", "")
            if is_users_module(module) and vars(sys.modules[module]).get(name) is value:
                self.named.setdefault(module, {})[name] = value
        if isinstance(value, CodeType):  # it drops the file name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if value is numpy_generator():  # a copy would give each worker the same draws
            return numpy_generator, ()
        if value is vars(random)["_inst"]:
            return getattr, (random, "_inst")
        if isinstance(value, functools.cached_property):
            return type(value), (value.func,), {"attrname": value.attrname}
        if isinstance(value, functools._lru_cache_wrapper) and is_users_module(value.__module__):
            return cached, (value.__wrapped__, value.cache_parameters())
        dispatches = (
            isinstance(value, FunctionType) and {"registry", "dispatch"} <= vars(value).keys()
        )
        if dispatches and is_users_module(value.__module__):
            return dispatching, (dict(value.registry),)
        return super().reducer_override(value)
