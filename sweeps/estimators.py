"""Turn a sweep's `estimators` into labelled functions whose options are known to fit."""

import inspect
import math
import re
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, Literal

from ratesweep.sweeps import values
from ratesweep.sweeps.usercode import Importer
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Estimator
from ratesweep.tasks.streams import rounded
from ratesweep.tasks.trials import Labelled

MOST_ESTIMATORS = 10_000

_Parameter = inspect.Parameter


def resolve(given: Any, named: Mapping[str, Estimator], importer: Importer) -> list[Labelled]:
    """`named` holds the experiment's short names. An entry that is repeated counts once."""
    found: dict[str, Labelled] = {}
    for entry in values.items("estimators", given):
        for estimator in _expand(entry, named, importer):
            known = found.setdefault(estimator.label, estimator)
            if known.function != estimator.function or repr(known.options) != repr(
                estimator.options
            ):
                raise InputError(
                    f"Two estimators are labelled {estimator.label!r}. Give one its own label, as "
                    "in {name: other, _target_: ...}."
                )
    return list(found.values())


def _expand(entry: Any, named: Mapping[str, Estimator], importer: Importer) -> Iterator[Labelled]:
    options = dict(entry) if isinstance(entry, Mapping) else {"_target_": entry}
    name = options.pop("name", None)
    target = options.pop("_target_", name)
    vary = options.pop("vary", {})
    function = _function(target, entry, named, importer)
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
    axes = [
        [
            rounded(v) if isinstance(v, float) else v
            for v in map(_option, values.items(f"vary.{key}", listed))
        ]
        for key, listed in vary.items()
    ]
    if (count := math.prod(map(len, axes))) > MOST_ESTIMATORS:
        raise InputError(
            f"{name}: vary gives {count:,} estimators; the limit is {MOST_ESTIMATORS:,}."
        )
    options = {key: _option(value) for key, value in options.items()}
    for chosen in product(*axes):
        varied = dict(zip(vary, chosen, strict=True))
        suffix = ",".join(f"{key}={value}" for key, value in varied.items())
        yield _labelled(f"{name}[{suffix}]" if varied else str(name), function, options | varied)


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


def _option(value: Any) -> Any:
    """YAML leaves `-.5` as text."""
    return float(value) if isinstance(value, str) and re.fullmatch(r"[-+]\.\d+", value) else value


def _labelled(label: str, function: Estimator, options: dict[str, Any]) -> Labelled:
    try:
        signature = inspect.signature(function)
    except ValueError as error:
        raise InputError(f"{label} has no signature. Wrap it in a function (data, rng).") from error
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
