"""Designs on which the 95% intervals cover less than they should."""

import numpy as np
from scipy.special import ndtr, ndtri

from ratesweep import analysis
from ratesweep.analysis.crossing import Points, crossings
from ratesweep.analysis.moments import Z95

import calibration
import planted
from calibration import LAWS, LEVEL, NOISES
from timing import header, row

REPEATS = 1000
DOUBLING, TENFOLD = [64 * 2**j for j in range(9)], [10, 100, 1000, 10_000]
rng = np.random.default_rng(0)


def power(ratio):
    return np.minimum(LEVEL / ratio, 0.5)


def probit(ratio):
    return ndtr(ndtri(LEVEL) * np.sqrt(ratio))


def plateau(ratio):
    return 0.5 / (1 + ratio**4 / 9)


def heavy(rng, mean, shape):
    return mean * rng.lognormal(-2, 2, shape)


def on_a_grid(law, truth, sizes, trials, noise=NOISES["binary"]):
    """Of the curves that get a number. The level is the law's value at `truth`."""
    axes = {"n": sizes, "k": list(range(REPEATS))}
    results = planted.dataset(lambda shape, n, k: noise(rng, law(n / truth), shape), axes, trials)
    found = analysis.sample_complexity(results, float(law(1.0))).dropna(subset="low")
    return calibration.covers(found, truth).mean()


def after_a_search(law, truth):
    level = float(law(1.0))
    searches, _ = calibration.searched(
        lambda _, n, trials: NOISES["binary"](rng, law(n / truth), trials), REPEATS, level=level
    )
    points = [(n, *one.seen[n]) for one in searches for n in sorted(one.seen)]
    starts = np.cumsum([0, *(len(one.seen) for one in searches[:-1])])
    found = crossings(Points(*np.array(points, float).T), starts, np.ones(REPEATS, bool), level)
    return np.mean(abs(np.log(found.n / truth)) <= Z95 * found.log_se)


def exponents(law, noise, trials):
    """Of the exponents that are given: in n, and the floor's in d."""
    axes, hits = {"n": [250 * 2**j for j in range(9)], "d": [8, 16, 32]}, {"n": [], "floor": []}
    for _ in range(REPEATS // 4):
        results = planted.dataset(
            lambda shape, n, d: NOISES[noise](rng, sum(LAWS[law](n, d)), shape),
            axes,
            trials,
            lambda n, d: dict(zip(("decay", "floor"), LAWS[law](n, d), strict=True), sharp=True),
        )
        fitted = analysis.fit(results, mean=True)
        for name, rows in (("n", "parameter == 'n'"), ("floor", "term == 'floor'")):
            hits[name] += list(calibration.covers(fitted.query(rows), -1))
    return hits


header("Of", "Design", "Intervals that cover")
row(
    "N*", "A power at the grid's edge, 50 trials", f"{on_a_grid(power, 1200, DOUBLING[:6], 50):.0%}"
)
shares = [on_a_grid(law, n, TENFOLD, 1000) for law in (power, probit) for n in (150, 300, 600)]
row("N*", "Tenfold steps, 1,000 trials, by law and N*", f"{min(shares):.0%} to {max(shares):.0%}")
design = "The level at 90% of a plateau that ends steeply"
row("N*", f"{design}, 1,000 trials", f"{on_a_grid(plateau, 173, DOUBLING, 1000):.0%}")
row("N*", f"{design}, after a search", f"{after_a_search(plateau, 173):.0%}")
row("N*", "Lognormal with σ = 2, 300 trials", f"{on_a_grid(power, 1200, DOUBLING, 300, heavy):.0%}")
row(
    "Exponent in n",
    "Lognormal, 8 trials",
    f"{np.mean(exponents('power', 'lognormal', 8)['n']):.0%}",
)
for noise, trials in (("lognormal", 20), ("binary", 300)):
    share = np.mean(exponents("floor", noise, trials)["floor"])
    row("The floor's in d", f"{noise.capitalize()}, {trials} trials", f"{share:.0%}")
