"""Which columns of a tidy table are its parameters, when the user has not said.

A parameter that is missed pools cells, and a metric that is taken for one splits a cell by its
outcome. Either gives wrong numbers, so only a table that leaves no doubt gets an answer.
"""

import numpy as np
import pandas as pd

from ratesweep.analysis.tidy.columns import Codes, any_row_of_each, combined, count
from ratesweep.tasks.errors import InputError

_MOST_SUGGESTED = 8  # columns in a message; arbitrary


def parameters(others: pd.DataFrame, estimators: Codes, trials: Codes, size: str) -> list[str]:
    """Return those of the `others` columns in each of whose values the trials start afresh."""
    candidates = _candidates(others)
    chosen, groups = [], estimators
    for name, codes in candidates.items():
        finer = combined([groups, codes])
        if count(finer) > count(groups) and _trials_start_afresh(finer, trials):
            chosen.append(name)
            groups = finer
        elif name == size and _follows(codes, groups):
            chosen.append(name)

    rest = {name: codes for name, codes in candidates.items() if name not in chosen}
    varying = {name: codes for name, codes in rest.items() if not _follows(codes, estimators)}
    # A column that is constant in each cell may be a true value, or a parameter tied to another.
    doubtful = [name for name, codes in varying.items() if _follows(codes, groups)]
    if count(combined([groups, trials])) < len(trials):
        doubtful += [name for name in varying if not _is_binary(others[name])]
    elif not chosen:  # the trials may be numbered on from cell to cell
        doubtful += [
            name
            for name, codes in varying.items()
            if name == size or _marks_blocks(others[name], codes, trials)
        ]
    if doubtful:
        listed = [name for name in candidates if name in chosen or name in doubtful]
        raise InputError(
            "It is not clear which columns are parameters. Name them, as in --parameters "
            f"{','.join(listed[:_MOST_SUGGESTED])} (in Python, parameters=[...]), or pass "
            "--parameters '' if there are none."
        )
    return chosen


def _candidates(others: pd.DataFrame) -> dict[str, Codes]:
    """Return the columns that have no missing value, and whose values mostly repeat."""
    candidates = {}
    for name, cells in others.items():
        if cells.dtype == float and 2 * len(np.unique(cells)) > len(cells):
            continue  # sorting shows that much sooner
        codes, distinct = pd.factorize(cells)
        if codes.min() >= 0 and 2 * len(distinct) <= len(codes):
            candidates[str(name)] = codes
    return candidates


def _trials_start_afresh(groups: Codes, trials: Codes) -> bool:
    """Return whether every group has the table's first trials, two or more, without a gap."""
    distinct = any_row_of_each(combined([groups, trials]))
    counts = np.bincount(groups[distinct])
    return bool(counts.min() >= 2 and (trials < counts[groups]).all())


def _follows(codes: Codes, groups: Codes) -> bool:
    """Return whether a column has one value in each group."""
    return bool((codes == codes[any_row_of_each(groups)][groups]).all())


def _is_binary(cells: pd.Series) -> bool:
    return bool(cells.isin([0, 1]).all())


def _marks_blocks(cells: pd.Series, codes: Codes, trials: Codes) -> bool:
    """Return whether a column belongs to the trial, and looks designed and not drawn."""
    if not _follows(codes, trials):
        return False
    changes = np.count_nonzero(np.diff(codes[any_row_of_each(trials)]))
    is_in_runs = changes < count(codes) and 2 * count(codes) <= count(trials)
    is_balanced = np.ptp(np.bincount(codes)) == 0 and 2 * count(codes) <= count(trials)
    is_text = pd.api.types.is_string_dtype(cells.astype(object).infer_objects())
    return bool(is_in_runs or is_text or (is_balanced and not _is_binary(cells)))
