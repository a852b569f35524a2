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
from ratesweep.analysis.measures.slabs import Cells
from ratesweep.analysis.schema import column, spell


def summarize(
    results: xr.Dataset, metric: str | Sequence[str] | None = None, *, baseline: str | None = None
) -> pd.DataFrame:
    """A row for each estimator, cell and metric.

    `mean` is over the trials that are done, and `se` is its Monte Carlo standard error. `low` and
    `high` bound a 95% interval: Wilson's for a metric that is 0 or 1, and otherwise Student's.
    `done`, `failed` and `pending` count trials, and so does `warned` if any trial in the store
    raised a warning. `attrs["notes"]` quotes the failures and the warnings.

    With a `baseline` estimator, `paired_ratio` is each mean over the baseline's, on the `paired`
    trials that both completed, and `paired_low` and `paired_high` bound it.
    """
    metrics = schema.metrics(results, metric)
    table = cell_table(results, metrics).drop(columns="binary")
    return table if baseline is None else table.assign(**paired_ratios(results, metrics, baseline))


def cell_table(
    results: xr.Dataset, metrics: Sequence[str], also: Sequence[str] = ()
) -> pd.DataFrame:
    """`summarize`, with the column `binary` and the per-cell variables in `also`."""
    cells = Cells(results)
    table = cells.table(also)
    failed, warned = np.zeros((2, len(table)), int)
    optional = [schema.WARNED] if schema.WARNED in results else []
    moments = {metric: Moments(len(table)) for metric in metrics}
    for slab in cells.slabs([*metrics, *optional]):
        failed[slab.rows] += np.count_nonzero(slab.status == schema.FAILED, axis=1)
        for metric in metrics:
            moments[metric].add(slab.rows, slab.values[metric])
        if optional:
            warned[slab.rows] += np.count_nonzero(slab.values[schema.WARNED] == 1, axis=1)
    summary = pd.concat(
        table.assign(
            metric=metric,
            **own.columns(),
            done=own.count,
            failed=failed,
            pending=(cells.requested - own.count - failed).clip(0),
            **({"warned": warned} if optional else {}),
            binary=own.binary,
        )
        for metric, own in moments.items()
    )
    summary = summary.sort_index(kind="stable").reset_index(drop=True)
    counts = pd.DataFrame({"failed": failed, "warned": warned}).groupby(table["estimator"]).sum()
    unrepeatable = [label for label in schema.unrepeatable(results.attrs) if label in counts.index]
    summary.attrs["notes"] = [
        *schema.failure_notes(schema.failures(results), counts["failed"].to_dict()),
        *schema.warning_notes(schema.warnings(results), counts["warned"].to_dict()),
        *schema.unrepeatable_notes(unrepeatable),
    ]
    return summary


@dataclass(frozen=True)
class Statistics:
    """One reading of one metric, from which N*, the exponents and the figures all come."""

    table: pd.DataFrame
    """`cell_table`, with the theory's terms, the targets' codes and `usable`."""
    metric: str
    parameters: list[str]
    """Their columns."""
    targets: dict[str, targets.Target]
    """Those on this metric that searched any of these settings, by column."""
    notes: list[str]
    limits: dict[str, float]
    """Those that the experiment declares."""

    @property
    def usable(self) -> pd.DataFrame:
        """The cells that enter a fit. A deterministic trial counts as two that agree."""
        usable = self.table[self.table["usable"]]
        return usable.assign(done=usable["done"].clip(lower=2))

    @cached_property
    def binary(self) -> bool:
        return bool(self.table["usable"].any() and self.usable["binary"].all())

    @property
    def level(self) -> float | None:
        """The latest target's."""
        return [*self.targets.values()][-1].level if self.targets else None

    @cached_property
    def varying(self) -> list[str]:
        return [name for name in self.parameters if self.table[name].nunique() > 1]


def statistics(
    results: xr.Dataset,
    metric: str | None = None,
    drop_failures: bool = False,
    level: float | None = None,
) -> Statistics:
    """Failures select on the outcome, so a cell that has any is not usable unless asked."""
    metrics = schema.metrics(results, metric)
    searched = {
        name: target
        for name, target in targets.stored(results.attrs).items()
        if target.metric in metrics and name in results and results[name].to_numpy().any()
    }
    at_level = [target for target in searched.values() if level in (None, target.level)]
    latest = (at_level or [*searched.values()])[-1] if searched else None
    metric = latest.metric if latest else metrics[0]
    searched = {name: target for name, target in searched.items() if target.metric == metric}
    theory = list(schema.THEORY.values())
    stored = [
        name
        for name in theory
        if name in results and metric == schema.declared(results, "metrics")[0]
    ]
    table = cell_table(results, [metric], [*stored, *searched])
    notes = table.attrs.pop("notes")
    failing, kept = table["failed"] > 0, drop_failures or bool(latest and latest.drop_failures)
    exact = table["estimator"].isin(schema.deterministic(results.attrs))
    exact &= (table["done"] == 1) & (table["pending"] == 0) & ~table["binary"]
    table = table.assign(
        se=table["se"].mask(exact, 0.0),
        **dict.fromkeys(set(theory) - set(stored), math.nan),
        usable=((table["done"] > 1) | exact) & (kept | ~failing),
    )
    parameters = list(map(column, schema.parameters(results)))
    found = Statistics(table, metric, parameters, searched, notes, schema.limits(results.attrs))
    for cells, wording in (
        (failing & ~table["usable"], "Left out {:,} cell(s) with failed trials"),
        (failing & table["usable"], "Dropped the failed trials of {:,} cell(s)"),
        (~failing & ~exact & (table["done"] == 1), "Left out {:,} cell(s) with a single trial"),
    ):
        if cells.any():
            examples = table.loc[cells, ["estimator", *found.varying]][:3].to_dict("records")
            more = "; …" if cells.sum() > 3 else "."
            notes.append(f"{wording.format(cells.sum())}: {'; '.join(map(spell, examples))}{more}")
    return found


def trial_tables(
    results: xr.Dataset, metric: Sequence[str] | None = None
) -> Iterator[pd.DataFrame]:
    """A row for each trial that has run, in pieces of bounded size. There is at least one piece."""
    cells = Cells(results)
    table = cells.table()
    names = [*schema.metrics(results, metric), "seconds"]
    if schema.WARNED in results:
        names.append(schema.WARNED)
    table = table.rename(columns=lambda name: name.removeprefix("grid."))
    yield table[:0].reindex(columns=[*table.columns, "trial", "status", *names])
    for slab in cells.slabs(names):
        cell, trial = np.nonzero(np.isin(slab.status, (schema.DONE, schema.FAILED)))
        piece = table.iloc[slab.rows[cell]].reset_index(drop=True)
        piece["trial"] = slab.trials[trial]
        piece["status"] = np.where(slab.status[cell, trial] == schema.DONE, "done", "failed")
        for name in names:
            piece[name] = slab.values[name][cell, trial]
        yield piece
