"""Check a store's attributes as they are read, so that no later code meets a malformed one."""

import json
from collections.abc import Mapping
from typing import Any

from ratesweep.analysis import schema
from ratesweep.analysis.targets import Target
from ratesweep.sweeps.store.shards import Shard

_NUMBER = int | float
_EXAMPLE = {"estimator": str, "cell": dict, "trial": int}

# A pattern is a type; a set of the texts allowed; a list of the pattern of every item; or a dict of
# patterns by key, where a key that ends in "?" may be absent and "*" stands for every key.
_PLAIN = {"experiment": str, "seed": int, "parameters": [str], "metrics": [str]}
_AS_JSON_TEXT = {
    "definitions": {
        "parameters": {"n": {"int"}, "*": {"int", "float", "bool", "str"}},
        "code": str,
        "estimators": {"*": {"code": str, "options": dict}},
        "shard?": str | None,
        "defaults?": {"*": _NUMBER | str},
    },
    "failures": [_EXAMPLE | {"error": str}],
    "warnings?": [_EXAMPLE | {"warning": str}],
    "unrepeatable?": [str],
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
    if definitions.get("shard") is not None:
        Shard.parse(definitions["shard"])
    return attributes


def _match(value: Any, pattern: Any, where: str) -> None:
    if isinstance(pattern, set):
        if not (isinstance(value, str) and value in pattern):
            raise ValueError(f"{where} is {value!r:.60}, not {' or '.join(sorted(pattern))}")
    elif isinstance(pattern, list):
        _match(value, list, where)
        for at, item in enumerate(value):
            _match(item, pattern[0], f"{where}[{at}]")
    elif isinstance(pattern, dict):
        _match(value, dict, where)
        for key, inner in pattern.items():
            for name in value if key == "*" else [key.removesuffix("?")]:
                if name in value:
                    _match(value[name], inner, f"{where}[{name!r}]")
                elif not key.endswith("?"):
                    raise ValueError(f"{where} has no {name!r}")
    elif not isinstance(value, pattern):
        wanted = getattr(pattern, "__name__", pattern)
        raise ValueError(f"{where} is {value!r:.60}, not of type {wanted}")
