"""100 kills, with a reader polling. It raises if the reader or the final store shows a fault."""

import os
import tempfile
from pathlib import Path

from ratesweep.sweeps.executors import cluster

import kills
from studies import SOURCE, SWEEP
from timing import header, row

with tempfile.TemporaryDirectory() as folder, cluster.embedded(2):
    os.chdir(folder)
    Path("study.py").write_text(SOURCE)
    Path("study.yaml").write_text(SWEEP)
    landed, polls = kills.torture(100)
header(*(f"Kills in {step}" for step in landed), "Readings checked")
row(*landed.values(), polls)
