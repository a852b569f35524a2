"""Rules that decide the direction. Each returns True for x → y; a tie goes to a fair coin.

All take weighted points, of which rows are the case of weight 1.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ratesweep.tasks.lingam.entropy import entropy_gap, learned_gap
from ratesweep.tasks.lingam.pair import HardPair
from ratesweep.tasks.lingam.robust import FEWEST_ROWS, MOST_BLOCKS, block_count, robust_scores
from ratesweep.tasks.lingam.sample import Moments, Sample
from ratesweep.tasks.lingam.score import score_gap
from ratesweep.tasks.lingam.theory import ModelClass

_Rule = TypeVar("_Rule", bound=Callable[..., bool])


def takes_weights(rule: _Rule) -> _Rule:
    """Declare that a rule reads `data.weights`. Setting the attribute by hand does the same."""
    vars(rule)["takes_weights"] = True
    return rule


@takes_weights
def covariance(data: Sample, rng: np.random.Generator) -> bool:
    """Proposition 6.1: the effect has the larger second moment. The data is taken as centred."""
    xx, _, yy = data.second_moments()
    return decide(yy - xx, rng)


@takes_weights
def median_of_means(
    data: Sample,
    rng: np.random.Generator,
    experiment: ModelClass,
    b: float = 1.0,
    most_blocks: int = MOST_BLOCKS,
) -> bool:
    """The direction with the smaller robust score of Proposition 9.3, at x = b·n·β²ν².

    The paper leaves b open; 1 is an arbitrary choice.
    """
    if data.total < FEWEST_ROWS:  # Proposition 9.1 has no estimator
        return decide(0.0, rng)
    blocks = block_count(b * data.total * experiment.dependence_signal**2, data.total, most_blocks)
    forward, reverse = robust_scores(data, blocks, experiment.eigenvalue_bounds, rng)
    return decide(reverse - forward, rng)


@takes_weights
def minimax(
    data: Sample,
    rng: np.random.Generator,
    experiment: ModelClass,
    b: float = 1.0,
    most_blocks: int = MOST_BLOCKS,
) -> bool:
    """Proposition 9.4: `covariance` where d_β ≥ βν, and `median_of_means` elsewhere."""
    if experiment.favours_covariance:
        return covariance(data, rng)
    return median_of_means(data, rng, experiment, b, most_blocks)


@takes_weights
def sobolev(data: Sample, rng: np.random.Generator) -> bool:
    """The direction whose residual has the smaller score, on the whole sample, centred."""
    return _by_residuals(score_gap, data, rng)


@takes_weights
def pairwise_entropy(data: Sample, rng: np.random.Generator) -> bool:
    """DirectLiNGAM's rule."""
    return _by_residuals(entropy_gap, data, rng)


@takes_weights
def adaptive(data: Sample, rng: np.random.Generator) -> bool:
    """A likelihood ratio with densities learned from the sample. This project's own."""
    return _by_residuals(learned_gap, data, rng)


@takes_weights
def likelihood_ratio(data: Sample, rng: np.random.Generator, experiment: HardPair) -> bool:
    """The best that any rule can do. It alone knows the two laws, though not which is true."""
    means = (
        np.sum(experiment.log_likelihood_ratio(x, y) * (1.0 if weights is None else weights))
        for x, y, weights in data.pieces()
    )
    return decide(math.fsum(means), rng)


def decide(evidence: float, rng: np.random.Generator) -> bool:
    if math.isnan(evidence):
        raise FloatingPointError("The evidence for a direction is NaN.")
    return rng.random() < 0.5 if evidence == 0 else bool(evidence > 0)


def _by_residuals(
    gap: Callable[[Sample, Moments], float], data: Sample, rng: np.random.Generator
) -> bool:
    """A few draws from a discrete source can leave no residual, and so no evidence."""
    moments = data.moments()
    return decide(0.0 if moments.degenerate else gap(data, moments), rng)
