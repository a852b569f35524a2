"""`ratesweep import` on a million rows, as a command, beside reading the file with pandas alone."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    subprocess.run([sys.executable, "-c", MAKE], check=True)
    header("A million rows", "File", "`import`", "pandas alone")
    for title, file, options, call in CASES:
        command = ["import", file, "--estimator=method", "--trial=rep", *options, "-o", "out.zarr"]
        ours = cost("-m", "ratesweep.sweeps", *command)
        theirs = cost("-c", f"import pandas; pandas.{call}")
        row(title, f"{Path(file).stat().st_size / 1e6:.0f} MB", ours, theirs)
