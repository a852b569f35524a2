"""How often the 95% intervals cover planted truths, on fixed grids and after a search."""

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
    """A missing interval covers nothing."""
    return ((table["low"] <= truth) & (truth <= table["high"])).to_numpy()


def root(law, d):
    return brentq(lambda n: sum(LAWS[law](n, d)) - LEVEL, 10, 1e12)


def probit(ratio):
    """The error of a test, as a law in n/N*."""
    return ndtr(ndtri(LEVEL) * np.sqrt(ratio))


def grid_of(rng, law, noise, axes, trials, theory=True):
    """Results over n and d, for one of `LAWS`."""

    def rate(n, d):
        return dict(zip(("decay", "floor"), LAWS[law](n, d), strict=True), sharp=True)

    def draw(shape, n, d):
        return NOISES[noise](rng, sum(LAWS[law](n, d)), shape)

    return planted.dataset(draw, axes, trials, rate if theory else None)


def read_off_a_grid(rng, law, noise, truths, sizes, trials):
    """The table of N*, with a curve for each of `truths`. `law` is in n/N*, and `noise` draws."""

    def draw(shape, n, k):
        return noise(rng, law(n / truths[k]), shape)

    axes = {"n": sizes, "k": list(range(len(truths)))}
    return analysis.sample_complexity(planted.dataset(draw, axes, trials), float(law(1.0)))


def on_a_grid(law, noise, repeats, seed=0, theory=True, trials=None):
    """The shares covered: of the exponent in n, of the floor's in d, and of N*."""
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
    return {name: np.mean(own) for name, own in hits.items() if name != "floor" or law == "floor"}


SHALLOW = {
    "n^−1/3": lambda ratio: LEVEL / ratio ** (1 / 3),
    "floor at 70% of the level": lambda ratio: LEVEL * (0.3 / ratio + 0.7),
    "floor at 90% of the level": lambda ratio: LEVEL * (0.1 / ratio + 0.9),
}


def on_a_thin_grid(law, noise, trials, repeats, seed=0):
    """How many curves get a number for N*, and how many of those numbers' intervals cover it."""
    rng = np.random.default_rng(seed)
    truths = 1024 * 2 ** rng.uniform(-0.5, 0.5, repeats)
    found = read_off_a_grid(rng, SHALLOW[law], NOISES[noise], truths, DOUBLING, trials)
    located = found["sample_complexity"].notna().to_numpy()
    return located.mean(), covers(found, truths)[located].mean()


class Unlimited:
    def limit_at(self, n):
        return Stop.MAX_N if n > 1e13 else None

    def floor_leads(self, n):
        return False


def searched(draw, count, limits=None, **settings):
    """`count` searches, run to their ends. `draw(index, n, trials)` gives new trials."""
    target = options.target({"level": LEVEL, **settings}, ["loss"])
    searches = [search.Search(target, limits or Unlimited()) for _ in range(count)]
    values = {}
    while going := [k for k, one in enumerate(searches) if one.stop == Stop.UNFINISHED]:
        asks = [(k, n) for k in going for n in searches[k].fresh]
        for k, n in asks:
            known = values.get((k, n), [])
            values[k, n] = np.append(known, draw(k, n, searches[k].asked[n] - len(known)))
        outcomes = _moments([values[ask] for ask in asks])
        search.advance([searches[k] for k in going], outcomes, target.level)
    return searches, values


def _moments(rows):
    moments, lengths = Moments(len(rows)), np.array(list(map(len, rows)))
    for length in np.unique(lengths):
        own = np.flatnonzero(lengths == length)
        moments.add(own, np.array([rows[k] for k in own]))
    return moments


def knee(steepness, share):
    """A phase transition down from 1/2, as a law in n/N*. The level is `share` of the plateau."""
    return lambda ratio: 0.5 / (1 + ratio**steepness * (1 / share - 1))


def after_a_search_of(law, noise, repeats, seed=0):
    """The share of intervals that cover N*, for a law in n/N*. A bound counts as a miss."""
    rng, level = np.random.default_rng(seed), law(1.0)
    truths = 10 ** rng.uniform(2, 5, repeats)
    _, values = searched(
        lambda k, n, trials: NOISES[noise](rng, law(n / truths[k]), trials), repeats, level=level
    )
    cells = _cells(values, lambda index: {"estimator": index})
    return covers(complexities(cells, level), truths).mean()


def _cells(values, columns):
    """What `searched` drew. `columns(index)` gives the estimator, and any parameter or theory."""
    index, n = np.transpose(list(values))
    moments = _moments(list(values.values()))
    table = pd.DataFrame(
        {"n": n, "metric": "loss", "usable": True, "done": moments.count, "binary": moments.binary}
        | moments.columns()
        | dict.fromkeys(schema.THEORY.values(), np.nan)
        | columns(index)
    )
    return Statistics(table, "loss", [name for name in ("n", "d") if name in table], {}, [], {})


def after_a_search(law, noise, repeats, seed=0):
    """The shares covered, of N* and of its exponent in d, and the median trials in a search.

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
    found = complexities(cells, LEVEL)
    fitted = exponents(cells, found)
    return {
        "N*": covers(found, truths).mean(),
        "d": covers(fitted, 1).sum() / repeats,
        "trials": np.median([sum(one.asked.values()) for one in searches]),
    }
