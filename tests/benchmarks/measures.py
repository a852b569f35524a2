"""Whether each measure's Monte Carlo error and interval are right, and what a median costs.

python measures.py          everything
python measures.py errors   only the errors and intervals; a number after it sets the studies
python measures.py costs    only the time and the memory
"""

import os
import sys
import tempfile

import stores
from timing import header, row

STUDIES = 500
TRIALS = (200, 1000)
POPULATION = 10**6  # trials of the one study that gives the true values
MEASURES = ["mean(x)", "sd(x)", "rms(x)", "median(x)", "q10(x)", "q90(x)", "q97.5(x)"]
LAWS = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "χ²(3)": lambda rng, shape: rng.chisquare(3, shape),
    "lognormal, σ = 0.5": lambda rng, shape: rng.lognormal(0, 0.5, shape),
    "lognormal, σ = 1": lambda rng, shape: rng.lognormal(0, 1, shape),
    "0/1, p = 0.3": lambda rng, shape: 1.0 * (rng.random(shape) < 0.3),
    "0/1, p = 0.05": lambda rng, shape: 1.0 * (rng.random(shape) < 0.05),
}
STORES = {
    "1e3 cells × 1e3": [*stores.DEEP, "trials=1e3"],
    "1e3 cells × 1e4": [*stores.DEEP, "trials=1e4"],
    "1e3 cells × 1e5": [*stores.DEEP, "trials=1e5"],
    "1e5 cells × 100": [*stores.WIDE, "trials=100"],
    "1 cell × 1e6": ["grid.n=1000", "trials=1e6"],
    "1 cell × 1e7": ["grid.n=1000", "trials=1e7"],
    "1 cell × 1e8": ["grid.n=1000", "trials=1e8"],
}


def studies(law, shape, rng):
    """Return studies of two methods. In 7 trials of 10 the rule's x is from the baseline's draw."""
    import numpy as np

    import repeated

    sample = law(np.random.default_rng(0), 10**5)
    centre, spread = sample.mean(), sample.std()
    base = law(rng, shape)
    rule = np.where(rng.random(shape) < 0.7, base, law(rng, shape))
    if len(np.unique(sample)) > 2:
        rule = 0.9 * rule + 0.05 * law(rng, shape)

    def method(x):
        se = spread * np.sqrt(rng.chisquare(10, shape) / 10)
        return repeated.studies(
            x=x, estimate=x + spread, truth=centre + 0.8 * spread, estimate_se=se
        )

    return repeated.side_by_side(rule=method(rule), base=method(base))


def estimates(results):
    """Return the rule's measures, their differences from the baseline's, and its performance."""
    import pandas as pd

    from ratesweep import analysis

    columns = ["estimator", "measure", "value", "se", "low", "high"]
    measured = analysis.measure(results, MEASURES, baseline="base")
    paired = ["estimator", "measure", *measured.filter(like="paired_difference")]
    differences = measured[paired].set_axis(columns, axis=1)
    differences["measure"] = "Δ " + differences["measure"]
    performance = analysis.performance(results, baseline="base")
    table = pd.concat([part[columns] for part in (measured, differences, performance)])
    return table[table["estimator"] == "rule"]


def errors(count):
    # At the top, these would count towards the peak memory of each command that `costs` starts.
    import numpy as np

    print(f"Mean and rms Monte Carlo error over the spread of {count:,} studies, then coverage.")
    print("* marks an error that is off by over 10%, or a coverage outside 92% to 98%.")
    cells = {}
    for seed, (name, law) in enumerate(LAWS.items()):
        rng = np.random.default_rng([1, seed])
        truths = estimates(studies(law, (1, POPULATION), rng)).set_index("measure")["value"]
        for trials in TRIALS:
            for measure, rows in estimates(studies(law, (count, trials), rng)).groupby("measure"):
                cells[trials, measure, name] = verdict(rows, truths[measure])
    for trials in TRIALS:
        header(f"{trials:,} trials", *LAWS)
        for measure in truths.index:
            row(f"`{measure}`", *(cells[trials, measure, name] for name in LAWS))


def verdict(rows, truth):
    covered = ((rows["low"] <= truth) & (truth <= rows["high"])).mean()
    coverage = f"{covered:.1%}{'' if 0.92 <= covered <= 0.98 else '*'}"
    spread = rows["value"].std()
    if spread == 0:
        return f"never varies, {coverage}"
    ratios = rows["se"].mean() / spread, (rows["se"] ** 2).mean() ** 0.5 / spread
    marked = [f"{ratio:.2f}{'' if abs(ratio - 1) <= 0.1 else '*'}" for ratio in ratios]
    return ", ".join([*marked, coverage])


def costs(chosen):
    stores.write_sweep()
    header("Store", "`table`, a median", "`table`, an sd", "`query`")
    for name, overrides in chosen.items():
        with tempfile.TemporaryDirectory() as folder:
            stores.simulate(store := f"{folder}/store", overrides)
            tables = (["table", store, "--measure", f"{m}(loss)"] for m in ("median", "sd"))
            row(name, *(stores.timed(*command) for command in [*tables, ["query", store]]))


if __name__ == "__main__":
    part, *rest = sys.argv[1:] or ["everything"]
    with tempfile.TemporaryDirectory() as working_folder:
        os.chdir(working_folder)
        if part != "errors":
            costs(STORES)
        if part != "costs":
            errors(int(rest[0]) if rest else STUDIES)
