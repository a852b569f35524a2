"""Real recursions with known rates, and what the analysis makes of their checkpoints."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd

from ratesweep import analysis
from ratesweep.tasks.errors import InputError

import planted

SPACINGS = {
    "log": np.geomspace(8, 1000, 40).round().astype(int),
    "linear": np.arange(25, 1001, 25),
}
FARTHER = 4000  # the step that is predicted
CROSSING = 190  # the step whose true value is the level of N*
STEPS = np.unique([*SPACINGS["log"], *SPACINGS["linear"], FARTHER, CROSSING])
SCALES = [1, 2, 4, 8]


class Recursion(NamedTuple):
    """`errors(rng, trials)` yields the error of every trial after step 1, 2 and so on."""

    errors: Callable
    exponent: float
    measure: str = "loss"
    is_exact: bool = False
    """Whether the measure is exactly a power of the step."""
    floor: float = 0.0

    def pool(self, trials, seed, steps=STEPS):
        """Return the errors of many trajectories, with a column for each of the steps."""
        errors = self.errors(np.random.default_rng(seed), trials)
        kept = set(steps.tolist())
        read = zip(range(1, max(kept) + 1), errors, strict=False)
        return pd.DataFrame({step: 1.0 * error for step, error in read if step in kept})


def means(draw):
    total = 0
    for step in count(1):
        total = total + draw()
        yield total / step


def running_mean(rng, trials):
    return ((mean - 1) ** 2 for mean in means(lambda: rng.exponential(size=trials)))


def iterates(rng, trials, rate, start=1.0):
    """Yield the errors of SGD on least squares, with two Gaussian covariates of unequal spread."""
    error = np.full((2, trials), start)
    for step in count(1):
        x = rng.standard_normal((2, trials), np.float32) * [[1], [0.8]]
        residual = (x * error).sum(axis=0) - rng.standard_normal(trials, np.float32)
        error = error - rate(step) * residual * x
        yield error


def sgd(rng, trials):
    return ((error**2).sum(axis=0) for error in iterates(rng, trials, lambda t: 2 / (t + 10)))


def polyak(rng, trials, start=1.0):
    errors = iterates(rng, trials, lambda t: 0.3 * t**-0.6, start)
    return ((mean**2).sum(axis=0) for mean in means(errors.__next__))


def least(draw):
    value = np.inf
    while True:
        value = np.minimum(value, draw())
        yield value


def running_maximum(rng, trials):
    return least(lambda: 1 - rng.random(trials))


def classifier(rng, trials):
    """A threshold is the running mean, and should be 0. Each trial has one point to classify."""
    new = rng.normal(0, 0.3, trials)
    return ((new > 0) != (new > mean) for mean in means(lambda: rng.normal(size=trials)))


def heavy_mean(rng, trials):
    return means(lambda: rng.standard_t(1.5, trials))


def shrunk_mean(rng, trials):
    return ((0.9 * mean - 1) ** 2 for mean in means(lambda: rng.normal(1, 2, trials)))


def running_variance(rng, trials):
    return ((mean - 1) ** 2 for mean in means(lambda: rng.normal(size=trials) ** 2))


def robbins_monro(rng, trials):
    median = np.ones(trials)
    for step in count(1):
        median = median + 2 * np.sign(rng.normal(size=trials) - median) / (step + 2)
        yield abs(median)


def nearest_neighbour(rng, trials):
    return least(lambda: np.sqrt(rng.exponential(size=trials)))


def random_scale(rng, trials):
    scale = rng.lognormal(0, 0.7, trials)
    return (scale * abs(mean) for mean in means(lambda: rng.normal(size=trials)))


def near_origin(rng, trials):
    walk = enumerate(means(lambda: rng.normal(size=trials)), 1)
    return (abs(mean * step) < 3 for step, mean in walk)


TUNING = {
    "Running variance": Recursion(running_variance, -1, is_exact=True),
    "Robbins–Monro median": Recursion(robbins_monro, -0.5),
    "Nearest neighbour": Recursion(nearest_neighbour, -0.5, is_exact=True),
    "Running mean, with a random scale": Recursion(random_scale, -0.5, is_exact=True),
    "A walk is near its origin (0 or 1)": Recursion(near_origin, -0.5),
}
"""The constants of analysis/exponents/correlation.py were chosen on these alone."""

HELD_OUT = {
    "Running mean": Recursion(running_mean, -1, is_exact=True),
    "SGD on least squares, steps 1/t": Recursion(sgd, -1),
    "Polyak averaging, from afar": Recursion(polyak, -1),
    "Polyak averaging, from the optimum": Recursion(partial(polyak, start=0.0), -1),
    "Running maximum": Recursion(running_maximum, -1),
    "Threshold classifier (0 or 1)": Recursion(classifier, -0.5),
    "Running mean of t(1.5), median error": Recursion(heavy_mean, -1 / 3, "median(abs(loss))"),
    "Shrunk running mean (a floor)": Recursion(shrunk_mean, -1, floor=0.01),
}


def shared(values):
    """Return a frame of (trial, step) as a vector metric, whose axis is the size."""
    return planted.along(values.to_numpy(), "step", values.columns.to_numpy())


def as_if_independent(values):
    """Return the same numbers as if each step had trials of its own. This is the control."""
    axes = {"step": values.columns.to_numpy()}
    results = planted.dataset(lambda shape, step: values.to_numpy().T, axes, len(values))
    return results.assign_attrs(size="step")


def covers(row, truth, prefix=""):
    return float(row[f"{prefix}low"] <= truth <= row[f"{prefix}high"])


def of_exponent(recursion, results, truth):
    """Return how the intervals of `fit` did, or nothing if it gives no exponent."""
    table = analysis.fit(results, metric=recursion.measure, mean=True)
    if table.empty:
        return {}
    row = table.iloc[0]
    outcome = {"limit": covers(row, recursion.exponent), "width": (row["high"] - row["low"]) / 2}
    rises = [
        covers(local, np.log(truth[end] / truth[start]) / np.log(end / start))
        for local in row["local_slopes"]
        for start, end in [(round(local["from"]), round(local["to"]))]
    ]
    outcome["local"] = np.mean(rises) if rises else np.nan
    if recursion.is_exact:
        outcome["slope"] = covers(row, recursion.exponent, "slope_")
        outcome["slope_width"] = (row["slope_high"] - row["slope_low"]) / 2
        outcome["misfit"] = float(row["lack_of_fit"] < 0.05)
    if recursion.floor and not np.isnan(row["floor"]):
        outcome["floor"] = covers(row, recursion.floor, "floor_")
    return outcome


def of_complexity(recursion, results, truth):
    row = analysis.sample_complexity(results, truth[CROSSING], recursion.measure).iloc[0]
    if row["bound"]:
        return {}
    return {"n_star": covers(row, CROSSING), "n_star_width": np.sqrt(row["high"] / row["low"])}


def of_prediction(recursion, results, truth):
    try:
        row = analysis.predict(results, {"step": FARTHER}, metric=recursion.measure).iloc[0]
    except InputError:
        return {}
    return {"predicted": covers(row, truth[FARTHER])}


def of_scale(studies, *, ignoring_correlation=False):
    """Return how the exponent in a scale did, which is 1 and is pooled over the steps."""
    steps = studies[0].columns.to_numpy()
    values = np.stack([scale * study for scale, study in zip(SCALES, studies, strict=True)])
    results = planted.along(values, "step", steps, scale=SCALES)
    if ignoring_correlation:
        axes = {"scale": SCALES, "step": steps}
        results = planted.dataset(lambda shape, **_: values.mT, axes, values.shape[1])
    table = analysis.fit(results, parameters=["scale"])
    return {
        "pooled": np.mean([covers(row, 1) for _, row in table.iterrows()]),
        "pooled_width": ((table["high"] - table["low"]) / 2).mean(),
        "split": float(len(table) > 1),
    }


def ratio_errors(rng, n, trials):
    """Return the errors of a ratio of two means, of N(2, 1) and N(1, 1). They have no mean."""
    above, below = rng.normal([[2], [1]], n**-0.5, (2, trials))
    return above / below - 2


HEAVY_TAILED = {
    "Ratio of two means": (ratio_errors, -1 / 2),
    "Mean of t(1.5)": (
        lambda rng, n, trials: rng.standard_t(1.5, (trials, n)).mean(axis=1),
        -1 / 3,
    ),
}
"""The errors of independent trials at n, and the rate of their quantiles."""


def true_quantiles(name, share, rng, trials):
    """Return a quantile of the absolute error at `CROSSING` and at `FARTHER`."""
    errors, _ = HEAVY_TAILED[name]
    return {
        n: np.quantile([abs(errors(rng, n, 1000)) for _ in range(trials // 1000)], share)
        for n in (CROSSING, FARTHER)
    }


def of_heavy_tails(name, measure, trials, rng, truth):
    """Return how a quantile's exponent, N* and prediction did, from 8 doubling sizes."""
    (errors, exponent), sizes = HEAVY_TAILED[name], 8 * 2 ** np.arange(8)
    values = np.array([errors(rng, n, trials) for n in sizes])
    results = planted.dataset(lambda shape, step: values, {"step": sizes}, trials)
    results, law = results.assign_attrs(size="step"), Recursion(errors, exponent, measure)
    outcome = of_complexity(law, results, truth) | of_prediction(law, results, truth)
    for row in analysis.fit(results, metric=measure).to_dict("records"):
        outcome |= {"limit": covers(row, exponent), "width": (row["high"] - row["low"]) / 2}
    return outcome


def true_values(recursion, pool):
    """Return the measure at each step, from far more trajectories than any study has."""
    return pool.mean() if recursion.measure == "loss" else pool.abs().median()


def studies(pool, spacing, trials, repeats):
    """Return studies that share no trajectory."""
    assert trials * repeats <= len(pool)
    return [pool[SPACINGS[spacing]][k * trials : (k + 1) * trials] for k in range(repeats)]
