"""Estimates and truths come back from their numbers just as they were, or are said not to."""

import json
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from ratesweep.tasks import kept

DTYPES = st.sampled_from(["float64", "float32", "int32", "uint8", "bool"]).map(np.dtype)
LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(),
    st.integers(-(2**53), 2**53),
    DTYPES.flatmap(arrays.from_dtype),
    arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3)),
)


def containers(parts):
    keys = st.sampled_from(["a", "b", 3])
    lists = st.lists(parts, max_size=3)
    return lists | lists.map(tuple) | st.dictionaries(keys, parts)


VALUES = LEAVES | containers(LEAVES | containers(LEAVES))


@given(VALUES, VALUES)
def test_a_trial_comes_back_with_the_same_types_and_numbers(estimate, truth):
    form, numbers = kept.taken_apart(estimate, truth, 100)
    form = json.loads(json.dumps(form))
    assert kept.is_faithful(form)
    assert len(kept.outputs(form)) == len(numbers)
    twice = np.array([numbers, numbers], float).T
    estimates, truths = kept.put_together(form, twice)
    with np.printoptions(floatmode="unique"):
        assert repr(list(zip(estimates, truths, strict=True))) == repr([(estimate, truth)] * 2)


@dataclass
class Fit:
    slope: float
    model: object


def a_list_inside_itself():
    looped = [1.0]
    looped.append(looped)
    return looped


@pytest.mark.parametrize(
    ("estimate", "names"),
    [
        (namedtuple("Test", "statistic p")(2.0, 0.1), ["estimate_statistic", "estimate_p"]),
        (Fit(2.0, object()), ["estimate_slope"]),
        ((2.0, np.zeros(17)), ["estimate_0"]),
        ({"p": 0.1, "method": "exact"}, ["estimate_p"]),
        ((np.zeros(9), np.zeros(9)), []),
        (2**53 + 1, []),
        (np.array([2**60]), []),
        (1j, []),
        (np.ma.masked_array([1.0], [True]), []),
        (a_list_inside_itself(), ["estimate_0", "estimate_1_0", "estimate_1_1_0"]),
    ],
)
def test_of_anything_else_the_small_numeric_parts_are_kept_and_not_trusted(estimate, names):
    form, numbers = kept.taken_apart(estimate, 0.5, 16)
    assert not kept.is_faithful(form)
    assert [output.name for output in kept.outputs(form)] == [*names, "truth"]
    assert len(numbers) == len(names) + 1
