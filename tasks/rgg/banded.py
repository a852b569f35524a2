"""Inverse iteration on long, thin graphs, such as cycles and paths.

Their top eigenvalues lie about 1/n² apart, so any polynomial needs about n products to part them.
But their vertices can be ordered into a narrow band, which Cholesky's factor does not leave.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, lapack, qr
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ratesweep.tasks.protocol import Floats
from ratesweep.tasks.rgg.centred import CentredMatrix

_WIDEST = 4  # the band, in blocks of memory
_HALVINGS = 40  # they leave the shift within 1e-12 of the largest degree above the spectrum
_SOLVES = 8


def sharpened(matrix: CentredMatrix, adjacency: sparse.csr_array, block: Floats) -> Floats:
    """`block`, turned towards the top eigenvectors of `matrix` if the graph is thin enough."""
    order = reverse_cuthill_mckee(adjacency, symmetric_mode=True)
    entries = sparse.tril(adjacency[order][:, order]).tocoo()
    offsets = entries.row - entries.col
    if not 0 < offsets.max(initial=0) < _WIDEST * block.shape[1]:
        return block
    band = np.zeros((offsets.max() + 1, len(block)), order="F")
    band[offsets, entries.col] = -1
    factor = _shifted_factor(band, float(np.diff(adjacency.indptr).max())), True
    # Sherman and Morrison: either centring subtracts a multiple of 11ᵀ, double an infinite one.
    correction = cho_solve_banded(factor, np.ones(len(block)))
    if matrix.centring == "double":
        correction /= correction.sum()
    else:
        correction *= matrix.fill / (1 + matrix.fill * correction.sum())
    block = block[order]
    for _ in range(_SOLVES):
        block = cho_solve_banded(factor, block, check_finite=False)
        block -= np.outer(correction, block.sum(axis=0))
        block = np.asarray(qr(block, mode="economic", check_finite=False)[0], float)
    return np.ascontiguousarray(block[np.argsort(order)])


def _shifted_factor(band: Floats, largest_degree: float) -> Floats:
    """Of σI − A, for σ just above A's spectrum: there, and only there, the factor exists."""
    below, above = 0.0, largest_degree
    for _ in range(_HALVINGS):
        band[0] = middle = (below + above) / 2
        below, above = (middle, above) if lapack.dpbtrf(band, lower=1)[1] else (below, middle)
    band[0] = 2 * above - below
    return np.asarray(lapack.dpbtrf(band, lower=1)[0])
