"""The points of a sweep: values of parameters that move together, from a list, a table or Sobol."""

import os
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ratesweep.sweeps.spec import ranges, sobol, values
from ratesweep.sweeps.spec.experiments import Parameter
from ratesweep.sweeps.spec.grammar import MOST_CELLS
from ratesweep.sweeps.tabular.options import TableOptions
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Value

if TYPE_CHECKING:
    import pandas as pd

type Point = dict[str, Value]
type _Written = dict[str, Mapping[str, Any]]
"""Points that are not yet checked, each under the place that an error names, such as "line 3"."""

_FILE_SETTINGS = ("file", "header", "decimal", "encoding")
_FORMS = "a file, a list such as [{a: 1, b: 2}], or {sobol: 500, a: [0.1, 10]}"


def read(given: Any, parameters: Mapping[str, Parameter], folder: Path, seed: int) -> list[Point]:
    """Return the distinct points of the setting `points`, in order, each with the same keys.

    A relative path starts at `folder`. Notes on what was skipped go to standard error.
    """
    notes: list[str] = []
    source = "points"
    try:
        if path := file_of(given):
            source = f"points ({path.name})"
            options = _table_options(given) if isinstance(given, Mapping) else TableOptions()
            written = _from_file(folder / path, options, parameters, notes)
        elif isinstance(given, Mapping) and "sobol" in given:
            written = _from_sobol(given, parameters, seed)
        elif _is_frame(given):
            written = _from_frame(given, parameters)
        else:
            written = _from_list(given, parameters)
        points = _distinct(_checked(written, parameters), notes)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    for note in notes:
        print(f"{source}: {note}", file=sys.stderr)
    return points


def file_of(given: Any) -> Path | None:
    """Return the file that the setting `points` names, if it names one."""
    if isinstance(given, Mapping) and "sobol" not in given:
        given = given.get("file")
    return Path(given).expanduser() if isinstance(given, str | os.PathLike) else None


def with_file(given: Any, path: Path) -> Any:
    """Return a setting that names a file, with this path in its place."""
    return {**given, "file": str(path)} if isinstance(given, Mapping) else str(path)


def _from_sobol(
    given: Mapping[str, Any], parameters: Mapping[str, Parameter], seed: int
) -> _Written:
    count = values.whole("sobol", given["sobol"], 1, MOST_CELLS)
    # Sorted, so that neither the order of the settings nor that of the fields moves a point.
    names = sorted((name for name in given if name != "sobol"), key=str)
    _check_names(names, parameters, "parameter")
    if len(names) > sobol.MOST_DIMENSIONS:
        raise InputError(
            f"A Sobol design takes at most {sobol.MOST_DIMENSIONS} parameters. Give a file."
        )
    columns = [
        ranges.spread(name, given[name], parameters[name], unit)
        for name, unit in zip(names, sobol.shifted(count, names, seed).T, strict=True)
    ]
    return _numbered(dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))


def _from_file(
    path: Path, options: TableOptions, parameters: Mapping[str, Parameter], notes: list[str]
) -> _Written:
    from ratesweep.sweeps.tabular.frames import read_frame  # pandas is slow to import

    if not path.is_file():
        raise InputError(f"There is no file {path}. `points` is {_FORMS}.")
    words = [name for name, parameter in parameters.items() if parameter.kind in (str, bool)]
    try:
        frame = read_frame(path, options, notes, expected=list(parameters), verbatim=words)
    except InputError as error:
        if " --" not in str(error):
            raise
        raise InputError(
            f"{error} A sweep has these options as settings, as in points: {{file: design.csv, "
            "decimal: '.', header: 1, encoding: cp1252}."
        ) from error
    return _from_frame(frame, parameters)


def _table_options(given: Mapping[str, Any]) -> TableOptions:
    for key in given:
        if key not in _FILE_SETTINGS:
            raise unknown("setting", key, _FILE_SETTINGS)
    if given.get("decimal") not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {given['decimal']!r}.")
    header = given.get("header")
    return TableOptions(
        header=None if header is None else values.whole("header", header, lowest=1),
        decimal=given.get("decimal"),
        encoding=str(given.get("encoding") or TableOptions().encoding),
    )


def _is_frame(given: Any) -> bool:
    pandas = sys.modules.get("pandas")  # if it was never imported, this is no DataFrame
    return pandas is not None and isinstance(given, pandas.DataFrame)


def _from_frame(frame: pd.DataFrame, parameters: Mapping[str, Parameter]) -> _Written:
    _check_count(len(frame))
    indexed = [name for name in frame.index.names if name in parameters and name not in frame]
    if indexed:
        frame = frame.reset_index(indexed)
    _check_names(list(frame.columns), parameters, "column")
    place = "line" if frame.index.name == "line" else "row"
    for name, cells in frame.items():
        if cells.isna().any():
            raise InputError(f"{name} has no value in {place} {cells.index[cells.isna()][0]}.")
    labels = frame.index if frame.index.is_unique else range(len(frame))
    # Column by column, so that each keeps its type.
    rows = zip(*(cells.to_numpy() for _, cells in frame.items()), strict=True)
    return {
        f"{place} {label}": dict(zip(frame.columns, row, strict=True))
        for label, row in zip(labels, rows, strict=True)
    }


def _from_list(given: Any, parameters: Mapping[str, Parameter]) -> _Written:
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(f"It must be {_FORMS}, not {given!r:.100}.")
    listed = list(given)
    _check_count(len(listed))
    written = _numbered(listed)
    for place, point in written.items():
        if not isinstance(point, Mapping):
            raise InputError(f"{place} must map parameters to values, not be {point!r:.100}.")
    _check_names({name: None for point in listed for name in point}, parameters, "parameter")
    return written


def _numbered(points: Iterable[Mapping[str, Any]]) -> _Written:
    return {f"point {number}": point for number, point in enumerate(points, start=1)}


def _check_count(count: int) -> None:
    if count == 0:
        raise InputError("There are no points.")
    if count > MOST_CELLS:
        raise InputError(f"There are {count:,} points, and the limit is {MOST_CELLS:,}.")


def _check_names(names: Collection[str], parameters: Mapping[str, Parameter], kind: str) -> None:
    if not names:
        raise InputError(f"No parameter is named. `points` is {_FORMS}.")
    for name in names:
        if name not in parameters:
            raise unknown(kind, name, parameters)
        if list(names).count(name) > 1:
            raise InputError(f"Two columns are named {name!r}.")


def _checked(written: _Written, parameters: Mapping[str, Parameter]) -> list[Point]:
    """Return the points with values of the parameters' types, in the order of the parameters."""
    named = {name for point in written.values() for name in point}
    moving = {name: parameter for name, parameter in parameters.items() if name in named}
    points = []
    for place, point in written.items():
        try:
            points.append({name: _value(name, point, moving[name]) for name in moving})
        except InputError as error:
            raise InputError(f"In {place}: {error}") from error
    return points


def _value(name: str, point: Mapping[str, Any], parameter: Parameter) -> Value:
    """Return a parameter's value at a point. If the point leaves it out, that is its default."""
    if name not in point and parameter.default is not None:
        return parameter.default
    if point.get(name) is None:
        raise InputError(f"{name} has no value.")
    value = values.coerce(name, point[name], parameter.kind)
    if parameter.choices and value not in parameter.choices:
        raise unknown(name, value, map(str, parameter.choices))
    return value


def _distinct(points: list[Point], notes: list[str]) -> list[Point]:
    distinct = list({tuple(point.values()): point for point in points}.values())
    if len(distinct) < len(points):
        notes.append(f"Of {len(points):,} points {len(distinct):,} differ, and each counts once.")
    return distinct
