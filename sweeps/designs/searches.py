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
from ratesweep.sweeps.designs.rungs import Rungs, checked_rungs
from ratesweep.sweeps.designs.search import Search, advance
from ratesweep.sweeps.spec.survey import Survey
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.store.request import Extent, Request, Space
from ratesweep.sweeps.store.writer import Store

# What the store's chunks are shaped for: few of a setting's rungs get more than a few trials. The
# `stores` benchmark shows the effect.
_BUSY_RUNGS, _TYPICAL_TRIALS = 4, 256

_RUNG_OF = {n: rung for rung, n in enumerate(LADDER)}
_TO_RESUME = (Stop.NOT_SEARCHED, Stop.UNFINISHED, Stop.MEMORY)  # memory differs between machines


class _OpenSearch(NamedTuple):
    estimator: int
    setting: int
    rungs: Rungs
    search: Search


class _Ask(NamedTuple):
    """The trials that one search wants at one n."""

    estimator: int
    cell: int
    trials: int


class Searches:
    """A `Design`. Making one refuses a setting in which no search could start."""

    def __init__(
        self, sweep: Sweep, target: Target, memory: MemoryLimit, retrace_finished: bool
    ) -> None:
        self._sweep, self._target, self._retrace_finished = sweep, target, retrace_finished
        self.space = Space(sweep.labels, sweep.grid.axes | {"n": list(LADDER)})
        self.extent = Extent(
            {"estimator": sweep.labels, **sweep.grid.axes, "n": LADDER[:_BUSY_RUNGS]},
            _TYPICAL_TRIALS,
        )
        self._settings = self.space.numbers(sweep.grid.cells)
        """The cell of each setting at the lowest rung."""
        self._cells_a_rung = int(np.prod(self.space.shape[1:]))  # n is the first axis
        self._stops = np.zeros((len(sweep.labels), len(self._settings)), np.uint8)
        self._has_asked = False
        with sweep.opened() as study:
            self._open = [
                _OpenSearch(estimator, setting, rungs, Search(target, rungs))
                for setting, estimator, rungs in checked_rungs(
                    study, sweep.grid, target, memory.bytes
                )
            ]

    def resume(self, store: Store) -> None:
        """Leave out the searches that have finished. The others start again from their first rung.

        They find their earlier trials in the store, and so retrace their paths at no cost.
        """
        self._stops = store.stops(self._target, self.space, self._settings)
        earlier = [each for each in self._open if self._saved_stop(each) != Stop.NOT_SEARCHED]
        if earlier:  # declaring their theory reopens them if it has been edited
            store.declare(self._request(earlier), self.extent)
            self._stops = store.stops(self._target, self.space, self._settings)
        if not self._retrace_finished:
            self._open = [each for each in self._open if self._saved_stop(each) in _TO_RESUME]
        for each in self._open:
            if self._saved_stop(each) not in FOUND:
                self._stops[each.estimator, each.setting] = Stop.UNFINISHED

    def is_ready(self, is_pending: IsPending) -> bool:
        return any(self._has_its_trials(each, is_pending) for each in self._open)

    def next_request(self, store: Store, is_pending: IsPending) -> Request | None:
        if self._has_asked:
            ready = [each for each in self._open if self._has_its_trials(each, is_pending)]
            asking = self._advance(ready, store) if ready else []
        else:
            asking, self._has_asked = self._open, True
        return self._request(asking) if asking else None

    def save(self, store: Store, requests: Sequence[Request]) -> None:
        for request in requests:
            store.declare(request, self.extent)
        store.save_stops(self._target, self.space, self._settings, self._stops)

    def stage(self) -> str:
        largest = max((max(each.search.fresh) for each in self._open), default=0)
        return f"{len(self._open):,} search(es) open, n up to {largest:,}"

    def _advance(self, ready: list[_OpenSearch], store: Store) -> list[_OpenSearch]:
        """Show these searches their latest trials, and return those that ask for more."""
        asks = [ask for each in ready for ask in self._asks(each)]
        estimators, cells, trials = np.transpose(asks)
        moments = store.moments(self._target.metric, self.space, estimators, cells, trials)
        with self._sweep.opened():  # a search asks the experiment whether the next n can run
            advance([each.search for each in ready], moments, self._target.level)
        for each in ready:
            if each.search.stop != Stop.UNFINISHED:
                self._stops[each.estimator, each.setting] = each.search.stop
        self._open = [each for each in self._open if each.search.stop == Stop.UNFINISHED]
        return [each for each in ready if each.search.stop == Stop.UNFINISHED]

    def _request(self, asking: list[_OpenSearch]) -> Request:
        """Return one request for the latest asks of all these searches."""
        asks: list[_Ask] = []
        surveys: dict[int, Survey] = {}
        for each in asking:
            for n, ask in zip(each.search.fresh, self._asks(each), strict=True):
                asks.append(ask)
                survey = each.rungs.survey(n)
                if ask.cell in surveys:  # another estimator asks there too
                    survey = Survey(survey.memory, surveys[ask.cell].rates | survey.rates)
                surveys[ask.cell] = survey
        estimators, cell_of_each, trials = np.transpose(asks)
        cells, columns = np.unique(cell_of_each, return_inverse=True)
        counts = np.zeros((len(self.space.labels), len(cells)), np.int64)
        counts[estimators, columns] = trials
        in_order = (surveys[cell] for cell in cells.tolist())
        return surveyed_request(self.space, cells, counts, in_order)

    def _asks(self, each: _OpenSearch) -> list[_Ask]:
        lowest = int(self._settings[each.setting])
        return [
            _Ask(each.estimator, lowest + _RUNG_OF[n] * self._cells_a_rung, each.search.asked[n])
            for n in each.search.fresh
        ]

    def _has_its_trials(self, each: _OpenSearch, is_pending: IsPending) -> bool:
        return not any(is_pending(ask.estimator, ask.cell) for ask in self._asks(each))

    def _saved_stop(self, each: _OpenSearch) -> Stop:
        return Stop(self._stops[each.estimator, each.setting])
