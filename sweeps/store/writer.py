"""A store that is open for writing, and the few verbs by which a run or a merge changes it.

Each verb names its trials in full, by a `Request` or a `Space`, so the store keeps no current
request. Cells are declared before their trials are appended, or their searches' stops are saved.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis import schema
from ratesweep.analysis.measures.moments import Moments
from ratesweep.analysis.schema import FAILED, FORMAT_VERSION, NOT_RUN, THEORY
from ratesweep.analysis.targets import Stop, Target
from ratesweep.sweeps.store import examples, names, placement, repair, shapes, stops
from ratesweep.sweeps.store.catalog import Catalog
from ratesweep.sweeps.store.cube import ABSENT, Entries
from ratesweep.sweeps.store.editor import Editor
from ratesweep.sweeps.store.folder import Folder
from ratesweep.sweeps.store.identity import Identity, reconcile
from ratesweep.sweeps.store.missing import Missing, subtract
from ratesweep.sweeps.store.placement import rows_of
from ratesweep.sweeps.store.request import Extent, Indices, Request, Space, check_cube
from ratesweep.tasks.outcomes import Failure, Outcomes
from ratesweep.tasks.protocol import Floats, Value


@contextmanager
def writing(
    folder: Folder, identity: Identity, extent: Extent, redo: Sequence[str] = (), keep: bool = False
) -> Iterator[Store]:
    """Yield the store: made if need be, locked, checked against `identity`, and repaired."""
    if folder.is_vacant():
        folder.create(empty_catalog(identity, extent).files())
    Catalog.read(folder)  # or the lock would be put into a folder that is no store
    with folder.sole_writer():
        yield Store(Editor(folder), identity, extent, redo, keep)


def empty_catalog(identity: Identity, extent: Extent) -> Catalog:
    """Return the metadata of a store that has no trials yet."""
    names.check_new(identity)
    arrays = {
        name: shapes.document(name, identity, extent.lengths, extent.trials)
        for name in shapes.required(identity, {})
    }
    attributes = {"format_version": FORMAT_VERSION, **identity.attributes(), "failures": "[]"}
    return Catalog(attributes, arrays)


class Store:
    """A store that this process alone may write."""

    def __init__(
        self, cube: Editor, asked: Identity, extent: Extent, redo: Sequence[str], keep: bool
    ) -> None:
        self.cube = cube
        self._metrics = asked.metrics  # in the order of the outcomes' columns
        self._should_tidy = True
        """Whether leftover chunks are to be deleted before more trials are declared."""

        before = cube.identity
        # These may refuse the run, and so come before any write.
        self._identity, stale = reconcile(before, asked, repair.has_results(cube), redo, keep)
        self._check_size(extent.axes)
        self.is_redefined = self._identity != before
        self.stale = sorted(set(stale) & set(cube.axes["estimator"]))
        """The estimators whose results count as missing, and which `drop_stale` will drop."""

        if cube.is_copy:  # made by another program, with chunks of its own
            self._rewrite(before)
        self.may_have_failures = bool(repair.repair(self.cube).failed.any())
        """False if no result is stored as failed, which saves reading statuses to count them."""
        self._take_on_identity()

    def declare(self, request: Request, expected: Extent | None = None) -> None:
        """Record that these trials are asked for, and their theory. Readers skip all others.

        `expected` is what the chunks should suit, if the request says little of those to follow.
        """
        axes = request.axes()
        self._check_size(axes)
        self.cube.grow(axes, int(request.trials.max(initial=0)), request.theory)
        rows = rows_of(self.cube, request.space, request.cells)
        requested = self.cube.per_cell("requested").copy()
        grows = request.trials > requested.ravel()[rows]
        requested.reshape(-1)[rows[grows]] = request.trials[grows]
        if grows.any():
            if self._should_tidy:
                self.cube.tidy()
                self._should_tidy = False
            self.cube = self.cube.rechunked(requested, expected)
        self.cube.save({"requested": requested, **self._revise_theory(request, rows)})

    def missing(self, request: Request, retry_failed: bool = False) -> Missing:
        """Return what the store lacks of a request, which need not have been declared."""
        statuses = placement.statuses(self.cube, request, self.stale, self._identity.defaults)
        return subtract(statuses, retry_failed)

    def append(self, space: Space, batch: Sequence[Outcomes]) -> None:
        """Write the outcomes of declared trials. They are on the disk when this returns."""
        warnings = [warning for outcomes in batch for warning in outcomes.warnings]
        failures = [failure for outcomes in batch for failure in outcomes.failures]
        examples.add_warnings(self.cube, warnings)
        self.put(placement.entries(self.cube, space, batch, self._metrics), failures)

    def put(self, entries: Entries, failures: Sequence[Failure]) -> None:
        """Write results by the cube's own rows, with examples of their failures."""
        cube = self.cube
        examples.save_failures(cube, [*examples.failures(cube), *failures])
        self.may_have_failures |= bool((entries.values["status"] == FAILED).any())
        status_before = cube.put(entries)
        completed = cube.per_cell("completed").copy()
        one = completed.dtype.type(1)  # `at` is ten times as fast if it need not convert
        np.add.at(completed.reshape(-1), entries.rows[status_before == NOT_RUN], one)
        cube.save({"completed": completed})
        if (status_before == FAILED).any():  # a retry may have mended what an example shows
            standing = examples.not_done_since(cube, examples.failures(cube))
            examples.save_failures(cube, [*standing, *failures])

    def moments(
        self,
        metric: str,
        space: Space,
        estimators: Indices,
        cells: Indices,
        trials: NDArray[np.int64],
    ) -> Moments:
        """Return a metric's moments over the first `trials` of each estimator in its cell."""
        rows = rows_of(self.cube, space, cells)[estimators, np.arange(len(cells))]
        return placement.moments(self.cube, metric, rows, trials)

    def stops(self, target: Target, space: Space, settings: Indices) -> NDArray[np.uint8]:
        """Return why each search for this target last stopped, as (estimator, setting)."""
        codes = stops.read(self.cube, target, space, settings)
        codes[np.isin(space.labels, self.stale)] = Stop.NOT_SEARCHED
        return codes

    def save_stops(
        self, target: Target, space: Space, settings: Indices, codes: NDArray[np.uint8]
    ) -> None:
        """Save the codes that `stops` is to return."""
        stops.write(self.cube, target, space, settings, codes)

    def lift_limits(self, request: Request) -> None:
        """Withdraw the limits at which searches stopped, where a request is about to add trials."""
        grows = request.trials > self.requested(request.space, request.cells).trials
        stops.lift_limits(self.cube, request.space, request.cells, grows)

    def has_trials(self) -> bool:
        """Return whether any trial has been stored, done or failed."""
        return bool(self.cube.per_cell("completed").any())

    def requested(self, space: Space, cells: Indices) -> Request:
        """Return all that has ever been declared in these cells, as a request without theory."""
        rows = rows_of(self.cube, space, cells)
        trials = np.zeros(rows.shape, np.int64)
        trials[rows != ABSENT] = self.cube.per_cell("requested").ravel()[rows[rows != ABSENT]]
        return Request(space, cells, trials, np.zeros(len(cells)), {})

    def drop_stale(self) -> dict[str, int]:
        """Drop the results that are to be computed again, and return their counts by estimator."""
        counts = {}
        for label in self.stale:
            position = self.cube.axes["estimator"].index(label)
            counts[label] = int(self.cube.per_cell("completed")[position].sum())
            self.forget(label)
        self.stale = []
        self._save_identity(self._identity)
        return counts

    def forget(self, label: str) -> None:
        """Drop an estimator's trials, and all that the store says of them."""
        repair.forget(self.cube, label)
        examples.forget(self.cube, label)
        marked = schema.unrepeatable(self.cube.catalog.attributes)
        if label in marked:
            marked.remove(label)
            self.cube.annotate({"unrepeatable": json.dumps(marked)})

    def mark_unrepeatable(self, labels: Sequence[str]) -> None:
        """Record that these estimators get trials which were not checked to repeat."""
        marked = sorted({*schema.unrepeatable(self.cube.catalog.attributes), *labels})
        if marked:
            self.cube.annotate({"unrepeatable": json.dumps(marked)})

    def _take_on_identity(self) -> None:
        """Give the store the run's parameters and definitions, except those of stale results.

        Until such results are dropped, the store goes on saying which code they came from.
        """
        stored, identity = self.cube.identity, self._identity
        if self.stale:
            estimators = identity.estimators | stored.estimators
            identity = replace(identity, code=stored.code, estimators=estimators)
        if identity.parameters != stored.parameters:
            self._rewrite(identity)
        self._save_identity(identity)

    def _check_size(self, axes: Mapping[str, Sequence[Value]]) -> None:
        stored = self.cube.axes
        check_cube([len({*stored.get(name, ()), *axes[name]}) for name in self._identity.kinds])

    def _rewrite(self, identity: Identity) -> None:
        """Move the store into new chunks, with an axis for each parameter of `identity`."""
        self.cube = self.cube.rewritten(identity, self.cube.lengths, max(self.cube.trials, 1))
        self._should_tidy = False  # readers may still be on the old chunks

    def _save_identity(self, identity: Identity) -> None:
        self.cube.identity = identity
        self.cube.annotate(identity.attributes())

    def _revise_theory(self, request: Request, rows: Indices) -> dict[str, Floats]:
        """Return the theory's variables with the request's values in them.

        If an estimator's theory has been edited, the old one must not live on: it goes from the
        other cells, and the searches that relied on it are reopened.
        """
        is_asked = request.trials > 0
        rows, arrays = rows[is_asked], {}
        for name in set(THEORY.values()) & set(self.cube.variables):
            values = self.cube.per_cell(name).copy()
            old = values.ravel()[rows]
            new = request.theory[name][is_asked] if name in request.theory else np.nan
            is_edited = ~np.isnan(old) & ~np.isclose(old, new, rtol=1e-9, atol=0)
            if is_edited.any():
                estimators = np.unique(rows[is_edited] // values[0].size)
                values[estimators] = np.nan
                stops.reopen(self.cube, estimators)
            values.reshape(-1)[rows] = new
            arrays[name] = values
        return arrays
