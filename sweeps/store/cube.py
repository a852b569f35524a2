"""A store's arrays as one cube of estimators, cells and trials, for reading.

A *row* is one estimator in one cell, named by its flat index in the cube's shape.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import NOT_RUN
from ratesweep.sweeps.store import copies, names, shapes
from ratesweep.sweeps.store.catalog import Catalog
from ratesweep.sweeps.store.chunks import Chunked, OnTorn, refuse
from ratesweep.sweeps.store.folder import Folder
from ratesweep.sweeps.store.geometry import Chunk, chunk_grid, corner, grouped, region
from ratesweep.sweeps.store.identity import Identity
from ratesweep.sweeps.store.request import Indices
from ratesweep.sweeps.store.tiling import Tiling
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Value

ABSENT = -1
"""The row, or the position along an axis, of what the cube does not have."""

_ENTRIES_AT_ONCE = 2**20  # arbitrary, and bounds only the memory


class Entries(NamedTuple):
    """Results, done or failed, as the columns of a table."""

    rows: Indices
    trials: Indices
    values: dict[str, NDArray[Any]]
    """The values of each per-trial variable. That for warnings may be absent if no trial warned."""

    def only(self, keep: NDArray[np.bool_]) -> Entries:
        """Return the entries at which `keep` is true."""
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
        self.identity = Identity.from_attributes(self.catalog.attributes)
        if catalog is None:
            names.check_stored(self.identity, folder, self.catalog.arrays)
        self.is_copy = copies.is_copy(folder, self.catalog, self.identity)
        """Whether another program has written it, in a layout that we read but do not write."""
        self.axes = {name: self._read_axis(name) for name in self.identity.kinds}
        """The estimators' labels and each parameter's values, in their order of arrival."""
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
        return [name for name in known if name not in (*self.axes, "trial")]

    @property
    def per_trial(self) -> list[str]:
        """The names of the per-trial variables, with `status` last."""
        return shapes.per_trial(self.identity, self.catalog.arrays)

    def array(self, name: str) -> Chunked:
        """Return an array, of which nothing has been read."""
        if name not in self._arrays:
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
        """Return whether these values are on the axes. A copy of a selection lacks some."""
        return all(value in self.axes[name] for name, value in where.items())

    def row(self, where: Mapping[str, Value]) -> int:
        """Return the row of an estimator in a cell."""
        positions = [values.index(where[name]) for name, values in self.axes.items()]
        return int(np.ravel_multi_index(positions, self.shape))

    def coordinates(self, row: int) -> dict[str, Value]:
        """Return the estimator and the parameters of a row."""
        positions = zip(self.axes, np.unravel_index(row, self.shape), strict=True)
        return {name: self.axes[name][position] for name, position in positions}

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

    def tiles(self, variables: Sequence[str] = ()) -> Iterator[Tile]:
        """Yield every stored chunk of `status`, with the same chunk of the named variables.

        Each chunk of `status` is read before the values, which a live writer stores before it.
        """
        shape, chunk_shape = (*self.shape, self.trials), self.tiling.chunk_shape
        grid = chunk_grid(shape, chunk_shape)
        chunks = [
            chunk
            for chunk in self.array("status").listing().chunks
            if all(position < count for position, count in zip(chunk, grid, strict=True))
        ]  # a live writer may have lengthened an axis since the metadata was read
        readers = {name: self.array(name).read(chunks) for name in ("status", *variables)}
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
            yield Tile(chunk, tuple(rows), trials.start, values)

    def entries(self) -> Iterator[Entries]:
        """Yield every trial that has run, in batches of bounded size."""
        all_rows = np.arange(math.prod(self.shape)).reshape(self.shape)
        batch, size = [], 0
        for tile in self.tiles([name for name in self.per_trial if name != "status"]):
            has_run = np.nonzero(tile.values["status"] != NOT_RUN)
            rows = all_rows[tile.rows][has_run[:-1]]
            values = {name: values[has_run] for name, values in tile.values.items()}
            batch.append(Entries(rows, tile.first_trial + has_run[-1], values))
            size += len(rows)
            if size >= _ENTRIES_AT_ONCE:
                yield _joined(batch)
                batch, size = [], 0
        if size:
            yield _joined(batch)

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


def _joined(batch: list[Entries]) -> Entries:
    return Entries(
        rows=np.concatenate([entries.rows for entries in batch]),
        trials=np.concatenate([entries.trials for entries in batch]),
        values={
            name: np.concatenate([entries.values[name] for entries in batch])
            for name in batch[0].values
        },
    )
