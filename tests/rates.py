"""Error rates of the direction rules, by simulation."""

import inspect
import math

import numpy as np


def error_rates(experiment, names, trials):
    """By rule, on the same draws."""
    rng, errors = np.random.default_rng(0), dict.fromkeys(names, 0)
    rules = {name: experiment.estimators[name] for name in names}
    knowing = {name for name in names if "experiment" in inspect.signature(rules[name]).parameters}
    for _ in range(trials):
        data, truth = experiment.sample(rng)
        for name, rule in rules.items():
            errors[name] += rule(data, rng, *[experiment] * (name in knowing)) != truth
    return {name: count / trials for name, count in errors.items()}


def assert_rate(found, expected, trials):
    assert abs(found - expected) < 3.5 * math.sqrt(expected * (1 - expected) / trials)
