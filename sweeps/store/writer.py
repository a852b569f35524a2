"""A store that is open for writing, and the few verbs by which a run or a merge changes it.

Each verb names its trials in full, by a `Request` or a `Space`, so the store keeps no current
request. Cells are declared before their trials are appended, or their searches' stops are saved.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, NamedTuple, NoReturn, get_args

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.schema import DONE, FAILED, FORM, FORMAT_VERSION, NOT_RUN, THEORY
from ratesweep.analysis.targets import Stop, Target
from ratesweep.sweeps.store import examples, names, placement, repair, scoring, shapes, stops
from ratesweep.sweeps.store.catalog import Catalog
from ratesweep.sweeps.store.cube import ABSENT, Entries
from ratesweep.sweeps.store.editor import Editor
from ratesweep.sweeps.store.folder import Folder
from ratesweep.sweeps.store.identity import DISPUTED, Identity
from ratesweep.sweeps.store.missing import Missing, subtract
from ratesweep.sweeps.store.placement import rows_of
from ratesweep.sweeps.store.reconciling import Outdated, reconcile
from ratesweep.sweeps.store.request import Extent, Indices, Request, Space, check_cube
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.outcomes import Failure, Outcomes
from ratesweep.tasks.protocol import Floats, Value

if TYPE_CHECKING:
    from ratesweep.analysis.measures.moments import Moments

type Mark = Literal["unrepeatable", "edited"]
"""An attribute that lists estimators. `schema` has a function of each name that reads it."""


class _SecondRun(NamedTuple):
    """Done trials that have run again, for a metric that they lacked."""

    stored: Entries
    again: Entries
    same: Indices
    """Where those whose old metrics came out the same lie in their batch."""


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
        self._should_tidy = True
        """Whether leftover chunks are to be deleted before more trials are declared."""

        before = cube.identity
        # These may refuse the run, and so come before any write.
        self._identity, outdated, edited = reconcile(
            before, asked, repair.has_results(cube), redo, keep
        )
        self._check_size(extent.axes)
        self.is_redefined = self._identity != before
        self.stale = sorted(set(outdated.estimators) & set(cube.axes["estimator"]))
        """The estimators whose results count as missing, and which `drop_stale` will drop."""
        self.outdated_metrics = list(outdated.metrics)
        """The metrics that are new or to be redone, until `take_on_metrics`."""
        self.differing = 0
        """How many results ran again and came out differently, which --keep has let pass."""

        if cube.is_copy:  # made by another program, with chunks of its own
            self._rewrite(before)
        counts = repair.repair(self.cube)
        self.may_lack_metrics = bool(counts.unscored or self.outdated_metrics)
        """False if every done trial has been scored by every metric."""
        self.may_have_failures = bool(counts.failed.any())
        """False if no result is stored as failed, which saves reading statuses to count them."""
        if self.cube.identity.outputs:
            self.mark("edited", edited)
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
        outdated = Outdated(self.stale, self.outdated_metrics)
        statuses = placement.statuses(self.cube, request, outdated, self._identity.defaults)
        return subtract(statuses, retry_failed)

    def append(self, space: Space, batch: Sequence[Outcomes], may_differ: bool = False) -> None:
        """Write the outcomes of declared trials. They are on the disk when this returns.

        A trial that was done already only gains the metrics that it lacked. Unless they
        `may_differ`, its others must have come out the same, or nothing is written.
        """
        warnings = [warning for outcomes in batch for warning in outcomes.warnings]
        failures = [failure for outcomes in batch for failure in outcomes.failures]
        entries = placement.entries(self.cube, space, batch, self._identity)
        was_done = np.zeros(len(entries.rows), bool)
        if self.may_lack_metrics:
            was_done = self.cube.at("status", entries.rows, entries.trials) == DONE
        outdated = self.outdated_metrics
        second_run = None
        if was_done.any():  # this may refuse them, and so comes before any write
            second_run = self._compared(entries, np.flatnonzero(was_done), failures, may_differ)
            failures = examples.not_done_since(self.cube, failures)
        self.take_on_metrics()
        kept = placement.kept_columns(self.cube, batch)
        if second_run:
            if kept:  # first, as a trial that has its metrics never runs again
                self.cube.amend(entries._replace(values=kept).only(second_run.same), commit=FORM)
            scoring.add(self.cube, second_run.stored, second_run.again.values, outdated)
            self.differing += int(was_done.sum()) - len(second_run.same)
        if not was_done.all():
            examples.add_warnings(self.cube, warnings)
            self.put(entries._replace(values=entries.values | kept).only(~was_done), failures)

    def take_on_metrics(self) -> None:
        """Make the sweep's metrics the store's, and drop the values of those to be redone.

        This waits for the first results, so that a `score` which does not work changes nothing.
        """
        if not self.outdated_metrics:
            return
        for metric in self.outdated_metrics:
            if metric in self.cube.identity.metrics:
                stops.reopen(self.cube, slice(None), metric)
                self.cube.unscore(metric)
        self.outdated_metrics = []
        estimators = self.cube.identity.estimators  # those that are stale keep their definitions
        self.cube.add_metrics(replace(self._identity, estimators=estimators))

    def distrust(self, metrics: Collection[str]) -> None:
        """Make metrics outdated again, as the values that this run gave them may be wrong."""
        if metrics:
            self.cube.define(replace(self.cube.identity, code=DISPUTED))
            for metric in metrics:
                self.cube.unscore(metric)
            self.outdated_metrics = list(metrics)

    def _compared(
        self, entries: Entries, done: Indices, failures: Sequence[Failure], may_differ: bool
    ) -> _SecondRun:
        """Hold those of the entries that were `done` already against what the store has of them."""
        cube, outdated = self.cube, self.outdated_metrics
        is_failed = entries.values["status"][done] == FAILED
        if is_failed.all() or (is_failed.any() and not may_differ):
            failed = entries.only(done[is_failed])
            raise _fails_now(cube, failed, failures, is_taken_on=not outdated)
        done = done[~is_failed]  # the others stay pending
        again = entries.only(done)
        columns = cube.columns(scoring.standing(cube, outdated))
        values = {column: cube.at(column, again.rows, again.trials) for column in columns}
        stored = again._replace(values=values)
        differing = scoring.disagreement(cube, stored, again.values, outdated)
        if differing and not may_differ:
            self._refuse(differing)
        return _SecondRun(stored, again, same=done[~differing.results] if differing else done)

    def _refuse(self, differing: scoring.Disagreement) -> NoReturn:
        if not self.outdated_metrics:  # the store has the new code's digest, and must not trust it
            self.cube.define(replace(self.cube.identity, code=DISPUTED))
        raise InputError(
            f"{differing.example}, so the run has stopped. If score() was edited, pass --redo "
            f"{differing.metric!r}. Pass --keep if the difference does not matter."
        )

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
        self.cube.define(self._standing_identity())
        return counts

    def forget(self, label: str) -> None:
        """Drop an estimator's trials, and all that the store says of them."""
        repair.forget(self.cube, label)
        examples.forget(self.cube, label)
        for attribute in get_args(Mark.__value__):
            marked = json.loads(self.cube.catalog.attributes.get(attribute, "[]"))
            if label in marked:
                marked.remove(label)
                self.cube.annotate({attribute: json.dumps(marked)})

    def mark(self, attribute: Mark, labels: Sequence[str]) -> None:
        """Add estimators to a list that says something of their trials, until those are dropped."""
        marked = {*json.loads(self.cube.catalog.attributes.get(attribute, "[]")), *labels}
        if marked:
            self.cube.annotate({attribute: json.dumps(sorted(marked))})

    def _take_on_identity(self) -> None:
        identity = self._standing_identity()
        if identity.parameters != self.cube.identity.parameters:
            self._rewrite(identity)
        self.cube.define(identity)

    def _standing_identity(self) -> Identity:
        """Return the run's identity, but for what is outdated.

        Until such results are dropped, the store goes on saying which code they came from.
        """
        stored, identity = self.cube.identity, self._identity
        if self.stale:
            identity = replace(identity, estimators=identity.estimators | stored.estimators)
        if self.stale or self.outdated_metrics:
            identity = replace(
                identity,
                code=stored.code,
                draw=stored.draw,
                metrics=stored.metrics,
                metric_axes=stored.metric_axes,
                axis_values=stored.axis_values,
            )
        return identity

    def _check_size(self, axes: Mapping[str, Sequence[Value]]) -> None:
        stored = self.cube.axes
        check_cube([len({*stored.get(name, ()), *axes[name]}) for name in self._identity.kinds])

    def _rewrite(self, identity: Identity) -> None:
        """Move the store into new chunks, with an axis for each parameter of `identity`."""
        self.cube = self.cube.rewritten(identity, self.cube.lengths, max(self.cube.trials, 1))
        self._should_tidy = False  # readers may still be on the old chunks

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


def _fails_now(
    cube: Editor, failed: Entries, failures: Sequence[Failure], is_taken_on: bool
) -> InputError:
    """Return the error for done trials that fail when they run again for another metric."""
    label = cube.cell(failed.rows[0])["estimator"]
    example = next(failure for failure in failures if failure["estimator"] == label)
    redo = ", with --redo for that metric" if is_taken_on else ""
    return InputError(
        f"{scoring.describe(cube, failed, 0)} is done in the store, and fails now that it runs "
        f"again for another metric. Its stored metrics stand.\n"
        f"{example['traceback'].rstrip() or example['error']}\n"
        f"Have score() give None for a metric that has no value, and run again{redo}."
    )
