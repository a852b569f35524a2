"""These are the median-of-means scores of Propositions 9.1 and 9.3.

The first third of the rows gives a covariance, and the rest give the score of each direction. Each
estimate cuts its rows into blocks, and takes the block that lies most centrally among them.
"""

import math
from typing import NamedTuple

import numpy as np

from ratesweep.tasks.lingam.grid import spread
from ratesweep.tasks.lingam.sample import Sample, SampleMoments
from ratesweep.tasks.lingam.score import Scores, defect_norm, squared_distances
from ratesweep.tasks.protocol import Floats

FEWEST_BLOCKS = 8  # Proposition 9.1
MOST_BLOCKS = 16  # arbitrary: at x = 16 errors are far too rare to simulate, and blocks cost time
_ROWS_PER_BLOCK = 6  # the paper's B ≤ n/6, which leaves two rows in each block of the first third
FEWEST_ROWS = _ROWS_PER_BLOCK * FEWEST_BLOCKS

# From this many rows on, counts are dealt to blocks at random, which is then unlikely to leave one
# empty. The value is arbitrary. `test_blocks_dealt_from_counts_are_like_blocks_of_rows` has an n
# on each side of it.
_DEALT_FROM = 10_000
_TIED_RADII = 1e-9  # blocks' radii that differ by this share of the largest are tied; arbitrary


class RobustSettings(NamedTuple):
    """These settings are what `median_of_means` is told beside the data."""

    signal: float
    """βν, which sets the number of blocks."""
    eigenvalue_bounds: tuple[float, float]
    """λ₋ and λ₊, between which the covariance's eigenvalues lie."""
    b: float = 1.0
    most_blocks: int = MOST_BLOCKS

    def block_count(self, n: float) -> int:
        """Return B = ⌈b·n·β²ν²⌉, held within its limits."""
        wanted = math.ceil(min(self.b * n * self.signal**2, self.most_blocks))
        return min(max(wanted, FEWEST_BLOCKS), int(n) // _ROWS_PER_BLOCK)


class _Split(NamedTuple):
    """These are the blocks of the first third of the rows, and those of the rest."""

    for_covariance: list[Sample]
    for_scores: list[Sample]


def robust_gap(data: Sample, settings: RobustSettings, rng: np.random.Generator) -> float:
    """Return the evidence for x → y: the reverse score less the forward one."""
    n = data.total
    if n < FEWEST_ROWS:  # Proposition 9.1 has no estimator
        return 0.0
    scores = robust_scores(data, settings.block_count(n), settings.eigenvalue_bounds, rng)
    return scores.reverse - scores.forward


def robust_scores(
    data: Sample, blocks: int, eigenvalue_bounds: tuple[float, float], rng: np.random.Generator
) -> Scores:
    """Return the two scores of Proposition 9.3. The data is taken as centred."""
    split = _split(data, blocks, rng)
    covariance = _projected(_central_covariance(split.for_covariance), *eigenvalue_bounds)
    return Scores(
        forward=_central_score(split.for_scores, covariance.forward_transform()),
        reverse=_central_score(split.for_scores, covariance.reverse_transform()),
    )


def _split(data: Sample, blocks: int, rng: np.random.Generator) -> _Split:
    """Cut rows into blocks in their order. Counts have no order, so they are given one."""
    if data.weights is not None:
        counts = data.weights.astype(int)
        if data.total >= _DEALT_FROM:
            return _deal(data, counts, blocks, rng)
        rows = rng.permutation(np.repeat(np.arange(len(data)), counts))
        data = Sample(data.x[rows], data.y[rows])
    third = len(data) // 3
    return _Split(_cut(data.part(0, third), blocks), _cut(data.part(third, len(data)), blocks))


def _cut(rows: Sample, blocks: int) -> list[Sample]:
    """Return blocks of equal size. The few rows that are left over go unused."""
    size = len(rows) // blocks
    return [rows.part(k * size, (k + 1) * size) for k in range(blocks)]


def _deal(data: Sample, counts: np.ndarray, blocks: int, rng: np.random.Generator) -> _Split:
    """Deal each point's rows to the blocks at random, at a cost that does not grow with n."""
    shares = np.repeat([1, 2], blocks) / (3 * blocks)
    counts_by_block = rng.multinomial(counts, shares).T.astype(float, order="C")
    dealt = [Sample(data.x, data.y, weights) for weights in counts_by_block]
    return _Split(dealt[:blocks], dealt[blocks:])


def _central_covariance(blocks: list[Sample]) -> SampleMoments:
    """Return the second moments of the block where they are most central."""
    moments = [block.moments_about_zero() for block in blocks]
    vectors = np.array([(block.xx, block.xy, block.yy) for block in moments])
    distances = ((vectors[:, None] - vectors) ** 2).sum(axis=2)
    return moments[_central_block(distances)]


def _central_score(blocks: list[Sample], transform: Floats) -> float:
    """Return the score of one regression, in the block whose features are most central."""
    patches = spread(blocks, transform)
    return defect_norm(patches, _central_block(squared_distances(patches)))


def _central_block(distances: Floats) -> int:
    """Return the first block with the least radius, as in Proposition 9.1.

    A block's radius is its ⌈2B/3⌉-th distance to the B blocks, its own 0 included.
    """
    rank = math.ceil(2 * len(distances) / 3)
    radii = np.sort(distances, axis=1)[:, rank - 1]
    is_least = radii <= radii.min() + _TIED_RADII * radii.max()  # rounding must break no tie
    return int(is_least.argmax())


def _projected(moments: SampleMoments, lowest: float, highest: float) -> SampleMoments:
    """Return the nearest covariance, in Frobenius norm, with its eigenvalues in [λ₋/2, 2λ₊]."""
    values, vectors = np.linalg.eigh([[moments.xx, moments.xy], [moments.xy, moments.yy]])
    matrix = (vectors * values.clip(lowest / 2, 2 * highest)) @ vectors.T
    (xx, xy), (_, yy) = matrix.tolist()
    return SampleMoments(moments.centre, xx, xy, yy)
