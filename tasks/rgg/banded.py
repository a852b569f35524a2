"""Inverse iteration on long, thin graphs, such as cycles and paths.

Their top eigenvalues lie about 1/n² apart, so any polynomial needs about n products to part them.
But their vertices can be ordered into a narrow band, which Cholesky's factor does not leave.

SciPy's `eigsh`, with shift and invert at the largest degree, is a little faster on cycles. On long
grids, whose spectrum ends well below that degree, it takes 2.8 to over 5 times as long. The
benchmark `solvers` measures that.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, lapack, qr
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.centred import CentredMatrix

# `test_a_long_cycle_is_a_circle_in_little_memory` checks the memory and accuracy that these give.
_WIDEST = 4  # bounds the band's memory, in blocks
_HALVINGS = 40  # they leave the shift within 1e-12 of the largest degree above the spectrum
_SOLVES = 8  # the steps of inverse iteration; the filters finish what they leave


def sharpened(matrix: CentredMatrix, adjacency: sparse.csr_array, block: Floats) -> Floats:
    """Return `block`, turned towards the top eigenvectors of `matrix` if the graph is thin."""
    order = reverse_cuthill_mckee(adjacency, symmetric_mode=True)
    entries = sparse.tril(adjacency[order][:, order]).tocoo()
    offsets = entries.row - entries.col
    bandwidth = offsets.max(initial=0)
    if not 0 < bandwidth < _WIDEST * block.shape[1]:
        return block
    band = np.zeros((bandwidth + 1, len(block)), order="F")  # −A, with a diagonal in each row
    band[offsets, entries.col] = -1
    factor = _shifted_factor(band, largest_degree=float(np.diff(adjacency.indptr).max()))

    def solve(right_side: Floats) -> Floats:
        lower = True
        return np.asarray(cho_solve_banded((factor, lower), right_side, check_finite=False))

    # Sherman and Morrison: either centring subtracts a multiple of 11ᵀ, double an infinite one.
    correction = solve(np.ones(len(block)))
    if matrix.centring == "double":
        correction /= correction.sum()
    else:
        correction *= matrix.fill / (1 + matrix.fill * correction.sum())
    block = block[order]
    for _ in range(_SOLVES):
        block = solve(block)
        block -= np.outer(correction, block.sum(axis=0))
        block = np.asarray(qr(block, mode="economic", check_finite=False)[0], float)
    return np.ascontiguousarray(block[np.argsort(order)])


def _shifted_factor(band: Floats, largest_degree: float) -> Floats:
    """Return Cholesky's factor of σI − A, for a σ just above A's spectrum.

    The factor exists only above the spectrum, so bisection finds σ. The band's first row, which is
    the diagonal, is overwritten.
    """
    below = 0.0
    above = largest_degree
    for _ in range(_HALVINGS):
        middle = (below + above) / 2
        band[0] = middle
        indefinite = lapack.dpbtrf(band, lower=1)[1]
        if indefinite:
            below = middle
        else:
            above = middle
    band[0] = 2 * above - below  # `above` may be an eigenvalue itself
    return np.asarray(lapack.dpbtrf(band, lower=1)[0])
