"""Change a cube, in an order that leaves it whole wherever a kill lands.

There are two commits. Trials count once their chunk of `status` is written, which comes after
their values. Shapes, variables and layouts count once the catalog's root is written, which comes
after all that it points to.
"""

import copy
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import (
    DONE,
    FORM,
    FORMAT_VERSION,
    SCORED,
    UNSCORED,
    WARNED,
    status_of,
)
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

_CHUNKS_AT_ONCE = 256  # over all columns; arbitrary, and bounds only the memory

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
        self.check_vectors_are_whole()

    def define(self, identity: Identity) -> None:
        """Make this the store's identity. It may have no parameter or metric that is new."""
        self.identity = replace(identity, outputs=self.identity.outputs)
        self.annotate(self._identity_attributes())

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
        columns, count = dict(entries.values), len(entries.rows)
        is_done = columns["status"] == DONE
        for name in map(status_of, self.identity.metrics):
            codes = columns.pop(name, SCORED)
            if name not in self.catalog.arrays and (is_done & (codes != SCORED)).any():
                self._add_status(name, fill=SCORED)  # as the trials so far are
            if name in self.catalog.arrays:
                columns[name] = np.where(is_done, codes, self.array(name).fill)
        if WARNED in columns and WARNED not in self.catalog.arrays:
            with self._changing():
                self._add_arrays([WARNED])
        for name in {WARNED, FORM} & self.catalog.arrays.keys():
            columns.setdefault(name, np.zeros(count, np.uint8))
        return self.amend(entries._replace(values=columns), commit="status")

    def amend(self, entries: Entries, commit: str) -> NDArray[Any]:
        """Write some columns of trials, with `commit` last, and return what that one held."""
        columns = [name for name in entries.values if name != commit]
        before = self.array(commit).filled([len(entries.rows)])
        places = self.tiling.locate(entries.rows, entries.trials)
        at_once = max(_CHUNKS_AT_ONCE // len(entries.values), 1)
        for batch in itertools.batched(places, at_once, strict=False):
            files: Files = {}
            for name in columns:
                files |= self._edited(name, batch, entries.values[name])
            self.folder.write(files)
            self.folder.write(self._edited(commit, batch, entries.values[commit], before))
        return before

    def grow(
        self, axes: Mapping[str, Sequence[Value]], trials: int, variables: Iterable[str] = ()
    ) -> None:
        """Append the values, trials and per-cell variables that are new."""
        longer_axes = {
            name: list(dict.fromkeys([*stored, *axes.get(name, ())]))
            for name, stored in self.axes.items()
        }
        new_variables = [name for name in variables if name not in self.catalog.arrays]
        if longer_axes == self.axes and trials <= self.trials and not new_variables:
            return
        with self._changing(max(trials, self.trials)):
            self.axes = longer_axes
            for name in new_variables:
                self.catalog.arrays[name] = shapes.document(name, self.identity, self.lengths, 1)

    def add_outputs(
        self, outputs: Mapping[str, str | None], lengths: Mapping[str, int], also: Mapping[str, str]
    ) -> None:
        """Add variables for kept numbers, with axes of at least these lengths, and attributes."""
        with self._changing():
            self.identity = replace(self.identity, outputs=self.identity.outputs | dict(outputs))
            for axis, length in lengths.items():
                longest = max(length, len(self.vector_axes.get(axis, ())))
                self.vector_axes[axis] = list(range(longest))
            self._add_arrays([*lengths, *outputs, FORM])
            listed = json.dumps(self.identity.outputs, sort_keys=True)
            self.catalog.attributes |= {"outputs": listed, **also}
            self._migrate()

    def add_metrics(self, identity: Identity) -> None:
        """Take on an identity that may have more metrics, which no trial has been scored by."""
        new = [metric for metric in identity.metrics if metric not in self.identity.metrics]
        with self._changing():
            self.identity = replace(identity, outputs=self.identity.outputs)
            self.vector_axes |= identity.axis_values
            self._add_arrays([*identity.axis_values, *new, *map(status_of, new)])
            self._migrate()

    def unscore(self, metric: str) -> None:
        """Drop a metric's values: its own status first, and then the numbers."""
        self._add_status(status_of(metric), fill=UNSCORED)
        for name in (status_of(metric), metric):
            array = self.array(name)
            self.folder.write(dict.fromkeys(map(array.key, array.listing().chunks), None))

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
            size = str(self.identity.size)  # only a search expects more than it has asked for
            lengths[size], trials = expected.lengths[size], expected.trials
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
        identity = replace(identity, outputs=self.identity.outputs)
        new.identity, new.damage, new.is_copy = identity, self.damage, False
        new.catalog.attributes.update(new._identity_attributes())
        names = [*shapes.coordinate_kinds(identity), *self.variables]
        for name in names:
            is_coordinate = name not in self.variables
            if is_coordinate and name in self.catalog.arrays and not self.is_copy:
                continue
            keys = self._unused_keys(name, len(shapes.form(name, identity).dims))
            document = shapes.document(name, identity, lengths, trials, keys)
            document["attributes"] |= self._users_attributes(name)
            new.catalog.arrays[name] = document
        new.axes = axes
        new._resize(self.trials)
        for name in set(self.variables) - set(self.per_trial):
            new.save({name: self.per_cell(name).reshape(new.array(name).shape)})
        for entries in self.entries():  # a new axis comes last, so each row keeps its number
            if FORM in entries.values:  # a copy may have dropped some of a form's numbers
                entries.values[FORM][~np.isin(entries.values[FORM], list(self.forms()))] = 0
            new.put(entries)
        new.catalog.commit(self.folder)
        return new

    def tidy(self) -> None:
        """Delete what a kill or an earlier layout has left. The old `status` goes first."""
        others = [name for name in self.catalog.arrays if name != "status"]
        for name in ("status", *others):
            if leftovers := self.array(name).listing().leftovers:
                self.folder.write(dict.fromkeys(leftovers, None))

    @contextmanager
    def _changing(self, trials: int | None = None) -> Iterator[None]:
        """Commit a change to the axes or the set of arrays. Readers see it all at once."""
        committed = copy.deepcopy((self.catalog.attributes, self.catalog.arrays))
        try:
            yield
            self._resize(self.trials if trials is None else trials)
            self.catalog.commit(self.folder)
        except BaseException:  # the run's last note must not commit half a change
            self.catalog.attributes, self.catalog.arrays = committed
            raise

    def _add_arrays(self, names: Iterable[str]) -> None:
        """Put those of these coordinates and per-trial variables that are new into the catalog."""
        for name in names:
            if name in self.catalog.arrays:
                continue
            if name in self.vector_axes:
                document = shapes.document(name, self.identity, {}, 1)
            else:
                document = shapes.document_beside(name, self.identity, self.tiling.chunk_shape)
            self.catalog.arrays[name] = document

    def _add_status(self, name: str, fill: int) -> None:
        """Make a metric's own status if need be, and have it read as `fill` where not written."""
        with self._changing():
            self._add_arrays([name])
            self.catalog.arrays[name]["fill_value"] = fill
            self._migrate()

    def _migrate(self) -> None:
        """Make the store one of format 2. That only adds to format 1, so no chunk changes."""
        self.catalog.attributes["format_version"] = FORMAT_VERSION
        self.catalog.attributes |= self._identity_attributes()

    def _identity_attributes(self) -> dict[str, Any]:
        is_format_1 = self.catalog.attributes["format_version"] == 1
        return (replace(self.identity, draw=None) if is_format_1 else self.identity).attributes()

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

    def _resize(self, trials: int) -> None:
        """Write the coordinates that are new, and set every shape. The caller commits."""
        coordinates = self.coordinates() | {"trial": range(trials)}
        files: Files = {}
        for name, values in coordinates.items():
            files |= _lengthened(Chunked(self.folder, name, self.catalog.arrays[name]), values)
        self.folder.write(files)
        for document in self.catalog.arrays.values():
            document["shape"] = [len(coordinates[dim]) for dim in document["dimension_names"]]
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
