"""The command `import`: a tidy CSV or Parquet file becomes a store."""

import hashlib
import json
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis import schema
from ratesweep.analysis.measures import tables
from ratesweep.analysis.tidy import trials
from ratesweep.analysis.tidy.trials import Roles, Trials
from ratesweep.sweeps.store.cube import Entries
from ratesweep.sweeps.store.folder import Folder, folder_at
from ratesweep.sweeps.store.identity import Definition, Identity
from ratesweep.sweeps.store.request import Extent, Request, check_cube
from ratesweep.sweeps.store.writer import writing
from ratesweep.sweeps.tabular.frames import read_frame
from ratesweep.sweeps.tabular.options import TableOptions
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.metrics import columns_of


def import_table(
    path: Path,
    options: TableOptions,
    *,
    estimator: str,
    trial: str,
    parameters: list[str] | None,
    size: str | None,
    axes: list[str],
    output: str,
) -> str:
    """Make a new store of a table's rows, and return a summary. Notes go to standard error."""
    folder = folder_at(output)
    if not folder.is_vacant():
        raise InputError(f"{output} exists already, and an import adds to nothing. Choose another.")
    notes: list[str] = []
    keys = [estimator, trial, *(parameters or ()), *axes]
    try:
        frame = read_frame(
            path,
            options,
            notes,
            expected=keys,
            verbatim=[estimator],
            labels=keys,
            more_labels=parameters is None,
        )
        table = trials.read(frame, Roles(estimator, trial, parameters, size, axes), notes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    check_cube(list(table.shape))
    for note in notes:
        print(note, file=sys.stderr)

    source = {"file": str(path.absolute()), "estimator": estimator, "trial": trial}
    with _draft_of(folder) as draft:
        _write(draft, table, _identity(table, path.name), source)
    return _summary(table, len(frame), output)


def _identity(table: Trials, file: str) -> Identity:
    """Return an identity that no sweep has, and no import of other numbers."""
    digest = hashlib.sha256(
        json.dumps([table.axes, table.axis_values, list(table.values)]).encode()
    )
    for array in (table.rows, table.numbers, *table.values.values()):
        digest.update(np.ascontiguousarray(array))
    code = digest.hexdigest()[:16]
    return Identity(
        experiment=f"imported {file} ({code[:8]})",
        seed=0,
        parameters=table.parameters,
        metrics=table.metrics,
        code=code,
        estimators={
            str(label): Definition(code=code, options={}) for label in table.axes["estimator"]
        },
        size=table.size,
        together=list(table.together),
        metric_axes=table.metric_axes,
        axis_values=table.axis_values,
    )


@contextmanager
def _draft_of(folder: Folder) -> Iterator[Folder]:
    """Yield a folder that takes the place of this one once it is written.

    A bucket has no renaming, and a folder that exists may be a mount point. Those are written in
    place, where the trials that are still to come show as pending.
    """
    path = Path(str(folder))
    if "://" in str(folder) or path.exists():
        yield folder
        return
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield folder_at(draft)
        try:
            draft.rename(path)  # it fails if a store has appeared there meanwhile
        except OSError as error:
            raise InputError(f"Cannot create the store {path}: {error.strerror}.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    with folder.sole_writer():  # which removes the drafts of imports that were killed
        pass


def _write(folder: Folder, table: Trials, identity: Identity, source: dict[str, str]) -> None:
    space = identity.space({name: table.axes[name] for name in list(table.axes)[1:]})
    requested = table.requested().reshape(len(space.labels), -1)
    cells = np.flatnonzero(requested.any(axis=0))
    typical = int(np.median(requested[requested > 0]))
    by_column: dict[str, NDArray[Any]] = {}
    for name, values in table.values.items():
        width = values.shape[1] if name in table.metric_axes else None
        by_column |= dict(zip(columns_of(name, width), np.atleast_2d(values.T), strict=True))
    with writing(folder, identity, Extent(table.axes, typical)) as store:
        store.declare(Request(space, cells, requested[:, cells], np.zeros(len(cells)), {}))
        # The store is new, so its axes are the table's, and so are the numbers of its rows.
        store.put(Entries(table.rows, table.numbers, by_column), [])
        store.cube.annotate({schema.IMPORTED: json.dumps(source)})


def _summary(table: Trials, rows: int, output: str) -> str:
    counts = np.bincount(table.rows)
    fewest, most = counts[counts > 0].min(), counts.max()
    each = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    cells = np.count_nonzero(table.requested().any(axis=0))
    parameters = [f"{name} (the size)" if name == table.size else name for name in table.parameters]
    metrics = []
    for name in table.metrics:
        missing = np.count_nonzero(table.values.get(schema.status_of(name)) == schema.MISSING)
        metrics.append(f"{name} ({missing:,} missing)" if missing else name)
    lines = [
        f"Imported {rows:,} rows into {output}: {table.shape[0]:,} estimator(s) in "
        f"{cells:,} cell(s), with {each} trial(s) each.",
        f"Parameters: {', '.join(parameters) or 'none'}.",
        f"Metrics: {', '.join(metrics)}.",
    ]
    for axis in table.axis_values:
        along = [name for name, own in table.metric_axes.items() if own == axis]
        role = " (the size)" if axis == table.size else ""
        lines.append(f"Along the axis {axis}{role}: {', '.join(along)}.")
    if table.together:
        lines.insert(2, f"These move together, as points: {', '.join(table.together)}.")
    return tables.wrapped("\n".join(lines))
