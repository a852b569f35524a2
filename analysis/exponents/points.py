"""The points that laws are fitted to: means, values of N*, or one term of a mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ratesweep.analysis import schema
from ratesweep.analysis.exponents.curves import Readings
from ratesweep.analysis.measures.bounded import with_bounded_cells
from ratesweep.analysis.measures.moments import steadied
from ratesweep.analysis.measures.sharing import Sharing
from ratesweep.analysis.measures.summary import Statistics
from ratesweep.analysis.schema import spell

N_STAR = "sample_complexity"

# A search leaves many rungs with few trials. Arbitrary, and docs/exponents.md states it.
_THIN = 1 / 20  # a thin cell has under this share of the fullest cell's trials


@dataclass(frozen=True)
class Points:
    """Points are the values of one quantity, each with its parameters and its error."""

    quantity: str
    """A metric's name, a measure, or `N_STAR`."""
    table: pd.DataFrame
    """A row for each point, with its estimator, its parameters and the theory's terms."""
    readings: Readings
    varying: list[str]
    """The parameters that have more than one value in the results."""
    size: str | None
    """The column that plays the part of n, if there is one."""
    axis: str | None
    """The column of a vector metric's axis."""
    shared: Sharing | None
    """Which points rest on the same trials, by the table's labels, if any do."""
    together: Sequence[str]
    """The parameters that move together, as a sweep's `points`."""
    term: str = ""
    """`floor` or `decay`, if the points are one term of a mean."""

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Any) -> Self:
        return replace(self, table=self.table.iloc[rows], readings=self.readings.take(rows))

    @property
    def estimator(self) -> str:
        return str(self.table["estimator"].iloc[0])

    @property
    def name(self) -> str:
        """Return what the points are of, for a message."""
        quantity = "N*" if self.quantity == N_STAR else self.quantity
        return f"the {self.term} of {quantity}" if self.term else quantity

    @property
    def numeric(self) -> list[str]:
        """Return the numeric parameters that vary."""
        return [name for name in self.varying if self.table[name].dtype.kind in "if"]

    @property
    def are_means(self) -> bool:
        return self.quantity != N_STAR and not self.term

    @property
    def theory_has_floor(self) -> bool:
        return self.are_means and bool((self.table[schema.THEORY["floor"]] > 0).any())

    @property
    def theory_is_sharp(self) -> bool:
        return bool((self.table[schema.THEORY["sharp"]] == 1).all())

    def families(self) -> Iterator[Self]:
        """Yield the points of each estimator, category and regime. No law is fitted across two."""
        categories = [name for name in self.varying if name not in self.numeric]
        keys = ["estimator", *categories, schema.THEORY["regime"]]
        family = self.table.groupby(keys, dropna=False).ngroup().to_numpy()
        order = np.argsort(family, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(family[order])) + 1):
            if len(rows):
                yield self.take(rows)

    def where(self, remarks: dict[str, str] | None = None) -> str:
        """Return the range of each parameter that varies in the results, with any remark on it."""
        ranges = []
        for name in self.varying:
            lowest, highest = self.table[name].min(), self.table[name].max()
            text = spell({name: lowest})
            if lowest != highest:
                if name in self.together and self.table[name].dtype.kind == "f":
                    text = f"{name}={lowest:.4g}..{highest:.4g}"  # scattered values are never round
                else:
                    text += f"..{highest:.12g}"
                text += (remarks or {}).get(name, "")
            ranges.append(text)
        return ", ".join(ranges)

    def no_exponent(self, axis: str, reason: str) -> str:
        """Return a note that says why these points give no exponent."""
        place = f" at {self.where()}" if self.varying else ""
        return f"{self.estimator}: no exponent of {self.name} in {axis}{place}: {reason}."


def gather(
    cells: Statistics, complexities: pd.DataFrame | None, together: Sequence[str]
) -> tuple[Points, list[str]]:
    """Return the values of N* if they are given, or else the means, and notes on the rest."""
    if complexities is None:
        cells = with_bounded_cells(cells)
        notes = list(cells.notes)
        quantity, varying, shared = cells.metric, cells.varying, Sharing.of_means(cells)
        notes += shared.notes if shared else []
        table, readings = _means(cells, notes)
        if shared:
            readings = _for_shared_trials(readings, table)
    else:
        notes = list(complexities.attrs["notes"])
        quantity, varying = N_STAR, [name for name in cells.varying if name != cells.size]
        table, readings = _complexities(complexities, varying, notes)
        shared = Sharing.at_worst(table, varying, cells.axis)
    points = Points(quantity, table, readings, varying, cells.size, cells.axis, shared, together)
    return points, notes


def _means(cells: Statistics, notes: list[str]) -> tuple[pd.DataFrame, Readings]:
    table = cells.usable
    if cells.size and cells.size == cells.axis:
        table = table[table[cells.size] > 0]  # step 0 is the start, and follows no law
    by_estimator = table.groupby("estimator")
    binary = by_estimator["binary"].transform("all").astype(bool)
    thin = ~binary & (table["done"] < _THIN * by_estimator["done"].transform("max"))
    thin &= (table["mean"] >= 0) & (table["mean"] <= 2 * table["se"])
    for label, count in table.loc[thin, "estimator"].value_counts(sort=False).items():
        notes.append(f"{label}: left out {count:,} cell(s) with too few trials to tell from 0.")
    shares, others = table[binary], table[~binary & ~thin]
    value = "a mean" if cells.is_mean else cells.metric
    for label in others.loc[others["mean"] <= 0, "estimator"].unique():
        notes.append(f"{label}: left out the curves on which {value} is 0 or below.")
    readings = Readings.joined([_shares(shares), _logs_of_means(others, cells.is_mean)])
    return pd.concat([shares, others]), readings


def _for_shared_trials(readings: Readings, table: pd.DataFrame) -> Readings:
    """Return readings whose variances hold even if the spread changes much along a trajectory.

    A variance of skewed values has few degrees of freedom, and a contrast between two of them more.
    The geometric mean stands for that, and the benchmark `checkpoints` checks it.
    """
    plain = table["done"].to_numpy(float) - 1
    events = readings.trials * readings.share * (1 - readings.share)
    of_a_variance = np.where(np.isnan(events), readings.freedom, (2 * events).clip(1, plain))
    return replace(
        readings,
        steady_variance=np.fmax(readings.steady_variance, readings.variance),
        freedom=np.sqrt(plain * of_a_variance),
    )


def _shares(table: pd.DataFrame) -> Readings:
    share, trials, theory = table[["mean", "done", schema.THEORY["decay"]]].to_numpy(float).T
    inside = share.clip(0.5 / trials, 1 - 0.5 / trials)
    variance = (1 - inside) / (inside * trials)
    return Readings.of(np.log(inside), variance, theory, share=share, trials=trials)


def _logs_of_means(table: pd.DataFrame, is_mean: bool) -> Readings:
    """Return the readings of means or other measures. One of 0 or below has no log, and is NaN."""
    mean, se, done, theory = table[["mean", "se", "done", schema.THEORY["decay"]]].to_numpy(float).T
    mean = np.where(mean > 0, mean, np.nan)
    relative = done * (se / mean) ** 2  # the squared coefficient of variation of one trial
    typical = pd.Series(relative).groupby(table["estimator"].to_numpy()).transform("median")
    steady, freedom = steadied(relative, done - 1, typical.to_numpy())
    log_mean = np.log(mean)
    if is_mean:
        log_mean += (relative / done / 2).clip(max=0.1)  # a mean's log is biased down
    return Readings.of(
        log_mean, relative / done, theory, steady_variance=steady / done, freedom=freedom
    )


def _complexities(
    settings: pd.DataFrame, varying: list[str], notes: list[str]
) -> tuple[pd.DataFrame, Readings]:
    settings = pd.DataFrame(settings)  # without its notes, which pandas would copy at every step
    missing = settings[N_STAR].isna()
    for label, part in settings[missing].groupby("estimator"):
        first = part.iloc[0]
        where = f" at {spell(first[varying].to_dict())}" if varying else ""
        reason = f": {first['stopped']}" if first["stopped"] else ""
        notes.append(
            f"{label}: there is no N* in {len(part):,} setting(s), which enter no fit"
            f" (N* {first['bound']}{where}{reason})."
        )
    table = settings[~missing]
    needed, log_se, theory = table[[N_STAR, "log_se", schema.THEORY[N_STAR]]].to_numpy(float).T
    return table, Readings.of(np.log(needed), log_se**2, theory)
