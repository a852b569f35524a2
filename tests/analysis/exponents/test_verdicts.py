import json
import re

import numpy as np
import pytest

from ratesweep import analysis
from ratesweep.analysis.exponents import wording

import planted
from planted import DOUBLING, noisy, only

WIDE = 100 * 2 ** np.arange(8)


@pytest.mark.parametrize(
    ("power", "sharp", "verdict"),
    [
        (-1, True, "consistent"),
        (-0.8, True, "inconsistent"),
        (-0.8, False, "consistent"),
        (-1.2, False, "inconsistent"),
    ],
)
def test_verdicts(power, sharp, verdict):
    def theory(n):
        return {"decay": 7 * n ** float(power), "sharp": sharp}

    row = only(analysis.fit(planted.dataset(noisy(lambda n: 1 / n), {"n": DOUBLING}, 50, theory)))
    assert (row.theory, row.verdict) == (power, verdict)


def test_a_wide_interval_confirms_nothing():
    results = planted.dataset(
        noisy(lambda n: 1 / n, 0.3), {"n": [100, 110]}, 9, lambda n: {"decay": 1 / n, "sharp": 1}
    )
    assert only(analysis.fit(results)).verdict == "inconclusive"


def test_the_theorys_exponent_is_taken_over_the_same_range():
    def law(n):
        return np.log(n) / n

    results = planted.dataset(noisy(law), {"n": [100, 1000]}, 50, lambda n: {"decay": law(n)})
    assert only(analysis.fit(results)).theory == pytest.approx(np.log10(law(1000) / law(100)))


def test_a_law_that_is_the_theorys_gets_its_exponent_beside_a_floor():
    results = planted.dataset(
        lambda shape, n: 3 * np.log(n) / n + 0.02,
        {"n": [250, 500, 1000]},
        2,
        lambda n: {"decay": np.log(n) / n, "floor": 1},
    )
    row = only(analysis.fit(results))
    assert row.theory == pytest.approx(row.exponent, abs=1e-6)


def test_a_slow_start_refutes_no_rate_in_n():
    results = planted.dataset(
        noisy(lambda n: 1 / (n + 100), 0.2),
        *({"n": [*DOUBLING, 8000, 16_000]}, 400, lambda n: {"decay": 1 / n, "sharp": True}),
    )
    row = only(analysis.fit(results))
    assert row.slope_low > -1
    assert row.verdict == "consistent"


@pytest.mark.parametrize(("floor", "verdict"), [(-1, "consistent"), (-2, "inconsistent")])
def test_a_bound_is_compared_term_by_term(floor, verdict):
    results = planted.dataset(
        noisy(lambda n, d: d / n + 0.5 / d, 0.01),
        *({"n": DOUBLING, "d": [8, 16, 32]}, 50),
        lambda n, d: {"decay": 1e3 * d**1.5 / n, "floor": d ** float(floor)},
    )
    table = analysis.fit(results)
    assert table[["parameter", "term"]].values.tolist() == [
        ["n", "decay"],
        ["d", "floor"],
        ["d", "decay"],
    ]
    np.testing.assert_allclose(table["exponent"], [-1, -1, 1], atol=0.02)
    np.testing.assert_allclose(table["theory"], [-1, floor, 1.5], atol=1e-5)
    assert table["verdict"][1:].tolist() == [verdict, "consistent"]


@pytest.mark.parametrize(
    ("law", "sharp", "model"),
    [(lambda n: 1 / n + 0.01, True, "floor"), (lambda n: np.log(n) ** 2 / n, False, "log")],
)
def test_a_term_that_the_theory_lacks_does_not_save_it(law, sharp, model):
    axes = {"n": 10 * 2 ** np.arange(9)}
    row = only(
        analysis.fit(
            planted.dataset(noisy(law, 0.02), axes, 50, lambda n: {"decay": 1 / n, "sharp": sharp})
        )
    )
    assert model in row.model
    assert row.verdict == "inconsistent"


def bounded(law, bound, axis="n", values=WIDE, **options):
    """Return the fit along one axis, under a theory that is only an upper bound."""
    results = planted.dataset(
        noisy(lambda **at: law(at[axis])),
        {"n": [100]} | {axis: values},
        200,
        lambda **at: {"decay": bound(at[axis])},
    )
    return analysis.fit(results, **options)


@pytest.mark.parametrize(
    ("exponent", "words"),
    [(-1.24, "bound holds, with room to spare"), (-1, "bound holds."), (-0.7, "bound is broken")],
)
def test_an_upper_bound_is_printed_as_one_and_judged_in_words(exponent, words):
    table = bounded(lambda n: n ** float(exponent), lambda n: 1 / n)
    assert only(table).bound
    assert "≤ -1.00" in wording.text(table)
    assert words in only(table).reason


@pytest.mark.parametrize(("exponent", "verdict"), [(-1, "consistent"), (-3, "inconsistent")])
def test_towards_0_a_bound_is_broken_by_a_smaller_exponent(exponent, verdict):
    table = bounded(
        lambda h: h ** float(exponent), lambda h: h**-2.0, "h", 0.5 ** np.arange(8), limits={"h": 0}
    )
    assert (only(table).limit, only(table).verdict) == ("h→0", verdict)
    assert "≤ h^-2.00" in wording.text(table)


def test_an_inconclusive_verdict_names_the_remedy_that_does_narrow_the_interval():
    def fitted(values, trials):
        results = planted.dataset(
            noisy(lambda n: 1 / n, 0.5),
            {"n": values},
            trials,
            lambda n: {"decay": 1 / n, "sharp": 1},
        )
        return only(analysis.fit(results))

    short = [100, 130, 170, 220]
    row = fitted(short, 100)
    assert row.verdict == "inconclusive"
    promised = re.search(
        r"try a wider range, with n 16 times as large: about ±([\d.]+)", row.reason
    )
    wider, deeper = fitted([*short, 440, 880, 1760, 3520], 100), fitted(short, 1600)
    assert (wider.high - wider.low) / 2 == pytest.approx(float(promised[1]), rel=0.4)
    assert wider.high - wider.low < deeper.high - deeper.low


def test_a_slope_that_misses_the_theory_asks_for_a_limit():
    results = planted.dataset(
        noisy(lambda n, h: h**2 * (1 + h), 0.01),
        *({"n": [100], "h": [0.1, 0.2, 0.4, 0.8]}, 200),
        lambda n, h: {"decay": h**2, "sharp": True},
    )
    row = only(analysis.fit(results))
    assert (row.limit, row.exponent, row.verdict) == ("", row.slope, "inconclusive")
    assert "--limit 'h=inf' or 'h=0'" in row.reason


@pytest.mark.parametrize("limits", [None, {"n": "inf", "d": "inf"}])
def test_a_theory_is_judged_only_in_the_parameters_that_it_is_about(limits):
    results = planted.dataset(
        noisy(lambda n, d, density: d / n / density),
        *({"n": DOUBLING, "d": [2, 4, 8, 16], "density": [0.1, 0.2, 0.4]}, 50),
        lambda n, d, density: {"decay": d / n * (density**0.1 if limits else 1), "sharp": True},
    )
    results.attrs["limits"] = json.dumps(limits or {})
    table = analysis.fit(results).set_index("parameter")
    assert table["verdict"].tolist() == ["consistent", "consistent", "no theory"]
    assert np.isnan(table["theory"]["density"])
