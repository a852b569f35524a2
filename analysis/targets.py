"""What a store records of its searches for N*: each target, and why each search stopped."""

import enum
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Target(NamedTuple):
    metric: str
    level: float
    precision: float
    min_n: int
    max_n: int | None
    max_trials: int
    drop_failures: bool


class Stop(enum.IntEnum):
    """The codes in a target's variable, which has one for each estimator and setting."""

    NOT_SEARCHED = 0
    UNFINISHED = 1
    PRECISE = 2
    STEP = 3
    MAX_N = 4
    MIN_N = 5
    MEMORY = 6
    REFUSED = 7
    MAX_TRIALS = 8
    FAILURES = 9
    FLOOR = 10


REASONS = {
    Stop.NOT_SEARCHED: "",
    Stop.UNFINISHED: "the search has not finished",
    Stop.PRECISE: "as precise as asked",
    Stop.STEP: "the mean drops between two rungs",
    Stop.MAX_N: "n reached its limit, target.max_n",
    Stop.MIN_N: "the mean is already below the level at the least n",
    Stop.MEMORY: "a larger n does not fit in memory",
    Stop.REFUSED: "the experiment refuses the next n",
    Stop.MAX_TRIALS: "the trials reached target.max_trials",
    Stop.FAILURES: "trials failed",
    Stop.FLOOR: "the mean has a floor above the level",
}

FOUND = (Stop.PRECISE, Stop.STEP)
"""Every later code is a limit, and gives a bound."""


def variable(index: int) -> str:
    return f"target_{index}"


def stored(attributes: Mapping[Any, Any]) -> dict[str, Target]:
    """By variable, in order of first use."""
    listed = json.loads(attributes.get("targets", "[]"))
    return {variable(index): Target(**fields) for index, fields in enumerate(listed)}


def standing(earlier: NDArray[Any], later: NDArray[Any]) -> NDArray[Any]:
    """Of two searches' codes for one N*: the one that found it, or else the later."""
    return np.where(np.isin(earlier, FOUND) | (later == Stop.NOT_SEARCHED), earlier, later)
