"""The median-of-means scores of Propositions 9.1 and 9.3."""

import math

import numpy as np

from ratesweep.tasks.lingam.grid import spread
from ratesweep.tasks.lingam.sample import Moments, Sample
from ratesweep.tasks.lingam.score import defect_norm, squared_distances
from ratesweep.tasks.protocol import Floats

FEWEST_BLOCKS = 8  # Proposition 9.1
FEWEST_ROWS = 6 * FEWEST_BLOCKS  # two in each block of the first third
MOST_BLOCKS = 16  # arbitrary: at x = 16 errors are far too rare to simulate, and blocks cost time

_THINNED_FROM = 10_000  # rows; from here on, thinning leaves no block empty


def block_count(x: float, n: float, most: int = MOST_BLOCKS) -> int:
    """B = ⌈x⌉, within its limits."""
    return min(max(math.ceil(min(x, most)), FEWEST_BLOCKS), int(n) // 6)


def robust_scores(
    data: Sample, blocks: int, eigenvalue_bounds: tuple[float, float], rng: np.random.Generator
) -> tuple[float, float]:
    """A covariance from the first third, and both scores from the rest."""
    first, rest = _split(data, blocks, rng)
    moments = np.array([block.second_moments() for block in first])
    central = moments[_central_block(((moments[:, None] - moments) ** 2).sum(axis=2))]
    covariance = Moments((0.0, 0.0), _projected(central, *eigenvalue_bounds))
    forward, reverse = (spread(rest, transform) for transform in covariance.regressions())
    return (
        defect_norm(forward, _central_block(squared_distances(forward))),
        defect_norm(reverse, _central_block(squared_distances(reverse))),
    )


def _split(
    data: Sample, blocks: int, rng: np.random.Generator
) -> tuple[list[Sample], list[Sample]]:
    """The blocks of the first third and of the rest. Counts have no order, so they are dealt."""
    if data.weights is not None and data.total >= _THINNED_FROM:
        shares = np.repeat([1, 2], blocks) / (3 * blocks)
        dealt = rng.multinomial(data.weights.astype(int), shares).T.astype(float, order="C")
        parts = [Sample(data.x, data.y, counts) for counts in dealt]
        return parts[:blocks], parts[blocks:]
    if data.weights is not None:
        rows = rng.permutation(np.repeat(np.arange(len(data)), data.weights.astype(int)))
        data = Sample(data.x[rows], data.y[rows])
    third = len(data) // 3
    first, rest = (
        [data.part(start + k * size, start + (k + 1) * size) for k in range(blocks)]
        for start, size in ((0, third // blocks), (third, (len(data) - third) // blocks))
    )
    return first, rest


def _central_block(distances: Floats) -> int:
    """Proposition 9.1: the first block with the least ⌈2B/3⌉-th distance, its own 0 included."""
    rank = math.ceil(2 * len(distances) / 3)
    radii = np.sort(distances, axis=1)[:, rank - 1]
    return int((radii <= radii.min() + 1e-9 * radii.max()).argmax())  # rounding breaks no tie


def _projected(moments: Floats, lowest: float, highest: float) -> Floats:
    """The nearest covariance, in Frobenius norm, with its eigenvalues in [λ₋/2, 2λ₊]."""
    values, vectors = np.linalg.eigh(moments[[[0, 1], [1, 2]]])
    matrix = vectors * values.clip(lowest / 2, 2 * highest) @ vectors.T
    return np.array([matrix[0, 0], matrix[0, 1], matrix[1, 1]])
