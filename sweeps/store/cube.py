"""A store's arrays as one cube of estimators, cells and trials, for reading."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.sweeps.store import copies, names, shapes
from ratesweep.sweeps.store.catalog import Catalog
from ratesweep.sweeps.store.chunks import Chunk, Chunked, grouped, refuse
from ratesweep.sweeps.store.folder import Folder
from ratesweep.sweeps.store.identity import Identity
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Value

_ENTRIES_AT_ONCE = 2**20


class Entries(NamedTuple):
    """Trials that have run. A row is one estimator in one cell, by its flat index in the cube."""

    rows: NDArray[np.intp]
    trials: NDArray[np.intp]
    values: dict[str, NDArray[Any]]
    """By per-trial variable. That for warnings may be left out if no trial warned."""

    def only(self, keep: NDArray[Any]) -> Entries:
        values = {name: column[keep] for name, column in self.values.items()}
        return Entries(self.rows[keep], self.trials[keep], values)


class Cube:
    """The metadata, axes and per-cell arrays are read once; the per-trial arrays stay on disk."""

    def __init__(
        self, folder: Folder, catalog: Catalog | None = None, torn: Callable[[str], None] = refuse
    ) -> None:
        self.folder, self.catalog, self._torn = folder, catalog or Catalog.read(folder), torn
        self.identity = Identity.from_attributes(self.catalog.attributes)
        if catalog is None:
            names.check_stored(self.identity, folder, self.catalog.arrays)
        self.is_copy = copies.is_copy(folder, self.catalog, self.identity)
        """Whether another program has written it, in a layout that we read but do not write."""
        self.axes = {name: self._axis(name) for name in self.identity.kinds}
        for label in self.axes["estimator"]:
            if label not in self.identity.estimators:
                raise InputError(
                    f"{folder} has results of {label!r}, but attrs['definitions'] does not say "
                    "what that estimator is."
                )
        self._arrays: dict[str, Chunked] = {}
        self._held: dict[str, NDArray[Any]] = {}
        self.tiling = shapes.Tiling(self.shape, self.array("status").chunks)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def lengths(self) -> dict[str, int]:
        return dict(zip(self.axes, self.shape, strict=True))

    @property
    def trials(self) -> int:
        return math.prod(self.catalog.arrays["trial"]["shape"])

    @property
    def variables(self) -> list[str]:
        known = [name for name in self.catalog.arrays if shapes.is_known(name, self.identity)]
        return [name for name in known if name not in (*self.axes, "trial")]

    @property
    def per_trial(self) -> list[str]:
        return shapes.per_trial(self.identity, self.catalog.arrays)

    def array(self, name: str) -> Chunked:
        if name not in self._arrays:
            self._arrays[name] = self._opened(name, self._torn)
        return self._arrays[name]

    def _opened(self, name: str, torn: Callable[[str], None]) -> Chunked:
        if self.is_copy:
            return copies.Adapted(self.folder, name, self.catalog, self.identity, torn)
        return Chunked(self.folder, name, self.catalog.arrays[name], torn)

    def cells(self, name: str) -> NDArray[Any]:
        """A per-cell array, read-only."""
        if name not in self._held:
            self._held[name] = self.array(name).whole()
        self._held[name].flags.writeable = False
        return self._held[name]

    def positions(self, name: str, values: Sequence[Value]) -> NDArray[np.intp]:
        """Along an axis; -1 for a value that it lacks."""
        places = {value: at for at, value in enumerate(self.axes[name])}
        return np.array([places.get(value, -1) for value in values], np.intp)

    def run_of(self, name: str, rows: NDArray[np.intp], run: int) -> NDArray[Any]:
        """(row, trial): one run of trials. A row of -1 is empty."""
        array, tiling = self.array(name), self.tiling
        found = np.full((len(rows), tiling.run), array.fill, array.dtype)
        known = np.flatnonzero(rows >= 0)
        known = known[self.cells("requested").ravel()[rows[known]] > run * tiling.run]
        groups = grouped(tiling.column[rows[known]])
        chunks = [tiling.chunk(column, run) for column, _ in groups]
        for (_, own), values in zip(groups, array.read(chunks), strict=True):
            if values is not None:
                found[known[own]] = values.reshape(-1, tiling.run)[tiling.offset[rows[known[own]]]]
        return found

    def at(self, name: str, rows: NDArray[np.intp], trials: NDArray[np.intp]) -> NDArray[Any]:
        """A per-trial variable at pairs of a row and a trial."""
        array = self.array(name)
        chunks, members, inside = self.tiling.locate(rows, trials)
        found = np.full(len(rows), array.fill, array.dtype)
        for own, values in zip(members, array.read(chunks), strict=True):
            if values is not None:
                found[own] = values.reshape(-1)[inside[own]]
        return found

    def trial(self, name: str, where: Mapping[str, Value], trial: int) -> Any:
        return self.at(name, np.array([self.row(where)]), np.array([trial]))[0]

    def has(self, where: Mapping[str, Value]) -> bool:
        """Return whether these values are on the axes. A copy of a selection lacks some."""
        return all(value in self.axes[name] for name, value in where.items())

    def row(self, where: Mapping[str, Value]) -> int:
        """Return the flat index of an estimator in a cell."""
        positions = [values.index(where[name]) for name, values in self.axes.items()]
        return int(np.ravel_multi_index(positions, self.shape))

    def coordinates(self, row: int) -> dict[str, Value]:
        positions = np.unravel_index(row, self.shape)
        return {name: own[at] for (name, own), at in zip(self.axes.items(), positions, strict=True)}

    def scan(self, variables: Sequence[str]) -> Iterator[tuple[Chunk, list[NDArray[Any] | None]]]:
        """Every stored chunk of `status`, and the same chunk of the named variables.

        Each chunk of `status` is read before the values, which a live writer stores before it.
        """
        chunks = [
            chunk
            for chunk in self.array("status").listed()[0]
            if all(at < size for at, size in zip(chunk, self.tiling.grid, strict=False))
        ]
        readers = [self.array(name).read(chunks) for name in ("status", *variables)]
        for chunk, *values in zip(chunks, *readers, strict=True):
            yield chunk, values

    def entries(self) -> Iterator[Entries]:
        """All of them, in batches of bounded size."""
        variables = self.per_trial[:-1]
        flat, batch, size = np.arange(np.prod(self.shape)).reshape(self.shape), [], 0
        for chunk, (status, *others) in self.scan(variables):
            if status is None:
                continue
            rows = flat[self.tiling.region(chunk)]
            inside = np.nonzero(status[(*map(slice, rows.shape), slice(self._left(chunk)))])
            values = {
                name: np.full(len(inside[0]), self.array(name).fill) if own is None else own[inside]
                for name, own in zip([*variables, "status"], [*others, status], strict=True)
            }
            batch.append(
                Entries(rows[inside[:-1]], inside[-1] + chunk[-1] * self.tiling.run, values)
            )
            if (size := size + len(inside[0])) >= _ENTRIES_AT_ONCE:
                yield _joined(batch)
                batch, size = [], 0
        if size:
            yield _joined(batch)

    def _left(self, chunk: Chunk) -> int:
        """How many of a chunk's trials are within the committed shape."""
        return max(self.trials - chunk[-1] * self.tiling.run, 0)

    def _axis(self, name: str) -> list[Value]:
        def lost(key: str) -> None:
            raise InputError(
                f"The store is damaged: {self.folder}/{key} is lost, and an axis cannot be rebuilt."
            )

        array = self._opened(name, lost)
        values = list(array.whole().tolist())
        is_whole = shapes.WHOLE in self.catalog.arrays[name].get("attributes", {})
        if values[-1:] == [array.fill] and is_whole and not self.is_copy:
            last = ((len(values) - 1) // array.chunks[0],)
            if next(array.read([last])) is None:
                lost(array.key(last))
        # A missing chunk reads as the fill value, repeated.
        if len(set(values)) < len(values) or any(value != value for value in values):
            raise InputError(
                f"The store is damaged: {self.folder}/{name} has a value twice, or NaN, and an "
                "axis cannot be rebuilt."
            )
        return values


def _joined(batch: list[Entries]) -> Entries:
    values = {name: np.concatenate([one.values[name] for one in batch]) for name in batch[0].values}
    rows = np.concatenate([one.rows for one in batch])
    return Entries(rows, np.concatenate([one.trials for one in batch]), values)
