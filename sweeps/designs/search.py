"""A search chooses the trials that locate N* for one estimator in one setting.

It starts with a few trials at one rung of the ladder, and goes on in rounds. After each, N* is read
from all of its trials, as a `Crossing`. That has a bracket: the two neighbouring rungs, of those
tried, between which the mean passes the level. `Search._decide` then does the first that applies:

1. No rung has worked yet: try a larger n.
2. The mean is above the level at every rung: climb.
3. The mean is below the level at every rung: descend.
4. Trials fail near the bracket: try a rung inside it, or give up.
5. N* is as precise as asked: stop.
6. The mean drops like a step within the bracket: halve the bracket.
7. Otherwise refine: add trials at the two rungs around N*, and some further out for the slope.

A search runs nothing and reads no store. It sees only the trials that it has asked for, and the
precision decides only when it stops. So it repeats itself after a kill, and a tighter search
retraces a looser one before it goes on.

The manual has the same steps, with an example, in docs/search.md under "How it searches".
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ratesweep.analysis.complexity.crossing import Crossing, find_crossings
from ratesweep.analysis.complexity.curves import MeanCurves
from ratesweep.analysis.measures.moments import Z95, Moments
from ratesweep.analysis.targets import Stop, Target
from ratesweep.sweeps.designs.ladder import (
    RUNGS_PER_DOUBLING,
    OpenRungs,
    RungLimits,
    index_above,
    index_nearest,
)
from ratesweep.tasks.streams import rounded

# A constant marked "tuned" was chosen by simulation, for few trials at a coverage of 95%. The
# benchmark `coverage_of_intervals` measures both. The others are arbitrary, and the test that is
# named holds them. A change to any of them changes the path that a resumed search takes.

# The fewest trials at any rung, and so those at a new one. Tuned.
_FEWEST_TRIALS = 8

# A climb takes long strides, of 4 times n, while the mean is over so many times the level. Nearer
# to it, overshooting is dear, and strides are of 2 times n.
# See `test_a_climb_shortens_its_stride_near_the_level`.
_LONG_STRIDE = 2 * RUNGS_PER_DOUBLING
_SHORT_STRIDE = RUNGS_PER_DOUBLING
_FAR_ABOVE_LEVEL = 3
# The n at which a search gives up if no rung has worked. An estimator may need many samples.
# See `test_a_search_gives_up_if_no_rung_works`.
_GIVE_UP_AT_N = 2**16
# The trials before nothing but zeros is believed, as the other values may be rare and large.
# See `test_nothing_but_zeros_is_believed_only_after_many_trials`.
_TRIALS_FOR_ZEROS = 1000

# A floor is judged from two rungs at least a doubling apart, less the ladder's rounding. It must
# be above the level by so many standard errors. See `test_a_floor_must_stand_out_from_the_noise`.
_FLOOR_SPAN = 1.9
_FLOOR_Z = 4

# A failed rung within this factor of the bracket casts doubt on it. The search gives up at so many
# failed rungs, or if the bracket has too few rungs inside to get away from them.
# See `test_failures_end_a_search_only_near_the_crossing`.
_FAILURE_REACH = 2
_FAILED_RUNGS_TO_GIVE_UP = 2
_FEWEST_RUNGS_INSIDE = 3

# These bound how early a search may stop, and are all tuned.
# The loosest precision at which a search stops: with fewer trials, the slope is too rough.
_LOOSEST_PRECISION = 0.15
# Trials count as near N* within this factor of it.
_NEAR = 2.5
# The fewest trials near N* before their spread is believed.
_FEWEST_TRIALS_NEAR = 32
# A skewed metric needs so many for each unit of its variance over its squared mean.
_TRIALS_PER_RELATIVE_VARIANCE = 300
# That ratio is the largest within this factor of N*, and is counted only up to a bound.
_SKEW_REACH = 10
_MOST_RELATIVE_VARIANCE = 25


class _Pace(NamedTuple):
    """How a round of refining spends its trials."""

    growth: float
    """The new trials, as a share of those that are near N* already."""
    flank_rungs: int
    """How far from N* the two flanks are: the rungs on either side that give the slope."""
    flank_share: float
    """The share of the new trials for each flank. The two rungs around N* split the rest."""


# While N* is rough, trials double and the flanks are far out. Near the end, a round adds a fifth,
# which bounds how far a search overshoots the trials that it needs. All of these are tuned, and
# `test_a_search_for_an_error_of_5_percent_takes_under_5000_trials` holds their cost.
_ROUGH_PACE = _Pace(growth=1.0, flank_rungs=5, flank_share=0.25)
_FAIR_PACE = _Pace(growth=1.0, flank_rungs=3, flank_share=0.25)
_FINE_PACE = _Pace(growth=0.2, flank_rungs=3, flank_share=0.13)
# The standard errors of log N* under which the second and the third pace apply.
_FAIR_LOG_SE = 0.2
_FINE_LOG_SE = 0.1
# The least share of the new trials for each end of the bracket, while N* has no estimate.
_BRACKET_END_SHARE = 1 / 8


class _RungMean(NamedTuple):
    """The mean of the trials that are done at one rung."""

    mean: float
    variance: float
    """The variance of one trial."""
    done: int


class Search:
    """The state of one search.

    Until it has a `stop`, its caller runs trials 0 … `asked[n]` − 1 at each n in `fresh`, and
    passes their moments to `advance`.
    """

    def __init__(self, target: Target, limits: RungLimits) -> None:
        self.asked: dict[int, int] = {}
        """The number of trials asked for so far, by n."""
        self.fresh: list[int] = []
        """The n at which this round asks for more, in rising order."""
        self.stop = Stop.UNFINISHED
        """Why the search stopped, once it has."""
        self._target = target
        self._limits = limits
        self._open_rungs = OpenRungs(limits)
        self._means: dict[int, _RungMean] = {}  # by n, where the trials are usable
        self._failed: set[int] = set()  # the n at which failures have made them unusable
        self._binary = True  # whether every value so far is 0 or 1
        self._ask_for_more({self._open_rungs.first(): _FEWEST_TRIALS})

    def _decide(self, crossing: Crossing) -> None:
        """Ask for the next round's trials, or stop."""
        is_above_everywhere = crossing.first_below == math.inf
        is_below_everywhere = crossing.last_above == 0
        if not self._means:
            self._seek_a_rung_that_works()
        elif is_above_everywhere:
            self._climb(crossing)
        elif is_below_everywhere:
            self._descend(crossing)
        elif self._fails_near(crossing):
            self._avoid_failures(crossing)
        elif self._is_precise(crossing):
            self.stop = Stop.PRECISE
        elif crossing.is_step:
            self._halve_bracket(crossing)
        else:
            self._refine(crossing)

    def _seek_a_rung_that_works(self) -> None:
        """Go on to a larger n, in case the estimator fails for want of samples."""
        top = max(self.asked)
        n = None
        if top < _GIVE_UP_AT_N:
            n = self._open_rungs.beyond(top, upwards=True, stride=_LONG_STRIDE)
        if n is None:
            self.stop = Stop.FAILURES
        else:
            self._ask_for_more({n: _FEWEST_TRIALS})

    def _climb(self, crossing: Crossing) -> None:
        """Go on to a larger n, unless failures or a floor show that it is no use."""
        top = int(crossing.last_above)
        is_sure = crossing.clearly_above == top
        failed_beyond = [n for n in self._failed if n > top]
        if len(failed_beyond) >= _FAILED_RUNGS_TO_GIVE_UP:
            self.stop = Stop.FAILURES
        elif is_sure and self._has_floor_above_level(top):
            self.stop = Stop.FLOOR
        else:
            is_far = self._means[top].mean > _FAR_ABOVE_LEVEL * self._target.level
            stride = _LONG_STRIDE if is_far else _SHORT_STRIDE
            self._extend(upwards=True, stride=stride, doubtful=None if is_sure else top)

    def _has_floor_above_level(self, top: int) -> bool:
        """Return whether the mean would stay above the level, if the rest of it fell as 1/√n."""
        lower = max((n for n in self._means if n < top / _FLOOR_SPAN), default=None)
        if lower is None or not self._limits.floor_leads(lower):
            return False
        early, late = self._means[lower], self._means[top]
        # For a mean of floor + c/√n, the fall that is left is this multiple of the last fall.
        left = 1 / (math.sqrt(top / lower) - 1)
        floor = late.mean - left * max(early.mean - late.mean, 0)
        se = math.sqrt(
            left**2 * early.variance / early.done + (1 + left) ** 2 * late.variance / late.done
        )
        return floor - _FLOOR_Z * se > self._target.level

    def _descend(self, crossing: Crossing) -> None:
        """Go on to a smaller n."""
        bottom = int(crossing.first_below)
        is_sure = crossing.clearly_below == bottom
        only_zeros = all(rung.mean == 0 for rung in self._means.values())
        if only_zeros and self.asked[bottom] < _TRIALS_FOR_ZEROS:
            is_sure = False
        self._extend(upwards=False, stride=_SHORT_STRIDE, doubtful=None if is_sure else bottom)

    def _extend(self, *, upwards: bool, stride: int, doubtful: int | None) -> None:
        """Ask for a new rung, `stride` rungs past all of those so far, or stop at a limit.

        A limit makes the last rung a bound on N*, so if its side of the level is `doubtful`, its
        trials are doubled first.
        """
        edge = max(self.asked) if upwards else min(self.asked)
        n = self._open_rungs.beyond(edge, upwards=upwards, stride=stride)
        if n is not None:
            self._ask_for_more({n: _FEWEST_TRIALS})
        elif doubtful is not None:
            self._ask_for_more({doubtful: self.asked[doubtful]})
        else:
            self.stop = self._open_rungs.limit_beyond(edge, upwards=upwards)

    def _fails_near(self, crossing: Crossing) -> bool:
        """Return whether trials fail so near the bracket that it cannot be trusted."""
        low, high = crossing.last_above / _FAILURE_REACH, crossing.first_below * _FAILURE_REACH
        return any(low <= n <= high for n in self._failed)

    def _avoid_failures(self, crossing: Crossing) -> None:
        """Try the middle of the bracket, which may narrow it away from a single failed rung.

        Failures select on the outcome, so no N* is read from among them.
        """
        inside = self._open_rungs.between(crossing.last_above, crossing.first_below)
        inside = [n for n in inside if n not in self._failed]
        failed = [n for n in self._failed if n >= crossing.last_above / _FAILURE_REACH]
        if len(inside) < _FEWEST_RUNGS_INSIDE or len(failed) >= _FAILED_RUNGS_TO_GIVE_UP:
            self.stop = Stop.FAILURES
        else:
            self._ask_for_more({inside[len(inside) // 2]: _FEWEST_TRIALS})

    def _is_precise(self, crossing: Crossing) -> bool:
        """Return whether the interval is narrow enough, and rests on enough trials to believe."""
        precision = min(self._target.precision, _LOOSEST_PRECISION)
        if math.isnan(crossing.log_se) or crossing.log_se > math.log1p(precision) / Z95:
            return False
        needed: float = _FEWEST_TRIALS_NEAR
        if not self._binary:
            # A skewed metric shows its spread only slowly, and a few trials can miss its tail.
            spread = min(self._relative_variance_around(crossing.n), _MOST_RELATIVE_VARIANCE)
            needed = max(needed, _TRIALS_PER_RELATIVE_VARIANCE * spread)
        return self._trials_near(crossing.n) >= needed

    def _relative_variance_around(self, centre: float) -> float:
        """Return the largest variance over a squared mean, among the rungs around `centre`."""
        ratios = [
            rung.variance / rung.mean**2
            for n, rung in self._means.items()
            if 1 / _SKEW_REACH < n / centre < _SKEW_REACH and rung.mean > 0
        ]
        return max(ratios, default=0.0)

    def _halve_bracket(self, crossing: Crossing) -> None:
        """Try the middle of a step's bracket, or stop if it has no rung inside."""
        low, high = int(crossing.last_above), int(crossing.first_below)
        inside = self._open_rungs.between(low, high)
        if inside:
            self._ask_for_more({inside[len(inside) // 2]: max(self.asked[low], self.asked[high])})
        else:
            self.stop = Stop.STEP

    def _refine(self, crossing: Crossing) -> None:
        """Add trials at the two rungs around N*, for its place, and two flanks, for the slope."""
        low, high = int(crossing.last_above), int(crossing.first_below)
        has_estimate = not math.isnan(crossing.n)
        centre = crossing.n if has_estimate else math.sqrt(low * high)

        pace = _pace(crossing.log_se)
        trials_near = self._trials_near(centre)
        new_trials = pace.growth * trials_near
        if trials_near < _FEWEST_TRIALS_NEAR:
            new_trials = _FEWEST_TRIALS_NEAR

        above, nearest = index_above(centre), index_nearest(centre)
        share_by_index = {
            nearest - pace.flank_rungs: pace.flank_share,
            above - 1: 0.5 - pace.flank_share,
            above: 0.5 - pace.flank_share,
            nearest + pace.flank_rungs: pace.flank_share,
        }
        wanted: dict[int, float] = {}
        for index, share in share_by_index.items():
            bracket_end = low if index < above else high
            n = self._open_rungs.at(index, or_towards=bracket_end, avoiding=self._failed)
            wanted[n] = wanted.get(n, 0) + share * new_trials
        if not has_estimate:  # the ends of the bracket may be flukes
            for n in (low, high):
                wanted[n] = max(wanted.get(n, 0), _BRACKET_END_SHARE * new_trials)
        self._ask_for_more({n: math.ceil(trials) for n, trials in wanted.items()})

    def _trials_near(self, centre: float) -> int:
        low, high = centre / _NEAR, centre * _NEAR
        return sum(trials for n, trials in self.asked.items() if low <= n <= high)

    def _ask_for_more(self, more: dict[int, int]) -> None:
        """Ask for `more` trials, by n, or stop if they would pass `target.max_trials`."""
        totals = {n: max(self.asked.get(n, 0) + more[n], _FEWEST_TRIALS) for n in more}
        if sum((self.asked | totals).values()) > self._target.max_trials:
            self.stop = Stop.MAX_TRIALS
        else:
            self.asked |= totals
            self.fresh = sorted(totals)

    def _record(self, n: int, mean: float, variance: float, done: int, binary: bool) -> None:
        """Take in the moments of all the trials that were asked for at n."""
        self._binary &= binary
        if done == self.asked[n] or (self._target.drop_failures and done > 1):
            # The last digits depend on the store's chunks, and could break a tie.
            self._means[n] = _RungMean(rounded(mean), rounded(variance), done)
        else:
            self._means.pop(n, None)
            self._failed.add(n)


def _pace(log_se: float) -> _Pace:
    """Return the pace for a standard error of log N*, which is NaN if N* has no estimate."""
    if log_se < _FINE_LOG_SE:
        return _FINE_PACE
    if log_se < _FAIR_LOG_SE:
        return _FAIR_PACE
    return _ROUGH_PACE


def advance(searches: Sequence[Search], moments: Moments, level: float) -> None:
    """End a round of each search, so that it has either new `fresh` rungs or a `stop`.

    `moments` has a row for each search's `fresh` rungs, in order, over all the trials that it has
    asked for there. Many searches advance in one call because their fits are then done together.
    What a search does next never depends on the others.
    """
    columns = (moments.mean, moments.variance, moments.count, moments.binary)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for search in searches:
        for n in search.fresh:
            search._record(n, *next(rows))
        search.fresh = []

    points = [(n, *search._means[n]) for search in searches for n in sorted(search._means)]
    crossings = find_crossings(
        MeanCurves(*np.array(points, float).reshape(-1, len(MeanCurves._fields)).T),
        lengths=np.array([len(search._means) for search in searches], np.intp),
        level=level,
        binary=np.array([search._binary for search in searches], bool),
        isolated=True,  # a last digit can decide on which side of a rung an exact N* falls
    )
    for search, crossing in zip(searches, crossings.each(), strict=True):
        search._decide(crossing)
