"""A new metric from kept estimates, as a whole command, beside a bare loop of calls to `score`."""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time

import numpy as np

from stores import DEEP, simulate, write_sweep
from studies import COMMAND, edit
from timing import header, row

SCORES = {
    "Arithmetic": "abs(estimate - 0.5)",
    "Two NumPy calls": "np.log1p(np.square(estimate))",
}


def score_alone(results):
    """Return the time of that many calls, on estimates that are already in memory."""
    score = runpy.run_path("law.py")["Law"](n=1).score
    estimates = np.random.default_rng(0).random(min(results, 10**7)).tolist()
    began = time.perf_counter()
    for estimate in estimates:
        score(estimate, None)
    return (time.perf_counter() - began) * results / len(estimates)


def command(overrides):
    began = time.perf_counter()
    arguments = [*COMMAND, "run", "law.yaml", "store=store", *overrides]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, code, usage = os.wait4(process.pid, 0)
    assert code == 0
    return time.perf_counter() - began, usage.ru_maxrss / 1e3


def measure(trials, scores):
    overrides, results = [*DEEP, f"trials={trials}"], 1000 * trials
    write_sweep()
    simulate("original", overrides)
    for name in scores:
        shutil.copytree("original", "store", copy_function=os.link)
        write_sweep()
        edit("law.py", "from data", "import numpy as np\nfrom data")
        edit("law.py", '("loss",)', '("loss", "more")')
        edit("law.py", "estimate}", f'estimate, "more": {SCORES[name]}}}')
        (whole, peak), (idle, _) = command(overrides), command(overrides)
        shutil.rmtree("store")
        # In a process of its own, or this one's memory would count towards the next command's.
        alone = float(subprocess.check_output([sys.executable, __file__, str(results)]))
        times = (f"{seconds:.1f} s" for seconds in (alone, whole, idle))
        ratios = (f"{seconds / alone:.1f}" for seconds in (whole, whole - idle))
        row(f"{results:.0e}", name, *times, *ratios, f"{peak:.0f} MB")
    shutil.rmtree("original")


if sys.argv[1:]:
    print(score_alone(int(sys.argv[1])))
else:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        times = "`score` alone", "`run`", "`run` again"
        header("Results", "The new metric", *times, "Ratio", "… of the difference", "Peak")
        measure(1000, ["Arithmetic"])
        measure(10_000, SCORES)
        if not os.environ.get("QUICK"):
            measure(100_000, ["Arithmetic"])
