"""Carry estimators through a store's JSON, which has no tuples and only text for keys.

A library may insist on either, as in `class_weight: {0: 1, 1: 5}`, and a replay must give it
what the run gave it.
"""

from typing import Any

from ratesweep.sweeps.spec.calls import children, with_children


def encoded(value: Any) -> Any:
    inside = {key: encoded(item) for key, item in children(value).items()}
    if type(value) is tuple:
        return {"_tuple_": list(inside.values())}
    if type(value) is dict and not all(isinstance(key, str) for key in value):
        return {"_pairs_": [[encoded(key), item] for key, item in inside.items()]}
    return with_children(value, inside)


def decoded(value: Any) -> Any:
    inside = {key: decoded(item) for key, item in children(value).items()}
    if list(inside) == ["_tuple_"]:
        return tuple(inside["_tuple_"])
    if list(inside) == ["_pairs_"]:
        return dict(inside["_pairs_"])
    return with_children(value, inside)
