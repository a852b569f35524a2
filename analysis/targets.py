"""What a store records of its searches for N*: each target, and why each search stopped."""

import enum
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Target(NamedTuple):
    """What a sweep's `target` asks for: the n at which the mean of `metric` falls to `level`."""

    metric: str
    level: float
    precision: float
    """The share of N* by which the upper end of its 95% interval may exceed it."""
    min_n: int
    max_n: int | None
    """None leaves the limit to the search, which sets one if a trial's cost grows with n."""
    max_trials: int
    """The most for one estimator and setting, over all n."""
    drop_failures: bool


class Stop(enum.IntEnum):
    """Why a search stopped. Stores hold these numbers, one for each estimator and setting."""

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
"""The stops of a search that located N*."""

LIMITS = (
    Stop.MAX_N,
    Stop.MIN_N,
    Stop.MEMORY,
    Stop.REFUSED,
    Stop.MAX_TRIALS,
    Stop.FAILURES,
    Stop.FLOOR,
)
"""The stops of a search that could not go on. Its N* is reported as a bound."""


def variable(index: int) -> str:
    """Return the name of the variable that holds the stops of a store's target number `index`."""
    return f"target_{index}"


def stored(attributes: Mapping[Any, Any]) -> dict[str, Target]:
    """Return the targets in a store's attributes, by variable and in order of first use."""
    listed = json.loads(attributes.get("targets", "[]"))
    return {variable(index): Target(**fields) for index, fields in enumerate(listed)}


def standing(earlier: NDArray[Any], later: NDArray[Any]) -> NDArray[Any]:
    """Return the stop that holds for an N* searched twice: the earlier if it found N*.

    Otherwise it is the later, if there was a later search.
    """
    return np.where(np.isin(earlier, FOUND) | (later == Stop.NOT_SEARCHED), earlier, later)
