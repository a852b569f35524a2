"""Every command as a whole process, and every public function, on a small and a large input."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import sparse

from ratesweep import analysis, sweeps
from ratesweep.tasks import lingam, rgg

import servers
from stores import SOURCE, N, simulate, spread
from studies import COMMAND
from timing import best, header, row

SIZES = {  # the grid, the rows of a table, and a graph's vertices and mean degree
    "small": ([N, "grid.a=1,3,9", "grid.b=1,2", "trials=70"], 700, 300, 40),
    "large": ([N, f"grid.a={spread(60)}", f"grid.b={spread(35)}", "trials=300"], 10**6, 70_000, 25),
}


def call(*arguments, environment=None):
    variables = os.environ | (environment or {})
    ended = subprocess.run([*COMMAND, *arguments], capture_output=True, env=variables)
    # Simulated workers wrote the store, so a replay may well report a mismatch.
    assert ended.returncode == 0 or b"a mismatch" in ended.stdout, ended.stderr
    return ended.stdout


def once(function):
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def inputs(size):
    overrides, rows, vertices, degree = SIZES[size]
    simulate("binary", overrides)
    rng = np.random.default_rng(0)
    x, noise = rng.exponential(size=(2, rows))
    pd.DataFrame({"x": x, "y": 0.4 * x + noise}).to_csv("table.csv", index=False)
    ends = rng.integers(vertices // 5, size=(2, vertices * degree // 2))
    ends += vertices // 5 * rng.integers(5, size=ends.shape[1])  # five communities
    pd.DataFrame({"source": ends[0], "target": ends[1]}).to_csv("edges.csv", index=False)
    graph = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (vertices, vertices))
    return overrides, x, 0.4 * x + noise, graph + graph.T > 0


def timings(size):
    overrides, x, y, graph = inputs(size)
    sweep, store = ["law.yaml", *overrides], "binary"
    commands = {
        "--help": [],
        "run": [*sweep, f"store={store}"],
        **{name: [store] for name in ("status", "query", "fit", "report")},
        "replay": [store, "n=1000", "a=1", "b=1", "trial=3"],
        "direction": ["table.csv"],
        "recover": ["edges.csv", "--dim", "4"],
    }
    found = {
        f"ratesweep {name}": min(once(lambda n=name, r=rest: call(n, *r)) for _ in range(2))
        for name, rest in commands.items()
    }
    found["ratesweep merge"] = once(lambda: call("merge", store, "-o", "merged"))
    results = sweeps.open(store)
    line = results.sel(b=1)
    functions = {
        "sweeps.open": lambda: sweeps.open(store),
        "sweeps.run": lambda: sweeps.run(sweep[0], [*overrides, f"store={store}"]),
        "sweeps.replay": lambda: sweeps.replay(store, {"n": 1000, "a": 1, "b": 1, "trial": 3}),
        "sweeps.merge": lambda: (shutil.rmtree("merged"), sweeps.merge([store], "merged")),
        "analysis.select": lambda: analysis.select(results, {"a": "2..9"}),
        "analysis.summarize": lambda: analysis.summarize(results),
        "analysis.sample_complexity": lambda: analysis.sample_complexity(results),
        "analysis.fit": lambda: analysis.fit(results),
        "analysis.predict": lambda: analysis.predict(results, {"a": 1e3}),
        "analysis.report": lambda: analysis.report(results, "page.html"),
        "figures.error_curves": lambda: analysis.figures.error_curves(Figure().gca(), line),
        "figures.sample_complexity": lambda: analysis.figures.sample_complexity(
            Figure().gca(), line
        ),
        "figures.collapse": lambda: analysis.figures.collapse(Figure().gca(), results),
        "figures.phase_diagram": lambda: analysis.figures.phase_diagram(Figure().gca(), results),
        "lingam.direction": lambda: lingam.direction(x, y),
        "lingam.direction(…).confidence": lambda: lingam.direction(x, y).confidence,
        "lingam.sobolev_score": lambda: lingam.sobolev_score(x, y),
        "rgg.recover": lambda: rgg.recover(graph, 4),
    }
    return found | {name: best(function, 0.1) for name, function in functions.items()}


def jobs():
    with servers.Cluster() as cluster:

        def ask(*arguments):
            return call(*arguments, "--address", cluster.url, environment=cluster.environment)

        submit = once(lambda: ask("submit", "law.yaml", *SIZES["small"][0]))
        job = ask("jobs").split()[5].decode()
        rest = {"jobs": [], "logs": [job], "stop": [job]}
        return {"submit": submit} | {k: once(lambda k=k: ask(k, *rest[k])) for k in rest}


columns = []
with tempfile.TemporaryDirectory() as folder:
    for size in SIZES:
        Path(folder, size).mkdir()
        os.chdir(Path(folder, size))
        Path("law.py").write_text(SOURCE)
        Path("law.yaml").write_text("experiment: law.Law\nestimators: [law.rule]")
        columns.append(timings(size))
    header("Call", "Small", "Large")
    for name in columns[0]:
        row(f"`{name}`", *(f"{own[name]:.2g} s" for own in columns))
    for name, seconds in jobs().items():
        row(f"`ratesweep {name}`", f"{seconds:.2g} s", "")
