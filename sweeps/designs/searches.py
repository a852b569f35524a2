"""The design of a target: one search for N* for each estimator and setting, side by side.

`search.py` decides what one search asks for. This module turns that into requests, and shows each
search the moments of its own trials once they are in, whatever the others are waiting for.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ratesweep.analysis.targets import FOUND, Stop, Target
from ratesweep.sweeps.designs.design import IsPending, MemoryLimit, surveyed_request
from ratesweep.sweeps.designs.ladder import LADDER
from ratesweep.sweeps.designs.rungs import ExperimentLimits, checked_limits
from ratesweep.sweeps.designs.search import Search, advance
from ratesweep.sweeps.spec.survey import Survey
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.store.request import Extent, Request
from ratesweep.sweeps.store.writer import Store

# What the store's chunks are shaped for: few of a setting's rungs get more than a few trials. The
# `stores` benchmark shows the effect.
_BUSY_RUNGS, _TYPICAL_TRIALS = 4, 256

_INDEX_OF = {n: index for index, n in enumerate(LADDER)}
_TO_RESUME = (Stop.NOT_SEARCHED, Stop.UNFINISHED, Stop.MEMORY)  # memory differs between machines


class _PlacedSearch(NamedTuple):
    """A search, with the numbers of its estimator and its setting."""

    estimator: int
    setting: int
    limits: ExperimentLimits
    search: Search

    @property
    def place(self) -> tuple[int, int]:
        """Its index in an array of stops."""
        return self.estimator, self.setting


class _Ask(NamedTuple):
    """The trials, counted from trial 0, that one search wants at one n."""

    estimator: int
    cell: int
    trials: int


class Searches:
    """A `Design`. Making one refuses a setting in which no search could start."""

    def __init__(
        self, sweep: Sweep, target: Target, memory: MemoryLimit, retrace_finished: bool
    ) -> None:
        self._sweep, self._target, self._retrace_finished = sweep, target, retrace_finished
        # Under a target the grid's first axis, n, is a placeholder. The ladder takes its place.
        size = str(sweep.identity.size)
        self.space = sweep.identity.space(sweep.grid.axes | {size: list(LADDER)})
        self.extent = Extent(
            {"estimator": sweep.labels, **sweep.grid.axes, size: LADDER[:_BUSY_RUNGS]},
            _TYPICAL_TRIALS,
        )
        self._lowest_cells = self.space.numbers(sweep.grid.cells)
        """The cell of each setting at the lowest rung."""
        self._cells_a_rung = int(np.prod(self.space.shape[1:]))  # n is the first axis
        self._new_stops: dict[tuple[int, int], Stop] = {}
        """The stops that are yet to be saved, by estimator and setting."""
        self._has_asked = False
        with sweep.opened() as study:
            self._unfinished = [
                _PlacedSearch(estimator, setting, limits, Search(target, limits))
                for setting, estimator, limits in checked_limits(
                    study, sweep.grid, size, target, memory.bytes
                )
            ]

    def resume(self, store: Store) -> None:
        """Leave out the searches that have finished. The others start again from their first rung.

        They find their earlier trials in the store, and so retrace their paths at no cost.
        """
        stops = store.stops(self._target, self.space, self._lowest_cells)
        earlier = [each for each in self._unfinished if stops[each.place] != Stop.NOT_SEARCHED]
        if earlier:  # this asks for no new trial, but reopens them if their theory has been edited
            store.declare(self._request(earlier), self.extent)
            stops = store.stops(self._target, self.space, self._lowest_cells)
        if not (self._retrace_finished or store.may_lack_metrics):
            self._unfinished = [
                each for each in self._unfinished if stops[each.place] in _TO_RESUME
            ]
        for each in self._unfinished:
            # One that has found N* is retraced only to mend trials. Its stop stays meanwhile.
            if stops[each.place] not in FOUND:
                self._new_stops[each.place] = Stop.UNFINISHED

    def is_ready(self, is_pending: IsPending) -> bool:
        return any(self._has_its_trials(each, is_pending) for each in self._unfinished)

    def next_request(self, store: Store, is_pending: IsPending) -> Request | None:
        if self._has_asked:
            ready = [each for each in self._unfinished if self._has_its_trials(each, is_pending)]
            asking = self._advance(ready, store) if ready else []
        else:
            asking, self._has_asked = self._unfinished, True
        return self._request(asking) if asking else None

    def declare_and_save(self, store: Store, requests: Sequence[Request]) -> None:
        for request in requests:
            store.declare(request, self.extent)
        if self._new_stops:
            stops = store.stops(self._target, self.space, self._lowest_cells)
            for estimator_and_setting, stop in self._new_stops.items():
                stops[estimator_and_setting] = stop
            store.save_stops(self._target, self.space, self._lowest_cells, stops)
            self._new_stops = {}

    def count_failed(self, store: Store) -> int:
        if not store.may_have_failures:
            return 0
        rungs = np.arange(len(LADDER))[:, None]
        cells = (rungs * self._cells_a_rung + self._lowest_cells).ravel()
        return store.missing(store.requested(self.space, np.sort(cells))).failed

    def stage(self) -> str:
        largest = max((max(each.search.fresh) for each in self._unfinished), default=0)
        return f"{len(self._unfinished):,} search(es) open, n up to {largest:,}"

    def _advance(self, ready: list[_PlacedSearch], store: Store) -> list[_PlacedSearch]:
        """Show these searches their latest trials, and return those that ask for more."""
        asks = [ask for each in ready for ask in self._asks(each)]
        estimators, cells, trials = np.transpose(asks)
        moments = store.moments(self._target.metric, self.space, estimators, cells, trials)
        with self._sweep.opened():  # a search asks the experiment whether the next n can run
            advance([each.search for each in ready], moments, self._target.level)
        for each in ready:
            if each.search.stop != Stop.UNFINISHED:
                self._new_stops[each.place] = each.search.stop
        self._unfinished = [
            each for each in self._unfinished if each.search.stop == Stop.UNFINISHED
        ]
        return [each for each in ready if each.search.stop == Stop.UNFINISHED]

    def _request(self, asking: list[_PlacedSearch]) -> Request:
        """Return one request for the latest asks of all these searches."""
        asks: list[_Ask] = []
        surveys: dict[int, Survey] = {}
        for each in asking:
            for n, ask in zip(each.search.fresh, self._asks(each), strict=True):
                asks.append(ask)
                survey = each.limits.survey(n)
                if ask.cell in surveys:  # another estimator asks there too
                    survey = Survey(survey.memory, surveys[ask.cell].rates | survey.rates)
                surveys[ask.cell] = survey
        estimators, cell_of_each, trials = np.transpose(asks)
        cells, columns = np.unique(cell_of_each, return_inverse=True)
        counts = np.zeros((len(self.space.labels), len(cells)), np.int64)
        counts[estimators, columns] = trials
        in_order = (surveys[cell] for cell in cells.tolist())
        return surveyed_request(self.space, cells, counts, in_order)

    def _asks(self, each: _PlacedSearch) -> list[_Ask]:
        lowest = int(self._lowest_cells[each.setting])
        return [
            _Ask(each.estimator, lowest + _INDEX_OF[n] * self._cells_a_rung, each.search.asked[n])
            for n in each.search.fresh
        ]

    def _has_its_trials(self, each: _PlacedSearch, is_pending: IsPending) -> bool:
        return not any(is_pending(ask.estimator, ask.cell) for ask in self._asks(each))
