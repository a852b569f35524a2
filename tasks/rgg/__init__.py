"""Latent inner products from a random geometric graph.

Numbered statements are those of "Recovery of latent inner products from an anisotropic Gaussian
random geometric graph".
"""

from ratesweep.tasks.rgg import theory
from ratesweep.tasks.rgg.eigen import NotConvergedError
from ratesweep.tasks.rgg.estimators import (
    drop_leading,
    known_threshold,
    refined,
    spectral,
    uncentered,
)
from ratesweep.tasks.rgg.experiment import GeometricGraph
from ratesweep.tasks.rgg.graph import Graph
from ratesweep.tasks.rgg.recovery import Recovery, recover

__all__ = [
    "GeometricGraph",
    "Graph",
    "NotConvergedError",
    "Recovery",
    "drop_leading",
    "known_threshold",
    "recover",
    "refined",
    "spectral",
    "theory",
    "uncentered",
]
