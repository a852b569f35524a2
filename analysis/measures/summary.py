"""Means with Monte Carlo errors, counts, and single trials, as tables."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from ratesweep.analysis import schema, targets
from ratesweep.analysis.measures.moments import Moments
from ratesweep.analysis.measures.paired import paired_ratios
from ratesweep.analysis.measures.slabs import RequestedCells

_MOST_EXAMPLES = 3  # cells that a note names; arbitrary


def summarize(
    results: xr.Dataset, metric: str | Sequence[str] | None = None, *, baseline: str | None = None
) -> pd.DataFrame:
    """Return a row for each estimator, cell and metric.

    `mean` is over the trials that are done, and `se` is its Monte Carlo standard error. `low` and
    `high` bound a 95% interval: Wilson's for a metric that is 0 or 1, and otherwise Student's.
    `done`, `failed` and `pending` count trials, and so does `warned` if any trial in the store
    raised a warning. `attrs["notes"]` quotes the failures and the warnings.

    With a `baseline` estimator, `paired_ratio` is each mean over the baseline's, on the `paired`
    trials that both completed, and `paired_low` and `paired_high` bound it.
    """
    metrics = schema.metrics(results, metric)
    table = cell_table(results, metrics).drop(columns="binary")
    if baseline is None:
        return table
    return table.assign(**paired_ratios(results, metrics, baseline))


def cell_table(
    results: xr.Dataset, metrics: Sequence[str], also: Sequence[str] = ()
) -> pd.DataFrame:
    """Return the table of `summarize`, with `binary` and the per-cell variables in `also`."""
    cells = RequestedCells(results)
    table = cells.table(also)
    has_warnings = schema.WARNED in results
    failed = np.zeros(len(table), int)
    warned = np.zeros(len(table), int)
    moments = {metric: Moments(len(table)) for metric in metrics}
    for slab in cells.slabs([*metrics, schema.WARNED] if has_warnings else metrics):
        failed[slab.rows] += np.count_nonzero(slab.status == schema.FAILED, axis=1)
        for metric in metrics:
            moments[metric].add(slab.rows, slab.values[metric])
        if has_warnings:
            warned[slab.rows] += np.count_nonzero(slab.values[schema.WARNED] == 1, axis=1)

    def rows_of(metric: str) -> pd.DataFrame:
        done = moments[metric].count
        pending = (cells.requested - done - failed).clip(0)
        counts = {"done": done, "failed": failed, "pending": pending}
        if has_warnings:
            counts["warned"] = warned
        estimates = moments[metric].columns()
        return table.assign(metric=metric, **estimates, **counts, binary=moments[metric].binary)

    # Sorting by the index brings each cell's metrics together.
    summary = pd.concat(map(rows_of, metrics)).sort_index(kind="stable").reset_index(drop=True)
    totals = pd.DataFrame({"failed": failed, "warned": warned}).groupby(table["estimator"]).sum()
    summary.attrs["notes"] = _notes_on_trials(results, totals)
    return summary


def _notes_on_trials(results: xr.Dataset, totals: pd.DataFrame) -> list[str]:
    """Return a summary's notes. `totals` counts each estimator's trials that failed and warned."""
    unrepeatable = [label for label in schema.unrepeatable(results.attrs) if label in totals.index]
    return [
        *schema.failure_notes(schema.failures(results), totals["failed"].to_dict()),
        *schema.warning_notes(schema.warnings(results), totals["warned"].to_dict()),
        *schema.unrepeatable_notes(unrepeatable),
    ]


@dataclass(frozen=True)
class Statistics:
    """Statistics are one metric's summary in every cell. N*, exponents and figures use them."""

    table: pd.DataFrame
    """The `cell_table`, with the theory's terms, the targets' codes and `usable`."""
    metric: str
    parameters: list[str]
    """The parameters' columns."""
    targets: dict[str, targets.Target]
    """The targets on this metric that searched any of these settings, by column."""
    notes: list[str]
    limits: dict[str, float]
    """The limits that the experiment declares."""

    @property
    def usable(self) -> pd.DataFrame:
        """Return the cells that enter a fit. A deterministic trial counts as two that agree."""
        usable = self.table[self.table["usable"]]
        return usable.assign(done=usable["done"].clip(lower=2))

    @cached_property
    def binary(self) -> bool:
        """Return whether some cell is usable, and the metric is 0 or 1 in all that are."""
        return bool(self.table["usable"].any() and self.usable["binary"].all())

    @property
    def level(self) -> float | None:
        """Return the level of the latest target, if there is one."""
        return list(self.targets.values())[-1].level if self.targets else None

    @cached_property
    def varying(self) -> list[str]:
        """Return the columns of the parameters that have more than one value."""
        return [name for name in self.parameters if self.table[name].nunique() > 1]


def statistics(
    results: xr.Dataset,
    metric: str | None = None,
    drop_failures: bool = False,
    level: float | None = None,
) -> Statistics:
    """Read one metric, and decide which of its cells are usable.

    The metric defaults to that of the latest target, preferring one at `level`, or else to the
    first. Failures select on the outcome, so a cell that has any is usable only if the caller or
    that target drops them.
    """
    metrics = schema.metrics(results, metric)
    searched = _searched_targets(results, metrics)
    metric = metrics[0]
    if searched:
        latest = _latest_target(list(searched.values()), level)
        metric = latest.metric
        drop_failures = drop_failures or latest.drop_failures
        searched = {name: target for name, target in searched.items() if target.metric == metric}

    theory = _stored_theory(results, metric)
    table = cell_table(results, [metric], [*theory, *searched])
    notes = table.attrs.pop("notes")
    no_theory = {name: math.nan for name in schema.THEORY.values() if name not in theory}

    # A single trial gives the exact mean if the estimator draws nothing.
    exact = table["estimator"].isin(schema.deterministic(results.attrs))
    exact &= (table["done"] == 1) & (table["pending"] == 0) & ~table["binary"]
    usable = (table["done"] > 1) | exact
    if not drop_failures:
        usable &= table["failed"] == 0
    table = table.assign(se=table["se"].mask(exact, 0.0), **no_theory, usable=usable)

    parameters = [schema.column(name) for name in schema.parameters(results)]
    cells = Statistics(table, metric, parameters, searched, notes, schema.limits(results.attrs))
    cells.notes.extend(_notes_on_cells(cells))
    return cells


def _searched_targets(results: xr.Dataset, metrics: list[str]) -> dict[str, targets.Target]:
    """Return the targets on these metrics that searched any setting in `results`, by variable."""
    searched = {}
    for name, target in targets.stored(results.attrs).items():
        if target.metric not in metrics or name not in results:
            continue
        if (results[name].to_numpy() != targets.Stop.NOT_SEARCHED).any():
            searched[name] = target
    return searched


def _latest_target(oldest_first: list[targets.Target], level: float | None) -> targets.Target:
    """Return the latest target at this level, or else the latest of all."""
    at_level = [target for target in oldest_first if target.level == level]
    return at_level[-1] if at_level else oldest_first[-1]


def _stored_theory(results: xr.Dataset, metric: str) -> list[str]:
    """Return the variables that hold a metric's theory. Only the first metric has one."""
    if metric != schema.declared(results, "metrics")[0]:
        return []
    return [name for name in schema.THEORY.values() if name in results]


def _notes_on_cells(cells: Statistics) -> list[str]:
    """Return notes that name the cells which are left out, or whose failed trials are dropped."""
    table = cells.table
    failing, usable = table["failed"] > 0, table["usable"]
    cases = {
        "Left out {:,} cell(s) with failed trials": failing & ~usable,
        "Dropped the failed trials of {:,} cell(s)": failing & usable,
        "Left out {:,} cell(s) with a single trial": ~failing & ~usable & (table["done"] == 1),
    }
    notes = []
    for wording, affected in cases.items():
        count = affected.sum()
        if count:
            rows = table.loc[affected, ["estimator", *cells.varying]][:_MOST_EXAMPLES]
            examples = "; ".join(map(schema.spell, rows.to_dict("records")))
            ending = "; …" if count > _MOST_EXAMPLES else "."
            notes.append(f"{wording.format(count)}: {examples}{ending}")
    return notes


def trial_tables(
    results: xr.Dataset, metric: Sequence[str] | None = None
) -> Iterator[pd.DataFrame]:
    """Yield a row for each trial that has run, in pieces of bounded size.

    The first piece has the columns and no row, so there is always at least one.
    """
    cells = RequestedCells(results)
    table = cells.table().rename(columns=schema.parameter_name)
    names = [*schema.metrics(results, metric), "seconds"]
    if schema.WARNED in results:
        names.append(schema.WARNED)
    yield table[:0].reindex(columns=[*table.columns, "trial", "status", *names])
    for slab in cells.slabs(names):
        cell, trial = np.nonzero(np.isin(slab.status, (schema.DONE, schema.FAILED)))
        piece = table.iloc[slab.rows[cell]].reset_index(drop=True)
        piece["trial"] = slab.trials[trial]
        piece["status"] = np.where(slab.status[cell, trial] == schema.DONE, "done", "failed")
        for name in names:
            piece[name] = slab.values[name][cell, trial]
        yield piece
