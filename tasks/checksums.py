"""These summaries of a user's objects let the spot check tell whether two runs agree."""

import dataclasses
import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import cloudpickle
import numpy as np

# These bound how much of a draw a checksum reads. They are arbitrary, but stores keep checksums,
# so a change would make old stores seem stale.
_MOST_ITEMS = 16  # of each container
_MOST_DEPTH = 3  # of containers inside containers
_MOST_NUMBERS = 1000  # of each array


def checksum(value: Any) -> float:
    """Return a weighted sum of some of the numbers in `value`, or NaN if none can be read.

    Unlike a hash, it moves as little as the numbers do if they are rounded.
    """
    try:
        parts = list(_numbers(value, _MOST_DEPTH))
    except Exception:  # the user's objects owe us nothing, and this must not fail their trial
        return math.nan
    if not parts:
        return math.nan
    with np.errstate(all="ignore"):
        numbers = np.concatenate(parts).astype(float)
        numbers = numbers[np.isfinite(numbers)]
        return float(numbers @ np.cos(np.arange(len(numbers))))


def pickle_digest(value: Any) -> str:
    """Return a hash of as much of `value` as can be pickled."""
    digest = hashlib.sha256()
    with suppress(Exception):  # the user's data need not be fit to pickle
        # The callback is given each array's memory, which spares a copy of it.
        pickled = cloudpickle.dumps(
            value, protocol=5, buffer_callback=lambda buffer: digest.update(buffer.raw())
        )
        digest.update(pickled)
    return digest.hexdigest()


def _numbers(value: Any, depth: int) -> Iterator[np.ndarray]:
    """Yield some numbers of each array, table or plain number inside `value`."""
    if isinstance(value, Real | np.ndarray | np.generic) or hasattr(type(value), "to_numpy"):
        array = np.asarray(value)
        if array.dtype.kind in "biufc":
            stride = array.size // _MOST_NUMBERS + 1
            yield array.flat[::stride].real
    elif depth > 0:
        for item in _items(value)[:_MOST_ITEMS]:
            yield from _numbers(item, depth - 1)


def _items(value: Any) -> Sequence[Any]:
    """Return what a container holds, in a fixed order. Anything else holds nothing."""
    if isinstance(value, tuple | list):
        return value
    if isinstance(value, Mapping):
        return [value[key] for key in sorted(value, key=str)]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return []
