"""Timings beside their peers, in one run: `make bench`, or `make bench ONLY=graphs`."""

import os
import subprocess
import sys
from pathlib import Path

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
ALL = ["direction", "rules", "graphs", "large_graph", "graph_accuracy", "refined"]
ALL += [
    "confidence",
    "coverage_of_intervals",
    "stores",
    "kill_test",
    "sweeps",
    "plans",
    "interfaces",
]

for name in sys.argv[1:] or ALL:
    print(f"\n## {name}\n", flush=True)
    script = Path(__file__).with_name(f"{name}.py")
    subprocess.run([sys.executable, script], env=os.environ | ONE_THREAD, check=True)
