"""Read one item of a sweep's `estimators`: its function, its name and its options."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ratesweep.sweeps.spec import calls, values
from ratesweep.sweeps.spec.overrides import ONLY
from ratesweep.sweeps.spec.usercode import Importer
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Estimator
from ratesweep.tasks.streams import rounded

MOST_ESTIMATORS = 10_000  # from one `vary`; arbitrary


@dataclass(frozen=True)
class Entry:
    """One item of `estimators`, which `vary` may turn into many."""

    name: str
    function: Estimator
    fixed: dict[str, Any]
    """The options that have one value."""
    vary: dict[str, list[Any]]
    """The values to try, by option or by a path into one, such as `model.C`."""
    recursive: bool
    """False if the options are to arrive as they are written, any `_target_` included."""
    only: str | None
    """The one label that an override has chosen."""


def read_entry(written: Any, short_names: Mapping[str, Estimator], importer: Importer) -> Entry:
    """Return the entry for a name, an import path, a function, or a mapping with options."""
    options = dict(written) if isinstance(written, Mapping) else {"_target_": written}
    name = options.pop("name", None)
    target = options.pop("_target_", name)
    vary = options.pop("vary", {})
    only = options.pop(ONLY, None)
    recursive = calls.flag(options, "_recursive_", default=True)
    options.pop("_recursive_", None)

    if target is None:
        raise InputError(f"The estimator {written!r} needs a `_target_`: a name or an import path.")
    function = _function(target, short_names, importer)
    name = _default_name(target) if name is None else str(name)
    fixed = {key: calls.number_or_text(value) for key, value in options.items()}
    return Entry(name, function, fixed, _checked_vary(name, vary, fixed), recursive, only)


def _function(target: Any, short_names: Mapping[str, Estimator], importer: Importer) -> Estimator:
    function: Estimator
    if not isinstance(target, str):
        function = target
    elif target in short_names:
        function = short_names[target]
    elif "." in target:
        function = importer.resolve("estimator", target)
    else:
        error = unknown("estimator", target, short_names)
        raise InputError(f"{error} Name one of your own by its path, such as study.{target}.")
    if not callable(function):
        raise InputError(f"The estimator {target!r} is not a function.")
    return function


def _default_name(target: Any) -> str:
    name = target.rpartition(".")[2] if isinstance(target, str) else getattr(target, "__name__", "")
    if not name.isidentifier():
        raise InputError(f"{target!r} has no name. Give it as {{name: ..., _target_: ...}}.")
    return name


def _checked_vary(name: str, written: Any, fixed: Mapping[str, Any]) -> dict[str, list[Any]]:
    if not isinstance(written, Mapping):
        raise InputError(f"{name}: vary maps options to lists, as in vary: {{share: [0.1, 0.2]}}.")
    if both := fixed.keys() & written.keys():
        raise InputError(f"{name}: the option {both.pop()!r} is both fixed and in vary.")
    vary = {
        str(key): [_varied_value(value) for value in values.items(f"vary.{key}", listed)]
        for key, listed in written.items()
    }
    count = math.prod(map(len, vary.values()))
    if count > MOST_ESTIMATORS:
        raise InputError(
            f"{name}: vary gives {count:,} estimators; the limit is {MOST_ESTIMATORS:,}."
        )
    return vary


def _varied_value(written: Any) -> Any:
    value = calls.number_or_text(written)
    return rounded(value) if isinstance(value, float) else value
