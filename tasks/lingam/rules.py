"""These are the rules as the estimators of a sweep. Each returns True for x → y.

All take weighted points, of which rows are the case of weight 1. Evidence of exactly 0 goes to a
fair coin. A store knows each rule by its function's name.
"""

import math
from collections.abc import Callable

import numpy as np

from ratesweep.tasks.lingam.evidence import apply_rule, decide, minimax_branch
from ratesweep.tasks.lingam.pair import HardPair
from ratesweep.tasks.lingam.robust import MOST_BLOCKS, RobustSettings
from ratesweep.tasks.lingam.sample import Sample
from ratesweep.tasks.lingam.theory import ModelClass


def takes_weights[Rule: Callable[..., bool]](rule: Rule) -> Rule:
    """Declare that a rule reads `data.weights`. Setting the attribute by hand does the same."""
    vars(rule)["takes_weights"] = True
    return rule


@takes_weights
def covariance(data: Sample, rng: np.random.Generator) -> bool:
    """Take the column with the larger second moment about 0 for the effect (Proposition 6.1)."""
    return apply_rule("covariance", data, rng)


@takes_weights
def median_of_means(
    data: Sample,
    rng: np.random.Generator,
    experiment: ModelClass,
    b: float = 1.0,
    most_blocks: int = MOST_BLOCKS,
) -> bool:
    """Choose the direction with the smaller robust score of Proposition 9.3, at x = b·n·β²ν².

    The paper leaves b open; 1 is an arbitrary choice.
    """
    robust = _robust_settings(experiment, b, most_blocks)
    return apply_rule("median_of_means", data, rng, robust=robust)


@takes_weights
def minimax(
    data: Sample,
    rng: np.random.Generator,
    experiment: ModelClass,
    b: float = 1.0,
    most_blocks: int = MOST_BLOCKS,
) -> bool:
    """Apply `covariance` where d_β ≥ βν, and `median_of_means` elsewhere (Proposition 9.4)."""
    robust = _robust_settings(experiment, b, most_blocks)
    return apply_rule(minimax_branch(experiment), data, rng, robust=robust)


@takes_weights
def sobolev(data: Sample, rng: np.random.Generator) -> bool:
    """Choose the direction whose residual has the smaller score, on the whole sample, centred."""
    return apply_rule("sobolev", data, rng)


@takes_weights
def pairwise_entropy(data: Sample, rng: np.random.Generator) -> bool:
    """Choose the direction whose marginals have the smaller entropies, as DirectLiNGAM does."""
    return apply_rule("pairwise_entropy", data, rng)


@takes_weights
def adaptive(data: Sample, rng: np.random.Generator) -> bool:
    """Choose by a likelihood ratio with densities learned from the sample. It is our own rule."""
    return apply_rule("adaptive", data, rng)


@takes_weights
def likelihood_ratio(data: Sample, rng: np.random.Generator, experiment: HardPair) -> bool:
    """Choose the likelier of the two true laws. No other rule knows them, and none does better."""
    sums = []
    for piece in data.pieces():
        log_ratios = experiment.log_likelihood_ratio(piece.x, piece.y)
        if piece.weights is not None:
            log_ratios = log_ratios * piece.weights
        sums.append(np.sum(log_ratios))
    return decide(math.fsum(sums), rng)


def _robust_settings(model: ModelClass, b: float, most_blocks: int) -> RobustSettings:
    return RobustSettings(model.dependence_signal, model.eigenvalue_bounds, b, most_blocks)
