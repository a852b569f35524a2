"""The generators that libraries keep are seeded for each trial, apart from `rng`."""

# ruff: noqa: NPY002

import random
from dataclasses import dataclass

import numba
import numpy as np
import pytest
import scipy.stats

from ratesweep.tasks import global_generators
from ratesweep.tasks.blocks import Habits, run_block, run_trial
from ratesweep.tasks.outcomes import Span
from ratesweep.tasks.streams import cell_key, stream
from ratesweep.tasks.trials import Labelled, Study

TRIALS = 80


def study_of(sample, estimator=lambda data, rng: data, **options):
    @dataclass(frozen=True)
    class Draw:
        n: int
        metrics = ("value",)

        def sample(self, rng):
            return sample(rng), None

        def score(self, estimate, truth):
            return {"value": estimate}

    return Study(Draw, {}, (Labelled("rule", estimator, options, "second", False),), 0)


def values(study, trials=range(TRIALS), habits=None):
    with global_generators.borrowed():
        outcomes = run_block(study, [Span(0, (0,), trials)], {0: {"n": 1}}, 60, habits=habits)
    assert not outcomes.failures
    return outcomes.metrics.ravel().tolist()


def one_by_one(study):
    with global_generators.borrowed():
        return [run_trial(study, 0, {"n": 1}, trial)["value"] for trial in range(TRIALS)]


@numba.njit
def compiled_numpy():
    return np.random.random()


@numba.njit
def compiled_python():
    return random.random()


def peek():
    state = np.random.get_state()
    drawn = np.random.random()
    np.random.set_state(state)
    return drawn


DRAWS = {
    "numpy": np.random.random,
    "numpy's spare normal": np.random.randn,
    "random": lambda: random.gauss(0, 1),
    "scipy": scipy.stats.norm.rvs,
    "numba's numpy": compiled_numpy,
    "numba's random": compiled_python,
    "a draw that is put back": peek,
    "the state as a seed": lambda: float(np.random.get_state()[1][1]),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_global_draw_depends_on_its_coordinates_alone(draw):
    draw()
    for study in (study_of(lambda rng: draw()), study_of(lambda rng: 0, lambda data, rng: draw())):
        together = values(study)
        assert len(set(together)) == TRIALS
        assert one_by_one(study) == together
        assert values(study, range(TRIALS)[::-1])[::-1] == together


def test_a_generator_that_few_trials_use_is_still_seeded():
    study = study_of(lambda rng: random.random() if rng.random() < 0.03 else 0.0)
    habits = Habits(compared={(0,): TRIALS})
    assert values(study, habits=habits) == one_by_one(study)
    assert habits.used == {"random"}


def test_a_draw_that_is_put_back_is_seen_in_a_later_cell_too():
    study = study_of(lambda rng: peek())
    assert values(study, habits=Habits(compared={(0,): TRIALS})) == one_by_one(study)


def test_a_trial_may_replace_numpys_bit_generator():
    def sample(rng):
        first = np.random.random()
        np.random.set_bit_generator(np.random.PCG64(0))
        return first

    assert values(study_of(sample)) == one_by_one(study_of(lambda rng: np.random.random()))


def test_code_that_draws_from_rng_alone_is_spared_the_seeding():
    habits = Habits()
    values(study_of(lambda rng: rng.random()), habits=habits)
    assert habits.used == set()


def test_seeding_a_global_generator_leaves_rng_alone():
    def sample(rng):
        np.random.seed(0)
        random.seed(0)
        assert np.random.randn() == np.random.RandomState(0).randn()
        assert np.random.get_state()[0] == "MT19937"
        return rng.normal()

    key = cell_key(0, "Draw", {"n": 1}, {})
    assert values(study_of(sample)) == [stream(key, trial).normal() for trial in range(TRIALS)]


def test_no_two_streams_of_a_trial_are_alike():
    def draws(rng):
        return [rng.random(), np.random.random(), random.random(), compiled_numpy()]

    def count(data, rng, law):
        return len({*data, *draws(rng), law.rvs(), compiled_python()})

    assert set(values(study_of(draws, count, law=scipy.stats.uniform()))) == {10}


def test_the_callers_generators_are_put_back():
    before = np.random.get_state(), random.getstate()
    values(study_of(lambda rng: np.random.random() + random.random()))
    np.testing.assert_equal((np.random.get_state(), random.getstate()), before)
