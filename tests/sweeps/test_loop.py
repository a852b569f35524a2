"""The one loop, on an executor that runs real trials in this process, in a scripted order."""

from contextlib import nullcontext
from dataclasses import dataclass
from itertools import count

import numpy as np
import pytest

from ratesweep import analysis, sweeps
from ratesweep.sweeps.executors.protocol import Block
from ratesweep.sweeps.run import driver
from ratesweep.sweeps.run.record import Flags
from ratesweep.sweeps.spec import loading

from scripted import Killed, Scripted
from studies import assert_same_numbers

SCALES = [30.0, 100.0, 300.0]


@dataclass(frozen=True)
class Decay:
    n: int
    scale: float = 1.0
    metrics = ("loss",)

    def sample(self, rng):
        return rng.random() * self.scale / self.n, None

    def score(self, estimate, truth):
        return {"loss": estimate}


def identity(data):
    return data


def search(store, choose, overrides=(), **options):
    settings = {
        "experiment": Decay,
        "estimators": [identity],
        "grid": {"scale": SCALES},
        "target": {"level": 0.05},
        "store": str(store),
    }
    sweep = loading.load(settings, overrides)
    executor = Scripted(sweep, choose, **options)
    driver.execute(sweep, Flags(), connect=lambda _: nullcontext(executor))
    return executor


def scales_of(work):
    return (
        {cell["scale"] for cell in work.parameters.values()} if isinstance(work, Block) else set()
    )


def test_a_search_runs_to_its_end_while_another_has_not_had_its_first_trials(tmp_path):
    def all_but_the_slow_search(submitted):
        quick = [index for index, work in enumerate(submitted) if SCALES[0] not in scales_of(work)]
        return quick[0] if quick else 0

    # With one trial in a block, no block serves two searches.
    overrides = ["cluster.block_trials=1", "target.precision=0.3"]
    executor = search(tmp_path / "store", all_but_the_slow_search, overrides=overrides)
    is_of_slow_search = [SCALES[0] in scales_of(block) for block in executor.ended]
    assert is_of_slow_search == sorted(is_of_slow_search)
    table = analysis.sample_complexity(sweeps.open(tmp_path / "store"))
    np.testing.assert_allclose(table["sample_complexity"], np.multiply(SCALES, 10), rtol=0.4)


def unseeded(data):
    return np.random.default_rng().random()


def test_a_run_that_is_killed_just_before_its_spot_check_ends_is_checked_on_resuming(tmp_path):
    settings = {"experiment": Decay, "estimators": [unseeded], "grid": {"n": [1, 2]}, "trials": 50}
    sweep = loading.load(settings | {"store": str(tmp_path / "store")}, [])

    def all_but_the_second_probe(submitted):
        blocks = [index for index, work in enumerate(submitted) if isinstance(work, Block)]
        if not blocks and len(submitted) == 1:
            raise Killed
        return blocks[0] if blocks else 0

    def run(choose):
        driver.execute(sweep, Flags(), connect=lambda _: nullcontext(Scripted(sweep, choose)))

    with pytest.raises(Killed):
        run(all_but_the_second_probe)
    assert sweeps.open(tmp_path / "store")["completed"].sum() > 90
    with pytest.raises(sweeps.InputError, match="generator with no seed"):
        run(lambda submitted: 0)


def test_searches_store_the_same_after_any_order_of_answers_losses_and_kills(tmp_path):
    search(tmp_path / "calm", lambda submitted: 0)
    rng = np.random.default_rng(0)
    answers, kills = count(), [2, 10, 20, 30]
    in_many_blocks = ["cluster.block_trials=20"]  # of some 690 trials in all

    def at_random(submitted):
        if next(answers) in kills:
            raise Killed
        return rng.integers(len(submitted))

    for _ in kills:
        with pytest.raises(Killed):
            search(tmp_path / "rough", at_random, in_many_blocks, lose=lambda: rng.random() < 0.1)
    search(tmp_path / "rough", at_random, in_many_blocks)
    assert_same_numbers(sweeps.open(tmp_path / "rough"), sweeps.open(tmp_path / "calm"))
