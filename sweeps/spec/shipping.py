"""Pickle a user's code by value, so that workers run what was launched, with no files."""

import functools
import io
import marshal
import random
import sys
import typing
from annotationlib import Format, ForwardRef, call_evaluate_function, get_annotations
from collections.abc import Mapping
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any, ParamSpec, TypeAliasType, TypeVar, TypeVarTuple

import cloudpickle

from ratesweep.sweeps.spec import unpickling
from ratesweep.sweeps.spec.usercode import is_users_module
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.global_generators import numpy_generator


def pickled(value: Any, parts: Mapping[str, Any]) -> bytes:
    """Return two pickles: `value`, and the user's functions and classes in it by module and name.

    `parts` names what `value` is made of, so that an error can say which is to blame.
    """
    already_by_value = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if is_users_module(name) and module.__name__ == name and name not in already_by_value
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
    buffer = io.BytesIO()
    pickler = _Pickler(buffer)
    try:
        pickler.dump(value)
        pickler.dump({module: dict(named) for module, named in pickler.definitions.items()})
    except Exception as error:
        raise InputError(
            f"{name} uses an object that cannot be sent to workers ({error}). Create it inside a "
            "function, under functools.cache if it is slow to make."
        ) from error
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that also takes what cloudpickle would refuse, send by name, or get wrong."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.definitions: dict[str, dict[str, Any]] = {}
        """The user's top-level functions and classes that were pickled, by module and name."""
        self._aliases: set[TypeAliasType] = set()

    def reducer_override(self, value: Any) -> Any:
        """Return a function that rebuilds `value` and its arguments, as `__reduce__` does."""
        self._note_definition(value)
        if isinstance(value, CodeType):  # cloudpickle drops the file name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if value is numpy_generator():  # a copy would give each worker the same draws
            return numpy_generator, ()
        if value is vars(random)["_inst"]:
            return getattr, (random, "_inst")
        if isinstance(value, functools.cached_property):
            return type(value), (value.func,), {"attrname": value.attrname}
        if isinstance(value, functools._lru_cache_wrapper) and is_users_module(value.__module__):
            return unpickling.cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, FunctionType):
            return self._reduce_function(value)
        if isinstance(value, ForwardRef):  # it holds all the globals of its module
            return ForwardRef, (value.__forward_arg__,)
        if isinstance(value, TypeAliasType) and is_users_module(str(value.__module__)):
            return self._reduce_alias(value)
        if _is_type_parameter(value):  # its bound is evaluated lazily, and may not exist
            return type(value), (value.__name__,)
        if isinstance(value, type) and is_users_module(value.__module__):
            with suppress(Exception):  # cloudpickle sends annotations only once they are evaluated
                get_annotations(value)
        return super().reducer_override(value)

    def _note_definition(self, value: Any) -> None:
        if isinstance(value, FunctionType | type | functools._lru_cache_wrapper):
            module, name = value.__module__, getattr(value, "__qualname__", "")
            if is_users_module(module) and vars(sys.modules[module]).get(name) is value:
                self.definitions.setdefault(module, {})[name] = value

    def _reduce_function(self, function: FunctionType) -> Any:
        is_singledispatch = {"registry", "dispatch"} <= vars(function).keys()
        if is_singledispatch and is_users_module(function.__module__):
            return unpickling.dispatching, (dict(vars(function)["registry"]),)
        try:
            return super().reducer_override(function)
        except Exception:  # cloudpickle evaluates annotations, which may raise anything
            return super().reducer_override(_with_forward_references(function))

    def _reduce_alias(self, alias: TypeAliasType) -> Any:
        """Reduce a `type` statement, which pickle would look for by name in the worker."""
        if alias in self._aliases:  # it is met again only if it refers to itself
            return ForwardRef, (alias.__name__,)
        self._aliases.add(alias)
        meaning = call_evaluate_function(alias.evaluate_value, Format.FORWARDREF)
        return unpickling.type_alias, (alias.__name__, meaning, alias.__type_params__)


def _is_type_parameter(value: Any) -> bool:
    """Say whether this is a T from `def f[T]`. It claims to be defined in `typing`, but is not."""
    if not isinstance(value, TypeVar | ParamSpec | TypeVarTuple):
        return False
    return value.__module__ == "typing" and vars(typing).get(value.__name__) is not value


def _with_forward_references(function: FunctionType) -> FunctionType:
    """Return a copy of a function, whose annotations hold by name what cannot be evaluated."""
    copy = FunctionType(
        function.__code__,
        function.__globals__,
        argdefs=function.__defaults__,
        closure=function.__closure__,
        kwdefaults=function.__kwdefaults__,
    )
    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(copy, name, getattr(function, name))
    vars(copy).update(vars(function))
    copy.__annotations__ = get_annotations(function, format=Format.FORWARDREF)
    return copy
