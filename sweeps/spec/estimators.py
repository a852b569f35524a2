"""Turn a sweep's `estimators` into labelled functions whose options are known to fit."""

import inspect
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

from ratesweep.sweeps.spec import calls, labels, values
from ratesweep.sweeps.spec.config import ONLY
from ratesweep.sweeps.spec.fingerprint import fingerprint
from ratesweep.sweeps.spec.usercode import Importer
from ratesweep.tasks import global_generators
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Estimator
from ratesweep.tasks.streams import rounded
from ratesweep.tasks.trials import Labelled

MOST_ESTIMATORS = 10_000

_Parameter = inspect.Parameter


@dataclass(frozen=True)
class _Entry:
    """One item of `estimators`, which `vary` may turn into many."""

    name: str
    function: Estimator
    fixed: dict[str, Any]
    vary: dict[str, list[Any]]
    nested: bool
    """False if the options are to arrive as they are written, any `_target_` included."""
    only: str | None
    """The one label that an override has chosen."""


def resolve(given: Any, named: Mapping[str, Estimator], importer: Importer) -> list[Labelled]:
    """Return the estimators, with options that are yet to be `built`.

    `named` holds the experiment's short names. An entry that is repeated counts once.
    """
    entries = [_entry(one, named, importer) for one in values.items("estimators", given)]
    found: dict[str, Labelled] = {}
    offered = []
    for entry in entries:
        for label, varied in _variants(entry):
            offered.append(label)
            if entry.only not in (None, label):
                continue
            with _blaming(label):
                options = _options(entry, varied, importer)
            estimator = _labelled(label, entry.function, options)
            if not _same(found.setdefault(label, estimator), estimator):
                raise InputError(
                    f"Two estimators are labelled {label!r}. Give one its own label, as "
                    "in {name: other, _target_: ...}, or give an object in vary a _label_."
                )
    for entry in entries:
        if entry.only is not None and entry.only not in found:
            raise unknown("estimator", entry.only, offered)
    return list(found.values())


def built(estimator: Labelled, seed: int) -> Labelled:
    """Return the estimator with the objects that its options describe."""
    if not calls.targets(estimator.options):
        return estimator
    # A constructor may draw, as a network's does. Numba's generators could not be put back.
    generators = [one for one in global_generators.loaded() if one.module != "numba"]
    with _blaming(estimator.label), global_generators.borrowed():
        global_generators.seed(generators, f"{seed} {estimator.label}".encode(), 0)
        return replace(estimator, options=calls.built(estimator.options))


@contextmanager
def _blaming(label: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{label}, {error}") from error


def _same(first: Labelled, second: Labelled) -> bool:
    """1 and 1.0 differ here, because whoever lists both means two things by them."""
    if first is second:
        return True
    if first.function != second.function:
        return False
    return fingerprint(_in_order(first.options)) == fingerprint(_in_order(second.options))


def _in_order(option: Any) -> Any:
    if isinstance(option, calls.Call):
        return option.target, option.partial, _in_order([option.arguments, option.keywords])
    inside = {key: _in_order(item) for key, item in calls.children(option).items()}
    if type(option) is dict:
        return {key: inside[key] for key in sorted(inside, key=str)}
    return calls.with_children(option, inside)


def _entry(given: Any, named: Mapping[str, Estimator], importer: Importer) -> _Entry:
    options = dict(given) if isinstance(given, Mapping) else {"_target_": given}
    name = options.pop("name", None)
    target = options.pop("_target_", name)
    vary = options.pop("vary", {})
    only = options.pop(ONLY, None)
    nested = calls.flag(options, "_recursive_", True)
    options.pop("_recursive_", None)
    function = _function(target, given, named, importer)
    if name is None:
        name = (
            target.rpartition(".")[2]
            if isinstance(target, str)
            else getattr(target, "__name__", "")
        )
        if not name.isidentifier():
            raise InputError(f"{target!r} has no name. Give it as {{name: ..., _target_: ...}}.")
    if not isinstance(vary, Mapping):
        raise InputError(f"{name}: vary maps options to lists, as in vary: {{share: [0.1, 0.2]}}.")
    if both := options.keys() & vary.keys():
        raise InputError(f"{name}: the option {both.pop()!r} is both fixed and in vary.")
    axes = {
        str(key): [
            rounded(v) if isinstance(v, float) else v
            for v in map(calls.number_or_text, values.items(f"vary.{key}", listed))
        ]
        for key, listed in vary.items()
    }
    if (count := math.prod(map(len, axes.values()))) > MOST_ESTIMATORS:
        raise InputError(
            f"{name}: vary gives {count:,} estimators; the limit is {MOST_ESTIMATORS:,}."
        )
    fixed = {key: calls.number_or_text(value) for key, value in options.items()}
    return _Entry(str(name), function, fixed, axes, nested, only)


def _variants(entry: _Entry) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each combination of the values in `vary`, after its label."""
    axes = [
        [(f"{key}={_shown(entry, key, value)}", value) for value in listed]
        for key, listed in entry.vary.items()
    ]
    for chosen in product(*axes):
        suffix = ",".join(text for text, _ in chosen)
        varied = dict(zip(entry.vary, (value for _, value in chosen), strict=True))
        yield f"{entry.name}[{suffix}]" if varied else entry.name, varied


def _shown(entry: _Entry, key: str, value: Any) -> str:
    if not _is_path(entry, key):
        describes = entry.nested and calls.holds_call(value)
        return labels.short(value) if describes else labels.printed(value)
    return labels.target_name(value) if key.endswith("._target_") else labels.short(value)


def _is_path(entry: _Entry, key: str) -> bool:
    """A function with `**options` may take a name with dots, if there is nothing to reach into."""
    if "." not in key:
        return False
    first = key.partition(".")[0]
    if first in entry.fixed or first in entry.vary:
        return True
    declared = _signature(entry.name, entry.function).parameters
    takes_any = any(parameter.kind is _Parameter.VAR_KEYWORD for parameter in declared.values())
    describes = calls.holds_call([entry.fixed, entry.vary])
    return first in declared or describes or not takes_any


def _options(entry: _Entry, varied: dict[str, Any], importer: Importer) -> dict[str, Any]:
    paths = [key for key in varied if _is_path(entry, key)]
    options = entry.fixed | {key: value for key, value in varied.items() if key not in paths}
    for path in sorted(paths, key=lambda path: path.count(".")):  # an object before its parts
        options = _replaced(options, path.split("."), 0, varied[path])
    return {
        name: calls.read(value, name, importer)
        if entry.nested and calls.holds_call(value)
        else value
        for name, value in options.items()
    }


def _replaced(holder: Any, path: list[str], depth: int, value: Any) -> Any:
    """Return a copy of `holder`, which is `depth` steps along `path`, with `value` at its end."""
    if depth == len(path):
        return value
    inside, step = calls.children(holder), path[depth]
    keys = {str(key): key for key in inside}
    # A call may be given a new argument, which its target's signature then vouches for.
    if step not in keys and not (calls.is_call(holder) and depth == len(path) - 1):
        raise InputError(f"vary: {'.'.join(path)} leads nowhere. {_dead_end(keys, path, depth)}")
    key = keys.get(step, step)
    inside[key] = _replaced(inside.get(key), path, depth + 1, value)
    return calls.with_children(holder, inside)


def _dead_end(keys: Mapping[str, Any], path: list[str], depth: int) -> str:
    place = ".".join(path[:depth])
    if keys:
        return str(unknown(f"part of {place}:" if place else "option", path[depth], keys))
    name = place or path[0]
    return f"Write {name} out as a list or a mapping, such as {{_target_: ...}}."


def _function(
    target: Any, entry: Any, named: Mapping[str, Estimator], importer: Importer
) -> Estimator:
    if target is None:
        raise InputError(f"The estimator {entry!r} needs a `_target_`: a name or an import path.")
    function = target
    if isinstance(target, str):
        if target not in named and "." not in target:
            error = unknown("estimator", target, named)
            raise InputError(f"{error} Name one of your own by its path, such as study.{target}.")
        function = named[target] if target in named else importer.resolve("estimator", target)
    if not callable(function):
        raise InputError(f"The estimator {target!r} is not a function.")
    checked: Estimator = function
    return checked


def _signature(label: str, function: Estimator) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError as error:
        raise InputError(f"{label} has no signature. Wrap it in a function (data, rng).") from error


def _labelled(label: str, function: Estimator, options: dict[str, Any]) -> Labelled:
    signature = _signature(label, function)
    declared = signature.parameters
    rng = _rng_style(list(declared.values()), options)
    known = [name for name in list(declared)[1:] if name not in ("rng", "experiment")]
    if not any(parameter.kind is _Parameter.VAR_KEYWORD for parameter in declared.values()):
        for option in options:
            if option not in known:
                raise unknown(f"option of {label}:", option, known)
    supplied = dict.fromkeys(
        ["rng"] * (rng == "keyword") + ["experiment"] * ("experiment" in declared)
    )
    try:
        signature.bind(*[None] * (2 if rng == "second" else 1), **supplied, **options)
    except TypeError as error:
        raise InputError(
            f"{label}{signature} cannot be called with its options: {error}."
        ) from error
    return Labelled(label, function, options, rng, "experiment" in declared)


def _rng_style(
    declared: list[_Parameter], options: Mapping[str, Any]
) -> Literal["second", "keyword", "unused"]:
    """The generator goes to `rng`, or else to a required second argument under any name."""
    second = declared[1] if len(declared) > 1 else None
    if any(p.name == "rng" and p.kind is not p.POSITIONAL_ONLY for p in declared):
        return "keyword"
    if second is None:
        return "second" if declared and declared[0].kind is _Parameter.VAR_POSITIONAL else "unused"
    required = second.default is second.empty and second.kind < second.KEYWORD_ONLY
    return "second" if required and second.name not in (*options, "experiment") else "unused"
