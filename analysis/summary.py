"""Means with Monte Carlo errors, counts, and single trials, as tables."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri, stdtrit

from ratesweep.analysis import layout
from ratesweep.analysis.cells import Cells, spell
from ratesweep.tasks.protocol import Floats

Z95 = float(ndtri(0.975))


def summarize(results: xr.Dataset, metric: str | None = None) -> pd.DataFrame:
    """A row for each estimator, cell and metric.

    `mean` is over the trials that are done, and `se` is its Monte Carlo standard error. `low` and
    `high` bound a 95% interval: Wilson's where every value is 0 or 1, and otherwise Student's.
    `done`, `failed` and `pending` count trials. `attrs["notes"]` says what failed, and why.
    """
    return cell_statistics(results, layout.metrics(results, metric)).drop(columns="binary")


def cell_statistics(
    results: xr.Dataset, metrics: Sequence[str], also: Sequence[str] = ()
) -> pd.DataFrame:
    """`summarize`, with the column `binary` and the per-cell variables in `also`."""
    cells = Cells(results)
    table = cells.table(also)
    failed = np.zeros(len(table), int)
    moments = {metric: _Moments(len(table)) for metric in metrics}
    for slab in cells.slabs(metrics):
        failed[slab.rows] += (slab.status == layout.FAILED).sum(axis=1)
        for metric, values in slab.values.items():
            moments[metric].add(slab.rows, values)
    summary = pd.concat(
        table.assign(
            metric=metric,
            **own.columns(),
            done=own.count,
            failed=failed,
            pending=(cells.requested - own.count - failed).clip(0),
            binary=own.binary,
        )
        for metric, own in moments.items()
    )
    summary = summary.sort_index(kind="stable").reset_index(drop=True)
    summary.attrs["notes"] = failure_notes(results, table["estimator"], failed)
    return summary


def failure_notes(
    results: xr.Dataset, estimators: "pd.Series[str]", failed: np.ndarray
) -> list[str]:
    notes = []
    for label, count in pd.Series(failed).groupby(estimators).sum().items():
        if count:
            examples = [
                f"\n  {failure['error']} (trial {failure['trial']} of {spell(failure['cell'])})"
                for failure in layout.failures(results)
                if failure["estimator"] == label
            ]
            heading = f"{label}: {count:,} failed trial(s). Examples from the store:"
            notes.append(heading + "".join(examples[:3]))
    return notes


def trial_tables(results: xr.Dataset, metric: str | None = None) -> Iterator[pd.DataFrame]:
    """A row for each trial that has run, in pieces of bounded size. There is at least one piece."""
    cells = Cells(results)
    table = cells.table()
    names = [*layout.metrics(results, metric), "seconds"]
    table = table.rename(columns=lambda name: name.removeprefix("grid."))
    yield table[:0].reindex(columns=[*table.columns, "trial", "status", *names])
    for slab in cells.slabs(names):
        cell, trial = np.nonzero(np.isin(slab.status, (layout.DONE, layout.FAILED)))
        piece = table.iloc[slab.rows[cell]].reset_index(drop=True)
        piece["trial"] = slab.trials[trial]
        piece["status"] = np.where(slab.status[cell, trial] == layout.DONE, "done", "failed")
        for name in names:
            piece[name] = slab.values[name][cell, trial]
        yield piece


class _Moments:
    """Counts, means and squared deviations, merged slab by slab without cancellation."""

    def __init__(self, rows: int) -> None:
        self.count = np.zeros(rows, int)
        self.binary = np.ones(rows, bool)
        self._mean, self._squares = np.zeros(rows), np.zeros(rows)

    def add(self, rows: np.ndarray, values: Floats) -> None:
        present = ~np.isnan(values)
        values = np.where(present, values, 0.0)
        count = present.sum(axis=1)
        mean = values.sum(axis=1) / count.clip(1)
        self.binary[rows] &= ((values == 0) | (values == 1)).all(axis=1)
        deviations = (values - mean[:, None]) * present
        share, shift = count / (self.count[rows] + count).clip(1), mean - self._mean[rows]
        self._squares[rows] += np.einsum("ij,ij->i", deviations, deviations)
        self._squares[rows] += self.count[rows] * share * shift * shift
        self._mean[rows] += share * shift
        self.count[rows] += count

    def columns(self) -> dict[str, Floats]:
        count = np.where(self.count > 0, self.count, np.nan)
        mean = np.where(self.count > 0, self._mean, np.nan)
        freedom = np.where(count > 1, count - 1, np.nan)
        se = np.sqrt(self._squares / freedom / count)
        distinct, which = np.unique(freedom, return_inverse=True)
        half = stdtrit(distinct, 0.975)[which] * se
        return {
            "mean": mean,
            "se": se,
            "low": np.where(self.binary, _wilson_low(mean.clip(0, 1), count), mean - half),
            "high": np.where(self.binary, 1 - _wilson_low(1 - mean.clip(0, 1), count), mean + half),
        }


def _wilson_low(share: Floats, count: Floats) -> Floats:
    """The lower root of (share − p)² = z² p(1 − p)/count, in the form that is exactly 0 at 0."""
    c = Z95**2 / count
    low: Floats = share**2 / (share + c / 2 + np.sqrt(c * share * (1 - share) + c * c / 4))
    return low
