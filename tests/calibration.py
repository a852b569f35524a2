"""How often the 95% intervals cover planted truths, on fixed grids and after a search."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from ratesweep import analysis
from ratesweep.analysis import schema
from ratesweep.analysis.complexity.table import complexities
from ratesweep.analysis.exponents.table import exponents
from ratesweep.analysis.measures.moments import Moments
from ratesweep.analysis.measures.summary import Statistics
from ratesweep.analysis.targets import Stop
from ratesweep.sweeps.designs import search
from ratesweep.sweeps.spec import options

import planted

LEVEL = 0.05
D = [8, 16, 32, 64]
DOUBLING = [64 * 2**j for j in range(9)]

NOISES = {
    "binary": lambda rng, mean, shape: 1.0 * (rng.random(shape) < mean),
    "gaussian": lambda rng, mean, shape: mean * rng.normal(1, 0.3, shape),
    "chi-square": lambda rng, mean, shape: mean * rng.normal(size=shape) ** 2,
    "lognormal": lambda rng, mean, shape: mean * rng.lognormal(-0.5, 1, shape),
}
TRIALS = {"binary": 3000, "gaussian": 20, "chi-square": 300, "lognormal": 300}

# The mean's two terms. The first falls as 1/n, beside its logarithm.
LAWS = {
    "power": lambda n, d: (3 * d / n, 0 * n),
    "floor": lambda n, d: (3 * d / n, 0.2 / d + 0 * n),
    "log": lambda n, d: (d * np.log(n + 0.0) / n / 2, 0 * n),
}


def covers(table, truth):
    """Return whether each row's interval covers the truth. A missing interval covers nothing."""
    return ((table["low"] <= truth) & (truth <= table["high"])).to_numpy()


def root(law, d):
    """Return the true N* of one of `LAWS`."""
    return brentq(lambda n: sum(LAWS[law](n, d)) - LEVEL, 10, 1e12)


def probit(ratio):
    """Return the error of a test, as a law in n/N*."""
    return ndtr(ndtri(LEVEL) * np.sqrt(ratio))


def grid_of(rng, law, noise, axes, trials, theory=True):
    """Return results over n and d, for one of `LAWS`."""

    def rate(n, d):
        return dict(zip(("decay", "floor"), LAWS[law](n, d), strict=True), sharp=True)

    def draw(shape, n, d):
        return NOISES[noise](rng, sum(LAWS[law](n, d)), shape)

    return planted.dataset(draw, axes, trials, rate if theory else None)


def read_off_a_grid(rng, law, noise, truths, sizes, trials):
    """Return the table of N*, with a curve for each of `truths`. `law` is a function of n/N*."""

    def draw(shape, n, k):
        return noise(rng, law(n / truths[k]), shape)

    axes = {"n": sizes, "k": list(range(len(truths)))}
    return analysis.sample_complexity(planted.dataset(draw, axes, trials), float(law(1.0)))


def on_a_grid(law, noise, repeats, seed=0, theory=True, trials=None):
    """Return the shares covered: of the exponent in n, of the floor's in d, and of N*."""
    rng, hits = np.random.default_rng(seed), {"n": [], "floor": [], "N*": []}
    axes = {"n": [250, 500, 1000, 2000, 4000, 8000, 16_000], "d": [8, 16, 32]}
    if law == "floor":
        axes["n"] += [32_000, 64_000]
    truths = np.array([root(law, d) for d in axes["d"]])
    for _ in range(repeats):
        results = grid_of(rng, law, noise, axes, trials or TRIALS[noise], theory)
        fitted = analysis.fit(results, mean=True)
        for name, rows in (("n", "parameter == 'n'"), ("floor", "term == 'floor'")):
            hits[name] += list(covers(fitted.query(rows), -1)) or [False]
        hits["N*"] += list(covers(analysis.sample_complexity(results, LEVEL), truths))
    if law != "floor":
        del hits["floor"]
    return {name: np.mean(covered) for name, covered in hits.items()}


SHALLOW = {
    "n^−1/3": lambda ratio: LEVEL / ratio ** (1 / 3),
    "floor at 70% of the level": lambda ratio: LEVEL * (0.3 / ratio + 0.7),
    "floor at 90% of the level": lambda ratio: LEVEL * (0.1 / ratio + 0.9),
}


class ThinGrid(NamedTuple):
    located: float
    """The share of curves that get a number for N*."""
    covered: float
    """The share of those whose interval covers it."""


def on_a_thin_grid(law, noise, trials, repeats, seed=0):
    """Return how well N* is read from few trials of one of the `SHALLOW` laws."""
    rng = np.random.default_rng(seed)
    truths = 1024 * 2 ** rng.uniform(-0.5, 0.5, repeats)
    table = read_off_a_grid(rng, SHALLOW[law], NOISES[noise], truths, DOUBLING, trials)
    located = table["sample_complexity"].notna().to_numpy()
    return ThinGrid(located.mean(), covers(table, truths)[located].mean())


class Unlimited:
    """The `RungLimits` of an experiment that runs at any n up to 1e13, and has no theory."""

    def limit_at(self, n):
        return Stop.MAX_N if n > 1e13 else None

    def floor_leads(self, n):
        return False


def target_of(**settings):
    """Return the target with these settings, at `LEVEL` unless they name another."""
    return options.target({"level": LEVEL, **settings}, ["loss"])


def searched(draw, count, limits=None, **settings):
    """Return `count` searches, run to their ends, and their trials' values by index and n.

    `draw(index, n, trials)` gives new trials, with NaN for one that fails.
    """
    target = target_of(**settings)
    searches = [search.Search(target, limits or Unlimited()) for _ in range(count)]
    values = {}
    while going := [k for k in range(count) if searches[k].stop == Stop.UNFINISHED]:
        asks = [(k, n) for k in going for n in searches[k].fresh]
        for k, n in asks:
            known = values.get((k, n), [])
            values[k, n] = np.append(known, draw(k, n, searches[k].asked[n] - len(known)))
        moments = moments_of([values[ask] for ask in asks])
        search.advance([searches[k] for k in going], moments, target.level)
    return searches, values


def moments_of(rows):
    """Return the moments of rows of trials, which may differ in length."""
    moments, lengths = Moments(len(rows)), np.array(list(map(len, rows)))
    for length in np.unique(lengths):
        numbers = np.flatnonzero(lengths == length)
        moments.add(numbers, np.array([rows[k] for k in numbers]))
    return moments


def knee(steepness, share):
    """Return a law in n/N* that falls from a plateau of 1/2, of which the level is `share`."""
    return lambda ratio: 0.5 / (1 + ratio**steepness * (1 / share - 1))


def after_a_search_of(law, noise, repeats, seed=0):
    """Return the share of intervals that cover N*, for a law in n/N*. A bound counts as a miss."""
    rng, level = np.random.default_rng(seed), law(1.0)
    truths = 10 ** rng.uniform(2, 5, repeats)
    _, values = searched(
        lambda k, n, trials: NOISES[noise](rng, law(n / truths[k]), trials), repeats, level=level
    )
    cells = _cells(values, lambda index: {"estimator": index})
    return covers(complexities(cells, level), truths).mean()


def _cells(values, columns):
    """Return the statistics of what `searched` drew, with the `columns(index)` of each search."""
    index, n = np.transpose(list(values))
    moments = moments_of(list(values.values()))
    table = pd.DataFrame(
        {"n": n, "metric": "loss", "usable": True, "done": moments.count, "binary": moments.binary}
        | moments.columns()
        | dict.fromkeys(schema.THEORY.values(), np.nan)
        | columns(index)
    )
    return Statistics(table, "loss", [name for name in ("n", "d") if name in table], {}, [], {})


def after_a_search(law, noise, repeats, seed=0):
    """Return the shares covered, of N* and of its exponent in d, and the median trials in a search.

    N* is proportional to d, or under the law `log` to d log d, which its theory says.
    """
    rng = np.random.default_rng(seed)
    d = np.tile(D, repeats)
    rate = d * np.log(d) if law == "log" else 1.0 * d
    truths = rate * np.repeat(10 ** rng.uniform(1, 6, repeats), len(D))
    shapes = {
        "probit": probit,
        "power": lambda ratio: LEVEL / ratio,
        "floor": lambda ratio: LEVEL * (0.6 / ratio + 0.4),
        "log": lambda ratio: LEVEL / ratio * np.log(2 + 998 * ratio) / np.log(1000),
    }

    def draw(k, n, trials):
        mean = shapes[law](n / truths[k])
        return NOISES[noise](rng, min(mean, 0.9) if noise == "binary" else mean, trials)

    searches, values = searched(draw, len(d))
    cells = _cells(
        values,
        lambda index: (
            {"estimator": index // len(D), "d": d[index]}
            | {"theory_sample_complexity": rate[index], "theory_sharp": 1}
        ),
    )
    table = complexities(cells, LEVEL)
    fitted = exponents(cells, table)
    return {
        "N*": covers(table, truths).mean(),
        "d": covers(fitted, 1).sum() / repeats,
        "trials": np.median([sum(finished.asked.values()) for finished in searches]),
    }
