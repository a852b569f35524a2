"""Give done trials the metrics that they lack, provided that their other metrics come out the same.

A metric is *outdated* if it is new, or is to be redone. Then every done trial lacks it. Once the
store has taken it on, its own status says which trials still do.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.rounding import tolerance
from ratesweep.analysis.schema import DONE, FORM, MISSING, SCORED, UNSCORED, spell, status_of
from ratesweep.sweeps.store import outputs
from ratesweep.sweeps.store.cube import Cube, Entries
from ratesweep.sweeps.store.editor import Editor
from ratesweep.sweeps.store.geometry import grouped
from ratesweep.sweeps.store.identity import Identity
from ratesweep.tasks.metrics import spell_column, variable_of
from ratesweep.tasks.protocol import Floats

type Columns = dict[str, NDArray[Any]]


class Disagreement(NamedTuple):
    """Results in which a stored metric has come out differently."""

    results: NDArray[np.bool_]
    metric: str
    example: str
    """The first of them, in words."""


def as_columns(identity: Identity, scores: Floats) -> Columns:
    """Return an array of (result, column) as each metric's columns and its own status."""
    columns: Columns = dict(zip(identity.columns(), scores.T, strict=True))
    for metric in identity.metrics:
        is_missing = np.any([np.isnan(columns[each]) for each in identity.columns([metric])], 0)
        columns[status_of(metric)] = np.where(is_missing, np.uint8(MISSING), np.uint8(SCORED))
    return columns


def standing(cube: Cube, outdated: Collection[str]) -> list[str]:
    """Return the variables of the metrics that are not outdated, each after its own status."""
    metrics = [metric for metric in cube.identity.metrics if metric not in outdated]
    return [*cube.statuses_of(metrics), *metrics]


def lacks(stored: Entries, metric: str, outdated: Collection[str]) -> NDArray[np.bool_]:
    """Return which of some done results lack a metric. They have the `standing` variables."""
    if metric in outdated or status_of(metric) not in stored.values:
        return np.full(len(stored.rows), metric in outdated)
    return np.asarray(stored.values[status_of(metric)] == UNSCORED)


def rescorable(cube: Cube, stale: Collection[str], outdated: Collection[str]) -> Iterator[Entries]:
    """Yield the results that lack a metric and have a faithful form, with their kept numbers."""
    forms = outputs.faithful_forms(cube)
    if not forms:
        return
    columns = [*cube.columns(standing(cube, outdated)), FORM]
    columns += dict.fromkeys(column for stored in forms.values() for column in stored.columns)
    metrics = {*cube.identity.metrics, *outdated}
    is_fresh = outputs.is_vouched_for(cube, stale)
    for stored in cube.entries(columns):
        chosen = np.any([lacks(stored, metric, outdated) for metric in metrics], axis=0)
        chosen &= (stored.values["status"] == DONE) & is_fresh[stored.rows]
        chosen &= np.isin(stored.values[FORM], list(forms))
        if chosen.any():
            yield stored.only(chosen)


def disagreement(
    cube: Cube, stored: Entries, again: Columns, outdated: Collection[str]
) -> Disagreement | None:
    """Return where the metrics that these results have differ from `again`, beyond rounding."""
    differing, first = np.zeros(len(stored.rows), bool), None
    for column in cube.identity.columns():
        metric = variable_of(column)
        if metric in outdated:
            continue
        old, new = stored.values[column], again[column]
        differs = _differs(stored, old, new, among=~lacks(stored, metric, outdated))
        differing |= differs
        if not first and differs.any():
            index = differs.argmax()
            values = f"{float(old[index])!r} in the store, and {float(new[index])!r} now"
            first = metric, f"{describe(cube, stored, index)} has {spell_column(column)} = {values}"
    return Disagreement(differing, *first) if first else None


def _differs(
    stored: Entries, old: Floats, new: Floats, among: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    differs: NDArray[np.bool_] = among & (old != new) & ~(np.isnan(old) & np.isnan(new))
    if differs.any():  # rounding is judged against the spread in each cell
        for _, members in grouped(stored.rows):
            if differs[members].any():
                gaps = abs(old[members] - new[members])
                differs[members] &= ~(gaps <= tolerance(old[members].tolist()))
    return differs


def describe(cube: Cube, entries: Entries, index: int | np.intp) -> str:
    """Return the words that name one result."""
    cell = cube.cell(entries.rows[index])
    label = cell.pop("estimator")
    return f"Trial {entries.trials[index]} of {label} at {spell(cell)}"


def add(cube: Editor, stored: Entries, again: Columns, outdated: Collection[str]) -> set[str]:
    """Write, out of `again`, the metrics that these results lack, and return their names."""
    written = set()
    for metric in cube.identity.metrics:
        lacking = lacks(stored, metric, outdated)
        if lacking.any():
            names = [*cube.columns([metric]), status_of(metric)]
            scores = Entries(stored.rows, stored.trials, {name: again[name] for name in names})
            cube.amend(scores.only(lacking), commit=status_of(metric))
            written.add(metric)
    return written
