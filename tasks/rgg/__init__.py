"""Latent inner products from a random geometric graph.

Numbered statements are those of "Recovery of latent inner products from an anisotropic Gaussian
random geometric graph".
"""

from ratesweep.tasks.rgg.estimators import spectral
from ratesweep.tasks.rgg.experiment import GeometricGraph
from ratesweep.tasks.rgg.graph import Graph

__all__ = ["GeometricGraph", "Graph", "spectral"]
