"""N* at an error of 0.05, for each rule and source, by sweeps that close in on it."""

import tempfile

import numpy as np

from ratesweep import analysis, sweeps
from ratesweep.sweeps import cluster
from ratesweep.tasks.lingam import SOURCES

from timing import header, row

TRIALS = {  # at each of three values of n
    "adaptive": 3000,
    "pairwise_entropy": 3000,
    "likelihood_ratio": 3000,
    "sobolev": 700,
    "median_of_means": 200,
}
DESIGNS = [(0.05, 0.3), (0.2, 1), (0.7, 1)]  # β and the source's weight


def sweep(rule, grids, trials):
    with tempfile.TemporaryDirectory() as store:
        settings = {"experiment": "lingam", "estimators": [rule], "grid": grids, "trials": trials}
        table = analysis.sample_complexity(sweeps.run(settings | {"store": store}))
    return table.set_index(["source", "beta"]).to_dict("index")


def locate(rule, settings):
    """Rounds of rising precision. A setting repeats a round until its grid holds the crossing."""
    guesses = {key: 0.05 / (key[1] * nu) ** 2 for key, nu in settings.items()}
    found = {}
    for step, trials in [(3, 50), (1.8, TRIALS[rule] // 6 + 50), (1.5, TRIALS[rule])]:
        left = set(settings)
        for _ in range(8):
            grids = [
                {"source": source, "beta": beta, "nu": settings[source, beta]}
                | {"n": np.rint(guess * step ** np.array([-1.0, 0, 1])).clip(3)}
                | {"sampler": "counts" if guess > 20_000 else "draws"}
                for (source, beta), guess in guesses.items()
                if (source, beta) in left
            ]
            for key, result in (sweep(rule, grids, trials) if grids else {}).items():
                found[key] = result
                if result["bound"]:
                    guesses[key] *= {">": step, "<": 1 / step}.get(result["bound"][0], 1.1)
                else:
                    guesses[key] = result["sample_complexity"]
                    left.remove(key)
    return found


def shown(result):
    if not result or result["bound"]:
        return result["bound"] if result else ""
    estimate = result["sample_complexity"]
    return f"{float(f'{estimate:.3g}'):,.0f} ±{np.log(result['high'] / estimate):.0%}"


settings = {
    (name, beta): weight * law.largest_nu
    for beta, weight in DESIGNS
    for name, law in SOURCES.items()
}
settings["sine", 0.05] = 0.0197  # ε = 0.1
with cluster.embedded():
    table = {
        rule: locate(
            rule,
            {
                k: nu
                for k, nu in settings.items()
                if rule != "likelihood_ratio" or SOURCES[k[0]].smooth
            },
        )
        for rule in TRIALS
    }
header("β", "Source", *(f"`{rule}`" for rule in TRIALS), "`adaptive` over `pairwise_entropy`")
for source, beta in settings:
    results = [table[rule].get((source, beta)) for rule in TRIALS]
    ratio = results[0]["sample_complexity"] / results[1]["sample_complexity"]
    row(beta, f"`{source}`", *map(shown, results), f"{ratio:.2g}")
