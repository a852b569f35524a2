"""The driver under simulated workers, and each command on the large stores that it writes.

python stores.py          everything
python stores.py readers  only `sweeps.open` against `xarray.open_zarr`
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from timing import header, row

SOURCE = """
from dataclasses import dataclass

@dataclass(frozen=True)
class Law:
    n: int
    a: float = 1.0
    b: float = 1.0
    metrics = ("loss",)

    def sample(self, rng): return rng.random(), None
    def score(self, estimate, truth): return {"loss": estimate}
    def theory(self, estimator): return {"sample_complexity": self.a * self.b, "sharp": True}

def rule(data): return data
"""


def spread(count, decades=2):
    return str(np.logspace(0, decades, count).round(6).tolist()).replace(" ", "")


N = "grid.n=" + str((1000 * 3 ** np.arange(10)).tolist()).replace(" ", "")
WIDE = [N, f"grid.a={spread(100)}", f"grid.b={spread(100)}"]
DEEP = [N, f"grid.a={spread(10)}", f"grid.b={spread(10)}"]
STORES = {
    "1e3 cells × 1e3": ("deep6", [*DEEP, "trials=1e3"]),
    "1e3 cells × 1e4": ("deep7", [*DEEP, "trials=1e4"]),
    "1e3 cells × 1e5": ("deep8", [*DEEP, "trials=1e5"]),
    "1e5 cells × 100, from a pilot": ("wide", [*WIDE, "trials=100"]),
    "1e5 cells × 100, 0 or 1": ("binary", [*WIDE, "trials=100"]),
    "2,304 searches": (
        "binary_search",
        ["target.level=0.05", *(f"grid.{p}={spread(48)}" for p in "ab")],
    ),
}
READ_STORES = {
    "10 cells × 1e3": ("read_small", [N, "trials=1e3"]),
    "1e3 cells × 1e4": ("read_deep", [*DEEP, "trials=1e4"]),
    "1e5 cells × 100": ("read_wide", [*WIDE, "trials=100"]),
}


def simulate(store, overrides):
    script = Path(__file__).with_name("simulated.py")
    command = [sys.executable, script, "law.yaml", f"store={store}", *overrides]
    return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def timed(*arguments):
    """The better of two whole commands."""
    times = []
    for _ in range(2):
        began = time.perf_counter()
        command = [sys.executable, "-m", "ratesweep.sweeps", *arguments]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, code, usage = os.wait4(process.pid, 0)
        assert code == 0, arguments
        times.append(time.perf_counter() - began)
    return f"{min(times):.1f} s, {usage.ru_maxrss / 1e3:.0f} MB"


def cpu_seconds(use, reader, store):
    """Return the least CPU time, over all threads, of three calls."""
    times = []
    for _ in range(3):
        began = time.process_time()
        use(reader(store))
        times.append(time.process_time() - began)
    return min(times)


def compare_readers(chosen):
    """Print what `sweeps.open` gains, which decides whether it is worth its code."""
    # At the top, these would count towards the peak memory of each command that `timed` starts.
    import xarray as xr

    from ratesweep import analysis, sweeps

    readers = [sweeps.open, partial(xr.open_zarr, chunks=None)]
    uses = {
        "open": lambda results: results,
        "open, load": lambda results: results["loss"].load(),
        "open, summarize": analysis.summarize,
        "open, fit": analysis.fit,
    }
    header("Store", "Work", "`sweeps.open`", "`xarray.open_zarr`", "Ratio")
    for name, (store, overrides) in chosen.items():
        simulate(store, overrides)
        for work, use in uses.items():
            ours, theirs = (cpu_seconds(use, reader, store) for reader in readers)
            row(name, work, f"{ours:.3f} s", f"{theirs:.3f} s", f"{theirs / ours:.1f}")


def write_sweep():
    Path("law.py").write_text(SOURCE)
    Path("law.yaml").write_text("experiment: law.Law\nestimators: [law.rule]")


def main(chosen):
    write_sweep()
    simulate("wide", ["grid.n=1000", "trials=10"])
    header("Store", "Results", "Blocks a second", "Results a second", "Driver's peak", "Files")
    for name, (store, overrides) in chosen.items():
        blocks, results, seconds, peak = simulate(store, overrides)
        files = sum(path.is_file() for path in Path(store).rglob("*"))
        rates = (f"{count / seconds:,.0f}" for count in (blocks, results))
        row(name, f"{results:.1e}", *rates, f"{peak / 1e6:.0f} MB", f"{files:,}")
    header("Store", "`status`", "`query`", "`fit`", "`run`, finished", "`plan`, no store")
    for name, (store, overrides) in chosen.items():
        row(
            name,
            *(timed(command, store) for command in ("status", "query", "fit")),
            timed("run", "law.yaml", f"store={store}", *overrides),
            timed("plan", "law.yaml", "--no-pilot", *overrides),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        if sys.argv[1:] != ["readers"]:
            main(STORES)
        write_sweep()
        compare_readers(READ_STORES)
