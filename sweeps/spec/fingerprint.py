"""A digest of a definition and of all that it reaches in the user's own code.

It is taken from the objects in memory, which are what workers get. Comments, docstrings, line
numbers and unrelated functions leave it unchanged. Library code, built-ins included, counts by
its name and its `version` alone, and an object of a library's class by all that it holds.
"""

import copyreg
import dataclasses
import dis
import enum
import functools
import hashlib
import importlib.util
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ratesweep.sweeps.spec.usercode import is_users_file, is_users_module
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.global_generators import numpy_generator
from ratesweep.tasks.protocol import declared_limits

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, np.generic, enum.Enum)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_NO_EFFECT = {"theory", "memory_bytes", "estimators", "check_estimator", "_abc_impl"}
_WRAPPED = ("__wrapped__", "fget", "func", "pyfunc")
_GENERATED = {
    "__init__",
    "__repr__",
    "__eq__",
    "__hash__",
    "__setattr__",
    "__delattr__",
    "__replace__",
}


def fingerprint(definition: Any, *, contents: bool = True) -> str:
    """Return the digest. Bytecode differs between versions of Python, so it may say which.

    Without `contents`, a library's object counts by its plain public attributes alone. The two
    digests are equal unless some object holds more than those.
    """
    walk = _Walk(contents)
    digest = walk.digest(definition)
    return f"{digest} (Python {sys.version_info[0]}.{sys.version_info[1]})" if walk.code else digest


def with_targets(function: Any, targets: Sequence[Any]) -> str:
    """Return the digest of an estimator, and of the classes and functions that its options call."""
    if not targets:
        return fingerprint(function)
    # These members change no result in an experiment, but may in any other class.
    names = ["__init__", *sorted(_NO_EFFECT)]
    classes = [one for one in targets if isinstance(one, type) and is_users_module(one.__module__)]
    members = [getattr(cls, name, None) for cls in classes for name in names]
    return fingerprint([function, targets, members])


class _Walk:
    def __init__(self, contents: bool) -> None:
        self._contents = contents
        self.code = False
        self._seen: dict[int, tuple[Any, str]] = {}  # holding each object keeps its id its own

    def digest(self, value: Any) -> str:
        if isinstance(value, _PLAIN):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"
            parts = "\0".join(map(self.digest, self._parts(value)))
            self._seen[id(value)] = value, hashlib.sha256(parts.encode()).hexdigest()[:16]
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, FunctionType) and is_users_file(value.__code__.co_filename):
            yield from self._function(value)
        elif isinstance(value, type) and is_users_module(value.__module__):
            yield from _members(value)
        elif isinstance(value, CodeType):
            self.code = True
            yield value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
            for step in dis.get_instructions(value):
                if step.opname != "NOP":
                    yield from (step.opname, step.argval)
        elif isinstance(value, list | tuple):
            yield from value
        elif isinstance(value, Mapping):
            yield from value.items()
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.digest, value))
        elif isinstance(value, PurePath):
            yield value.name  # a project may move
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, ModuleType):
            yield value.__name__
            if is_users_module(value.__name__):
                yield {name: item for name, item in vars(value).items() if name[:2] != "__"}
        elif not isinstance(value, type) and hasattr(type(value), "__array__"):
            array = np.asarray(value)
            yield array.shape
            yield (
                array.tolist()
                if array.dtype.kind in "OT"
                else hashlib.sha256(array.tobytes()).digest()
            )
        else:
            yield from _library_object(value)
            if self._contents:
                yield from _contents(value)

    def _function(self, function: FunctionType) -> Iterator[Any]:
        yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
        steps = list(_steps(function.__code__))
        reached = list(_globals_used(steps, function.__globals__))
        for cell in function.__closure__ or ():
            try:
                reached.append(cell.cell_contents)
            except ValueError:  # a variable that has not been assigned yet
                continue
        if any(isinstance(value, _GENERATORS) for value in reached):
            raise InputError(
                f"{function.__qualname__} draws from a random generator of its own, which every "
                "worker would replay from the same state. Draw from the `rng` that it is given."
            )
        yield from reached
        for step in steps:
            if step.opname == "IMPORT_NAME":
                yield _imported_late(step.argval)


def _globals_used(steps: list[dis.Instruction], scope: Mapping[str, Any]) -> Iterator[Any]:
    """`helper.f` uses only f. A module of the user's that is used in any other way counts whole."""
    for index, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and not step.argval.startswith("__"):
            value = scope.get(step.argval)
            for after in steps[index + 1 : index + 9]:
                own = isinstance(value, ModuleType) and is_users_module(value.__name__)
                if not (own and after.opname in ("LOAD_ATTR", "LOAD_METHOD")):
                    break
                value = getattr(value, after.argval, None)
            yield value


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)


def _members(cls: type) -> Iterator[Any]:
    yield cls.__bases__
    generated = _GENERATED if dataclasses.is_dataclass(cls) else set()
    if generated and hasattr(cls, "sample") and hasattr(cls, "score"):
        # The store holds an experiment's fields and defaults apart, so that one can be added.
        generated = generated | {field.name for field in dataclasses.fields(cls) if field.init}
        if declared_limits(cls) is not None:
            generated.add("limits")  # like the theory, they change no result
    for name, member in sorted(vars(cls).items()):
        if name not in _NO_EFFECT | generated and (callable(member) or name[:2] != "__"):
            yield from (name, member)


def _library_object(value: Any) -> Iterator[Any]:
    """Its name, any code of the user's that it wraps, and the plain data that it holds."""
    named = value if hasattr(value, "__qualname__") or isinstance(value, np.ufunc) else type(value)
    package = str(getattr(named, "__module__", "")).partition(".")[0]
    yield type(value) if is_users_module(type(value).__module__) else f"{package}.{named.__name__}"
    yield str(vars(value).get("version")) if hasattr(value, "__dict__") else None
    for wrapped in _WRAPPED:
        yield getattr(value, wrapped, None)
    if named is not value:
        for name, member in _attributes(value).items():
            yield from (name, member)


def _attributes(value: Any) -> dict[str, Any]:
    """Return every attribute of a user's object, and the plain public ones of a library's."""
    own = is_users_module(type(value).__module__)
    return {
        name: member
        for name, member in sorted(getattr(value, "__dict__", {}).items())
        if own or (name[0] != "_" and isinstance(member, (*_PLAIN, tuple, dict, np.ndarray)))
    }


def _contents(value: Any) -> Iterator[Any]:
    """Yield what a copy of an object would be made from, beyond its `_attributes`."""
    if _counts_by_name(value):
        return
    try:
        registered = copyreg.dispatch_table.get(type(value))
        reduced = registered(value) if registered else value.__reduce_ex__(4)
    except Exception:  # it cannot be pickled, so shipping it is refused or makes it anew
        return
    if isinstance(reduced, str):
        return
    padded: list[Any] = [*reduced, None, None, None]
    arguments, state, items, pairs = padded[1:5]
    attributes = _attributes(value)
    counted = [type(value), *attributes.values()]
    yield from (one for one in arguments if not any(one is known for known in counted))
    if isinstance(state, dict):
        for name in sorted(state.keys() - {*attributes, *_WRAPPED}, key=str):
            if not str(name).endswith(("__", "_version")):  # a docstring, or a library's stamp
                yield from (name, state[name])
    elif state is not None:
        yield state
    yield from items or ()
    yield from pairs or ()


def _counts_by_name(value: Any) -> bool:
    """Say whether this is code, or an object that a library defines, as SciPy does `norm`."""
    if hasattr(value, "__name__") or hasattr(type(value), "__get__"):
        return True
    if value is numpy_generator():  # each trial seeds it
        return True
    module = type(value).__module__
    if is_users_module(module):
        return False
    homes = (sys.modules.get(name) for name in (module, module.rpartition(".")[0]))
    return any(value is one for home in homes for one in getattr(home, "__dict__", {}).values())


def _imported_late(name: str) -> CodeType | None:
    """A module of the user's that is imported inside a function counts as a whole."""
    top = name.partition(".")[0]
    if not top or (top in sys.modules and not is_users_module(top)):
        return None
    spec = importlib.util.find_spec(top)
    if not (spec and spec.origin and spec.origin.endswith(".py") and is_users_file(spec.origin)):
        return None
    spec = importlib.util.find_spec(name) or spec
    return compile(Path(str(spec.origin)).read_bytes(), name, "exec", optimize=2)
