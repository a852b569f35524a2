"""A digest of a definition and of all that it reaches in the user's own code.

It is taken from the objects in memory, which are what workers get. Comments, docstrings, line
numbers, annotations and unrelated functions leave it unchanged. Library code, built-ins included,
counts by its name and its `version` alone, and an object of a library's class by all that it holds.

Annotations do count on what is defined inside a function, or in a module that a function imports.
Those are seen only as bytecode, which cannot tell a hint from the field of a dataclass.

Stores hold these digests, so the parts of a value, and their order, must not change.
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

from ratesweep.sweeps.spec import bytecode
from ratesweep.sweeps.spec.usercode import globals_of, is_users_file, is_users_module
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.global_generators import numpy_generator
from ratesweep.tasks.protocol import declared_limits

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, np.generic, enum.Enum)
"""The types whose `repr` serves as their digest."""
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_WRAPPED = ("__wrapped__", "fget", "func", "pyfunc")
"""The attributes in which decorators keep the function that they wrap."""
_NO_EFFECT = {"theory", "memory_bytes", "estimators", "check_estimator", "_abc_impl"}
"""The members of an experiment that change no result."""
_SCORING = {"score", "metrics"}
_ANNOTATIONS = {"__annotate__", "__annotate_func__"}
"""A class's function for its annotations. It reaches the class's docstring and line number."""
_MADE_BY_DATACLASS = {
    "__init__",
    "__repr__",
    "__eq__",
    "__hash__",
    "__setattr__",
    "__delattr__",
    "__replace__",
}
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_MOST_DOTS = 8  # followed in a name such as package.helper.f; arbitrary


def fingerprint(definition: Any, *, contents: bool = True) -> str:
    """Return the digest. Bytecode differs between versions of Python, so it may say which.

    Without `contents`, a library's object counts by its plain public attributes alone. The two
    digests are equal unless some object holds more than those.
    """
    return _Walk(contents).fingerprint(definition)


def without_scoring(experiment: type) -> str:
    """Return the digest of all in an experiment on which its estimates and truths can depend."""
    return _Walk(contents=True, unscored=experiment.__mro__).fingerprint(experiment)


def functions_reached(definition: Any) -> list[FunctionType]:
    """Return the user's functions that a digest of the definition covers."""
    walk = _Walk(contents=True)
    walk.digest(definition)
    functions = [value for value in walk.visited if isinstance(value, FunctionType)]
    return [function for function in functions if is_users_file(function.__code__.co_filename)]


def with_targets(function: Any, targets: Sequence[Any]) -> str:
    """Return the digest of an estimator, and of the classes and functions that its options call."""
    if not targets:
        return fingerprint(function)
    # These members change no result in an experiment, but may in any other class.
    names = ["__init__", *sorted(_NO_EFFECT)]
    classes = filter(_is_users_class, targets)
    members = [getattr(cls, name, None) for cls in classes for name in names]
    return fingerprint([function, targets, members])


class _Walk:
    """A walk over all that a value reaches. A value's digest is a hash of its parts' digests."""

    def __init__(self, contents: bool, unscored: Sequence[type] = ()) -> None:
        """Of the classes in `unscored`, the members that serve only to score are left out."""
        self._met_bytecode = False
        self._contents, self._unscored = contents, unscored
        self._digests: dict[int, str] = {}  # by id
        self.visited: list[Any] = []  # kept alive, so that no id is used twice

    def fingerprint(self, value: Any) -> str:
        digest = self.digest(value)
        if self._met_bytecode:
            return f"{digest} (Python {sys.version_info[0]}.{sys.version_info[1]})"
        return digest

    def digest(self, value: Any) -> str:
        if isinstance(value, _PLAIN):
            return repr(value)
        if id(value) not in self._digests:
            self.visited.append(value)
            self._digests[id(value)] = "cycle"  # for a part that leads back to this value
            parts = "\0".join(map(self.digest, self._parts(value)))
            self._digests[id(value)] = hashlib.sha256(parts.encode()).hexdigest()[:16]
        return self._digests[id(value)]

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, FunctionType) and is_users_file(value.__code__.co_filename):
            yield from _function_parts(value)
        elif _is_users_class(value):
            yield from _class_parts(value, _SCORING if value in self._unscored else set())
        elif isinstance(value, CodeType):
            self._met_bytecode = True
            yield from _code_parts(value)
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
            yield from _array_parts(np.asarray(value))
        else:
            yield from _object_parts(value)
            if self._contents:
                yield from _contents(value)


def _is_users_class(value: Any) -> bool:
    return isinstance(value, type) and is_users_module(value.__module__)


def _code_parts(code: CodeType) -> Iterator[Any]:
    yield code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for instruction in bytecode.instructions(code):
        if instruction.name != "NOP":
            yield from (instruction.name, instruction.argument)
            if instruction.handler is not None:
                yield f"handled at {instruction.handler}"


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    instructions = list(bytecode.with_nested(function.__code__))
    reached = list(_globals_used(instructions, function.__globals__))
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
    for instruction in instructions:
        if instruction.opname == "IMPORT_NAME":
            yield _imported_late(instruction.argval)


def _globals_used(instructions: list[dis.Instruction], scope: Mapping[str, Any]) -> Iterator[Any]:
    """Yield the globals that are loaded.

    `helper.f` uses only f. A module of the user's that is used in any other way counts whole.
    """
    for index, load in enumerate(instructions):
        if load.opname not in _GLOBAL_LOADS or load.argval.startswith("__"):
            continue
        value = scope.get(load.argval)
        for following in instructions[index + 1 : index + 1 + _MOST_DOTS]:
            in_users_module = isinstance(value, ModuleType) and is_users_module(value.__name__)
            if not in_users_module or following.opname != "LOAD_ATTR":
                break
            value = getattr(value, following.argval, None)
        yield value


def _imported_late(name: str) -> CodeType | None:
    """Return the code of a module that a function imports, if the module is the user's."""
    top = name.partition(".")[0]
    if not top or (top in sys.modules and not is_users_module(top)):
        return None
    spec = importlib.util.find_spec(top)
    if not (spec and spec.origin and spec.origin.endswith(".py") and is_users_file(spec.origin)):
        return None
    spec = importlib.util.find_spec(name) or spec
    source = Path(str(spec.origin)).read_bytes()
    return compile(source, name, "exec", optimize=2)  # without docstrings


def _class_parts(cls: type, left_out: set[str]) -> Iterator[Any]:
    yield cls.__bases__
    ignored = _ignored_members(cls) | left_out
    for name, member in sorted(vars(cls).items()):
        if name not in ignored and (callable(member) or not name.startswith("__")):
            yield from (name, member)
    if dataclasses.is_dataclass(cls):
        yield from _dataclass_parts(cls)


def _ignored_members(cls: type) -> set[str]:
    ignored = _NO_EFFECT | _ANNOTATIONS
    if not dataclasses.is_dataclass(cls):
        return ignored
    ignored |= _MADE_BY_DATACLASS
    if _is_experiment(cls):
        # The store holds an experiment's fields and defaults apart, so that one can be added.
        ignored |= {field.name for field in dataclasses.fields(cls) if field.init}
        if declared_limits(cls) is not None:
            ignored.add("limits")  # like the theory, they change no result
    return ignored


def _dataclass_parts(cls: type) -> Iterator[Any]:
    """Yield the methods that `dataclass` may make, which hold its fields' order and factories."""
    methods = [vars(cls).get(name) for name in sorted(_MADE_BY_DATACLASS)]
    if not _is_experiment(cls):
        yield from methods
        return
    # What `dataclass` made would change with each new parameter.
    yield from filter(_is_written_by_user, methods)
    for field in dataclasses.fields(cls):
        if not field.init and callable(field.default_factory):
            yield from (field.name, field.default_factory)


def _is_experiment(cls: type) -> bool:
    return hasattr(cls, "sample") and hasattr(cls, "score")


def _is_written_by_user(method: Any) -> bool:
    if not isinstance(method, FunctionType):
        return False
    code = method.__code__
    return is_users_file(code.co_filename) and not code.co_qualname.startswith("__create_fn__")


def _array_parts(array: np.ndarray) -> Iterator[Any]:
    yield array.shape
    if array.dtype.kind in "OT":  # the bytes of objects, and of strings of any length, are pointers
        yield array.tolist()
    else:
        yield hashlib.sha256(array.tobytes()).digest()


def _object_parts(value: Any) -> Iterator[Any]:
    """Yield the name of an object or of library code, any code that it wraps, and its data."""
    has_name = hasattr(value, "__qualname__") or isinstance(value, np.ufunc)
    if is_users_module(type(value).__module__):
        yield type(value)
    else:
        named = value if has_name else type(value)
        package = str(getattr(named, "__module__", "")).partition(".")[0]
        yield f"{package}.{named.__name__}"
    yield str(vars(value).get("version")) if hasattr(value, "__dict__") else None
    for wrapped in _WRAPPED:
        yield getattr(value, wrapped, None)
    if not has_name:
        for name, member in _attributes(value).items():
            yield from (name, member)


def _attributes(value: Any) -> dict[str, Any]:
    """Return every attribute of a user's object, and the plain public ones of a library's."""
    attributes = dict(sorted(getattr(value, "__dict__", {}).items()))
    if is_users_module(type(value).__module__):
        return attributes
    return {
        name: member
        for name, member in attributes.items()
        if not name.startswith("_") and isinstance(member, (*_PLAIN, tuple, dict, np.ndarray))
    }


def _contents(value: Any) -> Iterator[Any]:
    """Yield what a copy of an object would be made from, beyond its `_attributes`."""
    if _counts_by_name(value):
        return
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # it cannot be pickled, so shipping it is refused or makes it anew
        return
    if isinstance(reduced, str):  # it is pickled by name
        return
    padded: list[Any] = [*reduced, None, None, None]  # pickle lets the last three be left out
    arguments, state, list_items, dict_items = padded[1:5]
    attributes = _attributes(value)
    counted = [type(value), *attributes.values()]
    for argument in arguments:
        if not any(argument is part for part in counted):
            yield argument
    if isinstance(state, dict):
        for name in sorted(state.keys() - {*attributes, *_WRAPPED}, key=str):
            if not str(name).endswith(("__", "_version")):  # a docstring, or a library's stamp
                yield from (name, state[name])
    elif state is not None:
        yield state
    yield from list_items or ()
    yield from dict_items or ()


def _counts_by_name(value: Any) -> bool:
    """Say whether this is code, or an object that a library defines, as SciPy does `norm`."""
    if hasattr(value, "__name__") or hasattr(type(value), "__get__"):
        return True
    if value is numpy_generator():  # each trial seeds it
        return True
    module = type(value).__module__
    if is_users_module(module):
        return False
    for home in (module, module.rpartition(".")[0]):
        if any(value is member for member in globals_of(home).values()):
            return True
    return False
