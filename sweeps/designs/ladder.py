"""The ladder is the values of n that a search may try, and a rung is one of them.

A rung is open to a search unless a limit, such as `target.max_n` or memory, closes it.
"""

import bisect
from collections.abc import Container
from typing import Protocol

from ratesweep.analysis.targets import Stop

RUNGS_PER_DOUBLING = 4
_DOUBLINGS = 62  # the last power of 2 that a store's 64-bit n can hold
_FIRST_N = 16  # arbitrary: cheap, and enough for most estimators to run

LADDER = sorted(
    {round(2 ** (j / RUNGS_PER_DOUBLING)) for j in range(RUNGS_PER_DOUBLING * _DOUBLINGS + 1)}
)
"""Every rung, in rising order. Stores hold trials at these n, so they must not change."""

FIRST_RUNGS = sorted(LADDER, key=lambda n: (n < _FIRST_N, abs(n - _FIRST_N)))
"""The rungs from 16 upwards, and then downwards. A search starts at the first that is open."""


class RungLimits(Protocol):
    """What a search needs to know of its experiment. See `rungs.ExperimentLimits`."""

    def limit_at(self, n: int) -> Stop | None:
        """Return the limit that closes the rung n, or None if it is open."""

    def floor_leads(self, n: int) -> bool:
        """Return whether the theory has a floor that is the larger part of the mean at n."""


class OpenRungs:
    """The ways in which one search moves along the ladder, past the rungs that are closed to it."""

    def __init__(self, limits: RungLimits) -> None:
        self._limits = limits

    def first(self) -> int:
        """Return the rung at which the search starts."""
        return next(n for n in FIRST_RUNGS if self._is_open(n))

    def beyond(self, edge: int, *, upwards: bool, stride: int) -> int | None:
        """Return the furthest open rung within `stride` rungs of `edge`, or None at a limit.

        If the experiment refuses all of those, it is the first one that the experiment accepts.
        """
        ahead = _rungs_ahead(edge, upwards=upwards)
        for n in reversed(ahead[:stride]):
            if self._is_open(n):
                return n
        for n in ahead:
            if self._limits.limit_at(n) != Stop.REFUSED:
                return n if self._is_open(n) else None
        return None

    def limit_beyond(self, edge: int, *, upwards: bool) -> Stop:
        """Return the limit that is met just past `edge`, where `beyond` finds no rung."""
        end_of_ladder = Stop.MAX_N if upwards else Stop.MIN_N
        ahead = _rungs_ahead(edge, upwards=upwards)
        if not ahead:
            return end_of_ladder
        limits = (self._limits.limit_at(n) for n in ahead)
        if next((limit for limit in limits if limit != Stop.REFUSED), None) == Stop.MEMORY:
            return Stop.MEMORY  # which a larger machine would lift
        return self._limits.limit_at(ahead[0]) or end_of_ladder

    def between(self, low: float, high: float) -> list[int]:
        """Return the open rungs strictly between two values of n."""
        inside = LADDER[bisect.bisect_right(LADDER, low) : bisect.bisect_left(LADDER, high)]
        return [n for n in inside if self._is_open(n)]

    def at(self, index: int, *, or_towards: int, avoiding: Container[int]) -> int:
        """Return the rung `LADDER[index]`, or the first open one on the way to `or_towards`."""
        index = min(max(index, 0), len(LADDER) - 1)
        step = 1 if LADDER[index] < or_towards else -1
        while LADDER[index] != or_towards:
            if self._is_open(LADDER[index]) and LADDER[index] not in avoiding:
                break
            index += step
        return LADDER[index]

    def _is_open(self, n: int) -> bool:
        return self._limits.limit_at(n) is None


def index_above(n: float) -> int:
    """Return the index in `LADDER` of the first rung that is n or more."""
    return bisect.bisect_left(LADDER, n)


def index_nearest(n: float) -> int:
    """Return the index in `LADDER` of the rung that is nearest to n, on a log scale."""
    above = index_above(n)
    if 0 < above < len(LADDER) and n**2 < LADDER[above - 1] * LADDER[above]:
        return above - 1
    return above


def _rungs_ahead(edge: int, *, upwards: bool) -> list[int]:
    """Return the rungs past `edge` in one direction, the nearest first."""
    index = index_above(edge)
    return LADDER[index + 1 :] if upwards else LADDER[:index][::-1]
