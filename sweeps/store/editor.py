"""Change a cube, in an order that leaves it whole wherever a kill lands.

There are two commits. Trials count once their chunk of `status` is written, which comes after
their values. Shapes, variables and layouts count once the catalog's root is written, which comes
after all that it points to.
"""

import copy
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import WARNED
from ratesweep.sweeps.store import copies, shapes
from ratesweep.sweeps.store.catalog import Catalog, KeyEncoding
from ratesweep.sweeps.store.chunks import Chunked
from ratesweep.sweeps.store.cube import Cube, Entries
from ratesweep.sweeps.store.folder import Files, Folder
from ratesweep.sweeps.store.geometry import chunks_to_cover, corner
from ratesweep.sweeps.store.identity import Identity
from ratesweep.sweeps.store.request import Extent
from ratesweep.sweeps.store.tiling import Located, Tiling
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Value

_CHUNKS_AT_ONCE = 64  # of each variable; arbitrary, and bounds only the memory

# A store is moved into new chunks if it would take this many files for each variable, and the new
# chunks are this many times fewer. Both are arbitrary: they only keep the move rare.
_RECHUNK_FROM = 500
_RECHUNK_GAIN = 3


class Editor(Cube):
    """A cube that can be changed, by the folder's sole writer. It deletes any torn chunk."""

    def __init__(self, folder: Folder, catalog: Catalog | None = None) -> None:
        self.damage: list[str] = []
        """The keys of the chunks that were found torn or lost."""
        super().__init__(folder, catalog, on_torn=self._discard)
        for name in self.catalog.arrays:
            if not shapes.is_known(name, self.identity):
                raise InputError(
                    f"{folder} has a variable {name!r} that is not the store's own, and a run "
                    "could not keep it up to date. `ratesweep merge` copies the store without it."
                )

    def annotate(self, changes: Mapping[str, Any]) -> None:
        """Set some of the store's attributes."""
        if any(self.catalog.attributes.get(name) != value for name, value in changes.items()):
            self.catalog.attributes.update(changes)
            self.catalog.commit(self.folder)

    def save(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Replace the values of per-cell variables, in no particular order."""
        files: Files = {}
        for name, values in arrays.items():
            files |= self.array(name).changes(self.per_cell(name), values)
        if files:
            self.folder.write(files)
        self._per_cell |= arrays

    def put(self, entries: Entries) -> NDArray[np.uint8]:
        """Store trials, values first and `status` last, and return the status that each had."""
        if WARNED in entries.values and WARNED not in self.variables:
            self.catalog.arrays[WARNED] = copy.deepcopy(self.catalog.arrays["status"])
            self.catalog.commit(self.folder)
        *value_names, _ = self.per_trial
        columns = {WARNED: np.zeros(len(entries.rows), np.uint8)} | entries.values
        status_before = np.zeros(len(entries.rows), np.uint8)
        places = self.tiling.locate(entries.rows, entries.trials)
        for batch in itertools.batched(places, _CHUNKS_AT_ONCE, strict=False):
            files: Files = {}
            for name in value_names:
                files |= self._edited(name, batch, columns[name])
            self.folder.write(files)
            self.folder.write(self._edited("status", batch, columns["status"], status_before))
        return status_before

    def grow(
        self, axes: Mapping[str, Sequence[Value]], trials: int, variables: Iterable[str] = ()
    ) -> None:
        """Append the values, trials and variables that are new. Readers see them all at once."""
        longer_axes = {
            name: list(dict.fromkeys([*stored, *axes.get(name, ())]))
            for name, stored in self.axes.items()
        }
        new_variables = [name for name in variables if name not in self.catalog.arrays]
        if longer_axes == self.axes and trials <= self.trials and not new_variables:
            return
        lengths = {name: len(values) for name, values in longer_axes.items()}
        committed = copy.deepcopy(self.catalog.arrays)
        try:
            for name in new_variables:
                self.catalog.arrays[name] = shapes.document(name, self.identity, lengths, 1)
            self._resize(longer_axes, max(trials, self.trials))
            self.catalog.commit(self.folder)
        except BaseException:  # the run's last note must not commit half a change
            self.catalog.arrays = committed
            raise

    def rechunked(self, requested: NDArray[np.int64], expected: Extent | None) -> Editor:
        """Return this store, in new chunks if `requested` would take far too many of the old."""
        has_moved = self.catalog.arrays["status"]["chunk_key_encoding"]["name"] != "default"
        if has_moved:  # to move again would reuse the keys of the first layout
            return self
        chunks_now = self.tiling.segment_counts(requested).sum()
        if chunks_now < _RECHUNK_FROM:
            return self
        lengths, trials = self.lengths, int(np.median(requested[requested > 0]))
        if expected:
            lengths["n"], trials = expected.lengths["n"], expected.trials
        better = Tiling(self.shape, shapes.chunk_shape(self.identity, lengths, trials))
        if _RECHUNK_GAIN * better.segment_counts(requested).sum() > chunks_now:
            return self
        return self.rewritten(self.identity, lengths, trials)

    def rewritten(self, identity: Identity, lengths: Mapping[str, int], trials: int) -> Editor:
        """Move the store into chunks for these lengths and trials, and return its new editor.

        A parameter that `identity` adds gets an axis with its default alone.

        The new chunks have keys that the old layout has not: by another encoding, or by one more
        index. So nothing is overwritten, and a reader with the old metadata is not misled.
        """
        self.tidy()
        axes = {
            name: self.axes[name] if name in self.axes else [identity.defaults[name]]
            for name in identity.kinds
        }
        new = Editor(self.folder, copy.deepcopy(self.catalog))
        new.identity, new.damage, new.is_copy = identity, self.damage, False
        new.catalog.attributes.update(identity.attributes())
        axes_to_write = [*axes, "trial"] if self.is_copy else axes.keys() - self.axes.keys()
        for name in (*axes_to_write, *self.variables):
            keys = self._unused_keys(name, len(shapes.form(name, identity).dims))
            document = shapes.document(name, identity, lengths, trials, keys)
            document["attributes"] |= self._users_attributes(name)
            new.catalog.arrays[name] = document
        new._resize(axes, self.trials)
        for name in set(self.variables) - set(self.per_trial):
            new.save({name: self.per_cell(name).reshape(new.array(name).shape)})
        for entries in self.entries():  # a new axis comes last, so each row keeps its number
            new.put(entries)
        new.catalog.commit(self.folder)
        return new

    def tidy(self) -> None:
        """Delete what a kill or an earlier layout has left. The old `status` goes first."""
        others = [name for name in self.catalog.arrays if name != "status"]
        for name in ("status", *others):
            if leftovers := self.array(name).listing().leftovers:
                self.folder.write(dict.fromkeys(leftovers, None))

    def _discard(self, key: str) -> None:
        self.damage.append(key)
        self.folder.write({key: None})

    def _edited(
        self,
        name: str,
        places: Sequence[Located],
        column: NDArray[Any],
        replaced: NDArray[Any] | None = None,
    ) -> Files:
        """Return a variable's chunks with a column of entries put into them.

        The values that were there go into `replaced`, if it is given.
        """
        array = self.array(name)
        contents = array.editable([place.chunk for place in places])
        files: Files = {}
        for place, content in zip(places, contents, strict=True):
            flat = content.reshape(-1)
            if replaced is not None:
                replaced[place.members] = flat[place.slots]
            flat[place.slots] = column[place.members]
            files[array.key(place.chunk)] = array.encoded(flat)
        return files

    def _resize(self, axes: dict[str, list[Value]], trials: int) -> None:
        """Write the coordinates that are new, and set every shape. The caller commits."""
        coordinates: dict[str, Sequence[Value]] = {**axes, "trial": range(trials)}
        files: Files = {}
        for name, values in coordinates.items():
            files |= _lengthened(Chunked(self.folder, name, self.catalog.arrays[name]), values)
        self.folder.write(files)
        for document in self.catalog.arrays.values():
            document["shape"] = [len(coordinates[dim]) for dim in document["dimension_names"]]
        self.axes = axes
        self._arrays = {}
        for name, old in self._per_cell.items():
            array = self.array(name)
            self._per_cell[name] = array.filled(array.shape)
            self._per_cell[name][corner(old.shape)] = old
        self.tiling = Tiling(self.shape, self.array("status").chunk_shape)

    def _unused_keys(self, name: str, dimensions: int) -> KeyEncoding:
        """Return an encoding under which no key of the array's new layout is one of its old."""
        if name not in self.catalog.arrays:
            return "default"
        old = Chunked(self.folder, name, self.catalog.arrays[name])
        first_default_key = f"{name}/c" + ".0" * dimensions
        return "v2" if old.key((0,) * len(old.shape)) == first_default_key else "default"

    def _users_attributes(self, name: str) -> dict[str, Any]:
        """Return an array's attributes, without those by which xarray describes its layout."""
        attributes = self.catalog.arrays.get(name, {}).get("attributes", {})
        return {key: attributes[key] for key in attributes if key not in copies.XARRAY_ATTRIBUTES}


def _lengthened(axis: Chunked, values: Sequence[Value]) -> Files:
    """Return the files that make an axis hold `values`, which begin with those that it has."""
    (length,), (size,) = axis.shape, axis.chunk_shape
    if len(values) <= length:
        return {}
    files: Files = {}
    for number in range(length // size, chunks_to_cover(len(values), size)):
        part = values[number * size : (number + 1) * size]
        content = axis.filled([size])
        # NumPy would take a range one number at a time.
        content[: len(part)] = np.arange(part.start, part.stop) if isinstance(part, range) else part
        files[axis.key((number,))] = axis.encoded(content)
    return files
