"""The values in one column of a tidy table: as a metric's numbers, or as the levels of a key."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.streams import rounded

type Codes = NDArray[np.intp]
"""For each row, the position of its value among the distinct ones, in rising order."""

_RARE = 0.1  # a smaller share of a column's cells is an exception in it; arbitrary
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}


class Levels(NamedTuple):
    """A column as its distinct values, in rising order, and each row's position among them."""

    values: NDArray[Any]
    codes: Codes


def place(cells: pd.Series[Any] | pd.DataFrame, position: int) -> str:
    """Return how a message names a row: by its line in a text file, or else by its label."""
    return f"{'line' if cells.index.name == 'line' else 'row'} {cells.index[position]}"


def numbers(cells: pd.Series[Any]) -> Floats | None:
    """Return a metric's values, with NaN where one is missing, or None for a column of words."""
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(float, na_value=np.nan)
    elif cells.dtype.kind == "O":
        codes, spellings = pd.factorize(cells)
        texts = pd.Series([str(spelling).strip().lower() for spelling in spellings], dtype=object)
        parsed = pd.to_numeric(texts, errors="coerce").fillna(texts.map(_TRUTH_VALUES))
        # A missing cell has the code -1, and so takes the entry that is appended here.
        values = np.append(parsed.to_numpy(float), np.nan)[codes]
        is_filled = np.append(texts != "", False)[codes]
        is_word = is_filled & np.isnan(values)
        if is_word.sum() > (1 - _RARE) * is_filled.sum():
            return None
        _refuse(cells, is_word, "is not a number", "Correct it, or empty the cell")
    else:
        return None
    _refuse(cells, np.isinf(values), "is not finite", "Empty the cell to mark it as missing")
    return values


def levels(cells: pd.Series[Any]) -> Levels:
    """Return the levels of a key as they are given, or as text if they cannot be put in order."""
    codes, distinct = pd.factorize(cells)
    values = np.array(distinct.tolist(), object) if cells.dtype.kind == "O" else distinct.to_numpy()
    is_empty = np.append([isinstance(value, str) and not value for value in values], True)
    if is_empty[codes].any():
        raise InputError(
            f"{cells.name} has no value in {place(cells, int(is_empty[codes].argmax()))}. Every "
            "row needs its estimator, its trial and all parameters."
        )
    if values.dtype.kind == "O":
        values = pd.Series(values).infer_objects().to_numpy()
    if values.dtype.kind not in "biuf":
        values = np.array([str(value) for value in values], object)
    return _merged(values, codes)


def labels(cells: pd.Series[Any]) -> Levels:
    """Return the estimators' labels, which are text whatever they were."""
    values, codes = levels(cells)
    return _merged(np.array([str(value) for value in values], object), codes)


def parameter(cells: pd.Series[Any], notes: list[str]) -> Levels:
    """Return a parameter's values as int64, float64, bool or text. Floats count to 12 digits."""
    values, codes = levels(cells)
    if values.dtype.kind == "O":
        values = _from_text(cells, Levels(values, codes), notes)
    if values.dtype.kind == "f":
        # Through text, so that a float32 of 0.1 is 0.1 and not 0.10000000149.
        values = np.array([rounded(float(text)) for text in values.astype(str)])
    elif values.dtype.kind in "iu":
        _refuse(cells, (values >= 2**63)[codes], "is too large", "Write it as text")
        values = values.astype(np.int64)
    return _merged(values, codes)


def combined(columns: Sequence[Codes]) -> Codes:
    """Return the codes of the combinations of values that the rows have in some columns."""
    codes = columns[0]
    for column in columns[1:]:
        pairs = codes * count(column) + column
        if count(pairs) <= 2 * len(pairs):  # counting is several times as fast as hashing
            codes = (np.cumsum(np.bincount(pairs) > 0) - 1)[pairs]
        else:
            codes, _ = pd.factorize(pairs, sort=True)
    return codes


def count(codes: Codes) -> int:
    """Return how many distinct values there are."""
    return int(codes.max()) + 1


def any_row_of_each(codes: Codes) -> NDArray[np.intp]:
    """Return, for each code, the position of a row that has it."""
    rows = np.empty(count(codes), np.intp)
    rows[codes] = np.arange(len(codes))
    return rows


def _from_text(cells: pd.Series[Any], text: Levels, notes: list[str]) -> NDArray[Any]:
    """Return a parameter's values as truth values or numbers if all are, or else as they are."""
    lowered = [value.lower() for value in text.values]
    if set(lowered) <= set(_TRUTH_VALUES):
        return np.array([value == "true" for value in lowered])
    parsed = pd.to_numeric(pd.Series(text.values), errors="coerce")
    is_word = parsed.isna().to_numpy()
    if not is_word.any():
        is_one_to_one = parsed.is_unique  # as 1.1 and 1.10, two versions, are not
        return parsed.to_numpy() if is_one_to_one else text.values
    if is_word[text.codes].mean() < _RARE:
        _refuse(cells, is_word[text.codes], "is not a number", "Correct it")
    if not is_word.all():
        word = text.values[is_word][0]
        notes.append(f"{cells.name} has words such as {word!r} among its numbers, so it is text.")
    return text.values


def _merged(values: NDArray[Any], codes: Codes) -> Levels:
    """Return levels in rising order, in which equal values are one."""
    distinct, positions = np.unique(values, return_inverse=True)
    return Levels(distinct, positions[codes])


def _refuse(cells: pd.Series[Any], is_bad: NDArray[np.bool_], fault: str, advice: str) -> None:
    """Refuse a column that has bad cells, and show the first."""
    if is_bad.any():
        first = int(is_bad.argmax())
        others = f" ({is_bad.sum():,} such cells in all)" if is_bad.sum() > 1 else ""
        raise InputError(
            f"{place(cells, first).capitalize()}, {cells.name}: {str(cells.iloc[first])[:40]!r} "
            f"{fault}{others}. {advice}."
        )
