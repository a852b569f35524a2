"""Choose the new trials that a spot check runs twice: cheap ones, from cells of every kind."""

from collections.abc import Mapping

import numpy as np

from ratesweep.sweeps.store.request import Indices, Request, Space
from ratesweep.tasks.observation import Probe
from ratesweep.tasks.outcomes import Span

# These bound the check's cost, which the `spot_check` benchmark measures.
MOST_TRIALS = 64  # in a probe
_MOST_SETTINGS, _MOST_SIZES = 6, 3  # cells that vary the other parameters, and cells that vary n
_SHARED_TRIALS = 4
LITTLE_MEMORY = 2**27  # bytes, which any worker can spare


def new_trials(request: Request, first_spans: Mapping[int, Span]) -> Probe:
    """Return pairs of trials from the start of these spans, in some of their cells by turns."""
    cells = np.fromiter(first_spans, np.intp)
    memory = request.memory_of(cells)
    cells = cells[memory <= max(memory.min(), LITTLE_MEMORY)]
    chosen = varied(request.space, cells)
    pairs = [
        Span(cell, first_spans[cell].estimators, first_spans[cell].trials[start : start + 2])
        for start in range(0, MOST_TRIALS, 2)
        for cell in chosen
    ]
    spans = [pair for pair in pairs if pair.trials][: MOST_TRIALS // 2]
    described = {cell: request.space.cell(cell) for cell in chosen}
    return Probe(
        spans, described, float(request.memory_of(chosen).max()), twin=True, size=request.space.size
    )


def reordered(probe: Probe, first_spans: Mapping[int, Span]) -> Probe:
    """Return the same trials in another order, so that each finds other state left behind.

    Each pair and the estimators are the other way round. Ahead of them goes a trial at another n
    and one at other parameters, since a cache may be blind to either.
    """
    first, *others = probe.cells
    same_n, larger_n = [], []
    for cell in others:
        if not probe.size or probe.cells[cell][probe.size] == probe.cells[first][probe.size]:
            same_n.append(cell)
        elif len(first_spans[cell].trials) >= MOST_TRIALS:  # so one more there costs little
            larger_n.append(cell)
    leads = [first_spans[cell] for cell in (*larger_n[:1], *same_n[:1])]
    spans = [lead._replace(trials=lead.trials[:1]) for lead in leads]
    for cell, estimators, trials in probe.spans:
        spans += [Span(cell, estimators[::-1], range(trial, trial + 1)) for trial in trials[::-1]]
    return probe._replace(spans=spans, least=max(len(leads) + 1, probe.least))


def shared_by_shards(request: Request) -> Probe:
    """Return the first few trials of one cheap cell, whichever shards they belong to."""
    cell = varied(request.space, request.cells)[0]
    everyone = tuple(range(len(request.space.labels)))
    count = min(_SHARED_TRIALS, int(request.trials.max()))
    spans = [Span(cell, everyone, range(trial, trial + 1)) for trial in range(count)]
    cells = {cell: request.space.cell(cell)}
    memory = float(request.memory_of([cell])[0])
    return Probe(spans, cells, memory, twin=False, size=request.space.size, least=1)


def varied(space: Space, cells: Indices) -> list[int]:
    """Return a few of these cells in the order of n.

    Most have a small n and between them take many values of the other parameters. The rest climb
    through n.
    """
    n = space.sizes(cells)
    positions = [along for name, along in space.positions(cells).items() if name != space.size]
    order = np.argsort(n, kind="stable")
    n, others = n[order], np.reshape(positions, (len(positions), len(cells))).T[order]
    unseen = np.ones(others.shape, bool)
    chosen = [0]  # then, each time, the cell with the most values that no chosen cell has
    while len(chosen) < _MOST_SETTINGS:
        unseen &= others != others[chosen[-1]]
        if not unseen.any():
            break
        chosen.append(int(unseen.sum(axis=1).argmax()))
    _, first_at_each_n = np.unique(n, return_index=True)
    evenly_spread = np.linspace(0, len(first_at_each_n) - 1, _MOST_SIZES + 1).astype(int)
    chosen += first_at_each_n[evenly_spread].tolist()
    return [int(cells[order[rank]]) for rank in sorted(set(chosen))]
