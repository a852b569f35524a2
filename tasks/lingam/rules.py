"""Rules that decide the direction. Each returns True for x → y; a tie goes to a fair coin."""

import math

import numpy as np

from ratesweep.tasks.lingam.grid import spread
from ratesweep.tasks.lingam.sample import Sample, regressions
from ratesweep.tasks.lingam.score import defect_norm, squared_distances
from ratesweep.tasks.lingam.theory import ModelClass
from ratesweep.tasks.protocol import Floats

FEWEST_BLOCKS = 8  # Proposition 9.1
MOST_BLOCKS = 64  # arbitrary: it bounds the cost, where errors are far too rare to simulate


def covariance(data: Sample, rng: np.random.Generator) -> bool:
    """Proposition 6.1: the effect has the larger second moment. The data is taken as centred."""
    xx, _, yy = data.second_moments()
    return _smaller(xx, yy, rng)


def sobolev(data: Sample, rng: np.random.Generator) -> bool:
    """The direction whose residual has the smaller score, on the whole sample, centred."""
    centre = data.mean()
    forward, reverse = (
        defect_norm(spread([data], transform, centre))
        for transform in regressions(data.second_moments(centre))
    )
    return _smaller(forward, reverse, rng)


def median_of_means(
    data: Sample, rng: np.random.Generator, experiment: ModelClass, b: float = 1.0
) -> bool:
    """The direction with the smaller robust score of Proposition 9.3, at x = b·n·β²ν².

    The paper leaves b open; 1 is an arbitrary choice.
    """
    wanted = math.ceil(min(b * len(data) * experiment.dependence_signal**2, MOST_BLOCKS))
    blocks = min(max(wanted, FEWEST_BLOCKS), len(data) // 3 // 2)
    if blocks < FEWEST_BLOCKS:  # under 48 rows, Proposition 9.1 has no estimator
        return _coin(rng)
    return _smaller(*robust_scores(data, blocks, experiment), rng)


def minimax(data: Sample, rng: np.random.Generator, experiment: ModelClass, b: float = 1.0) -> bool:
    """Proposition 9.4: `covariance` where d_β ≥ βν, and `median_of_means` elsewhere."""
    if experiment.favours_covariance:
        return covariance(data, rng)
    return median_of_means(data, rng, experiment, b)


def robust_scores(data: Sample, blocks: int, model: ModelClass) -> tuple[float, float]:
    """Proposition 9.3: a covariance from the first third, and both scores from the rest."""
    third = len(data) // 3
    moments = np.array([block.second_moments() for block in _split(data.rows(0, third), blocks)])
    central = moments[_central_block(((moments[:, None] - moments) ** 2).sum(axis=2))]
    rest = _split(data.rows(third, len(data)), blocks)
    forward, reverse = (
        spread(rest, transform) for transform in regressions(_projected(central, model))
    )
    return (
        defect_norm(forward, _central_block(squared_distances(forward))),
        defect_norm(reverse, _central_block(squared_distances(reverse))),
    )


def _split(data: Sample, blocks: int) -> list[Sample]:
    size = len(data) // blocks
    return [data.rows(k * size, (k + 1) * size) for k in range(blocks)]


def _central_block(distances: Floats) -> int:
    """Proposition 9.1: the first block with the least ⌈2B/3⌉-th distance, its own 0 included."""
    rank = math.ceil(2 * len(distances) / 3)
    return int(np.sort(distances, axis=1)[:, rank - 1].argmin())


def _projected(moments: Floats, model: ModelClass) -> Floats:
    """The nearest covariance, in Frobenius norm, with its eigenvalues in [λ₋/2, 2λ₊]."""
    lowest, highest = model.eigenvalue_bounds
    values, vectors = np.linalg.eigh(moments[[[0, 1], [1, 2]]])
    matrix = vectors * values.clip(lowest / 2, 2 * highest) @ vectors.T
    return np.array([matrix[0, 0], matrix[0, 1], matrix[1, 1]])


def _smaller(forward: float, reverse: float, rng: np.random.Generator) -> bool:
    return _coin(rng) if forward == reverse else bool(forward < reverse)


def _coin(rng: np.random.Generator) -> bool:
    return rng.random() < 0.5
