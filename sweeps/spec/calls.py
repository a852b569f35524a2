"""Options that say how to make an object, such as `{_target_: sklearn.svm.SVC, C: 10}`.

Such a mapping is first read into a `Call`, which runs nothing and is what the store remembers.
The object is built afterwards, once, at launch.
"""

import functools
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import hydra.utils
import numpy as np
from hydra.errors import InstantiationException
from omegaconf import OmegaConf

from ratesweep.sweeps.spec.fingerprint import fingerprint
from ratesweep.sweeps.spec.signatures import signature_of, takes_any_keyword
from ratesweep.sweeps.spec.usercode import Importer, describe
from ratesweep.tasks.errors import InputError, unknown

RESERVED = ("_target_", "_args_", "_partial_", "_recursive_", "_convert_", "_label_")
"""The keys beside a `_target_` that are not keyword arguments."""


@dataclass(frozen=True)
class Call:
    """A class or function with its arguments, which may hold further calls."""

    target: Callable[..., Any]
    path: str
    """The target's import path."""
    arguments: list[Any]
    keywords: dict[str, Any]
    partial: bool
    """True if the target is to be bound to its arguments, and not called."""
    place: str
    """Where it stands among the options, as in `model.steps.0.1`."""


def children(value: Any) -> dict[Any, Any]:
    """Return what a plain dict, list or tuple holds, by key or index. Nothing else is entered."""
    if type(value) is dict:
        return dict(value)
    return dict(enumerate(value)) if type(value) in (list, tuple) else {}


def with_children(value: Any, new: dict[Any, Any]) -> Any:
    """Return a container of the same type as `value` that holds `new`, if that holds anything."""
    if not new:
        return value
    return new if type(value) is dict else type(value)(new.values())


def is_call(written: Any) -> bool:
    """Say whether this is a mapping with a `_target_`."""
    return type(written) is dict and "_target_" in written


def holds_call(written: Any) -> bool:
    """Say whether there is a mapping with a `_target_` here, at any depth."""
    return is_call(written) or any(map(holds_call, children(written).values()))


def number_or_text(value: Any) -> Any:
    """Return `-.5`, which YAML leaves as text, as a number."""
    return float(value) if isinstance(value, str) and re.fullmatch(r"[-+]\.\d+", value) else value


def flag(written: Mapping[str, Any], key: str, *, default: bool) -> bool:
    """Return a setting such as `_partial_`, which must be true or false."""
    value = written.get(key, default)
    if not isinstance(value, bool):
        raise InputError(f"{key} must be true or false, not {value!r}.")
    return value


def read(written: Any, place: str, importer: Importer) -> Any:
    """Return an option with a checked `Call` for each mapping in it that has a `_target_`."""
    if is_call(written):
        return _read_call(written, place, importer)
    inside = {
        key: read(item, f"{place}.{key}", importer) for key, item in children(written).items()
    }
    return number_or_text(with_children(written, inside))


def built(option: Any) -> Any:
    """Return an option with the result of each `Call` in its place."""
    if not isinstance(option, Call):
        inside = children(option)
        for key in sorted(inside, key=str):  # constructors may draw, and key order must not matter
            inside[key] = built(inside[key])
        return with_children(option, inside)
    arguments, keywords = built(option.arguments), built(option.keywords)
    try:
        return _instantiate(option, arguments, keywords)
    except (Exception, SystemExit) as error:
        cause = " ".join(describe(error).split())
        raise InputError(f"option {option.place}: {option.path} failed with {cause}") from error


def targets(option: Any) -> list[Callable[..., Any]]:
    """Return the classes and functions that an option calls, whatever the order of its keys."""
    return [call.target for call in sorted(_calls(option), key=lambda call: call.place)]


def text(option: Any) -> str:
    """Return an option in full, with sorted keys. A library may tell 1.0 from 1, so this does."""
    if isinstance(option, Call):
        keywords = sorted(f"{name}={text(item)}" for name, item in option.keywords.items())
        arguments = [*map(text, option.arguments), *keywords]
        if option.partial:
            return f"partial({', '.join([option.path, *arguments])})"
        return f"{option.path}({', '.join(arguments)})"
    if type(option) is dict:
        pairs = sorted(f"{text(key)}: {text(item)}" for key, item in option.items())
        return "{" + ", ".join(pairs) + "}"
    if type(option) in (list, tuple):
        items = ", ".join(map(text, option))
        return f"[{items}]" if type(option) is list else f"({items})"
    return fingerprint(option.item() if isinstance(option, np.generic) else option)


def _instantiate(call: Call, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """Have Hydra make one call with its built arguments, and raise what the target raises.

    The arguments are bound first. OmegaConf would turn tuples into lists and dataclasses into
    mappings, and would interpolate text a second time.
    """
    bound = functools.partial(call.target, *arguments, **keywords)
    node = OmegaConf.create(
        {"_target_": bound, "_partial_": call.partial}, flags={"allow_objects": True}
    )
    try:
        made = hydra.utils.instantiate(node)
    except InstantiationException as error:
        raise error.__cause__ or error from None
    if isinstance(made, functools.partial):  # Hydra's own kind would need Hydra in every trial
        return functools.partial(made.func, *made.args, **made.keywords)
    return made


def _calls(option: Any) -> Iterator[Call]:
    if isinstance(option, Call):
        yield option
        option = [option.arguments, option.keywords]
    for item in children(option).values():
        yield from _calls(item)


def _read_call(written: dict[Any, Any], place: str, importer: Importer) -> Call:
    keywords = {name: item for name, item in written.items() if name not in RESERVED}
    arguments = written.get("_args_", [])
    try:
        target = _target(written["_target_"], importer)
        partial = flag(written, "_partial_", default=False)
        recursive = flag(written, "_recursive_", default=True)
        if type(arguments) not in (list, tuple):
            raise InputError(f"_args_ must be a list, not {arguments!r}.")
        path = _path(target, written["_target_"])
        _check_arguments(target, path, arguments, keywords, partial)
    except InputError as error:
        raise InputError(f"option {place}: {error}") from error
    if recursive:
        arguments = read(arguments, f"{place}._args_", importer)
        keywords = read(keywords, place, importer)
    return Call(target, path, list(arguments), keywords, partial, place)


def _target(given: Any, importer: Importer) -> Callable[..., Any]:
    target: object = importer.resolve("_target_", given) if isinstance(given, str) else given
    if not callable(target):
        raise InputError(f"The _target_ {given!r} is not a class or a function.")
    return target


def _path(target: Any, given: Any) -> str:
    """Return the shortest import path, so that a class is the same however it was named."""
    name = getattr(target, "__qualname__", type(target).__qualname__)
    packages = str(getattr(target, "__module__", "")).split(".")
    for depth in range(1, len(packages) + 1):
        module = ".".join(packages[:depth])
        member: Any = sys.modules.get(module)
        for part in name.split("."):
            member = getattr(member, part, None)
        if member == target:
            return f"{module}.{name}"
    return given if isinstance(given, str) else name


def _check_arguments(
    target: Any, path: str, arguments: Iterable[Any], keywords: dict[Any, Any], partial: bool
) -> None:
    try:
        signature = signature_of(target)
    except TypeError, ValueError:  # compiled code may have none; the call itself will check
        return
    if not takes_any_keyword(signature):
        for name in keywords:
            if name not in signature.parameters:
                raise unknown(f"argument of {path}:", name, signature.parameters)
    bind = signature.bind_partial if partial else signature.bind
    try:
        bind(*arguments, **keywords)
    except TypeError as error:
        raise InputError(f"{path} cannot be called with its arguments: {error}.") from error
