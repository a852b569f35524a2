"""Choose the stored trials that a spot check runs again."""

from collections.abc import Callable, Container
from functools import partial
from itertools import batched, zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis import schema
from ratesweep.sweeps.run.spotcheck import witnesses
from ratesweep.sweeps.run.spotcheck.choice import LITTLE_MEMORY, MOST_TRIALS, varied
from ratesweep.sweeps.run.spotcheck.witnesses import Witness
from ratesweep.sweeps.store.cube import Cube
from ratesweep.sweeps.store.identity import Identity
from ratesweep.sweeps.store.reconciling import Outdated
from ratesweep.tasks.metrics import variable_of
from ratesweep.tasks.observation import DRAW_ALONE, SECONDS, Place, Probe
from ratesweep.tasks.outcomes import Span
from ratesweep.tasks.protocol import Floats, Value


class StoredProbe(NamedTuple):
    """A probe of stored trials, and what it should find.

    Its cells are numbered as in the store, and its estimators as in the sweep.
    """

    probe: Probe
    values: dict[Place, list[float]]
    """The stored metrics of its trials."""
    draws: dict[Place, float]
    """The checksums of their data, in place of metrics."""


class StoredTrials:
    """The trials that a store has of a sweep's estimators, from which probes are chosen."""

    def __init__(
        self,
        cube: Cube,
        asked: Identity,
        outdated: Outdated,
        memory_of: Callable[[dict[str, Value]], float | None],
    ) -> None:
        """What is `outdated` does not count, as it is to go. Such a metric reads as NaN.

        `memory_of` gives a trial's bytes in a cell, or None if the cell cannot run here.
        """
        labels = list(asked.estimators)
        self._cube, self._labels, self._memory_of = cube, labels, memory_of
        self._columns = [
            None if variable_of(column) in outdated.metrics else column
            for column in asked.columns()
        ]
        self._runs = schema.runs(cube.catalog.attributes)
        self._positions = cube.positions("estimator", labels)
        self._cell_count = int(np.prod(cube.shape[1:]))
        self._completed = cube.per_cell("completed").reshape(cube.shape[0], self._cell_count).copy()
        self._completed[cube.positions("estimator", outdated.estimators)] = 0

    def probes(self, growing: Container[int]) -> list[StoredProbe]:
        """Return probes for the sweep's estimators, of which those in `growing` gain trials."""
        if not self._completed.any():
            return []
        waiting = [
            index
            for index, position in enumerate(self._positions)
            if position >= 0 and self._completed[position].any()
        ]
        probes = []
        # Where --keep has let old trials differ, only those that have run since can be compared.
        for accepted in witnesses.accepted(self._runs):
            chosen = [index for index in waiting if self._labels[index] in accepted.labels]
            waiting = [index for index in waiting if index not in chosen]
            probes.append(self._of_witnesses(accepted.witnesses, chosen))
        while waiting:  # estimators may have their trials in different cells, as after a search
            cells = self._cells_of(waiting[0])
            has_trials = self._completed[self._positions, cells[0]]
            together = [index for index in waiting if has_trials[index]]
            waiting = [index for index in waiting if index not in together]
            chosen = [
                index for index in together if index in growing or self._is_quick(index, cells[0])
            ]
            probes.append(self._of_cells(cells, chosen))
        # Other data would show in a metric, unless that is a whole number such as a test's 0 or 1.
        known = [metrics for stored in probes for metrics in stored.values.values()]
        if not (np.nan_to_num(known) % 1).any():
            probes.append(self._of_draws())
        return [stored for stored in probes if stored.probe.spans]

    def _cells_of(self, estimator: int) -> list[int]:
        """Return a few varied cells in which an estimator has trials, the cheapest first."""
        cells = np.flatnonzero(self._completed[self._positions[estimator]])
        return varied(self._cube.space, cells)

    def _is_quick(self, estimator: int, cell: int) -> bool:
        return bool((self._first_trials("seconds", [estimator], cell) < SECONDS).any())

    def _of_cells(self, cells: list[int], estimators: list[int]) -> StoredProbe:
        """Return a probe that takes two trials from each cell by turns, as its time may run out."""
        values, pairs_by_cell = {}, []
        for cell in cells if estimators else ():
            done = self._first_trials("status", estimators, cell) == schema.DONE
            read = partial(self._first_trials, estimators=estimators, cell=cell)
            metrics = self._metrics(read, done.shape)
            trials = _telling(np.where(done, np.nan_to_num(metrics[..., 0]), np.nan))
            for row, index in enumerate(estimators):
                for trial in trials:
                    if done[row, trial]:
                        values[Place(cell, index, trial)] = metrics[row, trial].tolist()
            chosen = [(cell, trial) for trial in trials]
            pairs_by_cell.append(batched(chosen, 2, strict=False))
        turns = zip_longest(*pairs_by_cell, fillvalue=())
        in_turn = [trial for turn in turns for pair in turn for trial in pair]
        return StoredProbe(self._probe(in_turn, values), values, {})

    def _of_witnesses(self, seen: list[Witness], estimators: list[int]) -> StoredProbe:
        """Return a probe of the trials that earlier spot checks have seen."""
        cube, values = self._cube, {}
        for witness in filter(self._has, seen[:MOST_TRIALS]):
            cell, trial = self._number(witness), witness["trial"]
            chosen = [index for index in estimators if self._labels[index] in witness["estimators"]]
            rows, trials = self._rows(chosen, cell), np.full(len(chosen), trial)
            metrics = self._metrics(partial(cube.at, rows=rows, trials=trials), rows.shape)
            for row in np.flatnonzero(cube.at("status", rows, trials) == schema.DONE):
                values[Place(cell, chosen[row], trial)] = metrics[row].tolist()
        in_turn = list(dict.fromkeys((place.cell, place.trial) for place in values))
        return StoredProbe(self._probe(in_turn, values), values, {})

    def _metrics(self, read: Callable[[str], Floats], shape: tuple[int, ...]) -> Floats:
        """Return what `read` gives for each of the sweep's columns, along a new last index."""
        columns = [read(column) if column else np.full(shape, np.nan) for column in self._columns]
        return np.stack(columns, axis=-1)

    def _of_draws(self) -> StoredProbe:
        """Return a probe of the data alone, which the store's estimators have been given."""
        draws = {
            Place(self._number(witness), DRAW_ALONE, witness["trial"]): witness["draw"]
            for witness in witnesses.latest(self._runs)
            if witness["draw"] is not None and self._has(witness)
        }
        in_turn = [(place.cell, place.trial) for place in draws]
        return StoredProbe(self._probe(in_turn, draws), {}, draws)

    def _probe(self, trials: list[tuple[int, int]], known: Container[Place]) -> Probe:
        """Return a probe of these cells' trials, for the estimators that are `known` there."""
        trials = trials[:MOST_TRIALS]
        cells = {cell: self._cube.cell(cell) for cell, _ in trials}
        for coordinates in cells.values():
            del coordinates["estimator"]
        needs = {cell: self._memory_of(coordinates) for cell, coordinates in cells.items()}
        memory = {cell: need for cell, need in needs.items() if need is not None}
        most = max(min(memory.values(), default=0.0), LITTLE_MEMORY)
        memory = {cell: need for cell, need in memory.items() if need <= most}
        spans = []
        for cell, trial in trials:
            estimators = range(len(self._labels))
            chosen = [index for index in estimators if Place(cell, index, trial) in known]
            if cell in memory:
                spans.append(Span(cell, tuple(chosen), range(trial, trial + 1)))
        return Probe(
            spans, cells, max(memory.values(), default=0.0), twin=False, size=self._cube.space.size
        )

    def _has(self, witness: Witness) -> bool:
        """Return whether the store has a witness's cell. A copy of a selection may not."""
        return self._cube.has(self._cube.identity.defaults | witness["cell"])

    def _number(self, witness: Witness) -> int:
        """Return the number of a witness's cell, which is its row under the first estimator."""
        cell = self._cube.identity.defaults | witness["cell"]
        return self._cube.row({"estimator": self._cube.axes["estimator"][0], **cell})

    def _rows(self, estimators: list[int], cell: int) -> NDArray[np.intp]:
        return np.asarray(self._positions[estimators] * self._cell_count + cell, np.intp)

    def _first_trials(self, name: str, estimators: list[int], cell: int) -> NDArray[Any]:
        """Return a variable's first chunk of trials in a cell, as (estimator, trial)."""
        return self._cube.segment_of(name, self._rows(estimators, cell), 0)


def _telling(values: Floats) -> list[int]:
    """Return trials to repeat, given a metric as (estimator, trial) with NaN where not done.

    The extremes lead: a test's rare errors are the trials that an edit is likeliest to change.
    """
    some = values[~np.isnan(values).all(axis=1)]
    if not len(some):
        return []
    extremes = np.transpose([np.nanargmax(some, axis=1), np.nanargmin(some, axis=1)]).ravel()
    others = np.flatnonzero(~np.isnan(some).all(axis=0))[:MOST_TRIALS]
    return list(dict.fromkeys([*extremes.tolist(), *others.tolist()]))[:MOST_TRIALS]
