"""Choose the few trials that a spot check runs: cheap ones, from cells of every kind."""

from collections.abc import Callable, Container, Iterable, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis import layout
from ratesweep.sweeps.plan import Request
from ratesweep.sweeps.schedule import Schedule
from ratesweep.sweeps.store.cube import Cube
from ratesweep.tasks.observation import SECONDS, Place, Probe
from ratesweep.tasks.outcomes import Span
from ratesweep.tasks.protocol import Floats, Value

_MOST_TRIALS = 64  # in a probe
_MOST_SETTINGS, _MOST_SIZES = 6, 3  # cells that vary the other parameters, and cells that vary n
LITTLE_MEMORY = 2**27  # bytes, which any worker can spare


class Witness(TypedDict):
    """A stored trial that is known to come from the code as it was last accepted."""

    estimators: list[str]
    cell: dict[str, Value]
    trial: int


class StoredProbe(NamedTuple):
    probe: Probe
    values: dict[Place, list[float]]
    """The stored metrics of its trials, and of others in their cells, which give the spread."""


def new_trials(schedule: Schedule, request: Request, cells: Iterable[int]) -> Probe | None:
    """Take pairs of trials in some of these cells out of the schedule."""
    numbers = np.fromiter(cells, np.intp)
    if not len(numbers):
        return None
    memory = request.memory[numbers]
    numbers = numbers[memory <= max(memory.min(), LITTLE_MEMORY)]
    chosen = numbers[_varied(request.grid.cells[numbers], request.grid.axes["n"])].tolist()
    turns = (chosen * _MOST_TRIALS)[: _MOST_TRIALS // 2]
    spans = [span for cell in turns if (span := schedule.reserve(cell, 2))]
    described = {cell: request.grid.cell(cell) for cell in chosen}
    return Probe(spans, described, float(request.memory[chosen].max()), twin=True)


def reordered(probe: Probe) -> Probe:
    """Return the same trials, with each pair and the estimators the other way round."""
    spans = [Span(span.cell, span.estimators[::-1], span.trials[::-1]) for span in probe.spans]
    return probe._replace(spans=spans)


class StoredTrials:
    """Chooses among the trials that a store holds of a sweep's estimators."""

    def __init__(
        self, cube: Cube, labels: list[str], memory_of: Callable[[dict[str, Value]], float | None]
    ) -> None:
        """`memory_of` gives a trial's bytes in a cell, or None if the cell cannot run here."""
        self._cube, self._labels, self._memory_of = cube, labels, memory_of
        self._positions = cube.positions("estimator", labels)
        self._cells = int(np.prod(cube.shape[1:]))

    def probes(self, growing: Container[int]) -> list[StoredProbe]:
        """Return probes that cover each estimator. One that gains no trials is left out if dear."""
        completed = self._cube.cells("completed").reshape(-1, self._cells)
        waiting = [
            index
            for index, position in enumerate(self._positions)
            if position >= 0 and completed[position].any()
        ]
        probes = []
        for witnesses, accepted in self._accepted(waiting):
            waiting = [index for index in waiting if index not in accepted]
            probes.append(self._of_witnesses(witnesses, accepted))
        while waiting:
            cells = np.flatnonzero(completed[self._positions[waiting[0]]])
            positions = np.transpose(np.unravel_index(cells, self._cube.shape[1:]))
            cells = cells[_varied(positions, self._cube.axes["n"])]
            together = [index for index in waiting if completed[self._positions[index], cells[0]]]
            waiting = [index for index in waiting if index not in together]
            seconds = np.nan_to_num(self._first_run("seconds", together, cells[0]), nan=np.inf)
            cheap = seconds.min(axis=1) < SECONDS
            chosen = [
                index for index, ok in zip(together, cheap, strict=True) if ok or index in growing
            ]
            probes.append(self._of_cells(cells.tolist(), chosen))
        return [stored for stored in probes if stored.probe.spans]

    def _accepted(self, estimators: list[int]) -> Iterable[tuple[list[Witness], list[int]]]:
        """Yield the witnesses of each run that kept differing results, and whom they stand for."""
        for run in reversed(layout.runs(self._cube.catalog.attributes)):
            settled = run.get("redo", [])
            if "witnesses" in run:
                settled = run["estimators"]
                yield run["witnesses"], [k for k in estimators if self._labels[k] in settled]
            estimators = [index for index in estimators if self._labels[index] not in settled]

    def _of_witnesses(self, witnesses: list[Witness], estimators: list[int]) -> StoredProbe:
        cube, values = self._cube, {}
        for witness in witnesses:
            cell = cube.identity.defaults | witness["cell"]
            if not cube.has(cell):
                continue
            number = cube.row({"estimator": cube.axes["estimator"][0], **cell})
            own = [index for index in estimators if self._labels[index] in witness["estimators"]]
            rows, trials = self._rows(own, number), np.full(len(own), witness["trial"])
            done = cube.at("status", rows, trials) == layout.DONE
            metrics = np.transpose([cube.at(name, rows, trials) for name in cube.identity.metrics])
            for at in np.flatnonzero(done):
                values[Place(number, own[at], witness["trial"])] = metrics[at].tolist()
        trials_in_turn = dict.fromkeys((place.cell, place.trial) for place in values)
        return self._probe(list(trials_in_turn), values, estimators)

    def _of_cells(self, cells: list[int], estimators: list[int]) -> StoredProbe:
        values, by_cell = {}, []
        for cell in cells if estimators else ():
            done = self._first_run("status", estimators, cell) == layout.DONE
            names = self._cube.identity.metrics
            metrics = np.stack([self._first_run(name, estimators, cell) for name in names], axis=-1)
            trials = _telling(np.where(done, metrics[..., 0], np.nan))
            by_cell.append([(cell, trial) for trial in trials])
            for at, index in enumerate(estimators):
                for trial in trials:
                    if done[at, trial]:
                        values[Place(cell, index, trial)] = metrics[at, trial].tolist()
        pairs = [[own[at : at + 2] for at in range(0, len(own), 2)] for own in by_cell]
        in_turn = [one for pair in chain(*zip_longest(*pairs, fillvalue=[])) for one in pair]
        return self._probe(in_turn[:_MOST_TRIALS], values, estimators)

    def _probe(
        self, trials: list[tuple[int, int]], values: dict[Place, list[float]], estimators: list[int]
    ) -> StoredProbe:
        """Make a probe of these cells' trials, for the estimators that have a value there."""
        cells = {cell: self._cube.coordinates(cell) for cell, _ in trials}
        for described in cells.values():
            del described["estimator"]
        memory = {cell: self._memory_of(described) for cell, described in cells.items()}
        known = [need for need in memory.values() if need is not None]
        most = max(min(known, default=0), LITTLE_MEMORY)
        spans = []
        for cell, trial in trials:
            if (need := memory[cell]) is not None and need <= most:
                own = tuple(index for index in estimators if Place(cell, index, trial) in values)
                spans.append(Span(cell, own, range(trial, trial + 1)))
        declared = max((need for need in known if need <= most), default=0.0)
        return StoredProbe(Probe(spans, cells, declared, twin=False), values)

    def _rows(self, estimators: list[int], cell: int) -> NDArray[np.intp]:
        return np.asarray(self._positions[estimators] * self._cells + cell, np.intp)

    def _first_run(self, name: str, estimators: list[int], cell: int) -> NDArray[np.float64]:
        """Return a variable's first chunk of trials in a cell, as (estimator, trial)."""
        return self._cube.run_of(name, self._rows(estimators, cell), 0)


def _telling(values: Floats) -> list[int]:
    """Return trials to repeat, given a metric as (estimator, trial) with NaN where not done.

    The extremes lead: a test's rare errors are the trials that an edit is likeliest to change.
    """
    some = values[~np.isnan(values).all(axis=1)]
    if not len(some):
        return []
    extremes = np.transpose([np.nanargmax(some, axis=1), np.nanargmin(some, axis=1)]).ravel()
    others = np.flatnonzero(~np.isnan(some).all(axis=0))[:_MOST_TRIALS]
    return list(dict.fromkeys([*extremes.tolist(), *others.tolist()]))[:_MOST_TRIALS]


def _varied(positions: NDArray[np.intp], sizes: Sequence[Value]) -> list[int]:
    """Return a few rows of (cell, parameter) in the order of n, which is the first parameter.

    Most have a small n and between them take many values of the other parameters. The rest climb
    through n.
    """
    n = np.array(sizes)[positions[:, 0]]
    order = np.argsort(n, kind="stable")
    n, others = n[order], positions[order, 1:]
    unseen = np.ones(others.shape, bool)
    chosen = [0]
    while len(chosen) < _MOST_SETTINGS:
        unseen &= others != others[chosen[-1]]
        if not unseen.any():
            break
        chosen.append(int(unseen.sum(axis=1).argmax()))
    firsts = np.unique(n, return_index=True)[1]
    chosen += firsts[np.linspace(0, len(firsts) - 1, _MOST_SIZES + 1).astype(int)].tolist()
    return [int(order[at]) for at in sorted(set(chosen))]
