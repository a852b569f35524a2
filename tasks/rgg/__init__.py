"""Latent inner products from a random geometric graph.

Numbered statements are those of "Recovery of latent inner products from an anisotropic Gaussian
random geometric graph".

- What users call: `recovery` (with `inputs`, `dimension` and `edge_fit`), and the experiments
  `experiment` and `quadratic` (with `points`, `threshold` and `theory`).
- The estimators: `estimators`, and for `refined` also `refine`, `edge_loss`, `lbfgs`, `posterior`.
- The eigensolvers: `spectrum` chooses among `chebyshev`, `lanczos`, `banded` and `eigen`.
- The matrices: `centred`, `graph` and `sparse_graph`, over `bits`, `blocks` and `threads`.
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
