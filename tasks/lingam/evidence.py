"""This module turns a rule's name into its evidence, and evidence into a direction.

Evidence is a number that is above 0 for x → y and below 0 for y → x. The estimators of a sweep, in
`rules`, and `direction`, in `arrays`, both come here. They differ in how they prepare the data.
"""

import math

import numpy as np

from ratesweep.tasks.lingam.entropy import entropy_gap, learned_gap
from ratesweep.tasks.lingam.robust import RobustSettings, robust_gap
from ratesweep.tasks.lingam.sample import Sample, SampleMoments
from ratesweep.tasks.lingam.score import score_gap
from ratesweep.tasks.lingam.theory import ModelClass

# These rules compare the two regressions of the whole sample.
_REGRESSION_GAPS = {"adaptive": learned_gap, "sobolev": score_gap, "pairwise_entropy": entropy_gap}


def apply_rule(
    rule: str,
    data: Sample,
    rng: np.random.Generator,
    *,
    moments: SampleMoments | None = None,
    robust: RobustSettings | None = None,
    tolerance: float = 0.0,
) -> bool:
    """Return True if the rule with this name says x → y. For `minimax`, name its branch.

    `moments` are those about the mean, if the caller has them. Without them, `covariance` takes
    the data as centred. `robust` is for `median_of_means`, and `tolerance` is that of `decide`.
    """
    if rule == "covariance":
        evidence = _variance_gap(moments or data.moments_about_zero())
    elif rule == "median_of_means":
        assert robust is not None
        evidence = robust_gap(data, robust, rng)
    else:
        moments = moments or data.moments()
        # A few draws from a discrete source can leave no residual, and so no evidence.
        evidence = 0.0 if moments.degenerate else _REGRESSION_GAPS[rule](data, moments)
    return decide(evidence, rng, tolerance)


def minimax_branch(model: ModelClass) -> str:
    """Return the name of the rule that Proposition 9.4 applies in this class."""
    return "covariance" if model.favours_covariance else "median_of_means"


def decide(evidence: float, rng: np.random.Generator, tolerance: float = 0.0) -> bool:
    """Return True for x → y. Evidence within `tolerance` of 0 is a tie, and goes to a fair coin."""
    if math.isnan(evidence):
        raise FloatingPointError("The evidence for a direction is NaN.")
    if abs(evidence) <= tolerance:
        return rng.random() < 0.5
    return bool(evidence > 0)


def _variance_gap(moments: SampleMoments) -> float:
    """Return the evidence of Proposition 6.1, by which the effect has the larger second moment.

    It is relative, so that a tolerance means the same in any unit.
    """
    difference = moments.yy - moments.xx
    if difference == 0 or math.isinf(difference):  # dividing could give NaN
        return difference
    return difference / max(moments.xx, moments.yy)
