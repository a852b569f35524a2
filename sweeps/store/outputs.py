"""Kept estimates and truths, as a store's variables.

Each trial has the code of its form (see `tasks/kept.py`). The attribute `forms` says, for each
code, what the form is and which columns hold its numbers.
"""

import json
import math
import zlib
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import FORM, edited
from ratesweep.sweeps.store import names
from ratesweep.sweeps.store.cube import Cube, StoredForm
from ratesweep.sweeps.store.editor import Editor
from ratesweep.tasks import kept
from ratesweep.tasks.outcomes import Kept

# An estimate whose keys depend on the data has ever new forms, and those past these limits are not
# kept. Both are arbitrary, and bound the size of the metadata.
_MOST_FORMS, _MOST_VARIABLES = 250, 250
_LONGEST_NAME = 200  # bytes, of a variable, which is a folder


def faithful_forms(cube: Cube) -> dict[int, StoredForm]:
    """Return the forms from which a trial can be scored again."""
    return {code: stored for code, stored in cube.forms().items() if kept.is_faithful(stored.form)}


def is_vouched_for(cube: Cube, stale: Collection[str] = ()) -> NDArray[np.bool_]:
    """Return, for each row, whether today's estimator would give its kept estimates."""
    doubtful = {*stale, *edited(cube.catalog.attributes)}
    by_estimator = [label not in doubtful for label in cube.axes["estimator"]]
    return np.repeat(by_estimator, math.prod(cube.shape[1:]))


def as_columns(cube: Editor, parts: Iterable[Kept], count: int) -> dict[str, NDArray[Any]]:
    """Return the columns that hold what is kept of `count` results. Variables are made for them."""
    known = cube.forms()
    columns: dict[str, NDArray[Any]] = {}
    codes = np.zeros(count, np.uint32)
    for part in parts:
        text = json.dumps(part.form)
        code = zlib.crc32(text.encode()) or 1  # so it does not depend on the order of arrival
        if code not in known and len(known) < _MOST_FORMS and _add(cube, code, part.form):
            known = cube.forms()
        if code in known and json.dumps(known[code].form) == text:
            codes[part.rows] = code
            for column, numbers in zip(known[code].columns, part.numbers.T, strict=True):
                if column not in columns:
                    columns[column] = np.full(count, np.nan)
                columns[column][part.rows] = numbers
    return (columns | {FORM: codes}) if codes.any() else {}


def kept_in(source: Cube, values: dict[str, NDArray[Any]]) -> list[Kept]:
    """Return what some results of a store have kept, given their columns."""
    parts = []
    for code, (form, columns) in source.forms().items():
        rows = np.flatnonzero(values[FORM] == code)
        numbers = np.array([values[column][rows] for column in columns])
        if len(rows):
            parts.append(Kept(form, rows, numbers.reshape(len(columns), len(rows)).T))
    return parts


def _add(cube: Editor, code: int, form: kept.Form) -> bool:
    """Give the store a form and its variables, unless it has nothing to keep or no names for it."""
    columns = [_column(cube, output) for output in kept.outputs(form)]
    if not (columns or kept.is_faithful(form)):
        return False
    widths: dict[str, int | None] = {}
    for column in columns:
        name, _, position = column.partition("/")
        widths[name] = int(position) + 1 if position else None  # the positions come in order
    is_distinct = len(columns) == sum(width or 1 for width in widths.values())
    axes = {name: f"{name}_index" if width else None for name, width in widths.items()}
    is_too_long = any(len(name.encode()) > _LONGEST_NAME for name in axes)
    if not is_distinct or is_too_long or len(cube.identity.outputs | axes) > _MOST_VARIABLES:
        return False
    if not names.are_free(cube.identity, axes):
        return False
    listed = json.loads(cube.catalog.attributes.get("forms", "{}"))
    listed[str(code)] = StoredForm(form, columns)._asdict()
    lengths = {str(axes[name]): width for name, width in widths.items() if width}
    cube.add_outputs(axes, lengths, {"forms": json.dumps(listed, sort_keys=True)})
    return True


def _column(cube: Cube, output: kept.Output) -> str:
    """Return the column for a kept number.

    One estimator may give a number where another gives an array. Whichever the store has first
    decides: a number is then an array's first entry, or an array's entries are numbers.
    """
    name, position = output
    if names.is_declared(cube.identity, name):
        name = f"kept_{name}"
    if name not in cube.identity.outputs:
        return name if position is None else f"{name}/{position}"
    if cube.identity.outputs[name]:
        return f"{name}/{position or 0}"
    return name if position is None else _column(cube, kept.Output(f"{name}_{position}"))
