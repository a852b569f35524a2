"""Tables of results and of points, through whole commands.

python imports.py          everything
python imports.py results  only `import` on a million rows, beside pandas reading them
python imports.py points   only 5,000 scattered cells in 4 parameters: `plan`, and a run's files
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from timing import header, row

# The tables are made in a process of their own, as a child's peak memory starts from its parent's.
MAKE = """
import numpy as np, pandas as pd
rng = np.random.default_rng(0)
def table(cells, trials):
    methods = pd.DataFrame({"method": ["ols", "ridge", "lasso", "huber"]})
    frame = cells.merge(pd.DataFrame({"rep": range(1, trials + 1)}), how="cross")
    frame = frame.merge(methods, how="cross")
    estimate, se = rng.normal(1, 0.2, len(frame)), rng.uniform(0.1, 0.3, len(frame))
    return frame.assign(estimate=estimate, se=se, cover=abs(estimate - 1) < 2 * se)
cells = pd.DataFrame([(50 * 2**k, d) for k in range(5) for d in range(1, 6)], columns=["n", "d"])
grid = table(cells, 10_000)
grid.to_csv("grid.csv", index=False)
grid.to_parquet("grid.parquet")
ragged = table(cells, 11_000).sample(1_000_000, random_state=0)
ragged = ragged.assign(rep="run" + ragged.rep.astype(str), se=ragged.se.mask(ragged.se > 0.29))
ragged.to_csv("ragged.csv", index=False, sep=";", decimal=",")
scattered = pd.DataFrame(rng.random((5000, 4)).round(6), columns=list("abcd"))
table(scattered, 50).to_csv("scattered.csv", index=False)
"""
CASES = [
    ("A grid", "grid.csv", ["--parameters=n,d"], "read_csv('grid.csv')"),
    ("The same, without `--parameters`", "grid.csv", [], "read_csv('grid.csv')"),
    (
        "Shuffled, with gaps, text ids and decimal commas",
        "ragged.csv",
        ["--parameters=n,d"],
        "read_csv('ragged.csv', sep=';', decimal=',')",
    ),
    ("5,000 points", "scattered.csv", ["--parameters=a,b,c,d"], "read_csv('scattered.csv')"),
    ("The grid as Parquet", "grid.parquet", ["--parameters=n,d"], "read_parquet('grid.parquet')"),
]

SOURCE = """
from dataclasses import dataclass

@dataclass(frozen=True)
class Law:
    n: int
    a: float
    b: float
    c: float
    metrics = ("loss",)

    def sample(self, rng): return rng.random(), 0.5
    def score(self, estimate, truth): return {"loss": (estimate - truth) ** 2}

def rule(data): return data
"""
DESIGNS = {
    "Sobol": "{sobol: 5000, n: {log: [10, 10000]}, a: [0.1, 10], b: [0.1, 10], c: [0, 1]}",
    "A CSV file": "design.csv",
}
RATESWEEP = ["-m", "ratesweep.sweeps"]


def cost(*arguments):
    """The least wall time of two runs of Python, and their peak memory."""
    times = []
    for _ in range(2):
        shutil.rmtree("out.zarr", ignore_errors=True)
        began = time.perf_counter()
        child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        times.append(time.perf_counter() - began)
        assert status == 0
    return f"{min(times):.1f} s, {usage.ru_maxrss / 1000:.0f} MB"


def results():
    subprocess.run([sys.executable, "-c", MAKE], check=True)
    header("A million rows", "File", "`import`", "pandas alone")
    for title, file, options, call in CASES:
        command = ["import", file, "--estimator=method", "--trial=rep", *options, "-o", "out.zarr"]
        ours = cost(*RATESWEEP, *command)
        theirs = cost("-c", f"import pandas; pandas.{call}")
        row(title, f"{Path(file).stat().st_size / 1e6:.0f} MB", ours, theirs)


def points():
    Path("law.py").write_text(SOURCE)
    rng = np.random.default_rng(0)
    design = np.column_stack([rng.integers(10, 10_000, 5000), rng.uniform(0.1, 10, (5000, 3))])
    np.savetxt("design.csv", design, "%g", ",", header="n,a,b,c", comments="")
    header("Points", "`plan`", "Files after 100 trials of each")
    for number, (title, given) in enumerate(DESIGNS.items()):
        settings = f"points: {given}\ntrials: 100\nstore: {number}.zarr"
        Path("law.yaml").write_text(f"experiment: law.Law\nestimators: [law.rule]\n{settings}")
        planned = cost(*RATESWEEP, "plan", "law.yaml")
        run = [sys.executable, *RATESWEEP, "run", "law.yaml"]
        subprocess.run(run, check=True, capture_output=True)
        row(title, planned, sum(path.is_file() for path in Path(f"{number}.zarr").rglob("*")))


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    for part in (results, points):
        if sys.argv[1:] in ([], [part.__name__]):
            part()
