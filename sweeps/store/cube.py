"""A store's arrays as one cube of estimators, cells and trials, for reading.

A *row* is one estimator in one cell, named by its flat index in the cube's shape. A *column* is
one number in each trial: a per-trial variable, or one entry of a vector, such as `path/3`.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import FORM, NOT_RUN, POINT, status_of
from ratesweep.sweeps.store import copies, names, points, shapes
from ratesweep.sweeps.store.catalog import Catalog
from ratesweep.sweeps.store.chunks import Chunked, Column, OnTorn, refuse
from ratesweep.sweeps.store.folder import Folder
from ratesweep.sweeps.store.geometry import Chunk, chunk_grid, corner, grouped, region
from ratesweep.sweeps.store.identity import Identity
from ratesweep.sweeps.store.request import Indices, Space
from ratesweep.sweeps.store.tiling import Tiling
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.kept import Form
from ratesweep.tasks.metrics import columns_of
from ratesweep.tasks.protocol import Value

ABSENT = -1
"""The row, or the position along an axis, of what the cube does not have."""

_NUMBERS_AT_ONCE = 2**22  # arbitrary, and bounds only the memory


class Entries(NamedTuple):
    """Results, done or failed, as the columns of a table."""

    rows: Indices
    trials: Indices
    values: dict[str, NDArray[Any]]
    """The values of each column. One that a store gains on first use may be absent."""

    def only(self, keep: NDArray[np.bool_] | Indices | slice) -> Entries:
        """Return the entries at a NumPy index."""
        if isinstance(keep, np.ndarray) and keep.dtype == bool and keep.all():
            return self
        values = {name: column[keep] for name, column in self.values.items()}
        return Entries(self.rows[keep], self.trials[keep], values)


class Tile(NamedTuple):
    """The same chunk of several per-trial variables, cut off at the cube's edges."""

    chunk: Chunk
    rows: tuple[slice, ...]
    """The index of its rows in a per-cell array."""
    first_trial: int
    values: dict[str, NDArray[Any]]
    """The values of `status` and the other variables, read-only, along the cube's dimensions."""
    absent: set[str]
    """The columns that have no such chunk, and so read as their fill value."""


class StoredForm(NamedTuple):
    """The form of a kept estimate and truth, with the column of each of its numbers."""

    form: Form
    columns: list[str]


class Cube:
    """A store that is open for reading.

    The metadata, axes and per-cell arrays are read once. The per-trial arrays stay on disk.
    """

    def __init__(
        self, folder: Folder, catalog: Catalog | None = None, on_torn: OnTorn = refuse
    ) -> None:
        """Open the store in a folder. A `catalog` stands in for the metadata that is there."""
        self.folder = folder
        self.catalog = catalog or Catalog.read(folder)
        identity = Identity.from_attributes(self.catalog.attributes)
        kept = {
            name: axis for name, axis in identity.outputs.items() if name in self.catalog.arrays
        }
        self.identity = replace(identity, outputs=kept)  # a copy may have left some out
        if catalog is None:
            names.check_stored(self.identity, folder, self.catalog.arrays)
        self.is_copy = copies.is_copy(folder, self.catalog, self.identity)
        """Whether another program has written it, in a layout that we read but do not write."""
        self.axes = {name: self._read_axis(name) for name in self.identity.kinds}
        """The estimators' labels and each parameter's values, in their order of arrival."""
        vector_axes = dict.fromkeys(self.identity.vector_axes.values())
        declared = self.identity.axis_values  # a new store has yet to write them
        self.vector_axes = {
            name: self._read_axis(name) or declared.get(name, []) for name in vector_axes
        }
        """The values along the last axis of the metrics and outputs that are vectors."""
        for label in self.axes["estimator"]:
            if label not in self.identity.estimators:
                raise InputError(
                    f"{folder} has results of {label!r}, but attrs['definitions'] does not say "
                    "what that estimator is."
                )
        self._on_torn = on_torn
        self._arrays: dict[str, Chunked] = {}
        self._per_cell: dict[str, NDArray[Any]] = {}
        self.tiling = Tiling(self.shape, self.array("status").chunk_shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of the axes, without that of the trials."""
        return tuple(map(len, self.axes.values()))

    @property
    def lengths(self) -> dict[str, int]:
        """The same lengths, by name."""
        return dict(zip(self.axes, self.shape, strict=True))

    @property
    def trials(self) -> int:
        """The length of the axis of trials, which a copy may have as a scalar."""
        return math.prod(self.catalog.arrays["trial"]["shape"])

    @property
    def variables(self) -> list[str]:
        """The names of the arrays, without the axes and any that a user has added."""
        known = [name for name in self.catalog.arrays if shapes.is_known(name, self.identity)]
        coordinates = shapes.coordinate_kinds(self.identity)
        return [name for name in known if name not in coordinates]

    @property
    def space(self) -> Space:
        """The store's own estimators and cells. A cell's number is its first estimator's row."""
        axes = {name: values for name, values in self.axes.items() if name != "estimator"}
        return replace(self.identity.space(axes), labels=list(map(str, self.axes["estimator"])))

    def coordinates(self) -> dict[str, Sequence[Value]]:
        """Return the values of every array that labels a dimension."""
        together = self.identity.together
        along_points = points.values_along(self.axes[POINT], together) if together else {}
        return {**self.axes, "trial": range(self.trials), **along_points, **self.vector_axes}

    def columns(self, variables: Iterable[str]) -> list[str]:
        """Return the columns of per-trial variables."""
        axes = self.identity.vector_axes
        widths = {name: len(self.vector_axes[axis]) for name, axis in axes.items()}
        return [column for name in variables for column in columns_of(name, widths.get(name))]

    def statuses_of(self, metrics: Iterable[str]) -> list[str]:
        """Return the variables of those metrics' own statuses that the store has."""
        return [name for name in map(status_of, metrics) if name in self.catalog.arrays]

    def forms(self) -> dict[int, StoredForm]:
        """Return the forms by their codes, without any whose numbers a copy has left out."""
        present = set(self.columns(self.identity.outputs))
        listed = json.loads(self.catalog.attributes.get("forms", "{}"))
        return {
            int(code): StoredForm(**entry)
            for code, entry in listed.items()
            if FORM in self.catalog.arrays and present.issuperset(entry["columns"])
        }

    def check_vectors_are_whole(self) -> None:
        """Refuse a copy that has only a part of a vector, whose columns would be mistaken."""
        for axis, values in self.vector_axes.items():
            if values != self.identity.axis_values.get(axis, list(range(len(values)))):
                raise InputError(
                    f"{self.folder} is a copy of some values of {axis}. It can be analysed, but "
                    "only a store with all of them can be extended, merged or replayed."
                )

    @property
    def per_trial(self) -> list[str]:
        """The names of the per-trial variables, with `status` last."""
        return shapes.per_trial(self.identity, self.catalog.arrays)

    def array(self, name: str) -> Chunked:
        """Return an array or a column, of which nothing has been read."""
        if name not in self._arrays:
            variable, _, position = name.partition("/")
            if position:
                self._arrays[name] = Column(self.array(variable), int(position))
            else:
                self._arrays[name] = self._opened(name, self._on_torn)
        return self._arrays[name]

    def per_cell(self, name: str) -> NDArray[Any]:
        """Return all the values of a per-cell variable, read-only."""
        if name not in self._per_cell:
            self._per_cell[name] = self.array(name).whole()
        self._per_cell[name].flags.writeable = False
        return self._per_cell[name]

    def positions(self, name: str, values: Sequence[Value]) -> Indices:
        """Return where values lie along an axis, or `ABSENT` for those that it lacks."""
        position_of = {value: position for position, value in enumerate(self.axes[name])}
        return np.array([position_of.get(value, ABSENT) for value in values], np.intp)

    def has(self, where: Mapping[str, Value]) -> bool:
        """Return whether a cell, and any estimator, is on the axes. A copy may lack it."""
        where = points.coordinates_of(where, self.identity.together)
        return all(value in self.axes[name] for name, value in where.items())

    def row(self, where: Mapping[str, Value]) -> int:
        """Return the row of an estimator in a cell."""
        where = points.coordinates_of(where, self.identity.together)
        positions = [values.index(where[name]) for name, values in self.axes.items()]
        return int(np.ravel_multi_index(positions, self.shape))

    def cell(self, row: int) -> dict[str, Value]:
        """Return the estimator and the parameters of a row."""
        positions = zip(self.axes, np.unravel_index(row, self.shape), strict=True)
        coordinates = {name: self.axes[name][position] for name, position in positions}
        return points.cell_at(coordinates, self.identity.together)

    def trial(self, name: str, where: Mapping[str, Value], trial: int) -> Any:
        """Return a per-trial variable's value for one trial of an estimator in a cell."""
        return self.at(name, np.array([self.row(where)]), np.array([trial]))[0]

    def at(self, name: str, rows: Indices, trials: Indices) -> NDArray[Any]:
        """Return a per-trial variable's values at pairs of a row and a trial."""
        array = self.array(name)
        places = self.tiling.locate(rows, trials)
        contents = array.read([place.chunk for place in places])
        values = array.filled([len(rows)])
        for place, content in zip(places, contents, strict=True):
            if content is not None:
                values[place.members] = content.reshape(-1)[place.slots]
        return values

    def segment_of(self, name: str, rows: Indices, segment: int) -> NDArray[Any]:
        """Return one segment of a per-trial variable, as (row, trial). An `ABSENT` row is empty."""
        array, tiling = self.array(name), self.tiling
        present = np.flatnonzero(rows != ABSENT)
        to_read = present[
            self.per_cell("requested").ravel()[rows[present]] > segment * tiling.segment_length
        ]
        columns = grouped(tiling.column[rows[to_read]])
        contents = array.read([tiling.chunk(column, segment) for column, _ in columns])
        values = array.filled([len(rows), tiling.segment_length])
        for (_, members), content in zip(columns, contents, strict=True):
            if content is not None:
                indices = to_read[members]
                values[indices] = content.reshape(-1, tiling.segment_length)[
                    tiling.offset[rows[indices]]
                ]
        return values

    def tiles(
        self, columns: Sequence[str] = (), chunks: Sequence[Chunk] | None = None
    ) -> Iterator[Tile]:
        """Yield some stored chunks of `status`, or all, with the same chunk of the named columns.

        Each chunk of `status` is read before the values, which a live writer stores before it.
        """
        shape, chunk_shape = (*self.shape, self.trials), self.tiling.chunk_shape
        grid = chunk_grid(shape, chunk_shape)
        chunks = [
            chunk
            for chunk in chunks or self.array("status").listing().chunks
            if all(position < count for position, count in zip(chunk, grid, strict=True))
        ]  # a live writer may have lengthened an axis since the metadata was read
        readers = {name: self.array(name).read(chunks) for name in ("status", *columns)}
        for chunk in chunks:
            contents = {name: next(reader) for name, reader in readers.items()}
            if contents["status"] is None:
                continue
            *rows, trials = region(chunk, chunk_shape, shape)
            sizes = [along.stop - along.start for along in (*rows, trials)]
            values = {
                name: self.array(name).filled(sizes) if content is None else content[corner(sizes)]
                for name, content in contents.items()
            }
            absent = {name for name, content in contents.items() if content is None}
            yield Tile(chunk, tuple(rows), trials.start, values, absent)

    def entries(self, columns: Sequence[str] | None = None) -> Iterator[Entries]:
        """Yield every trial that has run, in batches of bounded size, with some columns or all."""
        if columns is None:
            columns = self.columns(reversed(self.per_trial[:-1]))  # in the order of reading
        all_rows = np.arange(math.prod(self.shape)).reshape(self.shape)
        batch, size = [], 0
        for tile in self.tiles(columns):
            has_run = tile.values["status"] != NOT_RUN
            rows = np.broadcast_to(all_rows[tile.rows][..., None], has_run.shape)[has_run]
            trials = np.broadcast_to(np.arange(has_run.shape[-1]), has_run.shape)[has_run]
            values = {name: values[has_run] for name, values in tile.values.items()}
            batch.append(Entries(rows, tile.first_trial + trials, values))
            size += len(rows) * (1 + len(columns))
            if size >= _NUMBERS_AT_ONCE:
                yield joined(batch)
                batch, size = [], 0
        if size:
            yield joined(batch)

    def _opened(self, name: str, on_torn: OnTorn) -> Chunked:
        if self.is_copy:
            return copies.Adapted(self.folder, name, self.catalog, self.identity, on_torn)
        return Chunked(self.folder, name, self.catalog.arrays[name], on_torn)

    def _read_axis(self, name: str) -> list[Value]:
        """Return an axis's values. A damaged axis is refused, since it would relabel results."""

        def refuse_lost(key: str) -> None:
            raise InputError(
                f"The store is damaged: {self.folder}/{key} is lost, and an axis cannot be rebuilt."
            )

        array = self._opened(name, refuse_lost)
        values = list(array.whole().tolist())
        # A missing chunk reads as the fill value. If it is the last, that may show only once.
        attributes = self.catalog.arrays[name].get("attributes", {})
        has_every_chunk = shapes.EVERY_CHUNK_STORED in attributes and not self.is_copy
        if has_every_chunk and values[-1:] == [array.fill]:
            last = ((len(values) - 1) // array.chunk_shape[0],)
            if next(array.read([last])) is None:
                refuse_lost(array.key(last))
        has_nan = any(isinstance(value, float) and math.isnan(value) for value in values)
        if has_nan or len(set(values)) < len(values):
            raise InputError(
                f"The store is damaged: {self.folder}/{name} has a value twice, or NaN, and an "
                "axis cannot be rebuilt."
            )
        return values


def joined(batch: list[Entries]) -> Entries:
    """Return entries with the same columns, end to end."""
    return Entries(
        rows=np.concatenate([entries.rows for entries in batch]),
        trials=np.concatenate([entries.trials for entries in batch]),
        values={
            name: np.concatenate([entries.values[name] for entries in batch])
            for name in batch[0].values
        },
    )
