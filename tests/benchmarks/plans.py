"""`plan`'s CPU time against the run's own. A store that is in results/ is not run again."""

import json
import subprocess
import sys

from ratesweep import sweeps
from ratesweep.analysis import layout

from timing import header, row

header("Preset", "Planned", "Taken", "Ratio")
for preset in ("lingam", "lingam_decay", "rgg", "rgg_rate", "rgg_rank", "quadratic"):
    command = [sys.executable, "-m", "ratesweep.sweeps", "plan", preset, "store=absent", "--json"]
    planned = 3600 * json.loads(subprocess.check_output(command))["cpu_hours"]
    taken = sum(run["cpu_seconds"] for run in layout.runs(sweeps.run(preset).attrs))
    row(f"`{preset}`", f"{planned:.0f} s", f"{taken:.0f} s", f"{planned / taken:.2f}")
