"""Code with habits of its own either repeats, or is refused with the cause."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ratesweep import analysis, sweeps
from ratesweep.sweeps import InputError
from ratesweep.sweeps.run.spotcheck.check import SpotCheck
from ratesweep.sweeps.store.writer import Store

from studies import STORE, assert_same_numbers, edit, launch, snapshot

pytestmark = pytest.mark.usefixtures("ray", "study")

DRAW = "return rng.normal(0.0, self.sigma, self.n), 0.0"
ESTIMATE = "return data.mean() + SHIFT"
SCORE = '{"squared_error": (estimate - truth) ** 2, "error": estimate - truth}'
RARE_EVENT = '{"squared_error": float(estimate > 99), "error": 0}'
READS_A_FILE = "return data.mean() + float(open('shift.txt').read())"


def lines(*statements, indent=8):
    return f"\n{' ' * indent}".join(statements)


def run(*overrides, **options):
    return sweeps.run("study.yaml", overrides, **options).load()


def stored_results(command):
    return json.loads(command("status", STORE, "--json")[1])["done"]


def test_a_design_that_is_fixed_with_a_global_seed_keeps_its_noise():
    design = ["np.random.seed(0)", "x = np.random.randn(self.n)"]
    edit("study.py", DRAW, lines(*design, "return x + rng.normal(size=self.n), x.mean()"))
    errors = run("trials=400", "grid.n=10", "estimators=[mean]")["error"]
    assert errors.std() == pytest.approx(10**-0.5, rel=0.1)


@pytest.mark.parametrize(
    "draw",
    [
        ["import random", "return np.array([random.gauss(0, 1) for _ in range(self.n)]), 0.0"],
        ["import numba", "return compiled()(self.n), 0.0"],
    ],
    ids=["random", "numba, imported late"],
)
def test_global_generators_repeat_across_runs(draw, command):
    edit("study.py", DRAW, lines(*draw))
    compiled = "import numba; return numba.njit(lambda n: np.random.randn(n))"
    edit(
        "study.py",
        "SHIFT = 0.0",
        f"SHIFT = 0.0\nimport functools\n@functools.cache\ndef compiled():\n    {compiled}",
    )
    first = run("grid.n=10")
    assert len(np.unique(first["error"])) == first["error"].size
    assert_same_numbers(first, run("grid.n=10", "store=second", "cluster.block_trials=7"))
    assert launch("replay", STORE, "n=10", "sigma=1", "trial=9").stdout.count("(as stored)") == 2


@pytest.mark.parametrize(
    "draw",
    [
        ["return np.random.default_rng(0).normal(size=self.n), 0.0"],
        ["np.random.seed(0)", "return np.random.randn(self.n), 0.0"],
        ["return (np.ones(self.n) if self.sigma == 2 else rng.normal(size=self.n)), 0.0"],
    ],
    ids=["own generator", "global seed", "one setting"],
)
def test_trials_that_are_all_the_same_are_refused(draw, command):
    edit("study.py", DRAW, lines(*draw))
    code, _, err = command("run", "study.yaml")
    assert code == 2
    assert "Every trial draws the same data" in err
    assert "trials: 1" in err
    assert stored_results(command) == 0
    assert command("run", "study.yaml", "trials=1")[0] == 0
    assert command("run", "study.yaml")[0] == 2
    assert stored_results(command) == 12


def test_a_deterministic_study_gets_its_exponent_from_one_trial():
    sizes = ["grid.n=8,16,32,64,128,256", "grid.sigma=1", "estimators=[mean]", "trials=1"]
    assert analysis.fit(run(*sizes, "store=random")).empty
    edit("study.py", DRAW, "return np.arange(self.n) / self.n, 0.5")  # the error is -1/(2n)
    results = run(*sizes)
    (row,) = analysis.fit(results).itertuples()
    assert (row.exponent, row.high - row.low) == pytest.approx((-2, 0), abs=0.01)
    assert analysis.sample_complexity(results, 1e-4)["sample_complexity"][0] == pytest.approx(
        50, 0.02
    )


def test_fixed_data_may_meet_a_random_estimator(command):
    edit("study.py", DRAW, "return np.arange(self.n), 0.0")
    code, _, err = command("run", "study.yaml", "estimators=[study.resampled]")
    assert code == 0
    assert "the same data in every trial" in err


def test_a_metric_that_never_moves_is_no_sign_of_fixed_data(command):
    edit("study.py", DRAW, "return np.random.binomial(1, 1e-9, self.n), 0.0")
    code, _, err = command("run", "study.yaml")
    assert code == 0
    assert "same data" not in err


def test_data_may_hold_rng_for_the_estimator_to_draw_from(command):
    edit("study.py", DRAW, "return {'rng': rng}, 0.0")
    edit("study.py", ESTIMATE, "return data['rng'].normal() > 99")
    code, _, err = command("run", "study.yaml", "estimators=[mean]")
    assert code == 0
    assert "same data" not in err


UNSEEDED = {
    "default_rng": "np.random.default_rng().normal(size=self.n)",
    "Sobol": "__import__('scipy.stats').stats.qmc.Sobol(1).random(16).ravel()",
    "one setting": "(np.random.default_rng() if self.sigma == 2 else rng).normal(size=self.n)",
    "one size": "(np.random.default_rng() if self.n > 500 else rng).normal(size=self.n)",
    "hash": "rng.normal(size=self.n) + hash('salt') % 10**6",
}


@pytest.mark.parametrize("data", UNSEEDED.values(), ids=UNSEEDED)
def test_a_draw_that_does_not_repeat_is_refused(data, command):
    edit("study.py", DRAW, f"return {data}, 0.0")
    code, _, err = command("run", "study.yaml", "estimators=[mean]")
    assert code == 2
    assert "Location.sample does not repeat" in err
    values = re.search(r"Trial \d+ of mean at n=.* was (\S+), and then (\S+)\. ", err).groups()
    assert float(values[0]) != float(values[1])
    assert stored_results(command) == 0


def test_the_second_run_has_another_process_even_on_one_worker():
    edit("study.py", DRAW, f"return {UNSEEDED['hash']}, 0.0")
    ended = launch("run", "study.yaml", "cluster.workers=1")
    assert ended.returncode == 2
    assert "does not repeat" in ended.stderr


def test_a_child_process_with_no_seed_is_refused():
    parallel = "joblib.Parallel(2)(joblib.delayed(lambda: np.random.choice(data))() for _ in 'abc')"
    edit("study.py", ESTIMATE, lines("import joblib", f"return np.mean({parallel})", indent=4))
    with pytest.raises(InputError, match=r"(?s)mean does not repeat.*joblib"):
        run("trials=4", "grid.n=1000", "grid.sigma=1")


@pytest.mark.parametrize("score", [SCORE, RARE_EVENT], ids=["continuous", "0 or 1"])
def test_a_warm_start_in_a_global_is_refused(score, command):
    warm = ["global SHIFT", "SHIFT = 0.5 * SHIFT + 0.5 * data.mean()", "return SHIFT"]
    edit("study.py", ESTIMATE, lines(*warm, indent=4))
    edit("study.py", SCORE, score)
    code, _, err = command("run", "study.yaml")
    assert code == 2
    assert "error: mean does not repeat" in err
    assert "warm start" in err
    assert stored_results(command) == 0


@pytest.mark.parametrize("key", ["len(data)", "experiment.sigma"])
def test_a_cache_that_is_blind_to_a_parameter_is_refused(key):
    cached = f"return data.mean() + CACHE.setdefault({key}, experiment.sigma / len(data))"
    edit("study.py", "def mean(data, rng)", "CACHE = {}\ndef mean(data, experiment)")
    edit("study.py", ESTIMATE, cached)
    with pytest.raises(InputError, match="mean does not repeat"):
        run("trials=100")


def test_an_estimator_that_diverges_hides_no_other():
    edit("study.py", ESTIMATE, "return np.random.default_rng().normal()")
    edit("study.py", "return np.sort(data)", "return 1e20 * np.sort(data)")
    with pytest.raises(InputError, match="mean does not repeat"):
        run()


def test_a_search_is_checked_too():
    edit("study.py", DRAW, f"return {UNSEEDED['default_rng']}, 0.0")
    with pytest.raises(InputError, match="does not repeat"):
        run("target.level=0.01")


def test_what_was_stored_before_a_slow_check_failed_is_dropped(command):
    slow = ["import time", "time.sleep(1.5 * (len(data) == 10))", "return time.time() % 1"]
    edit("study.py", ESTIMATE, lines(*slow, indent=4))
    assert command("run", "study.yaml", "grid.sigma=1", "grid.n=10,100", "trials=3")[0] == 2
    assert stored_results(command) == 0


def test_rounding_is_no_difference(command):
    edit("study.py", ESTIMATE, "return data.mean() * (1 + 1e-7 * np.random.default_rng().random())")
    assert command("run", "study.yaml")[0] == command("run", "study.yaml", "trials=60")[0] == 0
    assert command("replay", STORE, "n=10", "sigma=1", "trial=3")[0] == 0


@pytest.mark.parametrize(
    "more", ["trials=60", "grid.sigma=4", "estimators=[mean,study.resampled]", "target.level=0.01"]
)
def test_an_edited_file_is_refused_like_edited_code(more, command):
    edit("study.py", ESTIMATE, READS_A_FILE)
    Path("shift.txt").write_text("0")
    before = run()
    Path("shift.txt").write_text("0.01")
    code, _, err = command("run", "study.yaml", more)
    assert code == 2
    assert "stored results of mean" in err
    assert "--redo mean to" in err
    assert_same_numbers(sweeps.open(STORE), before)
    code, out, _ = command("replay", STORE, "n=10", "sigma=1", "trial=3")
    assert (code, out.count("a mismatch"), out.count("as stored")) == (1, 1, 1)
    assert command("run", "study.yaml", more, "--redo", "mean")[0] == 0


def test_a_new_estimator_gets_the_data_that_the_stored_ones_got(command):
    edit("study.py", "rng.normal(0.0,", "rng.normal(float(open('shift.txt').read()),")
    Path("shift.txt").write_text("0")
    run("estimators=[mean]")
    assert command("run", "study.yaml", "estimators=[trim10]")[0] == 0
    Path("shift.txt").write_text("0.1")
    new = ["run", "study.yaml", "estimators=[study.resampled]"]
    code, _, err = command(*new)
    assert code == 2
    assert "Location.sample draws other data" in err
    assert sweeps.open(STORE)["estimator"].values.tolist() == ["mean", "trim10"]
    assert command(*new, "--keep")[0] == command(*new, "trials=60")[0] == 0


def test_other_data_is_seen_where_no_stored_metric_shows_it(command):
    edit("study.py", "rng.normal(0.0,", "rng.normal(float(open('shift.txt').read()),")
    edit("study.py", SCORE, RARE_EVENT)
    Path("shift.txt").write_text("0")
    run()
    Path("shift.txt").write_text("0.1")
    code, _, err = command("run", "study.yaml", "trials=60")
    assert code == 2
    assert "Location.sample draws other data" in err


def test_a_redo_that_is_refused_drops_nothing(command):
    before = run()
    edit("study.py", ESTIMATE, "return np.random.default_rng().normal()")
    assert command("run", "study.yaml", "--redo", "mean")[0] == 2
    assert_same_numbers(sweeps.open(STORE), before)
    assert "The code of mean has changed" in command("run", "study.yaml")[2]


def test_a_redo_that_is_interrupted_before_the_check_drops_nothing(command, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = run()
    with monkeypatch.context() as patch:
        patch.setattr(SpotCheck, "finish", interrupt)
        _, _, err = command("run", "study.yaml", "--redo", "mean")
    assert err.endswith("To resume: ratesweep run study.yaml --redo mean\n")
    assert_same_numbers(sweeps.open(STORE), before)

    monkeypatch.setattr(Store, "append", interrupt)
    _, _, err = command("run", "study.yaml", "--redo", "mean")
    assert "Dropped the 300 stored results of mean" in err
    assert err.endswith("To resume: ratesweep run study.yaml\n")


def test_shards_from_before_and_after_an_edit_do_not_merge(command):
    edit("study.py", ESTIMATE, READS_A_FILE)
    shards = [STORE.replace(".zarr", f".shard-{k}-of-2.zarr") for k in (1, 2)]
    for shard in (1, 2):
        Path("shift.txt").write_text(str(shard))
        run(f"shard={shard}/2")
    code, _, err = command("merge", *shards, "-o", STORE)
    assert code == 2
    assert "other code or data" in err
    assert not Path(STORE).exists()
    run("shard=1/2", redo="mean")
    assert command("merge", *shards, "-o", STORE)[0] == 0


def test_keep_accepts_an_edited_file_once(command):
    edit("study.py", ESTIMATE, READS_A_FILE)
    Path("shift.txt").write_text("0")
    run()
    Path("shift.txt").write_text("0.01")
    code, _, err = command("run", "study.yaml", "trials=60", "--keep")
    assert code == 0
    assert "now come out differently" in err
    assert command("run", "study.yaml", "trials=70")[0] == 0
    Path("shift.txt").write_text("0.02")
    assert command("run", "study.yaml", "trials=80")[0] == 2


def test_an_edit_that_moves_only_the_rare_errors_is_seen(command):
    edit("study.py", ESTIMATE, READS_A_FILE)
    edit("study.py", SCORE, '{"squared_error": float(estimate > 0.9), "error": 0}')
    Path("shift.txt").write_text("0")
    cell = ["grid.n=10", "grid.sigma=1", "estimators=[mean]"]
    assert 0 < run(*cell, "trials=1000")["squared_error"].sum() < 8
    Path("shift.txt").write_text("-1")
    assert command("run", "study.yaml", *cell, "trials=1100")[0] == 2


def test_a_run_with_nothing_to_do_runs_no_trial():
    edit("study.py", ESTIMATE, "open('calls.txt', 'a').write('.')\n    return data.mean()")
    run()
    before = snapshot(".")
    run()
    unlocked = {path: file for path, file in snapshot(".").items() if "writer" not in path.name}
    assert unlocked.items() <= before.items()


def test_code_that_cannot_repeat_says_so_everywhere(command):
    edit("study.py", DRAW, f"return {UNSEEDED['default_rng']}, 0.0")
    for trials in (20, 30):
        code, out, _ = command("run", "study.yaml", "repeatable=false", f"trials={trials}")
        assert code == 0
        assert "repeatable: false" in out
    sweeps.merge([STORE], "merged")
    analysis.report(sweeps.open("merged"), "page.html")
    assert "repeatable: false" in Path("page.html").read_text()
    assert "repeatable: false" in command("status", "merged")[1]
    assert command("run", "study.yaml")[0] == 2
    edit("study.py", "np.random.default_rng()", "rng")
    run(redo=["mean", "trim10"])
    assert "repeatable" not in command("status", STORE)[1]


LIBRARIES = """
import joblib
import statsmodels.api as sm
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LassoCV


def columns(data):
    return np.column_stack([np.roll(data, 1), np.roll(data, 2)])


def forest(data):
    return RandomForestRegressor(5, n_jobs=2).fit(columns(data), data).predict([[0, 0]])[0]


def lasso(data):
    return LassoCV(cv=3, selection="random").fit(columns(data), data).intercept_


def huber(data):
    return sm.RLM(data, sm.add_constant(columns(data))).fit().params[0]


def bootstrap(data, rng):
    tasks = (joblib.delayed(resampled)(data, child) for child in rng.spawn(3))
    return np.mean(joblib.Parallel(2)(tasks))
"""


def test_libraries_that_repeat_raise_no_alarm():
    edit("study.py", "SHIFT = 0.0", f"SHIFT = 0.0\n{LIBRARIES}")
    study = ["estimators=[study.forest,study.lasso,study.huber,study.bootstrap]", "grid.n=30"]
    run(*study, "trials=2")
    assert (run(*study, "trials=4")["status"] == 1).all()


POOLS = """
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor


@dataclass
class Part:
    total: float


def total(data):
    return Part(data.sum())


def forked(data):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(total, [data]).total / len(data)


def spawned(data):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(total, data).result().total / len(data)


def pickled(data):
    return pickle.loads(pickle.dumps(total(data))).total / len(data)
"""
SCRIPT = """
if __name__ == "__main__":
    from ratesweep import sweeps

    estimators = [mean, forked, spawned, pickled]
    sweep = {"experiment": Location, "estimators": estimators, "grid": {"n": 10}, "trials": 2}
    sweeps.run(sweep | {"store": "results/study.zarr"})
"""


@pytest.mark.parametrize("script", [False, True], ids=["module", "script"])
def test_an_estimator_can_hand_its_own_functions_to_other_processes(script):
    edit("study.py", "SHIFT = 0.0", f"SHIFT = 0.0\n{POOLS}")
    if script:
        Path("study.py").write_text(Path("study.py").read_text() + SCRIPT)
        subprocess.run([sys.executable, "study.py"], check=True, capture_output=True)
    else:
        estimators = "estimators=[mean,study.forked,study.spawned,study.pickled]"
        run(estimators, "grid.n=10", "grid.sigma=1", "trials=2")
    errors = sweeps.open(STORE)["error"].squeeze().values
    np.testing.assert_allclose(errors, errors[[1] * 4], equal_nan=False)
