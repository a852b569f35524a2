"""Causal direction in bivariate LiNGAM.

Numbered statements are those of "How Many Samples Are Needed to Determine Causal Direction?
Sharp Minimax Bounds for Bivariate LiNGAM".
"""

from ratesweep.tasks.lingam.experiment import Lingam
from ratesweep.tasks.lingam.rules import covariance, median_of_means, minimax, sobolev
from ratesweep.tasks.lingam.sample import Sample
from ratesweep.tasks.lingam.score import sobolev_score

__all__ = [
    "Lingam",
    "Sample",
    "covariance",
    "median_of_means",
    "minimax",
    "sobolev",
    "sobolev_score",
]
