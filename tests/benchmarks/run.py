"""Timings beside their peers, in one run: `make bench`, or `make bench ONLY=graphs`."""

import os
import subprocess
import sys
from pathlib import Path

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
ALL = ["direction", "rules", "graphs", "large_graph", "graph_accuracy", "refined"]
ALL += [
    "solvers",
    "confidence",
    "real_estimators",
    "checkpoints",
    "coverage_of_intervals",
    "weak_cases",
    "measures",
    "stores",
    "new_metric",
    "imports",
    "hundred_kills",
    "sweeps",
    "spot_check",
    "plans",
    "interfaces",
]

# What ratesweep's workers get, so that the bare processes and the peers have it too.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}
SHARED = ONE_THREAD | {"PYTHONPATH": str(Path(__file__).resolve().parents[1])}

for name in sys.argv[1:] or ALL:
    print(f"\n## {name}\n", flush=True)
    script = Path(__file__).resolve().with_name(f"{name}.py")
    subprocess.run(
        [sys.executable, script],
        env=os.environ | SHARED | (ALLOCATOR if name == "sweeps" else {}),
        check=True,
    )
