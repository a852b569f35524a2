"""Change a cube, in an order that leaves it whole wherever a kill lands."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import WARNED
from ratesweep.sweeps.store import copies, shapes
from ratesweep.sweeps.store.catalog import Catalog
from ratesweep.sweeps.store.chunks import Chunked
from ratesweep.sweeps.store.cube import Cube, Entries
from ratesweep.sweeps.store.folder import Folder
from ratesweep.sweeps.store.identity import Identity
from ratesweep.sweeps.store.request import Extent
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Value

_CHUNKS_AT_ONCE = 64
_RECHUNK_FROM = 500  # chunks in one array, if better ones would be a third as many


class Editor(Cube):
    def __init__(self, folder: Folder, catalog: Catalog | None = None) -> None:
        self.damage: list[str] = []
        """The chunks that were found torn or lost."""
        super().__init__(folder, catalog, self._discard)
        for name in self.catalog.arrays:
            if not shapes.is_known(name, self.identity):
                raise InputError(
                    f"{folder} has a variable {name!r} that is not the store's own, and a run "
                    "could not keep it up to date. `ratesweep merge` copies the store without it."
                )

    def _discard(self, key: str) -> None:
        self.damage.append(key)
        self.folder.write({key: None})

    def annotate(self, changes: Mapping[str, Any]) -> None:
        if any(self.catalog.attributes.get(name) != value for name, value in changes.items()):
            self.catalog.attributes.update(changes)
            self.catalog.commit(self.folder)

    def save(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Replace per-cell arrays, in no particular order."""
        files: dict[str, bytes | None] = {}
        for name, values in arrays.items():
            files |= self.array(name).changes(self.cells(name), values)
        if files:
            self.folder.write(files)
        self._held |= arrays

    def put(self, entries: Entries) -> NDArray[np.uint8]:
        """Store trials, values first and `status` last. Returns the status that each one had."""
        if WARNED in entries.values and WARNED not in self.variables:
            self.catalog.arrays[WARNED] = copy.deepcopy(self.catalog.arrays["status"])
            self.catalog.commit(self.folder)
        located, members, inside = self.tiling.locate(entries.rows, entries.trials)
        values = {WARNED: np.zeros(len(inside), np.uint8)} | entries.values
        before = np.zeros(len(inside), np.uint8)
        for first in range(0, len(located), _CHUNKS_AT_ONCE):
            batch = slice(first, first + _CHUNKS_AT_ONCE)
            chunks, own = located[batch], members[batch]
            files: dict[str, bytes | None] = {}
            for name in self.per_trial:
                if name == "status":
                    self.folder.write(files)
                    files = {}
                array = self.array(name)
                for chunk, at, block in zip(chunks, own, array.editable(chunks), strict=True):
                    if name == "status":
                        before[at] = block.reshape(-1)[inside[at]]
                    block.reshape(-1)[inside[at]] = values[name][at]
                    files[array.key(chunk)] = array.encoded(block)
            self.folder.write(files)
        return before

    def grow(
        self, axes: Mapping[str, Sequence[Value]], trials: int, variables: Iterable[str] = ()
    ) -> None:
        """Append the values and variables that are new. Readers see them all at once."""
        longer = {
            name: list(dict.fromkeys([*own, *axes.get(name, ())]))
            for name, own in self.axes.items()
        }
        new = [name for name in variables if name not in self.catalog.arrays]
        if longer == self.axes and trials <= self.trials and not new:
            return
        lengths = {name: len(values) for name, values in longer.items()}
        committed = copy.deepcopy(self.catalog.arrays)
        try:
            for name in new:
                self.catalog.arrays[name] = shapes.document(name, self.identity, lengths, 1)
            self._resize(longer, max(trials, self.trials))
            self.catalog.commit(self.folder)
        except BaseException:  # the run's last note must not commit half a change
            self.catalog.arrays = committed
            raise

    def _resize(self, axes: dict[str, list[Value]], trials: int) -> None:
        """Write the coordinates, beyond what is committed, and set every shape."""
        wanted: dict[str, Sequence[Value]] = {**axes, "trial": range(trials)}
        files: dict[str, bytes | None] = {}
        for name, values in wanted.items():
            array = Chunked(self.folder, name, self.catalog.arrays[name])
            (size,), (step,) = array.shape, array.chunks
            for at in range(size // step, -(-len(values) // step)) if size < len(values) else ():
                block, part = np.full(step, array.fill, array.dtype), values[at * step :][:step]
                block[: len(part)] = at * step + np.arange(len(part)) if name == "trial" else part
                files[array.key((at,))] = array.encoded(block)
        self.folder.write(files)
        for document in self.catalog.arrays.values():
            document["shape"] = [len(wanted[dim]) for dim in document["dimension_names"]]
        self.axes, self._arrays = axes, {}
        for name, old in self._held.items():
            array = self.array(name)
            self._held[name] = np.full(array.shape, array.fill, array.dtype)
            self._held[name][tuple(map(slice, old.shape))] = old
        self.tiling = shapes.Tiling(self.shape, self.array("status").chunks)

    def rechunked(self, requested: NDArray[np.int64], expected: Extent | None) -> Editor:
        """This store, or the same in other chunks if `requested` would take far too many files."""
        first = self.catalog.arrays["status"]["chunk_key_encoding"]["name"] == "default"
        if not first or (now := self.tiling.runs(requested).sum()) < _RECHUNK_FROM:
            return self
        lengths, trials = self.lengths, int(np.median(requested[requested > 0]))
        if expected:
            lengths["n"], trials = expected.lengths["n"], expected.trials
        better = shapes.Tiling(self.shape, shapes.chunk_shape(self.identity, lengths, trials))
        if 3 * better.runs(requested).sum() > now:
            return self
        return self.copied(self.identity, lengths, trials)

    def copied(self, identity: Identity, lengths: Mapping[str, int], trials: int) -> Editor:
        """The store in chunks for these lengths and trials. A new parameter has its default alone.

        The chunks get names that no earlier layout had: by another encoding of the keys, or by one
        more index. So nothing is overwritten, and a reader with the old metadata is not misled.
        """
        self.tidy()
        axes = {
            name: self.axes.get(name, [identity.defaults.get(name, 0)]) for name in identity.kinds
        }
        catalog = copy.deepcopy(self.catalog)
        twin = Editor(self.folder, catalog)
        twin.identity, twin.damage, twin.is_copy = identity, self.damage, False
        catalog.attributes.update(identity.attributes())
        new_axes = [*axes, "trial"] if self.is_copy else axes.keys() - self.axes.keys()
        for name in (*new_axes, *self.variables):
            keys = self._unused_keys(name, len(shapes.form(name, identity).dims))
            document = shapes.document(name, identity, lengths, trials, keys)
            document["attributes"] |= self._users_attributes(name)
            catalog.arrays[name] = document
        twin._resize(axes, self.trials)
        for name in set(self.variables) - set(self.per_trial):
            twin.save({name: self.cells(name).reshape(twin.array(name).shape)})
        for entries in self.entries():  # new axes come last, so the flat indices are the same
            twin.put(entries)
        catalog.commit(self.folder)
        return twin

    def _unused_keys(self, name: str, dimensions: int) -> str:
        """Return an encoding under which no key of the array's new layout is one of its old."""
        if name not in self.catalog.arrays:
            return "default"
        old = Chunked(self.folder, name, self.catalog.arrays[name])
        is_taken = old.key((0,) * len(old.shape)) == f"{name}/c" + ".0" * dimensions
        return "v2" if is_taken else "default"

    def _users_attributes(self, name: str) -> dict[str, Any]:
        attributes = self.catalog.arrays.get(name, {}).get("attributes", {})
        return {key: one for key, one in attributes.items() if key not in copies.XARRAY_ATTRIBUTES}

    def tidy(self) -> None:
        """Delete what a kill or an earlier layout has left. The old `status` goes first."""
        for name in sorted(self.catalog.arrays, key=lambda name: name != "status"):
            if leftovers := self.array(name).listed()[1]:
                self.folder.write(dict.fromkeys(leftovers))
