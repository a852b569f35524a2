"""Functions that a shipped study calls while it is unpickled, to rebuild decorated functions."""

from collections.abc import Callable, Mapping
from functools import lru_cache, singledispatch
from typing import Any


def cached(function: Callable[..., Any], parameters: Mapping[str, Any]) -> Any:
    """Rebuild a function under `functools.cache`, while unpickling."""
    return lru_cache(**parameters)(function)


def dispatching(registry: Mapping[type, Callable[..., Any]]) -> Any:
    """Rebuild a function under `functools.singledispatch`, while unpickling."""
    function = singledispatch(registry[object])
    for kind, implementation in registry.items():
        function.register(kind, implementation)
    return function
