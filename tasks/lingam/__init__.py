"""This package finds the causal direction in bivariate LiNGAM.

Numbered statements are those of "How Many Samples Are Needed to Determine Causal Direction?
Sharp Minimax Bounds for Bivariate LiNGAM".

The experiment
    `experiment` draws the hard `pair` from one of the `sources`, and holds rules against `theory`.
The rules
    A sweep calls them through `rules`, and `direction` in `arrays` does so for people's own
    columns. Both go through `evidence`, to `entropy`, `score` or `robust`.
The confidence in a guess
    `verdict` asks `fit` about each direction, which runs the tests in `independence` and `shape`.
One pass over the rows
    `grid` and `marginals` reduce a `sample` of any size to masses on nodes, by way of `spline`.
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
