"""Check a store's attributes as they are read, so that no later code meets a malformed one."""

import json
from collections.abc import Mapping
from typing import Any

from ratesweep.analysis import schema
from ratesweep.analysis.targets import Target
from ratesweep.sweeps.store.shards import Shard

_NUMBER = int | float
_EXAMPLE = {"estimator": str, "cell": dict, "trial": int}

# A pattern is one of these:
#   a type
#   a set: the texts that are allowed
#   a list: it holds the pattern of every item
#   a dict: a pattern for each key. "*" stands for every key, and one that ends in "?" may be absent
_PLAIN = {"experiment": str, "seed": int, "parameters": [str], "metrics": [str], "size?": str}
_AS_JSON_TEXT = {
    "definitions": {
        "parameters": {"*": {"int", "float", "bool", "str"}},
        "code": str,
        "estimators": {"*": {"code": str, "options": dict}},
        "shard?": str | None,
        "defaults?": {"*": _NUMBER | str},
        "together?": [str],
        "axis_values?": {"*": [_NUMBER | str]},
        "draw?": str,
    },
    "axes?": {"*": str},
    "outputs?": {"*": str | None},
    "forms?": {"*": {"form": list, "columns": [str]}},
    "failures": [_EXAMPLE | {"error": str}],
    "warnings?": [_EXAMPLE | {"warning": str}],
    "unrepeatable?": [str],
    "edited?": [str],
    "limits?": {"*": {"0", "-0", "inf"}},
    "targets?": [Target.__annotations__ | {"level": _NUMBER, "precision": _NUMBER}],
    "runs?": [{"started": str, "command": str}],
}


def checked(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes as the store writes them, or raise a ValueError that names the flaw."""
    attributes = dict(attributes)
    for name in ("parameters", "metrics"):
        if isinstance(attributes.get(name), str):
            attributes[name] = schema.as_list(attributes[name])
    parsed = dict(attributes)
    for name in attributes.keys() & {key.removesuffix("?") for key in _AS_JSON_TEXT}:
        try:
            parsed[name] = json.loads(attributes[name])
        except (ValueError, TypeError) as error:
            raise ValueError(f"attrs[{name!r}] is not JSON text") from error
    _match(parsed, {**_PLAIN, **_AS_JSON_TEXT}, "attrs")
    if not attributes["metrics"]:
        raise ValueError("attrs['metrics'] is empty")
    definitions = parsed["definitions"]
    if attributes["parameters"] != list(definitions["parameters"]):
        raise ValueError("attrs['parameters'] and attrs['definitions'] name different parameters")
    axes = definitions.get("axis_values", {})
    if not set(parsed.get("axes", {}).values()) <= axes.keys():
        raise ValueError("attrs['axes'] names an axis that attrs['definitions'] lacks")
    size = schema.size(attributes)
    if size and size not in axes and definitions["parameters"].get(size) not in ("int", "float"):
        raise ValueError(f"attrs['definitions']['parameters'] has no {size!r} that is a number")
    if definitions.get("shard") is not None:
        Shard.parse(definitions["shard"])
    return attributes


def _match(value: Any, pattern: Any, where: str) -> None:
    """Raise a ValueError unless a value fits a pattern. `where` names the value in the message."""
    match pattern:
        case set():
            if not (isinstance(value, str) and value in pattern):
                raise ValueError(f"{where} is {value!r:.60}, not {' or '.join(sorted(pattern))}")
        case [item_pattern]:
            _match(value, list, where)
            for index, item in enumerate(value):
                _match(item, item_pattern, f"{where}[{index}]")
        case dict():
            _match(value, dict, where)
            for key, item_pattern in pattern.items():
                _match_key(value, key, item_pattern, where)
        case _:
            if not isinstance(value, pattern):
                raise ValueError(f"{where} is {value!r:.60}, not of type {_type_name(pattern)}")


def _match_key(mapping: dict[str, Any], key: str, pattern: Any, where: str) -> None:
    is_optional = key.endswith("?")
    names = list(mapping) if key == "*" else [key.removesuffix("?")]
    for name in names:
        if name in mapping:
            _match(mapping[name], pattern, f"{where}[{name!r}]")
        elif not is_optional:
            raise ValueError(f"{where} has no {name!r}")


def _type_name(kind: Any) -> str:
    """Return a name such as `int`, or `int | float`."""
    return kind.__name__ if isinstance(kind, type) else str(kind)
