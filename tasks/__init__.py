"""This package is what one trial computes. Nothing here reads a config, a store or a cluster.

Begin with `protocol`, which says what an experiment and an estimator are. `trials` runs one trial
and `blocks` many, with random numbers from `streams`. `lingam` and `rgg` are built-in experiments.
"""

BUILT_IN = {
    "lingam": "ratesweep.tasks.lingam.Lingam",
    "rgg": "ratesweep.tasks.rgg.GeometricGraph",
    "quadratic": "ratesweep.tasks.rgg.quadratic.QuadraticTerm",
}
"""Short names for import paths. Beyond its name, a built-in has nothing that a user's lacks."""
