"""Checks on the keys of a tidy table: the estimator, parameters and trial that name each row."""

import unicodedata
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ratesweep.analysis import schema
from ratesweep.analysis.tidy.columns import Codes, Levels, combined, count, place
from ratesweep.tasks.errors import InputError

_MOST_LISTED = 8  # columns in a message; arbitrary


def check_distinct(frame: pd.DataFrame, names: list[str], keys: Codes) -> None:
    """Refuse two rows for one trial, and show the first such pair."""
    repeats = len(keys) - count(keys)
    if repeats == 0:
        return
    second = int(pd.Series(keys).duplicated().argmax())
    first = int((keys == keys[second]).argmax())
    pair = frame.iloc[[first, second]]
    differing = [name for name in frame.columns if pair[name].astype(str).nunique(dropna=False) > 1]
    advice = "They are the same in every column: delete one."
    if differing:
        advice = (
            f"They differ in {', '.join(differing[:_MOST_LISTED])}: is one a parameter, or an "
            "--axis along which a trial has several rows?"
        )
    key = {name: pair[name].tolist()[0] for name in names}
    raise InputError(
        f"Duplicate key: {place(frame, first)} and {place(frame, second)} both have "
        f"{schema.spell(key)} ({repeats:,} row(s) repeat a key). {advice}"
    )


def check_spellings(frame: pd.DataFrame, labels: Mapping[str, Levels], ids: Codes) -> None:
    """Refuse labels such as ols and OLS, unless a trial that has both shows them to be two."""
    for name, (values, codes) in labels.items():
        first_like: dict[str, int] = {}
        for code, value in enumerate(values.tolist() if values.dtype.kind == "O" else ()):
            alike = first_like.setdefault(_plain(value), code)
            if alike == code:
                continue
            rows = (codes == code) | (codes == alike)
            others = [levels.codes[rows] for other, levels in labels.items() if other != name]
            if len(np.unique(combined([ids[rows], *others]))) == rows.sum():
                here, there = (place(frame, int((codes == c).argmax())) for c in (alike, code))
                raise InputError(
                    f"{name} is {values[alike]!r} in {here} and {value!r} in {there}, which could "
                    "be one or two. Write it in one way, or rename one."
                )


def _plain(label: str) -> str:
    """Return one spelling for labels that differ only in case, width, spaces or a last period."""
    return "".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
