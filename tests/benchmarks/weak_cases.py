"""Designs on which the 95% intervals cover less than they should."""

from itertools import product

import numpy as np

from ratesweep import analysis

import calibration
from calibration import DOUBLING, LEVEL, NOISES, probit
from timing import header, row

REPEATS, SEED = 1000, 300
TENFOLD = [10, 100, 1000, 10_000]


def power(ratio):
    return np.minimum(LEVEL / ratio, 0.5)


def heavy(rng, mean, shape):
    return mean * rng.lognormal(-2, 2, shape)


def on_a_grid(law, truth, sizes, trials, noise=NOISES["binary"]):
    """Of the curves that get a number. The level is the law's value at `truth`."""
    rng = np.random.default_rng(SEED)
    found = calibration.read_off_a_grid(rng, law, noise, np.full(REPEATS, truth), sizes, trials)
    return calibration.covers(found.dropna(subset="low"), truth).mean()


def exponents(law, noise, trials, rows):
    """Of the exponents that are given, among the `rows` of a fit."""
    rng, hits = np.random.default_rng(SEED), []
    axes = {"n": [250 * 2**j for j in range(9)], "d": [8, 16, 32]}
    for _ in range(REPEATS):
        results = calibration.grid_of(rng, law, noise, axes, trials)
        hits += list(calibration.covers(analysis.fit(results, mean=True).query(rows), -1))
    return np.mean(hits)


def span(shares):
    return " to ".join(dict.fromkeys(f"{share:.0%}" for share in (min(shares), max(shares))))


header("Of", "Design", "Intervals that cover")
row("N*", "At the grid's edge, 50 trials", f"{on_a_grid(power, 1200, DOUBLING[:6], 50):.0%}")
shares = [on_a_grid(law, n, TENFOLD, 1000) for law in (power, probit) for n in (150, 300, 600)]
row("N*", "Tenfold steps, 1,000 trials, by law and N*", span(shares))
row("N*", "Lognormal with σ = 2, 300 trials", f"{on_a_grid(power, 1200, DOUBLING, 300, heavy):.0%}")
share = exponents("power", "lognormal", 8, "parameter == 'n'")
row("Exponent in n", "Lognormal, 8 trials", f"{share:.0%}")
for noise, trials in (("lognormal", 20), ("binary", 300)):
    share = exponents("floor", noise, trials, "term == 'floor'")
    row("The floor's in d", f"{noise.capitalize()}, {trials} trials", f"{share:.0%}")

kinds = {"binary": 1000, "gaussian": 100}
grids = (f"Grid: {noise}, {trials:,} trials" for noise, trials in kinds.items())
header("k", "Level over plateau", *grids, *(f"Search: {noise}" for noise in kinds))
for steepness, share in product((3, 6, 10), (0.5, 0.9)):
    law = calibration.knee(steepness, share)
    fixed = (
        span([on_a_grid(law, n, DOUBLING, trials, NOISES[noise]) for n in (560, 670, 790, 940)])
        for noise, trials in kinds.items()
    )
    found = (f"{calibration.after_a_search_of(law, noise, REPEATS, SEED):.0%}" for noise in kinds)
    row(steepness, share, *fixed, *found)
