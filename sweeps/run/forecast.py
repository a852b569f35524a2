"""The forecast of `ratesweep plan`: what a sweep would run, and what that would cost."""

import math
from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from ratesweep.sweeps.designs import design_of
from ratesweep.sweeps.designs.fixed import FixedGrid
from ratesweep.sweeps.run.pilot import estimate_cost
from ratesweep.sweeps.run.progress import say
from ratesweep.sweeps.spec.entanglement import entanglement
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.store import placement
from ratesweep.sweeps.store.cube import Cube
from ratesweep.sweeps.store.folder import folder_at
from ratesweep.sweeps.store.missing import Missing, subtract
from ratesweep.sweeps.store.reconciling import Outdated, reconcile
from ratesweep.sweeps.store.repair import has_results
from ratesweep.sweeps.store.request import Extent
from ratesweep.sweeps.store.writer import empty_catalog

_ANY_EXTENT = Extent({}, 1024)  # for a store that is imagined, and never written
_UNITS = ["B", "kB", "MB", "GB", "TB"]


@dataclass(frozen=True)
class Forecast:
    """A sweep's counts of results, and its cost. What no pilot has measured is None."""

    store: str
    cells: int
    estimators: int
    done: int | None = None
    failed: int | None = None
    missing: int | None = None
    """None under a target: its cells are settings, and its trials are not known beforehand."""
    cpu_hours: float | None = None
    extrapolated: float | None = None
    """The share of those hours that lies in cells that were not timed."""
    peak_memory_bytes: float | None = None
    store_bytes: float | None = None
    error: str | None = None
    """The first error that a trial of the pilot raised."""
    kept_bytes: float | None = None
    """The part of the store that kept estimates and truths take."""
    to_score: int = 0
    """The results that lack only a metric, and will get it from their kept estimates."""


def forecast(sweep: Sweep, pilot: bool = True) -> Forecast:
    """Return a sweep's forecast, and write nothing. A store that would refuse it does so here."""
    design = design_of(sweep)
    cube, outdated = _stored(sweep)
    if advice := sweep.grid.advice():
        say(advice)
    known = Forecast(sweep.store, len(sweep.grid), len(sweep.labels))
    if not isinstance(design, FixedGrid):
        return known

    def lacking(once_rescored: bool) -> Missing:
        defaults = sweep.identity.defaults
        return subtract(placement.statuses(cube, design.request, outdated, defaults, once_rescored))

    missing = before = lacking(once_rescored=False)
    if before.spans and (outdated.metrics or cube.statuses_of(cube.identity.metrics)):
        with sweep.opened() as study:
            missing = lacking(once_rescored=not entanglement(study))
    known = replace(known, done=before.done, failed=missing.failed, missing=missing.count)
    known = replace(known, to_score=before.count - missing.count)
    if not missing.spans:
        return replace(known, cpu_hours=0.0)
    if not pilot:
        return known
    with sweep.opened() as study, threadpool_limits(1):
        cost = estimate_cost(study, design.request, missing.spans)
    return replace(
        known,
        cpu_hours=cost.cpu_hours,
        extrapolated=cost.extrapolated,
        peak_memory_bytes=cost.peak_memory_bytes,
        store_bytes=cost.bytes_a_result * (missing.count + missing.done),
        kept_bytes=cost.kept_bytes_a_result * (missing.count + missing.done),
        error=cost.error,
    )


def _stored(sweep: Sweep) -> tuple[Cube, Outdated]:
    """Return the sweep's store, or an empty one, and what is outdated in it."""
    folder = folder_at(sweep.store)
    if folder.is_vacant():
        return Cube(folder, empty_catalog(sweep.identity, _ANY_EXTENT)), Outdated()
    cube = Cube(folder)
    reconciled = reconcile(cube.identity, sweep.identity, has_results(cube), redo=(), keep=False)
    return cube, reconciled.outdated


def text(forecast: Forecast) -> str:
    """Return a forecast in words."""
    head = f"{forecast.store}: {forecast.estimators:,} estimator(s) in {forecast.cells:,}"
    if forecast.missing is None:
        return (
            f"{head} setting(s).\nA search chooses n and the trials as it goes, so its cost is not "
            "known beforehand. An error of 0.05 takes some 4,500 trials near N* for each."
        )
    lines = [
        f"{head} cell(s).",
        f"{forecast.done:,} results done, {forecast.failed:,} failed, {forecast.missing:,} to run.",
    ]
    if forecast.to_score:
        lines.append(f"{forecast.to_score:,} more are to be scored from their kept estimates.")
    if forecast.cpu_hours and forecast.peak_memory_bytes and forecast.store_bytes:
        hours = f"CPU-hours: {forecast.cpu_hours:.3g} ({3600 * forecast.cpu_hours:,.0f} s)"
        if forecast.extrapolated:
            hours += f", of which {forecast.extrapolated:.0%} is extrapolated"
        lines += [
            f"{hours}.",
            f"Peak memory of one trial: {_size(forecast.peak_memory_bytes)}.",
            f"Store: about {_size(forecast.store_bytes)}.",
        ]
        if forecast.kept_bytes:
            lines.append(f"Of that, kept estimates and truths: {_size(forecast.kept_bytes)}.")
    if forecast.error:
        lines.append(f"A trial of the pilot failed: {forecast.error}")
    return "\n".join(lines)


def _size(count: float) -> str:
    """Return a number of bytes in the unit that suits it."""
    power = min(int(math.log10(max(count, 1)) // 3), len(_UNITS) - 1)
    return f"{count / 1000**power:.3g} {_UNITS[power]}"
