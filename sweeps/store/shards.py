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

MOST_SHARDS = 100_000


class Shard(NamedTuple):
    number: int
    """From 1."""
    of: int

    @classmethod
    def parse(cls, text: Any) -> Self:
        match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", str(text))
        if not (match and 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS):
            raise InputError(
                f"shard={text} must be like 3/10: counted from 1, of at most {MOST_SHARDS:,}."
            )
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    def store(self, whole: str) -> str:
        return f"{whole.removesuffix('.zarr')}.shard-{self.number}-of-{self.of}.zarr"

    def first_trials(
        self,
        axes: Mapping[str, Sequence[Value]],
        positions: Sequence[NDArray[np.intp]],
        defaults: Mapping[str, Value],
    ) -> NDArray[np.intp]:
        """For cells at these positions along the axes. The shard has every `of`-th from there.

        The deal starts at another shard in each cell, so that few trials a cell spread evenly too.
        """
        first = np.full((), self.number - 1)
        for (name, values), own in zip(axes.items(), positions, strict=True):
            shifts = [
                zlib.crc32(json.dumps([name, canonical(value)]).encode())
                * (value != defaults.get(name))
                for value in values
            ]
            first = first + np.array(shifts, np.intp)[own]
        return np.asarray(first % self.of)
