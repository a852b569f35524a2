"""The dimension of a graph's points, read from the largest gap in its spectrum.

Counting the eigenvalues that clear the noise would fail: at small d the quadratic harmonics clear
it too.
"""

from typing import NamedTuple

import numpy as np

from ratesweep.tasks.rgg.centred import CentredMatrix
from ratesweep.tasks.rgg.estimators import clipped_density
from ratesweep.tasks.rgg.graph import Adjacency
from ratesweep.tasks.rgg.spectrum import affordable_count, eigenpairs

# All four are arbitrary. The benchmark `graph_accuracy` counts how often they lead to the true d.
_CLEAR_SHARE = 0.2  # a clear gap is more than this share of its upper edge,
_CLEAR_MULTIPLE = 1.3  # and more than this multiple of any other gap
_COUNTS = (12, 44, 140, 300)  # the eigenvalues to search among, in turn; each fills a padded block
_TOLERANCE = 0.03  # the eigensolver's: a gap needs far less accuracy than the factors do


class LargestGap(NamedTuple):
    """The largest gap among a graph's top eigenvalues."""

    d: int
    """The number of eigenvalues above the gap."""
    clear: bool
    """Whether the gap is large enough to settle d."""


def largest_gap(graph: Adjacency) -> LargestGap:
    """Return the largest gap, among more and more eigenvalues until no later one can rival it."""
    matrix = CentredMatrix(graph, "double", fill=clipped_density(graph))
    most = affordable_count(graph)
    for count in _COUNTS:
        rng = np.random.default_rng(0)
        values = eigenpairs(matrix, min(count, most), rng, _TOLERANCE).values
        gaps = -np.diff(values)
        best = int(gaps.argmax())
        runner_up = np.delete(gaps, best).max(initial=0)
        clear = gaps[best] > max(_CLEAR_SHARE * values[best], _CLEAR_MULTIPLE * runner_up)
        # No later gap can exceed the last value, and most of that value is the noise's edge.
        unrivalled = clear and gaps[best] > values[-1] / 2
        if unrivalled or count >= most:
            break
    return LargestGap(d=best + 1, clear=bool(clear))
