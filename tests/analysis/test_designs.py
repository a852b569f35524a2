"""Selections, fits, text and figures where the size is not n, or the cells are no plain grid."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from ratesweep import analysis
from ratesweep.analysis import figures, schema
from ratesweep.analysis.report import overview
from ratesweep.tasks.errors import InputError

import planted

SIZES = [10, 40, 160, 640]
PENALTIES = np.array([0, 0.01, 0.1, 1])


def grid():
    return planted.dataset(planted.noisy(lambda n, d: d / n), {"n": SIZES, "d": [1, 2, 4]}, 20)


def cloud(count=5000, **axes):
    a, b = np.exp(np.random.default_rng(0).uniform(-2, 2, (2, count)))
    k = np.random.default_rng(1).integers(1, 100, count)
    law = planted.noisy(lambda a, b, k, n=1: a * b**-2 * k**0.5 / n)
    return planted.scattered(law, {"a": a, "b": b, "k": k}, 4, **axes)


def path():
    noise = np.random.default_rng(0).normal(1, 0.01, (len(SIZES), 10, 1))
    values = noise * (1 / np.array(SIZES)[:, None, None] + PENALTIES**2)
    return planted.along(values, "lam", PENALTIES, size="n", n=SIZES)


def drawn(figure, results, gid, **options):
    ax = figure(Figure().subplots(), results, **options)
    return ax, ax.findobj(lambda artist: artist.get_gid() == gid)


def test_a_size_by_another_name_gives_the_same_numbers():
    renamed = grid().rename(n="m").assign_attrs(parameters=["m", "d"], size="m")
    for level in (None, 0.02):
        text = overview.of_fit(grid(), level, None)
        expected = text.replace("n→", "m→").replace("n=", "m=").replace("the n ", "the m ")
        assert overview.of_fit(renamed, level, None) == expected
    predicted = analysis.predict(renamed, {"m": 1e4}).rename(columns={"m": "n"})
    pd.testing.assert_frame_equal(predicted, analysis.predict(grid(), {"n": 1e4}))
    assert drawn(figures.error_curves, renamed, "mean")[0].get_xlabel() == "m"


def test_with_no_size_there_are_slopes_and_figures_but_no_n_star():
    results = grid().assign_attrs(size="")
    table = analysis.fit(results)
    assert table["limit"].tolist() == ["", ""]
    np.testing.assert_allclose(table["exponent"], [-1, 1], atol=0.02)
    assert "Exponents of loss" in overview.of_run(results, None)
    assert drawn(figures.phase_diagram, results, "map")[1][0].get_array().shape == (3, 4)
    with pytest.raises(InputError, match="N\\* is a value of the size, and it has none"):
        analysis.sample_complexity(results)


def test_a_run_with_no_parameter_ends_with_its_mean():
    results = planted.dataset(lambda shape: np.array([1, 3]), {}, 2).assign_attrs(size="")
    assert "2.0 ± 1.0" in overview.of_run(results, None)


def test_points_and_axes_are_selected_by_values_and_ranges():
    results = cloud(200)
    a, k = results["a"].values, results["k"].values
    chosen = analysis.select(results, {"a": "0.5..2", "k": "range(1,100,2)"})
    assert chosen["a"].values.tolist() == a[(a >= 0.5) & (a <= 2) & (k % 2 == 1)].tolist()
    assert analysis.select(results, {"a": schema.spell_value(a[7])})["k"].values.tolist() == [k[7]]
    with pytest.raises(InputError, match=r"No results at a=9.* \(200 in all, from 0.13"):
        analysis.select(results, {"a": 9})
    assert analysis.select(path(), {"lam": "..0.01"})["lam"].values.tolist() == [0, 0.01]


def test_scattered_points_are_fitted_jointly_and_summed_up():
    results = cloud(n=[10, 100])
    table = analysis.fit(results).set_index("parameter")
    np.testing.assert_allclose(
        table.loc[["n", "a", "b", "k"], "exponent"], [-1, 1, -2, 0.5], atol=0.002
    )
    assert table.loc["a", "model"] == "power, jointly with b, k"
    text = overview.of_run(results, None)
    median = results["loss"].sel(n=10).mean("trial").median().item()
    assert "over 5,000 points in a, b, k" in text
    assert f"{median:.4g}" in text
    assert len(text.splitlines()) < 25


def test_points_with_no_logarithm_are_counted():
    results = cloud(200, size="")
    results["b"] = results["b"].where(np.arange(200) >= 30, -1)
    assert "leaves out 30 of 200 values, where b is 0" in analysis.fit(results).attrs["notes"][0]


def test_a_prediction_takes_every_parameter_of_the_points():
    results = cloud(200, size="")
    k = int(results["k"][0])  # a value that was swept
    row = planted.only(analysis.predict(results, {"a": 3, "b": 2, "k": k}))
    assert row.value == pytest.approx(3 / 4 * k**0.5, rel=0.02)
    with pytest.raises(InputError, match="The points move in b, k too"):
        analysis.predict(results, {"a": 3})


def test_scattered_points_are_dots():
    results = cloud(size="")
    means = results["loss"].mean("trial").values[0]
    _, (dots,) = drawn(figures.phase_diagram, results, "map", x="a", y="b")
    np.testing.assert_allclose(dots.get_offsets(), np.column_stack([results["a"], results["b"]]))
    np.testing.assert_allclose(dots.get_array(), means)
    _, (line,) = drawn(figures.error_curves, results, "mean", x="b")
    np.testing.assert_allclose(line.get_ydata(), means[np.argsort(results["b"].values)])
    assert line.get_linestyle() == "None"


def test_a_path_is_drawn_against_its_axis():
    ax, lines = drawn(figures.error_curves, path(), "mean", x="lam", metric="median(loss)")
    assert (ax.get_xscale(), ax.get_ylabel()) == ("symlog", "median(loss)")
    assert [line.get_label() for line in lines] == [f"n={n}" for n in SIZES]
    np.testing.assert_allclose(lines[0].get_ydata(), 0.1 + PENALTIES**2, rtol=0.02)


def test_the_page_of_a_path_counts_each_trial_once_and_names_its_measure(tmp_path):
    results = path()
    results[schema.status_of("loss")] = results["status"].copy()
    results[schema.status_of("loss")][0, 0, 0] = schema.MISSING
    results["loss"][0, 0, 0, 2:] = np.nan
    assert "(1 missing)" in overview.of_run(results, None)
    chosen = analysis.select(results, {"lam": "0.01.."})
    (page,) = analysis.report(chosen, tmp_path / "a.html", metric="rms(loss)")
    text = page.read_text("utf-8")
    for words in (
        "39 trials done",
        "1 with a missing value",
        "leaves out lam = 0,",
        "Against the param",
    ):
        assert words in text
    assert "Exponents of rms(loss)" in text
    assert "he mean" not in text
