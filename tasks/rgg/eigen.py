"""The largest eigenvalues of a symmetric operator, by block Lanczos."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ratesweep.tasks.protocol import Floats

Block: TypeAlias = NDArray[np.float32]

_MOST_PASSES = 100
_TOLERANCE = 1e-5  # leaves the error of Definition 1 within about 1e-4 of an exact solver's


class NotConvergedError(ArithmeticError):
    pass


def dense_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The `count` largest eigenvalues by sign, not by size, in falling order, with vectors."""
    # LAPACK's subset drivers can return too few pairs when an eigenvalue repeats.
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def krylov_eigenpairs(
    apply: Callable[[Block], Block], start: Block, count: int
) -> tuple[Floats, Floats]:
    """As `dense_eigenpairs`, in the Krylov space of `start`, which needs over `count` columns.

    It stops when a pass adds little to the squared norm of the positive part that is kept, measured
    against the first eigenvalue that is dropped, which is the scale of the noise. A residual test
    would spend most of its passes on telling apart vectors in the noise, which change no estimate.
    """
    basis = [_orthonormal(start, 0.0)]
    projected = np.empty((0, 0))
    energy = -np.inf
    for _ in range(_MOST_PASSES):
        image = apply(basis[-1])
        size = float(np.linalg.norm(image))
        overlaps = _project_out(image, basis[-2:])
        projected = np.pad(projected, (0, image.shape[1]))
        projected[-image.shape[1] :, -len(overlaps) :] = overlaps.T  # LAPACK reads the lower half
        values = np.linalg.eigvalsh(projected)[::-1]
        previous, energy = energy, float((values[:count].clip(0) ** 2).sum())
        if energy - previous <= _TOLERANCE * count * values[count] ** 2:
            break
        fresh = _orthonormal(image, 1e-5 * size)
        _project_out(fresh, basis)
        fresh = _orthonormal(fresh, 0.1)
        if not fresh.size:  # the space is invariant, so the pairs are exact
            break
        basis.append(fresh)
    else:
        raise NotConvergedError(f"The eigensolver had not converged after {_MOST_PASSES} passes.")
    values, mixing = dense_eigenpairs(projected, count)
    parts = np.split(mixing.astype(np.float32), np.cumsum([b.shape[1] for b in basis[:-1]]))
    vectors = np.zeros((len(start), count))
    for block, part in zip(basis, parts, strict=True):
        vectors += block @ part
    return values, vectors


def _project_out(block: Block, basis: list[Block]) -> Block:
    """Remove the basis's span from `block`, in place, and return the coefficients."""
    overlaps = []
    for known in basis:
        overlaps.append(known.T @ block)
        block -= known @ overlaps[-1]
    return np.concatenate(overlaps)


def _orthonormal(block: Block, negligible: float) -> Block:
    """An orthonormal basis of the directions in which `block` is more than `negligible`."""
    precise = block.astype(float)
    squares, directions = np.linalg.eigh(precise.T @ precise)
    keep = squares > negligible**2
    whitening: Block = (directions[:, keep] / np.sqrt(squares[keep])).astype(np.float32)
    return block @ whitening
