"""`plan`'s CPU time against the run's own."""

import json
import subprocess
import sys
import tempfile

from ratesweep import sweeps
from ratesweep.analysis import schema

from timing import header, row

header("Preset", "Planned", "Taken", "Ratio")
for preset in ("lingam", "lingam_decay", "rgg", "rgg_rate", "rgg_rank", "quadratic"):
    command = [sys.executable, "-m", "ratesweep.sweeps", "plan", preset, "store=absent", "--json"]
    planned = 3600 * json.loads(subprocess.check_output(command))["cpu_hours"]
    with tempfile.TemporaryDirectory() as store:
        (run,) = schema.runs(sweeps.run(preset, f"store={store}").attrs)
    taken = run["cpu_seconds"]
    row(f"`{preset}`", f"{planned:.0f} s", f"{taken:.0f} s", f"{planned / taken:.2f}")
