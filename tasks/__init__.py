"""What one trial computes. Pure numerics: nothing here reads a config, a store or a cluster."""

BUILT_IN = {
    "lingam": "ratesweep.tasks.lingam.Lingam",
    "rgg": "ratesweep.tasks.rgg.GeometricGraph",
    "quadratic": "ratesweep.tasks.rgg.quadratic.QuadraticTerm",
}
"""Short names for import paths. Beyond its name, a built-in has nothing that a user's lacks."""
