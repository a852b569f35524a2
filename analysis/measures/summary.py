"""Means with Monte Carlo errors and counts, as a table and as what a fit starts from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ratesweep.analysis import schema, targets
from ratesweep.analysis.measures import counts, frames, paired
from ratesweep.analysis.measures.measure import Measure, measure_table
from ratesweep.analysis.measures.moments import Moments
from ratesweep.analysis.measures.names import axis_of
from ratesweep.analysis.measures.samples import Batch, Source
from ratesweep.analysis.measures.shared_trials import SharedTrials
from ratesweep.analysis.measures.slabs import RequestedCells
from ratesweep.tasks.protocol import Floats

_MOST_EXAMPLES = 3  # cells that a note names; arbitrary


def summarize(
    results: xr.Dataset, metric: str | Sequence[str] | None = None, *, baseline: str | None = None
) -> pd.DataFrame:
    """Return a row for each estimator, cell and metric, and each value of a vector metric's axis.

    `mean` is over the trials that are done, and `se` is its Monte Carlo standard error. `low` and
    `high` bound a 95% interval: Wilson's for a metric that is 0 or 1, and otherwise Student's.
    `done`, `failed` and `pending` count trials. So do `missing`, if a metric may lack a value, and
    `warned`, if any trial in the store raised a warning. `attrs["notes"]` says more about those.

    With a `baseline` estimator, `paired_ratio` is each mean over the baseline's, on the `paired`
    trials that both completed, and `paired_low` and `paired_high` bound it. `paired_difference` is
    each mean less the baseline's, with its own `_se`, `_low` and `_high`.
    """
    metrics = schema.metrics(results, metric)
    against = None if baseline is None else paired.Baseline.among(results, baseline)
    return cell_table(results, metrics, (), against).drop(columns="binary")


def cell_table(
    results: xr.Dataset,
    metrics: Sequence[str],
    also: Sequence[str] = (),
    baseline: paired.Baseline | None = None,
) -> pd.DataFrame:
    """Return the table of `summarize`, with `binary` and the per-cell variables in `also`."""
    axes = {metric: schema.axis(results, metric) for metric in metrics}
    by_metric: dict[str, pd.DataFrame] = {}
    for axis in dict.fromkeys(axes.values()):
        along_axis = [metric for metric in metrics if axes[metric] == axis]
        cells = RequestedCells(results, axis)
        means = _means(results, cells, along_axis, also)
        if baseline:
            means = _with_comparisons(results, means, baseline)
        for metric, frame in means.items():
            by_metric[metric] = frame.set_axis(frame.index // cells.rows_per_cell)
    table = frames.stacked(results, [by_metric[metric] for metric in metrics], "metric")
    return _without_needless_counts(results, table)


def _means(
    results: xr.Dataset, cells: RequestedCells, metrics: Sequence[str], also: Sequence[str]
) -> dict[str, pd.DataFrame]:
    """Return each metric's rows, from one reading of the trials."""
    table = cells.table(also)
    moments = {metric: Moments(len(table)) for metric in metrics}
    trials = {metric: counts.Counts(cells.awaited, [metric]) for metric in metrics}
    for slab in cells.slabs(counts.with_warnings(results, metrics)):
        for metric in metrics:
            moments[metric].add(slab.rows, slab.values[metric])
            trials[metric].add(slab.rows, slab)
    return {
        metric: table.assign(
            metric=metric, **own.columns(), **trials[metric].columns(own.count), binary=own.binary
        )
        for metric, own in moments.items()
    }


def _with_comparisons(
    results: xr.Dataset, means: dict[str, pd.DataFrame], baseline: paired.Baseline
) -> dict[str, pd.DataFrame]:
    measures = {metric: Measure.of(results, metric) for metric in means}
    binary = {metric: bool(frame["binary"].all()) for metric, frame in means.items()}

    def compute(batch: Batch) -> dict[str, frames.Columns]:
        return {
            metric: each.compared(batch, baseline, binary=binary[metric])
            for metric, each in measures.items()
        }

    source = Source(results, [each.expression for each in measures.values()])
    computed = frames.over_batches(source, compute)
    no_rows = pd.DataFrame(columns=paired.COLUMNS)
    return {metric: frame.join(computed.get(metric, no_rows)) for metric, frame in means.items()}


def _without_needless_counts(results: xr.Dataset, table: pd.DataFrame) -> pd.DataFrame:
    """Return a summary without the counts that nothing in the store could raise."""
    needless = [] if schema.WARNED in results else ["warned"]
    has_own_status = any(schema.status_of(name) in results for name in schema.metrics(results))
    if not has_own_status and not table["missing"].any():
        needless.append("missing")
    return table.drop(columns=needless)


@dataclass(frozen=True)
class Statistics:
    """Statistics are one measure in every cell. N*, exponents and figures use them."""

    table: pd.DataFrame
    """The `cell_table`, with the theory's terms, the targets' codes and `usable`.

    Whatever the measure, its value is in the column `mean`.
    """
    metric: str
    """A metric's name if the measure is its mean, and otherwise the measure as it was written."""
    parameters: list[str]
    """The parameters' columns, with any `axis` last."""
    targets: dict[str, targets.Target]
    """The targets on this metric that searched any of these settings, by column."""
    notes: list[str]
    limits: dict[str, float]
    """The limits that the experiment declares."""
    size: str | None = "n"
    """The column that plays the part of n, if this table has it."""
    axis: str | None = None
    """The column of a vector metric's axis. The rows of one cell then share their trials."""
    measure: Measure | None = None
    """What is measured, unless that is just the mean of a metric."""
    shared_trials: SharedTrials | None = field(default=None, repr=False)

    @property
    def is_mean(self) -> bool:
        """Return whether the measure is a mean, of a metric or of an expression."""
        return self.measure is None or self.measure.statistic == "mean"

    @property
    def quantity(self) -> str:
        """Return the measure as a heading names it: `mean error`, or `median(abs(error))`."""
        is_bare = self.measure is None or self.measure.expression.text == self.metric.strip()
        return f"mean {self.metric}" if is_bare else self.metric

    def trial_influences(self, rows: ArrayLike) -> Floats:
        """Return F, of (row, k), such that F @ F.T is the correlation of these rows' values.

        `rows` are labels of `table`, which are also its positions. Rows are correlated only within
        one estimator and cell. Each cell is read at the first call that needs it, and has columns
        of F to itself, so ask for one curve or one family at a time.
        """
        rows = np.asarray(rows, np.intp)
        return self.shared_trials.factor(rows) if self.shared_trials else np.eye(len(rows))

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
    """Read one metric or measure, and decide which of its cells are usable.

    The metric defaults to that of the latest target, preferring one at `level`, or else to the
    first. Failures and missing values select on the outcome, so a cell that has any is usable only
    if the caller or that target drops them.
    """
    metrics = schema.metrics(results)
    if metric is not None:
        asked = Measure.of(results, metric)
        is_plain = asked.statistic == "mean" and asked.expression.text in metrics
        metrics = [asked.expression.text] if is_plain else []
    searched = _searched_targets(results, metrics)
    if searched:
        latest = _latest_target(list(searched.values()), level)
        metrics = [latest.metric]
        drop_failures = drop_failures or latest.drop_failures
        searched = {name: each for name, each in searched.items() if each.metric == latest.metric}

    if metrics:
        measure = Measure.of(results, metrics[0])
        theory = _stored_theory(results, measure.text)
        table = cell_table(results, [measure.text], [*theory, *searched])
    else:
        measure, theory = asked, []
        table = _as_cell_table(results, measure)
    notes = table.attrs.pop("notes")
    no_theory = {name: math.nan for name in schema.THEORY.values() if name not in theory}

    # A single trial gives the exact mean if the estimator draws nothing.
    exact = table["estimator"].isin(schema.deterministic(results.attrs))
    exact &= (table["done"] == 1) & (table["pending"] == 0) & ~table["binary"]
    usable = (table["done"] > 1) | exact
    usable &= np.isfinite(table["mean"]) & (np.isfinite(table["se"]) | exact)
    if not drop_failures:
        usable &= (table["failed"] == 0) & (table.get("missing", 0) == 0)
    table = table.assign(se=table["se"].mask(exact, 0.0), **no_theory, usable=usable)

    axis = axis_of(results, measure.expression)
    names = [*schema.parameters(results), *([axis] if axis else [])]
    size = schema.size(results.attrs)
    cells = Statistics(
        table,
        measure.text,
        [schema.column(name) for name in names],
        searched,
        notes,
        schema.limits(results.attrs),
        size=schema.column(size) if size and size in names else None,
        axis=schema.column(axis) if axis else None,
        measure=None if metrics else measure,
        shared_trials=SharedTrials(results, measure) if axis else None,
    )
    cells.notes.extend(_notes_on_cells(cells, drops=drop_failures))
    return cells


def _as_cell_table(results: xr.Dataset, measure: Measure) -> pd.DataFrame:
    """Return a measure's table with the columns of a `cell_table`."""
    table = measure_table(results, [measure]).rename(columns={"measure": "metric", "value": "mean"})
    are_shares = measure.statistic == "mean" and measure.is_binary(
        Source(results, [measure.expression])
    )
    return _without_needless_counts(results, table.assign(binary=are_shares))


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


def _notes_on_cells(cells: Statistics, *, drops: bool) -> list[str]:
    """Return notes that name the cells which are left out, or which lose some of their trials."""
    table = cells.table
    failing, usable = table["failed"] > 0, table["usable"]
    lacking = ~failing & (table.get("missing", 0) > 0)
    unusable = ~failing & ~lacking & ~usable
    cases = {
        "Left out {:,} cell(s) with failed trials": failing & ~usable,
        "Dropped the failed trials of {:,} cell(s)": failing & usable,
        "Left out {:,} cell(s) with missing values": lacking & ~usable,
        "Dropped the missing values of {:,} cell(s)": lacking & usable,
        "Left out {:,} cell(s) with a single trial": unusable & (table["done"] == 1),
        "Left out {:,} cell(s) with infinite values": unusable & (table["done"] > 1),
    }
    notes = []
    for wording, affected in cases.items():
        count = affected.sum()
        if count:
            rows = table.loc[affected, ["estimator", *cells.varying]][:_MOST_EXAMPLES]
            examples = "; ".join(map(schema.spell, rows.to_dict("records")))
            ending = "; …" if count > _MOST_EXAMPLES else "."
            note = f"{wording.format(count)}: {examples}{ending}"
            if (affected & ~usable & (table["done"] > 1) & (failing | lacking)).any() and not drops:
                note += " `fit --drop-failures` uses their other trials."
            notes.append(note)
    return notes
