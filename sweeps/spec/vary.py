"""Expand an entry's `vary` into its variants, each with a label and options.

A key of `vary` names an option, or is a *path* into one: `model.C` is the C of the option `model`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from ratesweep.sweeps.spec import calls, labels, signatures
from ratesweep.sweeps.spec.entries import Entry
from ratesweep.tasks.errors import InputError, unknown


@dataclass(frozen=True)
class Variant:
    """One combination of the values in `vary`."""

    label: str
    varied: dict[str, Any]
    """A value for each key of `vary`."""


def variants(entry: Entry) -> Iterator[Variant]:
    """Yield every combination. An entry with no `vary` has one, which is labelled by its name."""
    if not entry.vary:
        yield Variant(entry.name, {})
        return
    spellings = [
        [f"{key}={_spelled(entry, key, value)}" for value in listed]
        for key, listed in entry.vary.items()
    ]
    for spelled, chosen in zip(product(*spellings), product(*entry.vary.values()), strict=True):
        label = f"{entry.name}[{','.join(spelled)}]"
        yield Variant(label, dict(zip(entry.vary, chosen, strict=True)))


def written_options(entry: Entry, variant: Variant) -> dict[str, Any]:
    """Return a variant's options, as they would be written without `vary`."""
    paths = [key for key in variant.varied if _is_path(entry, key)]
    whole_options = {key: value for key, value in variant.varied.items() if key not in paths}
    options = entry.fixed | whole_options
    for path in sorted(paths, key=lambda path: path.count(".")):  # an object before its parts
        options = _replaced(options, path.split("."), variant.varied[path])
    return options


def _spelled(entry: Entry, key: str, value: Any) -> str:
    if _is_path(entry, key):
        return labels.target_name(value) if key.endswith("._target_") else labels.short(value)
    if entry.recursive and calls.holds_call(value):
        return labels.short(value)
    return labels.printed(value)


def _is_path(entry: Entry, key: str) -> bool:
    """Say whether a key of `vary` leads into an option.

    A key with dots does, unless the function has `**options` and there is nothing to lead into.
    """
    if "." not in key:
        return False
    option = key.partition(".")[0]
    if option in entry.fixed or option in entry.vary:
        return True
    signature = signatures.estimator_signature(entry.name, entry.function)
    if option in signature.parameters or not signatures.takes_any_keyword(signature):
        return True
    return calls.holds_call([entry.fixed, entry.vary])


def _replaced(holder: Any, path: list[str], value: Any, depth: int = 0) -> Any:
    """Return a copy of `holder`, which is `depth` steps along `path`, with `value` at its end."""
    if depth == len(path):
        return value
    children = calls.children(holder)
    keys = {str(key): key for key in children}  # a path spells a list's indexes as text
    step = path[depth]
    # A call may be given a new argument, which its target's signature then vouches for.
    may_be_new = calls.is_call(holder) and depth == len(path) - 1
    if step not in keys and not may_be_new:
        raise InputError(f"vary: {'.'.join(path)} leads nowhere. {_advice(keys, path, depth)}")
    key = keys.get(step, step)
    children[key] = _replaced(children.get(key), path, value, depth + 1)
    return calls.with_children(holder, children)


def _advice(keys: Mapping[str, Any], path: list[str], depth: int) -> str:
    """Return what to do about a path whose step at `depth` is none of `keys`."""
    place = ".".join(path[:depth])
    if keys:
        return str(unknown(f"part of {place}:" if place else "option", path[depth], keys))
    return f"Write {place or path[0]} out as a list or a mapping, such as {{_target_: ...}}."
