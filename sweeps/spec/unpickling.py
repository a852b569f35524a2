"""Functions that a shipped study calls while it is unpickled, to rebuild what pickle cannot."""

from collections.abc import Callable, Mapping
from functools import lru_cache, singledispatch
from typing import Any, TypeAliasType


def cached(function: Callable[..., Any], parameters: Mapping[str, Any]) -> Any:
    """Rebuild a function under `functools.cache`."""
    return lru_cache(**parameters)(function)


def dispatching(registry: Mapping[type, Callable[..., Any]]) -> Any:
    """Rebuild a function under `functools.singledispatch`."""
    function = singledispatch(registry[object])
    for kind, implementation in registry.items():
        function.register(kind, implementation)
    return function


def type_alias(name: str, meaning: Any, parameters: tuple[Any, ...]) -> Any:
    """Rebuild what a `type` statement defined."""
    return TypeAliasType(name, meaning, type_params=parameters)
