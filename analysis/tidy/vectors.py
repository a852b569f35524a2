"""Tidy tables in which a trial has several rows: one for each value of a vector metric's axis.

Taken for a parameter, such a column would make independent cells of one trial's numbers, and an
exponent across them would get too narrow an interval.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ratesweep.analysis.tidy import columns
from ratesweep.analysis.tidy.columns import Codes, Levels
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Floats

_ELSEWHERE = -1  # the code of a row that lies along another axis
_SPARSEST = 20  # entries of a vector for each row; arbitrary, and keeps memory in step with them


class Folded(NamedTuple):
    """The metrics of a table, with an entry for each trial."""

    values: dict[str, Floats]
    """A vector metric has its axis as a second index."""
    axes: dict[str, str]
    """The axis of each vector metric."""


def in_export(export: pd.DataFrame) -> list[str]:
    """Return the axes of a table from `query --trials`, along which a trial's seconds repeat.

    They stand between `trial` and `status`. One that has been moved before `trial` is still known
    if the trials were timed.
    """
    names = list(export.columns)
    trial, status = names.index("trial"), names.index("status")
    keys, axes = names[: trial + 1], names[trial + 1 : status]
    is_marked = bool(axes)
    if not is_marked and trial > 1 and export["seconds"].nunique() > 1:
        axes = [keys.pop(-2)]
    if not axes or "estimator" not in keys or (_filled(export[axes]).sum(axis=1) != 1).any():
        return []
    by_trial = export.groupby(keys, dropna=False)["seconds"]
    repeats = is_marked or by_trial.ngroups < len(export)
    return axes if repeats and by_trial.nunique().max() <= 1 else []


def levels(frame: pd.DataFrame, names: Sequence[str], notes: list[str]) -> dict[str, Levels]:
    """Return the values along each axis. A row must lie along exactly one."""
    if not names:
        return {}
    filled = _filled(frame[list(names)])
    is_faulty = filled.sum(axis=1).to_numpy() != 1
    if is_faulty.any():
        first = int(is_faulty.argmax())
        has = " and ".join(filled.columns[filled.iloc[first]]) or f"no {' or '.join(names)}"
        raise InputError(
            f"{columns.place(frame, first).capitalize()} has {has}. Each row needs a value of "
            "exactly one axis, as a metric has only one. Select one value of any other."
        )
    axes = {}
    for name in names:
        rows = filled[name].to_numpy()
        if not rows.any():
            raise InputError(f"The axis {name} has no value in any row.")
        values, along = columns.parameter(frame[name][rows], notes)
        if values.dtype.kind == "b":
            values = values.astype(str).astype(object)
        elif values.dtype.kind == "f" and not rows.all() and (values % 1 == 0).all():
            values = values.astype(np.int64)  # the empty cells made floats of them
        codes = np.full(len(frame), _ELSEWHERE)
        codes[rows] = along
        axes[name] = Levels(values, codes)
    return axes


def key_codes(axes: Mapping[str, Levels]) -> list[Codes]:
    """Return codes that tell the rows of one trial apart."""
    return [along.codes - _ELSEWHERE for along in axes.values()]


def fold(metrics: Mapping[str, Floats], axes: Mapping[str, Levels], trials: Codes) -> Folded:
    """Return the metrics by trial. One that is the same in all rows of each trial is plain."""
    for name, along in axes.items():
        _check_shared(name, along, trials)
    one_row = columns.any_row_of_each(trials)
    folded = Folded({}, {})
    for name, column in metrics.items():
        plain = column[one_row]
        if not axes or np.array_equal(plain[trials], column, equal_nan=True):
            folded.values[name] = plain
            continue
        has_value = ~np.isnan(column)
        axis, *others = (a for a in axes if (axes[a].codes[has_value] != _ELSEWHERE).any())
        if others:
            raise InputError(
                f"{name} varies within a trial, and has values along both {axis} and {others[0]}. "
                "Give it a column for each axis."
            )
        vector = np.full((len(one_row), len(axes[axis].values)), np.nan)
        vector[trials[has_value], axes[axis].codes[has_value]] = column[has_value]
        folded.values[name], folded.axes[name] = vector, axis
    return folded


def _check_shared(name: str, along: Levels, trials: Codes) -> None:
    """Refuse an axis whose values do not share their trials."""
    rows_in_trial = np.bincount(trials[along.codes != _ELSEWHERE])
    if rows_in_trial.max() == 1 < len(along.values):
        raise InputError(
            f"{name} cannot be an axis, as no trial has two of its values. Give the rows of one "
            f"run the same trial id, or make {name} a parameter if each value had its own runs."
        )
    if columns.count(trials) * len(along.values) > _SPARSEST * rows_in_trial.sum():
        raise InputError(
            f"{name} cannot be an axis, as a trial has few of its {len(along.values):,} values. "
            "Use a column whose values the trials share, such as the position along the path."
        )


def _filled(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.notna() & ~cells.isin([""])
