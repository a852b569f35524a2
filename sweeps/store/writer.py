"""The one writer: it records what is asked, and stores what arrives, in batches."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis import schema, targets
from ratesweep.analysis.schema import DONE, FAILED, FORMAT_VERSION, NOT_RUN, THEORY
from ratesweep.sweeps.run import signals
from ratesweep.sweeps.spec.grid import check_cube
from ratesweep.sweeps.store import names, repair, shapes
from ratesweep.sweeps.store.catalog import Catalog
from ratesweep.sweeps.store.cube import Entries
from ratesweep.sweeps.store.editor import Editor
from ratesweep.sweeps.store.folder import Folder
from ratesweep.sweeps.store.identity import Identity, reconcile
from ratesweep.sweeps.store.placement import Placement
from ratesweep.sweeps.store.plan import Request
from ratesweep.tasks.outcomes import Failure, Outcomes, Warned
from ratesweep.tasks.protocol import Value

_FLUSH_SECONDS = (2.0, 7.0)  # the least and the most between flushes
_MOST_BUFFERED = 2**19  # results
_EXAMPLES_KEPT = 10  # failures for each estimator, and as many warnings


@contextmanager
def writing(
    folder: Folder,
    identity: Identity,
    axes: Mapping[str, Sequence[Value]],
    trials: int,
    redo: Sequence[str] = (),
    keep: bool = False,
) -> Iterator["Writer"]:
    """The store: made if need be, with chunks for these axes and trials, locked and repaired."""
    if folder.is_vacant():
        lengths = {name: len(values) for name, values in axes.items()}
        folder.create(empty_catalog(identity, lengths, trials).files())
    Catalog.read(folder)  # or the lock would be put into a folder that is no store
    with folder.sole_writer():
        yield Writer(Editor(folder), identity, axes, redo, keep)


def empty_catalog(identity: Identity, lengths: Mapping[str, int], trials: int) -> Catalog:
    names.check_new(identity)
    arrays = {
        name: shapes.document(name, identity, lengths, trials)
        for name in shapes.required(identity, {})
    }
    attributes = {"format_version": FORMAT_VERSION, **identity.attributes(), "failures": "[]"}
    return Catalog(attributes, arrays)


class Writer:
    placement: Placement
    """Of the latest request."""

    def __init__(
        self,
        cube: Editor,
        asked: Identity,
        axes: Mapping[str, Sequence[Value]],
        redo: Sequence[str],
        keep: bool,
    ) -> None:
        self._metrics = asked.metrics
        self._buffer: list[Outcomes] = []
        self._buffered = 0
        self._flush_at = time.monotonic() + _FLUSH_SECONDS[0]
        self._tidied = False

        before = cube.identity
        identity, stale = reconcile(before, asked, repair.has_results(cube), redo, keep)
        check_cube([len({*cube.axes.get(name, ()), *axes[name]}) for name in identity.kinds])
        # Nothing has been written so far, so a refusal leaves the store as it was.
        if cube.is_copy:
            cube = cube.copied(before, cube.lengths, max(cube.trials, 1))
            self._tidied = True  # readers may still be on the old chunks
        self.cube = cube
        repair.repair(cube)
        self.stale = sorted(set(stale) & set(cube.axes["estimator"]))
        """The estimators whose results are to go, which `drop_stale` does."""
        self._identity, self.redefined = identity, identity != before
        if self.stale:  # until then, the store says which code they came from
            estimators = identity.estimators | before.estimators
            identity = replace(identity, code=before.code, estimators=estimators)
        if identity.parameters != before.parameters:
            self.cube = cube.copied(identity, cube.lengths, max(cube.trials, 1))
            self._tidied = True  # readers may still be on the old chunks
        self._identify(identity)

    def drop_stale(self) -> dict[str, int]:
        """Drop the results that are to be computed again, and return their counts by estimator."""
        counts = {}
        for label in self.stale:
            position = self.cube.axes["estimator"].index(label)
            counts[label] = int(self.cube.cells("completed")[position].sum())
            self.forget(label)
        self.stale = []
        self._identify(self._identity)
        return counts

    def _identify(self, identity: Identity) -> None:
        self.cube.identity = identity
        self.cube.annotate(identity.attributes())

    def has_trials(self) -> bool:
        return bool(self.cube.cells("completed").any())

    def forget(self, label: str) -> None:
        """Drop an estimator's trials, and all that the store says of them."""
        repair.forget(self.cube, label)
        attributes = self.cube.catalog.attributes
        changes = {}
        for kind in attributes.keys() & {"failures", "warnings"}:
            others = [old for old in json.loads(attributes[kind]) if old["estimator"] != label]
            changes[kind] = json.dumps(others)
        if label in (marked := schema.unrepeatable(attributes)):
            changes["unrepeatable"] = json.dumps([other for other in marked if other != label])
        self.cube.annotate(changes)

    def mark_unrepeatable(self, labels: Sequence[str]) -> None:
        """Record that these estimators get trials which were not checked to repeat."""
        if marked := sorted({*schema.unrepeatable(self.cube.catalog.attributes), *labels}):
            self.cube.annotate({"unrepeatable": json.dumps(marked)})

    def request(self, request: Request, *, searching: bool = False, merging: bool = False) -> None:
        """Record what is asked, and the theory for it, before any result: readers skip the rest."""
        axes: dict[str, Sequence[Value]] = {"estimator": request.labels, **request.grid.axes}
        check_cube([len({*own, *axes[name]}) for name, own in self.cube.axes.items()])
        self.cube.grow(axes, int(request.trials.max(initial=0)), request.theory)
        self.placement = Placement(self.cube, request)
        rows, old = self.placement.rows, self.cube.cells("requested")
        requested, more = old.copy(), request.trials > old.ravel()[rows]
        requested.reshape(-1)[rows[more]] = request.trials[more]
        if more.any():
            if not self._tidied:
                self.cube.tidy()
                self._tidied = True
            if (cube := self.cube.rechunked(requested, searching)) is not self.cube:
                self.cube, self.placement = cube, Placement(cube, request)
            if not searching:  # a grid may pass the limit that stopped a search
                repair.lift_limits(self.cube, np.asarray((requested > old).any(axis=self._n_axis)))
        self.cube.save({"requested": requested, **self._theory(request, merging)})

    def _theory(self, request: Request, merging: bool) -> dict[str, NDArray[Any]]:
        asked, arrays = request.trials > 0, {}
        rows = self.placement.rows[asked]
        for name in set(THEORY.values()) & set(self.cube.variables):
            values = self.cube.cells(name).copy()
            new = request.theory[name][asked] if name in request.theory else np.nan
            old = values.ravel()[rows]
            if merging:  # a store may have been killed before it saved its theory
                new = np.where(np.isnan(new), old, new)
            # If the theory has been edited, the old one must not live on in the other cells.
            edited = ~np.isnan(old) & ~np.isclose(old, new, rtol=1e-9, atol=0)
            if len(estimators := np.unique(rows[edited] // values[0].size)):
                values[estimators] = np.nan
                repair.reopen_searches(self.cube, estimators)
            values.reshape(-1)[rows] = new
            arrays[name] = values
        return arrays

    @property
    def _n_axis(self) -> int:
        return list(self.cube.axes).index("n")

    def target(self, target: targets.Target) -> str:
        """The variable that holds this target's codes. It is made if need be."""
        known = list(
            dict.fromkeys([*targets.stored(self.cube.catalog.attributes).values(), target])
        )
        name = targets.variable(known.index(target))
        self.cube.grow({}, 0, [name])
        self.cube.annotate({"targets": json.dumps([one._asdict() for one in known])})
        return name

    def add(self, outcomes: Outcomes) -> None:
        self._buffer.append(outcomes)
        self._buffered += len(outcomes.metrics)

    @property
    def is_full(self) -> bool:
        return self._buffered >= _MOST_BUFFERED

    def discard(self) -> None:
        """Drop what has been added since the last flush."""
        self._buffer, self._buffered = [], 0

    def flush_if_due(self) -> None:
        if self.is_full or time.monotonic() >= self._flush_at:
            self.flush()

    def flush(self) -> None:
        began = time.monotonic()
        batch, self._buffer, self._buffered = self._buffer, [], 0
        if batch:
            failures = [failure for outcomes in batch for failure in outcomes.failures]
            with signals.saving:
                self.keep_warnings([warning for outcomes in batch for warning in outcomes.warnings])
                self.store(self.placement.entries(batch, self._metrics), failures)
        ended = time.monotonic()
        self._flush_at = ended + float(np.clip(200 * (ended - began), *_FLUSH_SECONDS))

    def store(self, entries: Entries, failures: Sequence[Failure]) -> None:
        self._keep_failures(self.failures(), failures)
        before = self.cube.put(entries)
        completed = self.cube.cells("completed").copy()
        np.add.at(completed.reshape(-1), entries.rows[before == NOT_RUN], 1)
        self.cube.save({"completed": completed})
        if (before == FAILED).any():
            self._keep_failures(self.standing(self.failures()), failures)

    def standing(self, failures: Sequence[Failure]) -> list[Failure]:
        """Those whose trials are in the store, and have not been done since."""
        return [failure for failure in failures if self._is_standing(failure)]

    def failed(self, labels: Sequence[str]) -> int:
        if not any(failure["estimator"] in labels for failure in self.failures()):
            return 0
        return int(repair.census(self.cube).failed[self.cube.positions("estimator", labels)].sum())

    def failures(self) -> list[Failure]:
        return list(json.loads(self.cube.catalog.attributes["failures"]))

    def keep_warnings(self, new: Sequence[Warned]) -> None:
        if new:
            kept = schema.warning_examples(self.cube.catalog.attributes)
            self.cube.annotate({"warnings": _distinct_examples([*kept, *new], "warning")})

    def _keep_failures(self, kept: list[Failure], new: Sequence[Failure]) -> None:
        self.cube.annotate({"failures": _distinct_examples([*kept, *new], "error")})

    def _is_standing(self, failure: Failure) -> bool:
        where = {
            "estimator": failure["estimator"],
            **self.cube.identity.defaults,
            **failure["cell"],
        }
        return self.cube.has(where) and self.cube.trial("status", where, failure["trial"]) != DONE


def _distinct_examples(examples: Sequence[Mapping[str, Any]], text: str) -> str:
    """Return, as JSON, the first few examples of each estimator that differ in the key `text`."""
    seen: dict[str, set[str]] = {}
    kept = []
    for example in examples:
        texts = seen.setdefault(example["estimator"], set())
        if len(texts) < _EXAMPLES_KEPT and example[text] not in texts:
            texts.add(example[text])
            kept.append(example)
    return json.dumps(kept)
