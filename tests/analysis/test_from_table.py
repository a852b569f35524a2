"""A tidy table as a Dataset, held against what pandas makes of the same rows."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from ratesweep import analysis
from ratesweep.analysis import schema
from ratesweep.tasks.errors import InputError

KEYS = ["method", "n", "d"]


def study(trials=6):
    cells = itertools.product(["ols", "ridge"], [100, 20, 400], [0.5, 2.0], range(1, trials + 1))
    frame = pd.DataFrame(cells, columns=[*KEYS, "rep"])
    rng = np.random.default_rng(0)
    return frame.assign(cover=rng.random(len(frame)) < 0.7, error=rng.random(len(frame)))


def read(frame, parameters=("n", "d"), **options):
    return analysis.from_table(
        frame, estimator="method", trial="rep", parameters=parameters, **options
    )


def ragged():
    frame = study(trials=20).sample(frac=0.7, random_state=1)
    frame = frame[(frame.n != 400) | (frame.d != 2.0)]
    return frame.assign(error=frame.error.mask(frame.error < 0.1))


@pytest.mark.parametrize("metric", ["cover", "error"])
def test_ragged_cells_with_missing_values_have_the_means_and_counts_of_their_rows(metric):
    frame = ragged()
    expected = frame.groupby(KEYS)[metric].agg(["mean", "sem", "count", "size"])
    table = analysis.summarize(read(frame)).query("metric == @metric")
    assert list(zip(table.estimator, table.n, table.d, strict=True)) == list(expected.index)
    np.testing.assert_allclose(table["mean"], expected["mean"])
    assert table.done.tolist() == expected["count"].tolist()
    assert table.missing.tolist() == (expected["size"] - expected["count"]).tolist()
    assert not table.failed.any()
    assert not table.pending.any()


IDS = {
    "from 1": lambda frame: frame.rep,
    "with gaps": lambda frame: frame.rep**3 * 10**12,
    "text": lambda frame: "run " + frame.rep.astype(str),
    "running on": lambda frame: frame.groupby(["n", "d", "rep"]).ngroup(),
}


@pytest.mark.parametrize("ids", IDS)
def test_trials_with_one_id_stay_paired(ids):
    frame = ragged()
    wide = frame.pivot(index=["n", "d", "rep"], columns="method", values="error").dropna()
    means = wide.groupby(["n", "d"]).mean()
    results = read(frame.assign(rep=IDS[ids](frame)))
    assert results.sizes["trial"] <= 20
    table = analysis.summarize(results, "error", baseline="ols").query("estimator == 'ridge'")
    assert table.paired.tolist() == wide.groupby(["n", "d"]).size().tolist()
    np.testing.assert_allclose(table.paired_ratio, means.ridge / means.ols)


def test_scattered_values_become_points_and_memory_follows_the_rows():
    rng = np.random.default_rng(2)
    points = pd.DataFrame(rng.random((500, 3)).round(6), columns=["c", "a", "b"])
    frame = points.merge(pd.DataFrame({"n": [10, 20, 40]}), how="cross").assign(rep=0)
    deep = frame.iloc[[0] * 20_000].assign(rep=np.arange(1, 20_001))
    frame = pd.concat([frame, deep]).assign(method="m", error=lambda rows: rows.a * rows.n + rows.b)
    tracemalloc.start()
    results = read(frame, ["c", "a", "b", "n"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert dict(results.sizes) == {"estimator": 1, "n": 3, "point": 500, "trial": 20_001}
    assert peak < 10e6  # one dense variable would take 240 MB
    table = analysis.summarize(results)
    assert len(table) == 1500
    np.testing.assert_allclose(table["mean"], table.a * table.n + table.b)


def test_values_of_any_type_are_read_as_they_are_meant():
    frame = pd.DataFrame(
        {
            "method": [1, 1, 2],
            "rep": pd.Categorical(["b", "a", "a"]),
            "n": ["1e+05"] * 3,
            "d": [0.3, 0.1 + 0.2, 0.3],
            "rate": np.float32([0.1] * 3),
            "flag": ["TRUE", None, "false"],
            "steps": pd.array([4, pd.NA, 6], "Int64"),
            "remark": ["fine", None, "slow"],
        }
    )
    results = read(frame.set_index(["method", "rep"]), ["d", "rate", "n"])
    assert results.attrs["metrics"] == ["flag", "steps"]
    assert results.estimator.values.tolist() == ["1", "2"]
    assert repr([results[name].item() for name in ("n", "d", "rate")]) == "[100000, 0.3, 0.1]"
    np.testing.assert_array_equal(results.flag[:, 0], [[np.nan, 1], [0, np.nan]])
    np.testing.assert_array_equal(results.steps[:, 0], [[np.nan, 4], [6, np.nan]])


def test_names_that_a_store_cannot_have_are_changed_with_a_note(capsys):
    frame = study().assign(**{"status": 1, "N": 2, "a/b": 3, "status_": 4, "error-status": 5})
    results = read(frame)
    means = {name: results[name].mean().item() for name in results.attrs["metrics"][2:]}
    assert means == {"status__": 1, "N_": 2, "a_b": 3, "status_": 4, "error_status": 5}
    assert "'N' is N_" in capsys.readouterr().err


def test_labels_that_look_alike_are_two_if_a_trial_has_both():
    assert read(study().replace({"ols": "t", "ridge": "T"})).sizes["estimator"] == 2


@pytest.mark.parametrize("shared", [True, False])
def test_an_exported_axis_is_known_by_its_seconds(shared):
    frame = study().rename(columns={"method": "estimator", "rep": "trial"})
    frame.insert(4, "status", "done")
    frame["seconds"] = frame.trial / frame.n if shared else frame.error
    results = analysis.from_table(frame, estimator="estimator", trial="trial")
    assert results.attrs["parameters"] == (["n"] if shared else ["n", "d"])
    assert schema.axis(results, "error") == ("d" if shared else None)


@pytest.mark.parametrize("parameters", [["n"], None])
def test_along_an_axis_a_repeated_metric_counts_once_and_an_absent_row_is_missing(parameters):
    frame = study()
    frame["start"] = frame.groupby(["method", "n", "rep"]).error.transform("first")
    frame = frame.drop(index=5)
    table = analysis.summarize(read(frame, parameters, axis="d"))
    start, error = (table[table.metric == name] for name in ("start", "error"))
    once = frame.drop_duplicates(["method", "n", "rep"]).groupby(["method", "n"]).start
    np.testing.assert_allclose(start[["mean", "se"]], once.agg(["mean", "sem"]))
    np.testing.assert_allclose(
        error[["mean", "se"]], frame.groupby(KEYS).error.agg(["mean", "sem"])
    )
    assert (start.missing.sum(), error.missing.sum()) == (0, 1)


@pytest.mark.parametrize(
    ("frame", "axis", "message"),
    [
        (study().assign(rep=IDS["running on"]), "d", "no trial has two of its values"),
        (study().assign(d=lambda frame: frame.error), "d", "a trial has few of its 72 values"),
        (study().assign(k=1), ["d", "k"], "Row 0 has d and k"),
        (study().replace({"d": {2.0: np.nan}}), "d", "Row 6 has no d"),
        (study(), "n", "n is named twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_that_cannot_be_an_axis_is_refused(frame, axis, message):
    with pytest.raises(InputError, match=message):
        read(frame, ["n"], axis=axis)


def test_the_size_is_n_or_as_given_or_none():
    renamed = study().rename(columns={"n": "steps"})
    assert schema.size(read(study()).attrs) == "n"
    assert schema.size(read(renamed, ["steps", "d"]).attrs) is None
    assert schema.size(read(renamed, ["steps", "d"], size="steps").attrs) == "steps"
    with pytest.raises(InputError, match="d cannot be the size"):
        read(study(), size="d")


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (study(), ["n", "d"]),
        (study().iloc[:, ::-1].assign(truth=1.0), ["n", "d"]),
        (study().query("n == 20 or rep < 4"), ["n", "d"]),
        (study().query("n == 20 and d == 2").drop(columns="d"), ["n"]),
        (study().query("n == 20 and d == 2").drop(columns=["n", "d"]), []),
    ],
)
def test_parameters_are_found_where_the_table_leaves_no_doubt(frame, expected, capsys):
    assert read(frame, None).attrs["parameters"] == expected
    assert "Taken as parameters" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("frame", "suggested"),
    [
        (study().assign(rep=IDS["running on"]), "n,d"),
        (study().assign(rep=IDS["running on"]).rename(columns={"n": "m"}), "m,d"),
        (study().assign(truth=lambda frame: frame.d * 2), "n,d,truth"),
        (ragged(), "n,d"),
    ],
)
def test_parameters_are_not_guessed_where_it_does(frame, suggested):
    with pytest.raises(InputError, match=f"--parameters {suggested} "):
        read(frame, None)


def spoilt(column, value):
    frame = study().astype({column: object})
    frame.loc[3, column] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (spoilt("rep", 2), "row 1 and row 3 both have method=ols, n=100, d=0.5, rep=2"),
        (study().rename(columns={"rep": "reps"}), "Unknown column 'rep'. Did you mean 'reps'"),
        (spoilt("error", "diverged"), "Row 3, error: 'diverged' is not a number"),
        (spoilt("cover", "maybe"), "Row 3, cover: 'maybe'"),
        (spoilt("n", "1oo"), "Row 3, n: '1oo'"),
        (spoilt("error", np.inf), "Row 3, error: 'inf' is not finite"),
        (spoilt("method", "OLS"), "method is 'OLS' in row 3 and 'ols' in row 0"),
        (spoilt("d", None), "d has no value in row 3"),
        (study().drop(columns=["cover", "error"]), "No column of numbers"),
        (study()[:0], "no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named(frame, message):
    with pytest.raises(InputError, match=message):
        read(frame)
