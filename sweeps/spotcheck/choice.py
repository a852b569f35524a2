"""Choose the new trials that a spot check runs twice: cheap ones, from cells of every kind."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ratesweep.sweeps.plan import Request
from ratesweep.tasks.observation import Probe
from ratesweep.tasks.outcomes import Span
from ratesweep.tasks.protocol import Value

MOST_TRIALS = 64  # in a probe
_MOST_SETTINGS, _MOST_SIZES = 6, 3  # cells that vary the other parameters, and cells that vary n
LITTLE_MEMORY = 2**27  # bytes, which any worker can spare


def new_trials(request: Request, first_spans: Mapping[int, Span]) -> Probe:
    """Return pairs of trials from the start of these spans, in some of their cells by turns."""
    cells = np.fromiter(first_spans, np.intp)
    memory = request.memory[cells]
    cells = cells[memory <= max(memory.min(), LITTLE_MEMORY)]
    chosen = cells[varied(request.grid.cells[cells], request.grid.axes["n"])].tolist()
    pairs = [
        Span(cell, first_spans[cell].estimators, first_spans[cell].trials[start : start + 2])
        for start in range(0, MOST_TRIALS, 2)
        for cell in chosen
    ]
    spans = [pair for pair in pairs if pair.trials][: MOST_TRIALS // 2]
    described = {cell: request.grid.cell(cell) for cell in chosen}
    return Probe(spans, described, float(request.memory[chosen].max()), twin=True)


def reordered(probe: Probe) -> Probe:
    """Return the same trials, with each pair and the estimators the other way round."""
    spans = [Span(span.cell, span.estimators[::-1], span.trials[::-1]) for span in probe.spans]
    return probe._replace(spans=spans)


def varied(positions: NDArray[np.intp], sizes: Sequence[Value]) -> list[int]:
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
