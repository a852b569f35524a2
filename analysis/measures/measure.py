"""Measures such as `q90(abs(error))`: what the text means, and its table over all cells."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import pandas as pd
import xarray as xr

from ratesweep.analysis import schema
from ratesweep.analysis.measures import estimates, frames, paired
from ratesweep.analysis.measures.estimates import Estimate
from ratesweep.analysis.measures.expressions import FUNCTIONS, Expression
from ratesweep.analysis.measures.names import axis_of, expression_in
from ratesweep.analysis.measures.samples import Batch, Sample, Source
from ratesweep.tasks.errors import InputError, unknown

_OF_MOMENTS = {"mean": estimates.mean, "sd": estimates.sd, "rms": estimates.rms}
_QUANTILE = re.compile(r"q(\d+(?:\.\d+)?)")
_CALL = re.compile(r"([A-Za-z][\w.]*)\s*\((.*)\)", re.DOTALL)


def measure(
    results: xr.Dataset, measures: str | Sequence[str] | None = None, *, baseline: str | None = None
) -> pd.DataFrame:
    """Return a row for each estimator, cell and measure, by default the mean of each metric.

    A measure is `mean`, `sd`, `rms`, `median` or a quantile such as `q90`, of an expression of
    metrics, kept outputs and parameters: `q90(abs(error))`. `value` is over the `done` trials in
    which the expression has one, `se` is its Monte Carlo standard error, and `low` and `high` bound
    a 95% interval. `failed`, `pending` and `missing` count the other trials, if there are any.
    A `baseline` adds the columns that it adds to `summarize`.
    """
    texts = schema.as_list(measures) if measures else schema.metrics(results)
    parsed = [Measure.of(results, text) for text in dict.fromkeys(texts)]
    table = measure_table(results, parsed, baseline)
    table.attrs["notes"] += [
        f"{each.statistic} is the {each.statistic[1:]}% quantile. That at 90% is q90."
        for each in parsed
        if each.statistic.startswith("q0.")
    ]
    return frames.without_zero_counts(table)


def measure_table(
    results: xr.Dataset, measures: Sequence[Measure], baseline: str | None = None
) -> pd.DataFrame:
    """Return the table of `measure`, with every count. Those along one axis are read together."""
    by_axis = defaultdict(list)
    for each in measures:
        by_axis[axis_of(results, each.expression)].append(each)
    by_text: dict[str, pd.DataFrame] = {}
    for along_axis in by_axis.values():
        by_text |= _frames(results, along_axis, baseline)
    uses = {each.text: each.expression.names for each in measures}
    return frames.stacked(results, [by_text[each.text] for each in measures], "measure", uses)


def _frames(
    results: xr.Dataset, measures: Sequence[Measure], baseline: str | None
) -> dict[str, pd.DataFrame]:
    source = Source(results, [each.expression for each in measures])
    binary = {each.text: each.is_binary(source) for each in measures}
    against = None if baseline is None else paired.Baseline.among(results, baseline)

    def compute(batch: Batch) -> dict[str, frames.Columns]:
        columns: dict[str, frames.Columns] = {}
        for each in measures:
            estimate = each.estimate(batch.sample(each.expression), binary=binary[each.text])
            counts = batch.counts(each.expression.names).columns(estimate.done)
            comparison = each.compared(batch, against, binary=binary[each.text]) if against else {}
            columns[each.text] = {**estimate.columns(), **counts, **comparison}
        return columns

    computed = frames.over_batches(source, compute)
    return {text: frames.measure_frame(source, text, computed.get(text)) for text in binary}


@dataclass(frozen=True)
class Measure:
    """A measure is a statistic of an expression's values over a cell's trials."""

    text: str
    statistic: str
    """`mean`, `sd`, `rms`, or a quantile such as `q50`."""
    expression: Expression

    @classmethod
    def of(cls, results: xr.Dataset, text: str) -> Self:
        """Return the measure that a text spells. A bare expression means its mean."""
        if not isinstance(text, str):
            raise InputError(f"A measure is text such as 'median(abs(error))', not {text!r}.")
        statistic, argument = "mean", text
        call = None if text in results.variables else _CALL.fullmatch(text.strip())
        if call and call[1] not in (*FUNCTIONS, "not"):
            statistic, argument = "q50" if call[1] == "median" else call[1], call[2]
        if percent := _QUANTILE.fullmatch(statistic):
            if not 0 < float(percent[1]) < 100 or re.match(r"0\d\d", percent[1]):
                raise InputError(
                    f"{statistic} is no quantile. Give a percentage above 0 and below 100, as in "
                    "q2.5 or q90."
                )
        elif statistic not in _OF_MOMENTS:
            raise unknown("measure", statistic, [*_OF_MOMENTS, "median", "q90", "q97.5"])
        if re.search(r"\b(mean|sd|rms|median|q[\d.]+)\s*\(", argument) and argument not in results:
            raise InputError(
                f"Cannot work out {text!r}. A measure is one statistic around an expression of a "
                "single trial, as in 'mean(sqrt(n) * error)'."
            )
        return cls(text, statistic, expression_in(results, argument))

    def is_binary(self, source: Source) -> bool:
        """Return whether its interval is to be one for values that are all 0 or 1."""
        return self.statistic in _OF_MOMENTS and source.is_binary(self.expression)

    def estimate(self, sample: Sample, *, binary: bool) -> Estimate:
        if self.statistic in _OF_MOMENTS:
            return _OF_MOMENTS[self.statistic](sample, binary=binary)
        return estimates.quantile(sample, float(self.statistic[1:]) / 100)

    def compared(self, batch: Batch, baseline: paired.Baseline, *, binary: bool) -> frames.Columns:
        """Return the columns that compare a batch with the same trials of the baseline."""
        return paired.compared(
            partial(self.estimate, binary=binary),
            batch.sample(self.expression),
            batch.beside(baseline.position).sample(self.expression),
            is_baseline=baseline.rows_in(batch),
            are_shares=binary and self.statistic == "mean",
        )
