"""`direction` and `sampler=counts` beside DirectLiNGAM."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from ratesweep.tasks import lingam

from timing import best, header, row

RNG = np.random.default_rng(0)


def peer(table):
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, table)
        script = Path(__file__).with_name("direct_lingam.py")
        return json.loads(subprocess.check_output([os.environ["LINGAM_PYTHON"], script, file.name]))


def on_arrays(n):
    experiment = lingam.Lingam(n=n)
    data, _ = experiment.sample(RNG)
    table = np.column_stack([data.x, data.y])
    fit, formula = peer(table)
    draw = best(lambda: experiment.sample(RNG)) / best(lambda: RNG.standard_normal((2, n)))

    def timed(method):
        own = best(lambda: lingam.direction(table[:, 0], table[:, 1], method))
        return f"{own * 1e3:.3g} ms: {fit / own:.1f}×, {formula / own:.1f}×"

    row(f"{n:,}", f"{fit * 1e3:,.1f} ms", timed("adaptive"), timed("sobolev"), f"{draw:.1f}")
    return fit


def on_counts(source, nu, fit):
    experiment = lingam.Lingam(n=10**12, beta=0.001, nu=nu, source=source, sampler="counts")

    def timed(rule, *knows):
        own = best(lambda: rule(experiment.sample(RNG)[0], RNG, *knows), 1)
        return f"{own * 1e3:.1f} ms: {fit / own:.0f}×"

    times = timed(lingam.adaptive), timed(lingam.sobolev), timed(lingam.median_of_means, experiment)
    row(f"`{source}`, ν = {nu}", *times)


def on_outliers(n):
    s, t = RNG.standard_t(2, (2, n)).clip(-1000, 1000)
    row(f"{n:,}", f"{best(lambda: lingam.sobolev_score(s, t)) * 1e3:.0f} ms")


header("n", "`DirectLiNGAM().fit`", "`adaptive`", "`sobolev`", "A `sine` pair, in pairs of normals")
fits = {n: on_arrays(n) for n in (1_000, 100_000, 1_000_000, 10_000_000)}
header("Source", "`adaptive`", "`sobolev`", "`median_of_means`")
for case in [
    ("sine", 0.001),
    ("sine", 0.03),
    ("uniform", 0.001),
    ("laplace", 0.001),
    ("student_t", 0.001),
]:
    on_counts(*case, fits[1_000_000])
header("n", "`sobolev_score`")
for size in (10_000, 100_000, 1_000_000, 10_000_000):
    on_outliers(size)
