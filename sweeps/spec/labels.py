"""How a value of `vary` reads in an estimator's label.

A label seeds a random stream and keys stored results, so no spelling here may ever change. Each
depends on one value alone, and not on the others in its list.
"""

import enum
import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ratesweep.sweeps.spec.calls import RESERVED, children, is_call, number_or_text
from ratesweep.sweeps.spec.fingerprint import fingerprint
from ratesweep.sweeps.spec.signatures import signature_of
from ratesweep.tasks.streams import canonical

_LONGEST = 60  # characters; an arbitrary choice
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def printed(value: Any) -> str:
    """Return a value as Python prints it, unless that holds an address, which no run repeats."""
    text = f"{value}"
    return short(value) if _ADDRESS.search(text) and not isinstance(value, str) else text


def short(value: Any) -> str:
    """Return a value without spaces or packages. A long one keeps its names and gains a digest.

    >>> short({"_target_": "sklearn.svm.SVC", "kernel": "rbf", "C": 10.0})
    'SVC(C=10,kernel=rbf)'
    """
    text = _spelled(value)
    if len(text) <= _LONGEST:
        return text
    outer, *inner = list(_names(value)) or [type(value).__name__]
    outline = f"{outer}({','.join(inner)})" if inner else outer
    if len(outline) > _LONGEST:
        outline = outer
    return f"{outline}#{_digest(text)}"


def target_name(target: Any) -> str:
    """Return the name of a class or function, or of its import path, without its package."""
    if isinstance(target, str):
        return target.rpartition(".")[2]
    # SciPy's distributions are objects that have a `name`.
    return str(getattr(target, "__name__", getattr(target, "name", type(target).__name__)))


def _spelled(value: Any) -> str:
    """Return a value in full, without spaces or packages."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else number_or_text(value)
    if is_call(value):
        if "_label_" in value:
            return str(value["_label_"])
        keywords = {name: item for name, item in value.items() if name not in RESERVED}
        arguments = list(children(value.get("_args_")).values())
        partial = bool(value.get("_partial_"))
        return _spelled_call(value["_target_"], arguments, keywords, partial=partial)
    if isinstance(value, Mapping):
        pairs = sorted(f"{_spelled(key)}:{_spelled(item)}" for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, set | frozenset):
        return "{" + ",".join(sorted(map(_spelled, value))) + "}"
    if isinstance(value, list | tuple):
        items = ",".join(map(_spelled, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, str):
        return value if re.fullmatch(r"[^\W\d][\w./+-]*", value) else repr(str(value))
    return _spelled_object(value)


def _spelled_object(value: Any) -> str:
    if isinstance(value, functools.partial):
        return _spelled_call(value.func, value.args, value.keywords, partial=True)
    if inspect.ismethod(value):
        return f"{_spelled(value.__self__)}.{value.__name__}"
    if inspect.isfunction(value) and "<" in value.__qualname__:  # a lambda, or a closure
        return f"{value.__name__.strip('<>')}#{_digest(fingerprint(value))}"
    if hasattr(value, "__name__"):
        return str(value.__name__)
    is_standard = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
    if (is_standard or isinstance(value, enum.Enum)) and not _ADDRESS.search(str(value)):
        return str(canonical(value))
    if all(hasattr(value, name) for name in ("dist", "args", "kwds")):  # a frozen distribution
        return _spelled_call(value.dist, value.args, value.kwds)
    return _spelled_call(type(value), [], _constructor_arguments(value))


def _constructor_arguments(value: Any) -> dict[str, Any]:
    """Return the arguments that an object keeps under their names, but for those at defaults."""
    try:
        declared = signature_of(type(value)).parameters
    except ValueError:
        return {}
    kept = {
        name: getattr(value, name, getattr(value, f"_{name}", parameter.default))
        for name, parameter in declared.items()
    }
    return {
        name: item
        for name, item in kept.items()
        if _spelled(item) != _spelled(declared[name].default)
    }


def _spelled_call(
    target: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], *, partial: bool = False
) -> str:
    parts = list(map(_spelled, arguments))
    parts += sorted(f"{name}={_spelled(item)}" for name, item in keywords.items())
    if partial:
        parts.append("...")
    return f"{target_name(target)}({','.join(parts)})" if parts else target_name(target)


def _names(value: Any) -> Iterator[str]:
    """Yield the name of each `_target_` in a value, from the outside in."""
    if is_call(value):
        yield target_name(value["_target_"])
    inside = children(value)
    for key in sorted(inside, key=str) if type(value) is dict else inside:
        yield from _names(inside[key])


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
