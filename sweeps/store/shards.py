"""Deal each cell's trials among the jobs of an array, by coordinates alone."""

import json
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Value
from ratesweep.tasks.streams import canonical

MOST_SHARDS = 100_000  # arbitrary, and catches a slip of the keyboard


class Shard(NamedTuple):
    """One job of an array, such as 3/10."""

    number: int
    """Which shard it is, counted from 1."""
    of: int
    """How many shards there are."""

    @classmethod
    def parse(cls, text: Any) -> Self:
        """Return the shard that a text such as `3/10` names."""
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(text))
        if not (match and 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS):
            raise InputError(
                f"shard={text} must be like 3/10: counted from 1, of at most {MOST_SHARDS:,}."
            )
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def store(self, whole: str) -> str:
        """Return the path of this shard's store, beside that of the whole sweep."""
        return f"{whole.removesuffix('.zarr')}.shard-{self.number}-of-{self.of}.zarr"

    def first_trials(
        self,
        axes: Mapping[str, Sequence[Value]],
        positions: Sequence[NDArray[np.intp]],
        defaults: Mapping[str, Value],
    ) -> NDArray[np.intp]:
        """Return the shard's first trial in the cells at these positions along the axes.

        It has every `of`-th trial from there. The deal starts at another shard in each cell, so
        that few trials a cell spread evenly too.
        """
        first = np.full((), self.number - 1)
        for (name, values), along in zip(axes.items(), positions, strict=True):
            shifts = [_shift(name, value, defaults) for value in values]
            first = first + np.array(shifts, np.intp)[along]
        return np.asarray(first % self.of)


def _shift(name: str, value: Value, defaults: Mapping[str, Value]) -> int:
    """Return how far a value moves the deal. A default does not, so a new field changes nothing."""
    if value == defaults.get(name):
        return 0
    return zlib.crc32(json.dumps([name, canonical(value)]).encode())
