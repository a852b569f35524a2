"""N* at an error of 0.05, for each rule and source, by a search."""

import tempfile

from ratesweep import analysis, sweeps
from ratesweep.sweeps.executors import cluster
from ratesweep.tasks.lingam import SOURCES

from timing import header, row

PRECISION = {
    "adaptive": 0.06,
    "pairwise_entropy": 0.06,
    "likelihood_ratio": 0.06,
    "sobolev": 0.15,
    "median_of_means": 0.15,
}
DESIGNS = [(0.05, 0.3), (0.2, 1), (0.7, 1)]  # β and the source's weight


def locate(rule, settings):
    grids = [
        {"source": source, "beta": beta, "nu": nu, "sampler": "counts" if beta < 0.1 else "draws"}
        for (source, beta), nu in settings.items()
        if rule != "likelihood_ratio" or SOURCES[source].smooth
    ]
    target = {"level": 0.05, "precision": PRECISION[rule]}
    with tempfile.TemporaryDirectory() as store:
        sweep = {"experiment": "lingam", "estimators": [rule], "grid": grids, "target": target}
        table = analysis.sample_complexity(sweeps.run(sweep | {"store": store}))
    return table.set_index(["source", "beta"]).to_dict("index")


def shown(result):
    if not result or result["bound"]:
        return result["bound"] if result else ""
    estimate = result["sample_complexity"]
    return f"{float(f'{estimate:.3g}'):,.0f} ±{result['high'] / estimate - 1:.0%}"


settings = {
    (name, beta): weight * law.largest_nu
    for beta, weight in DESIGNS
    for name, law in SOURCES.items()
}
settings["sine", 0.05] = 0.0197  # ε = 0.1
with cluster.embedded():
    table = {rule: locate(rule, settings) for rule in PRECISION}
header("β", "Source", *(f"`{rule}`" for rule in PRECISION), "`adaptive` over `pairwise_entropy`")
for source, beta in settings:
    results = [table[rule].get((source, beta)) for rule in PRECISION]
    ratio = results[0]["sample_complexity"] / results[1]["sample_complexity"]
    row(beta, f"`{source}`", *map(shown, results), f"{ratio:.2g}")
