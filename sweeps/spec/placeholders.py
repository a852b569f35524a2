"""Carry classes, functions and arrays past OmegaConf, which takes plain data only."""

from collections.abc import Mapping
from typing import Any

from omegaconf import DictConfig, ListConfig, OmegaConf

_SCALARS = (int, float, bool, str, type(None))
_LONGEST_LIST = 1000  # that OmegaConf is given, as it takes 0.1 ms for each item; arbitrary
_MOST_POINTS = 50  # that it is given, as it takes 1 ms for each; arbitrary


class Placeholders:
    """The objects that have been taken out of a config, each under the text that stands for it."""

    def __init__(self) -> None:
        self._objects: dict[str, Any] = {}

    def hold(self, value: Any) -> str:
        """Keep `value`, and return the text that stands for it."""
        placeholder = f"\0object {len(self._objects)}"
        self._objects[placeholder] = value
        return placeholder

    def with_points_held(self, settings: Any) -> Any:
        """Return a sweep's settings with a placeholder for many points that interpolate nothing."""
        points = settings.get("points") if type(settings) is dict else None
        if type(points) is list and len(points) > _MOST_POINTS and "${" not in repr(points):
            return settings | {"points": self.hold(points)}
        return settings

    def substituted(self, value: Any) -> Any:
        """Return `value` as plain data, with a placeholder for everything else in it."""
        if isinstance(value, DictConfig | ListConfig):
            value = OmegaConf.to_container(value, resolve=True)
        if isinstance(value, Mapping):
            return {key: self.substituted(item) for key, item in value.items()}
        if type(value) is list and len(value) <= _LONGEST_LIST:
            return [self.substituted(item) for item in value]
        return value if type(value) in _SCALARS else self.hold(value)

    def restored(self, value: Any) -> Any:
        """Return `value` with each placeholder's object back in its place."""
        if isinstance(value, dict):
            return {key: self.restored(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.restored(item) for item in value]
        return self._objects.get(value, value) if isinstance(value, str) else value
