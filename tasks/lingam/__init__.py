"""Causal direction in bivariate LiNGAM.

Numbered statements are those of "How Many Samples Are Needed to Determine Causal Direction?
Sharp Minimax Bounds for Bivariate LiNGAM".
"""

from ratesweep.tasks.lingam.arrays import direction, sobolev_score
from ratesweep.tasks.lingam.experiment import Lingam
from ratesweep.tasks.lingam.pair import HardPair
from ratesweep.tasks.lingam.rules import (
    adaptive,
    covariance,
    likelihood_ratio,
    median_of_means,
    minimax,
    pairwise_entropy,
    sobolev,
)
from ratesweep.tasks.lingam.sample import Sample
from ratesweep.tasks.lingam.sources import SOURCES
from ratesweep.tasks.lingam.theory import ModelClass
from ratesweep.tasks.lingam.verdict import Direction

__all__ = [
    "SOURCES",
    "Direction",
    "HardPair",
    "Lingam",
    "ModelClass",
    "Sample",
    "adaptive",
    "covariance",
    "direction",
    "likelihood_ratio",
    "median_of_means",
    "minimax",
    "pairwise_entropy",
    "sobolev",
    "sobolev_score",
]
