"""Print the tables of findings.md from the presets' stores, and draw the README's figure.

    python docs/findings.py results

The exit code is 1 if any finding that the page states does not hold.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

from ratesweep import analysis, sweeps
from ratesweep.analysis.exponents import wording
from ratesweep.analysis.report import overview
from ratesweep.tasks import lingam, rgg

FOLDER = Path(sys.argv[1])
failed = []


def store(preset):
    return sweeps.open(FOLDER / f"{preset}.zarr")


def show(title, table, **claims):
    print(f"\n## {title}\n")
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    for row in rows:
        print("|", " | ".join(f"{x:.4g}" if isinstance(x, float) else str(x) for x in row), "|")
    for claim, holds in claims.items():
        print(f"{claim}: {'holds' if np.all(holds) else 'DOES NOT HOLD'}")
        failed.extend([claim] * (not np.all(holds)))


def exponents(title, table, expected):
    held = len(table) == len(expected) and (table["low"] <= expected) & (expected <= table["high"])
    show(
        title,
        wording.readable(table),
        in_the_limit=table["limit"] != "",
        none_refuted=table["verdict"] != "inconsistent",
        **{f"the intervals hold {expected}": held},
    )


def floors():
    table = analysis.predict(store("rgg_rate"), {"n": np.inf})
    table[["value", "low", "high"]] = table[["value", "low", "high"]].mul(table["d"], axis=0)
    shown = overview.readable_prediction(table)
    wide = shown.pivot(index="spectrum", columns="d", values=shown.columns[-1])
    show("Graphs: the floor times d", wide.reset_index(), above_0=table["low"] > 0)


def phase_change():
    results = store("lingam_phase")
    found = analysis.sample_complexity(results)
    table = found.pivot(index="beta", columns="estimator", values="sample_complexity")
    pairs = [lingam.HardPair(beta, 0.02, 0.99) for beta in table.index]
    table["N*·H²"] = table["likelihood_ratio"] * [pair.squared_hellinger() for pair in pairs]
    signals = [max(pair.covariance_signal, pair.dependence_signal) for pair in pairs]
    table["N*·signal²"] = table["minimax"] * np.square(signals)
    jump = table["minimax"][0.111] / table["minimax"][0.11]
    show(
        f"The phase change: minimax jumps {jump:.0f}-fold",
        table.reset_index(),
        # The log likelihood ratio is near N(4nH², 8nH²), so N*·H² is near z²/2.
        one_curve=abs(table["N*·H²"] / (ndtri(0.05) ** 2 / 2) - 1) < 0.15,
        jump=jump > 10,
        above_the_bound=found["low"] > found["fewest_samples"],
    )
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    analysis.figures.sample_complexity(left, results)
    analysis.figures.collapse(right, results)
    figure.savefig(FOLDER / "phase.png", dpi=110)


def decay():
    means = analysis.summarize(store("lingam_decay"))
    table = means.pivot(index="n", columns="estimator", values="mean")
    line, power = (
        np.log(table).corrwith(x) ** 2
        for x in (table.index.to_series(), np.log(table.index.to_series()))
    )
    title = (
        f"Error against n: R² of its log is {line.min():.3f} in n, and {power.max():.3f} in log n"
    )
    show(title, table.reset_index(), linear=line > 0.99, and_no_power=line > power)


def rules():
    found = analysis.sample_complexity(store("lingam_rules")).sort_values("sample_complexity")
    found["N*"] = list(map(overview.complexity, found.to_dict("records")))
    found["over the bound"] = found["sample_complexity"] / found["fewest_samples"]
    show(
        f"Every rule against the lower bound of {found['fewest_samples'].iloc[0]:,.0f}",
        found[["estimator", "N*", "over the bound"]],
        above=found["low"] > found["fewest_samples"],
    )


def stable_rank():
    results = store("rgg_rank")
    table = analysis.summarize(results.sel(n=[250, 4000])).pivot(
        index="spike", columns="n", values="mean"
    )
    models = [rgg.GeometricGraph(4000, 32, "spiked", spike=spike) for spike in table.index]
    table.insert(0, "stable rank", [rgg.theory.stable_rank(one.variances) for one in models])
    table["floor of the bound"] = [one.theory(rgg.spectral)["floor"] for one in models]
    found = analysis.sample_complexity(results, 0.15)
    table["N* at 0.15"] = list(map(overview.complexity, found.to_dict("records")))
    show("A low stable rank", table.reset_index(), floor_rises=np.diff(table[4000]) > 0)


exponents("Equal covariances", analysis.fit(store("lingam_local")), [-2] * 4)
exponents("Equal variances", analysis.fit(store("lingam_equal")), [-4] * 2)
phase_change()
decay()
rules()
graph_errors = analysis.fit(store("rgg_rate"))
is_linear_floor = (graph_errors["term"] == "floor") & graph_errors["where"].str.contains("linear")
exponents("Graphs: the error", graph_errors[~is_linear_floor], [-1, -1, 1, -1, 1])
linear_floor = graph_errors[is_linear_floor]
show(
    "Graphs: the floor under linear, whose interval misses -1",
    wording.readable(linear_floor),
    within_the_bound=linear_floor["low"] <= -1,
)
floors()
exponents("Graphs: N*", analysis.fit(store("rgg_complexity")), [1] * 2)
stable_rank()
sys.exit(bool(failed))
