"""Run a target's searches side by side. Each round is a request like any other."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis import targets
from ratesweep.analysis.targets import FOUND, Stop, Target
from ratesweep.sweeps.designs import search
from ratesweep.sweeps.designs.rungs import Rungs, checked_rungs
from ratesweep.sweeps.spec import survey
from ratesweep.sweeps.spec.grid import Grid
from ratesweep.sweeps.spec.loading import Sweep
from ratesweep.sweeps.store.plan import Request
from ratesweep.sweeps.store.writer import Writer
from ratesweep.tasks.trials import Study


class _Open(NamedTuple):
    estimator: int
    setting: int
    rungs: Rungs
    search: search.Search


def begun(sweep: Sweep, target: Target, study: Study, memory: float) -> list[_Open]:
    """A search for each estimator and setting. One that cannot start is refused."""
    return [
        _Open(estimator, setting, rungs, search.Search(target, rungs))
        for setting, estimator, rungs in checked_rungs(study, sweep.grid, target, memory)
    ]


def pursue(
    sweep: Sweep,
    target: Target,
    searches: list[_Open],
    writer: Writer,
    fulfil: Callable[[Request, str, Callable[[], None]], object],
    again: bool,
) -> None:
    """`fulfil` records a request and runs what it lacks. `again` retraces finished searches."""
    stops = _stored_stops(sweep, target, writer)
    if earlier := [one for one in searches if stops[one[:2]] != Stop.NOT_SEARCHED]:
        writer.request(_round(sweep, earlier)[0], searching=True)  # an edited theory reopens them
        stops = _stored_stops(sweep, target, writer)
    # Memory depends on the machine, so that limit is tried again.
    searches = [
        one
        for one in searches
        if again or stops[one[:2]] in (Stop.NOT_SEARCHED, Stop.UNFINISHED, Stop.MEMORY)
    ]
    for one in searches:
        if stops[one[:2]] not in FOUND:
            stops[one[:2]] = Stop.UNFINISHED

    def save() -> None:
        name = writer.target(target)
        codes = writer.cube.cells(name).copy()
        codes.reshape(-1)[writer.cube.places(name, sweep.labels, sweep.grid)] = stops
        writer.cube.save({name: codes})

    while searches:
        request, estimators, cells = _round(sweep, searches)
        largest = max(map(int, request.grid.axes["n"]))
        fulfil(request, f"{len(searches):,} search(es) open, n up to {largest:,}", save)
        outcomes = writer.placement.moments(target.metric, estimators, cells)
        search.advance([one.search for one in searches], outcomes, target.level)
        for one in searches:
            if one.search.stop != Stop.UNFINISHED:
                stops[one[:2]] = one.search.stop
        searches = [one for one in searches if one.search.stop == Stop.UNFINISHED]
    save()


def _stored_stops(sweep: Sweep, target: Target, writer: Writer) -> NDArray[np.uint8]:
    """Return why each search for this target last stopped, as (estimator, setting)."""
    cube = writer.cube
    stops = np.full((len(sweep.labels), len(sweep.grid)), Stop.NOT_SEARCHED, np.uint8)
    for name, stored in targets.stored(cube.catalog.attributes).items():
        if stored == target:
            places = cube.places(name, sweep.labels, sweep.grid)
            stops[places >= 0] = cube.cells(name).ravel()[places[places >= 0]]
    stops[np.isin(sweep.labels, writer.stale)] = Stop.NOT_SEARCHED
    return stops


def _round(sweep: Sweep, searches: list[_Open]) -> tuple[Request, list[int], list[int]]:
    """The request, and its estimator and cell for each fresh rung of each search."""
    asks = [(one, n) for one in searches for n in one.search.fresh]
    numbers: dict[tuple[int, int], int] = {}
    cells = [numbers.setdefault((one.setting, n), len(numbers)) for one, n in asks]
    estimators = [one.estimator for one, _ in asks]
    settings, sizes = np.transpose(list(numbers))
    rungs, places = np.unique(sizes, return_inverse=True)
    positions = sweep.grid.cells[settings]
    positions[:, 0] = places  # n is the first axis
    trials = np.zeros((len(sweep.labels), len(numbers)), np.int64)
    trials[estimators, cells] = [one.search.asked[n] for one, n in asks]
    surveys = [survey.Survey(0.0, {})] * len(numbers)
    for (one, n), cell in zip(asks, cells, strict=True):
        memory, rates = one.rungs.survey(n)
        surveys[cell] = survey.Survey(memory, surveys[cell].rates | rates)
    grid = Grid(sweep.grid.axes | {"n": rungs.tolist()}, positions)
    return survey.request(sweep.labels, grid, trials, surveys), estimators, cells
