"""Choose the trials that locate N*, round by round. Pure bookkeeping.

A search sees only the trials that it has asked for, and its path does not depend on the precision.
So it repeats itself after a kill, and a tighter one retraces a looser one before it goes on.
"""

import bisect
import math
from collections.abc import Sequence
from itertools import chain, dropwhile, islice
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.complexity.crossing import Crossings, Points, crossings
from ratesweep.analysis.measures.moments import Z95, Moments
from ratesweep.analysis.targets import Stop, Target
from ratesweep.tasks.streams import rounded

LADDER = sorted({round(2 ** (j / 4)) for j in range(4 * 62 + 1)})
FIRST_RUNGS = sorted(LADDER, key=lambda n: (n < 16, abs(n - 16)))
"""A search starts at the first of these that can run."""

# Chosen by simulation, for few trials at a coverage of 95%.
_FEWEST = 8  # trials at a rung
_FEWEST_NEAR = 32  # trials around the crossing, before their spread is believed
_TRIALS_A_SPREAD = 300  # likewise, for each unit of the squared coefficient of variation
_BLANK = 1000  # trials before nothing but zeros is believed: other values may be rare and large
_LOOSEST = 0.15  # precision; with fewer trials than that takes, the slope is too rough
_SIDE, _SIDE_SHARE = 3, 0.13  # rungs out, and share of trials, for each point that gives the slope
_FAILING_UP_TO = 2**16  # an estimator may need more samples than the first rungs give it
_FAST_DOWN_TO = 0.1  # log_se; from there on a round adds a fifth, not as many again


class Limits(Protocol):
    def bar(self, n: int) -> Stop | None:
        """Why no trial can run at this n, if so."""

    def floor_leads(self, n: int) -> bool:
        """Whether theory has a floor that is the larger part of the mean at this n."""


class Search:
    """For one estimator in one setting."""

    def __init__(self, target: Target, limits: Limits) -> None:
        self._target, self._limits = target, limits
        self.asked: dict[int, int] = {}
        """Trials, by n."""
        self.fresh: list[int] = []
        """The n at which this round asks for more."""
        self.stop = Stop.UNFINISHED
        self.seen: dict[int, tuple[float, float, int]] = {}
        """The mean, the variance and the trials done, at each n that is usable."""
        self._failed: set[int] = set()
        self.binary = True
        self._ask({next(n for n in FIRST_RUNGS if not limits.bar(n)): _FEWEST})

    def see(self, n: int, mean: float, variance: float, done: int, binary: bool) -> None:
        self.binary &= binary
        if done == self.asked[n] or (self._target.drop_failures and done > 1):
            # The last digits depend on the store's chunks, and could break a tie.
            self.seen[n] = rounded(mean), rounded(variance), done
        else:
            self.seen.pop(n, None)
            self._failed.add(n)

    def decide(self, found: Crossings[float] | None) -> None:
        if found is None and max(self.asked) >= _FAILING_UP_TO:
            self.stop = Stop.FAILURES
        elif found is None:
            self._go(1, 8, 0, Stop.FAILURES)
        elif found.after == math.inf:
            self._climb(int(found.before), found.least == found.before)
        elif any(found.before / 2 <= n <= found.after * 2 for n in self._failed) and found.before:
            self._skirt_failures(found)
        elif found.before == 0:
            blank = not any(mean for mean, _, _ in self.seen.values())
            sure = found.most == found.after and not (
                blank and self.asked[int(found.after)] < _BLANK
            )
            self._go(-1, 4, 0 if sure else int(found.after))
        elif self._is_precise(found):
            self.stop = Stop.PRECISE
        elif found.step and not self._between(found.before, found.after):
            self.stop = Stop.STEP
        else:
            self._refine(found)

    def _climb(self, top: int, clear: bool) -> None:
        if sum(n > top for n in self._failed) > 1:
            self.stop = Stop.FAILURES
        elif clear and self._has_floor(top):
            self.stop = Stop.FLOOR
        else:  # shorter steps near the level, where overshooting is dear
            rungs = 8 if self.seen[top][0] > 3 * self._target.level else 4
            self._go(1, rungs, 0 if clear else top)

    def _go(self, sign: int, rungs: int, unsure: int, reason: Stop | None = None) -> None:
        """Go past the rungs so far. At a limit, first make sure of the last one."""
        edge = LADDER.index(max(self.asked) if sign > 0 else min(self.asked))
        ahead = LADDER[edge + 1 :] if sign > 0 else LADDER[:edge][::-1]
        # The furthest of the next few that can run, or else the first past what is refused.
        beyond = dropwhile(lambda n: self._limits.bar(n) == Stop.REFUSED, ahead)
        choices = chain(ahead[:rungs][::-1], islice(beyond, 1))
        if n := next((n for n in choices if not self._limits.bar(n)), None):
            self._ask({n: _FEWEST})
        elif unsure:
            self._ask({unsure: self.asked[unsure]})
        else:
            end = Stop.MAX_N if sign > 0 else Stop.MIN_N
            self.stop = reason or (self._limits.bar(ahead[0]) if ahead else None) or end

    def _has_floor(self, top: int) -> bool:
        """Whether the mean stays above the level, if what is left of its fall goes as 1/√n."""
        lower = max((n for n in self.seen if n < top / 1.9), default=None)
        if not (lower and self._limits.floor_leads(lower)):
            return False
        (early, *first), (late, *second) = self.seen[lower], self.seen[top]
        rest = 1 / (math.sqrt(top / lower) - 1)
        se = math.sqrt(rest**2 * first[0] / first[1] + (1 + rest) ** 2 * second[0] / second[1])
        return late - rest * max(early - late, 0) - 4 * se > self._target.level

    def _skirt_failures(self, found: Crossings[float]) -> None:
        """Failures select on the outcome, so a crossing among them cannot be trusted."""
        inside = [n for n in self._between(found.before, found.after) if n not in self._failed]
        if len(inside) < 3 or sum(n >= found.before / 2 for n in self._failed) > 1:
            self.stop = Stop.FAILURES
        else:
            self._ask({inside[len(inside) // 2]: _FEWEST})

    def _is_precise(self, found: Crossings[float]) -> bool:
        goal = math.log1p(min(self._target.precision, _LOOSEST)) / Z95
        if not found.log_se <= goal:
            return False
        # A skewed metric shows its spread only slowly, and a few trials can miss its tail.
        around = [own for n, own in self.seen.items() if 0.1 < n / found.n < 10 and own[0] > 0]
        spread = max((variance / mean**2 for mean, variance, _ in around), default=0.0)
        skewed = 0 if self.binary else _TRIALS_A_SPREAD * min(spread, 25)
        return self._near(found.n) >= max(_FEWEST_NEAR, skewed)

    def _refine(self, found: Crossings[float]) -> None:
        before, after = int(found.before), int(found.after)
        inside = self._between(before, after)
        if found.step:
            self._ask({inside[len(inside) // 2]: max(self.asked[before], self.asked[after])})
            return
        centre = math.sqrt(before * after) if math.isnan(found.n) else float(found.n)
        growth = 0.2 if found.log_se < _FAST_DOWN_TO else 1.0
        more = max(growth * self._near(centre), 4 * _FEWEST * (self._near(centre) < _FEWEST_NEAR))
        at = bisect.bisect_left(LADDER, centre)
        nearest = at - (at > 0 and centre**2 < LADDER[at - 1] * LADDER[min(at, len(LADDER) - 1)])
        side = _SIDE if found.log_se < 2 * _FAST_DOWN_TO else 2 * _SIDE - 1
        share = _SIDE_SHARE if found.log_se < _FAST_DOWN_TO else 0.25
        wanted: dict[int, float] = {}
        places = (nearest - side, at - 1, at, nearest + side)
        for place, part in zip(places, (share, 0.5 - share, 0.5 - share, share), strict=True):
            n = self._allowed(place, before if place < at else after)
            wanted[n] = wanted.get(n, 0) + part * more
        if math.isnan(found.n):  # the bracket's ends may be flukes
            wanted |= {n: max(wanted.get(n, 0), more / 8) for n in (before, after)}
        self._ask({n: math.ceil(count) for n, count in wanted.items()})

    def _allowed(self, place: int, known: int) -> int:
        """The rung at `place`, or the nearest towards `known` that can run."""
        goal = LADDER.index(known)
        place = min(max(place, 0), len(LADDER) - 1)
        while place != goal and (self._limits.bar(LADDER[place]) or LADDER[place] in self._failed):
            place += 1 if place < goal else -1
        return LADDER[place]

    def _between(self, low: float, high: float) -> list[int]:
        inside = LADDER[bisect.bisect_right(LADDER, low) : bisect.bisect_left(LADDER, high)]
        return [n for n in inside if not self._limits.bar(n)]

    def _near(self, centre: float) -> int:
        return sum(count for n, count in self.asked.items() if centre / 2.5 <= n <= centre * 2.5)

    def _ask(self, more: dict[int, int]) -> None:
        asked = {n: max(self.asked.get(n, 0) + count, _FEWEST) for n, count in more.items()}
        if sum((self.asked | asked).values()) > self._target.max_trials:
            self.stop = Stop.MAX_TRIALS
        else:
            self.asked |= asked
            self.fresh = sorted(asked)


def advance(searches: Sequence[Search], outcomes: Moments, level: float) -> None:
    """End a round. `outcomes` has a row for each search's `fresh` rungs, in order."""
    fields = (outcomes.mean, outcomes.variance, outcomes.count, outcomes.binary)
    rows = zip(*(field.tolist() for field in fields), strict=True)
    for search in searches:
        for n in search.fresh:
            search.see(n, *next(rows))
        search.fresh = []
        if not search.seen:
            search.decide(None)
    if seeing := [search for search in searches if search.seen]:
        points = [(n, *search.seen[n]) for search in seeing for n in sorted(search.seen)]
        starts: NDArray[np.intp] = np.cumsum([0, *(len(search.seen) for search in seeing[:-1])])
        binary = np.array([search.binary for search in seeing])
        found = crossings(Points(*np.array(points, float).T), starts, binary, level)
        for search, own in zip(seeing, np.transpose(found).tolist(), strict=True):
            search.decide(Crossings(*own))
