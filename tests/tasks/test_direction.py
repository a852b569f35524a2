import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratesweep.tasks.errors import InputError
from ratesweep.tasks.lingam import direction

FREE = ["adaptive", "sobolev", "pairwise_entropy", "median_of_means"]


def pair(n, slope=0.8, seed=0):
    rng = np.random.default_rng(seed)
    cause = rng.exponential(size=n)
    return cause, slope * cause + rng.uniform(-1, 1, n)


@pytest.mark.parametrize("slope", [0.3, -0.5, 3, -3])
@pytest.mark.parametrize("method", FREE)
def test_a_planted_cause_is_found_even_in_sorted_rows(method, slope):
    x, y = pair(40_000, slope)
    x, y = np.sort(x), y[np.argsort(x)]
    assert direction(x, y, method).forward
    assert not direction(y, x, method).forward


@given(
    st.integers(0, 999), st.sampled_from(FREE), st.floats(-2, 2), st.sampled_from([1e-30, -3, 1e30])
)
def test_order_shift_and_units_change_nothing(seed, method, slope, unit):
    """On Gaussian data, where the evidence is as slight as it gets."""
    rng = np.random.default_rng(seed)
    x = np.rint(1000 * rng.normal(size=200))
    y = np.rint(slope * x + 1000 * rng.normal(size=200))
    answer = direction(x, y, method).forward
    assert direction(y, x, method).forward != answer
    assert direction(x + 1e10, y * unit, method).forward == answer
    assert direction(x.astype(np.int16), y.astype(int) - 10**10, method).forward == answer
    assert direction(pd.Series(x, dtype="Int64"), y.astype("f4")[:, None], method).forward == answer


@pytest.mark.parametrize("method", FREE[:3])
def test_a_tie_goes_to_a_seeded_coin_and_still_swaps(method):
    a, b = pair(30)
    x, y = np.r_[a, b], np.r_[b, a]
    answers = [direction(x, y, method, seed=seed).forward for seed in range(20)]
    assert set(answers) == {True, False}
    assert answers == [not direction(3 * y, x + 5, method, seed=seed).forward for seed in range(20)]


@pytest.mark.parametrize("method", ["covariance", "minimax"])
def test_rules_that_depend_on_units_need_the_class(method):
    x, noise = np.random.default_rng(0).normal(size=(2, 5000))
    y = 0.5 * x + noise
    stated = {"beta": 0.5, "nu": 0.0, "rho": 1}
    assert direction(x + 100, y, method, **stated).forward
    assert not direction(10 * x, y, method, **stated).forward
    with pytest.raises(InputError, match="needs the class stated: pass beta"):
        direction(x, y, method)
    with pytest.raises(InputError, match="same covariances"):
        direction(x, y, method, **stated | {"rho": 0.5})


def test_covariance_takes_variances_whose_ratio_is_beyond_a_double():
    x, y = pair(60)
    assert direction(1e-100 * x, 1e100 * y, "covariance", beta=1, rho=1).forward
    assert not direction(1e100 * x, 1e-100 * y, "covariance", beta=1, rho=1).forward


def test_minimax_uses_the_score_where_the_classes_overlap():
    x, y = pair(20_000)
    assert direction(100 * x, y, "minimax", beta=0.5, nu=0.02, rho=0.5).forward


X, Y = pair(60)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, np.full(60, 0.1)), "y is constant"),
        ((X, 3 - 2 * X), "collinear"),
        ((X / 100 + 1e10, X), "collinear"),
        (((X + 1e4).astype("f4"), X), "collinear"),
        ((np.r_[X[:-1], np.nan], Y), "x has NaN or infinity, first in row 59"),
        ((X, np.r_[np.inf, Y[1:]]), "y has NaN or infinity, first in row 0"),
        ((X, [None, *Y[1:]]), "NaN"),
        ((np.ma.masked_greater(X, 1), Y), "masked"),
        ((X, Y[1:]), "lengths differ"),
        ((X[:5], Y[:5]), "Too few rows"),
        (([], []), "Too few rows"),
        ((X[:47], Y[:47], "median_of_means"), "needs 48"),
        ((X * 1e200, Y), "Rescale"),
        ((X.astype(str), Y), "real numbers"),
        ((X.reshape(2, 30), Y), "one column"),
        ((X, Y, "sobolv"), "Did you mean 'sobolev'"),
        ((X, Y, "likelihood_ratio"), "only in sweeps"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        direction(*arguments)


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
@pytest.mark.parametrize("method", ["adaptive", "sobolev"])
def test_extra_memory_stays_under_the_inputs_size(method, dtype):
    table = (np.transpose(pair(500_000)) * 1000).astype(dtype, order="C")
    direction(*table[:40_000].T, method)
    tracemalloc.start()
    direction(*table.T, method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes


@pytest.mark.parametrize("method", FREE)
def test_balanced_binary_columns_swap_too(method):
    x = np.array([0, 1] * 30)
    y = np.r_[1 - x[:10], x[10:]]
    assert direction(x, y, method).forward != direction(y, x, method).forward


def test_units_break_no_tie_between_blocks():
    x, noise = np.random.default_rng(13).integers(0, 5, (2, 60))
    assert len({direction(k * x, x + noise, "median_of_means") for k in (1, 10, 0.3)}) == 1


def test_integers_beyond_a_doubles_precision():
    x, noise = np.random.default_rng(0).integers(0, 100, (2, 2000))
    assert direction(x + 1_700_000_000_000_000_000, x + noise).forward
