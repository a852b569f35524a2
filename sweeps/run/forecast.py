"""What a sweep would run, and from a few trials in this process, what that would cost."""

import math
import time
import tracemalloc
import zlib
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ratesweep.sweeps.designs import design_of
from ratesweep.sweeps.designs.fixed import FixedGrid
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.store import placement
from ratesweep.sweeps.store.cube import Cube
from ratesweep.sweeps.store.folder import folder_at
from ratesweep.sweeps.store.identity import reconcile
from ratesweep.sweeps.store.missing import Missing, subtract
from ratesweep.sweeps.store.repair import has_results
from ratesweep.sweeps.store.request import Extent, Request, Space
from ratesweep.sweeps.store.writer import empty_catalog
from ratesweep.tasks.blocks import run_block
from ratesweep.tasks.outcomes import Outcomes, Span
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.trials import Study

_MOST_CELLS = 64  # that are timed
_SECONDS = 20.0  # for the whole pilot
_SECONDS_A_CELL, _FURTHER_SECONDS = 0.01, 4.0
_BYTES_A_TIMING = 3.0


@dataclass(frozen=True)
class Forecast:
    """The counts are of results. What no pilot has measured is None."""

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
    """The first in the pilot."""


def forecast(sweep: Sweep, pilot: bool = True) -> Forecast:
    """Nothing is written. A store that would refuse the sweep does so here too."""
    folder, design = folder_at(sweep.store), design_of(sweep)
    if folder.is_vacant():
        cube, stale = Cube(folder, empty_catalog(sweep.identity, Extent({}, 1024))), []
    else:
        cube = Cube(folder)
        stale = reconcile(cube.identity, sweep.identity, has_results(cube)).stale
    sizes = sweep.store, len(sweep.grid), len(sweep.labels)
    if not isinstance(design, FixedGrid):
        return Forecast(*sizes)
    request = design.request
    todo = subtract(placement.statuses(cube, request, stale, sweep.identity.defaults))
    counts = todo.done, todo.failed, todo.count
    if not (pilot and todo.spans):
        return Forecast(*sizes, *counts, cpu_hours=None if todo.spans else 0.0)
    with sweep.opened() as study, threadpool_limits(1):
        return _piloted(Forecast(*sizes, *counts), study, request, todo)


def _piloted(counted: Forecast, study: Study, request: Request, todo: Missing) -> Forecast:
    jobs: dict[tuple[int, tuple[int, ...]], int] = defaultdict(int)
    for span in todo.spans:
        jobs[span.cell, span.estimators] += len(span.trials)
    keys, trials = list(jobs), np.array(list(jobs.values()))
    cells = np.array([cell for cell, _ in keys])
    memory = request.memory_of(cells)
    features = _features(request.space, cells)
    chosen = np.random.default_rng(0).permutation(len(keys))[:_MOST_CELLS]
    seconds, peaks = np.full((2, len(keys)), math.nan)
    samples: list[Outcomes] = []
    spent, counts = np.zeros((2, len(keys)))

    def run(at: int, budget: float) -> Outcomes:
        cell = int(cells[at])
        span = Span(cell, keys[at][1], range(int(counts[at]), 1_000_000))
        outcomes = run_block(study, [span], {cell: request.space.cell(cell)}, budget)
        counts[at] += len(outcomes.spans[0].trials)
        return outcomes

    def measure(at: int, budget: float) -> None:
        samples.append(run(at, budget))
        spent[at] += samples[-1].span_seconds[0]
        seconds[at] = spent[at] / (counts[at] - 1)

    deadline = math.inf
    for at in chosen[np.argsort(features[chosen, 1], kind="stable")]:  # by n
        known = np.count_nonzero(~np.isnan(seconds))
        if known > 1 and time.monotonic() + 2 * _filled(seconds, features, at)[0] > deadline:
            continue
        # The first trial compiles and fills caches, so it gives the memory and not the time.
        if not memory[at]:
            tracemalloc.start()
        run(at, 0.0)
        peaks[at] = memory[at] or max(tracemalloc.get_traced_memory()[1], 1)
        tracemalloc.stop()
        deadline = min(deadline, time.monotonic() + _SECONDS)
        measure(at, _SECONDS_A_CELL)
    # Trials vary, so the cells that weigh most are timed further.
    weight = np.nan_to_num(trials * seconds)
    more = min(_FURTHER_SECONDS, weight.sum() / 3, deadline - time.monotonic()) / weight.sum()
    for at in np.flatnonzero(more * weight > seconds).tolist():
        measure(at, more * weight[at])
    hours = trials * _filled(seconds, features, slice(None)) / 3600
    peak = memory.max() or _filled(peaks, features, slice(None)).max()
    scores = np.concatenate([one.metrics for one in samples])
    each = _BYTES_A_TIMING + sum(len(zlib.compress(own.tobytes())) for own in scores.T) / len(
        scores
    )
    errors = [failure["error"] for one in samples for failure in one.failures]
    return replace(
        counted,
        cpu_hours=float(hours.sum()),
        extrapolated=float(hours[np.isnan(seconds)].sum() / hours.sum()),
        peak_memory_bytes=float(peak),
        store_bytes=each * (todo.count + todo.done),
        error=errors[0] if errors else None,
    )


def _features(space: Space, cells: NDArray[np.intp]) -> Floats:
    """A constant, the log of each positive numeric parameter from n on, and each category."""
    columns = [np.ones(len(cells))]
    for values, own in zip(space.axes.values(), space.positions(cells).values(), strict=True):
        axis = np.array(values)
        if axis.dtype.kind in "if":
            columns.append(
                (np.log(axis) if (axis > 0).all() else axis / (abs(axis).max() or 1))[own]
            )
        else:
            columns += [own == at for at in range(1, min(len(values), 20))]
    return np.nan_to_num(np.transpose(columns), posinf=0)


def _filled(values: Floats, features: Floats, where: int | slice) -> Floats:
    """What was measured, and elsewhere a power law through the dearer half of that."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) >= 8:  # a fixed overhead flattens the cheap end
        known = known[values[known] >= np.median(values[known])]
    centre, logs = features[known].mean(axis=0), np.log(values[known])
    slopes = np.linalg.lstsq(features[known] - centre, logs - logs.mean(), rcond=1e-6)[0]
    guess = np.exp(logs.mean() + (features[where] - centre) @ slopes)
    return np.atleast_1d(np.where(np.isnan(values[where]), guess, values[where]))


def text(forecast: Forecast) -> str:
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
    if forecast.cpu_hours and forecast.peak_memory_bytes and forecast.store_bytes:
        guessed = (
            f", of which {forecast.extrapolated:.0%} is extrapolated"
            if forecast.extrapolated
            else ""
        )
        lines += [
            f"CPU-hours: {forecast.cpu_hours:.3g} ({3600 * forecast.cpu_hours:,.0f} s){guessed}.",
            f"Peak memory of one trial: {_size(forecast.peak_memory_bytes)}.",
            f"Store: about {_size(forecast.store_bytes)}.",
        ]
    return "\n".join(
        lines + [f"A trial of the pilot failed: {forecast.error}"] * bool(forecast.error)
    )


def _size(count: float) -> str:
    power = min(int(math.log10(max(count, 1)) // 3), 4)
    return f"{count / 1000**power:.3g} {['B', 'kB', 'MB', 'GB', 'TB'][power]}"
