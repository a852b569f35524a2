"""The commands `table` and `query` on a real store, and the worked example of docs/measures.md."""

import json
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from ratesweep import analysis, sweeps
from ratesweep.analysis.measures import trials

ROOT = Path(__file__).parents[2]
FROZEN = ROOT / "tests/frozen/format1.zarr"
SHAPES = ROOT / "tests/frozen/format2.zarr"


def apply(diff):
    """Make the edit of a `diff` block, which starts with a comment that names the file."""
    comment, *lines = diff.splitlines(keepends=True)
    path = Path(comment.split()[1])
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_worked_example(ray, tmp_path, monkeypatch, command):
    monkeypatch.chdir(shutil.copytree(ROOT / "docs/example", tmp_path / "example"))
    calls, source = tmp_path / "calls", Path("intervals.py")
    record = rf"\g<0>\n    with open({str(calls)!r}, 'a') as log: log.write('\1 ')"
    source.write_text(re.sub(r"def (\w+)\(data.*", record, source.read_text()))

    page = (ROOT / "docs/measures.md").read_text().split("\n## Performance")[0]
    called_in_runs, printed = [], ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "diff":
            apply(block)
        elif language == "sh":
            for line in block.splitlines():
                calls.write_text("")
                code, printed, err = command(*shlex.split(line, comments=True)[1:])
                assert code == 0, err
                if line.startswith("ratesweep run"):
                    called_in_runs.append(Counter(calls.read_text().split()))
        elif language == "python":
            exec(block, {})
        else:
            assert block == (Path("coverage.tex").read_text() if language == "latex" else printed)

    # The spot check repeats a few trials of each run.
    first, with_length, with_hc3 = called_in_runs
    of_one_method, spot_check = 2 * 2 * 500, 200
    assert min(first[name] for name in ("classical", "sandwich", "bootstrap")) >= of_one_method
    assert with_hc3.pop("hc3") >= of_one_method
    assert max(with_length.total(), with_hc3.total()) < spot_check
    results = sweeps.open("intervals.zarr")
    assert (results["length"] == results["estimate_high"] - results["estimate_low"]).all()
    exact = analysis.performance(results.sel(estimator=["classical"], gamma=0), "slope")
    assert (abs(exact.query("measure == 'coverage'")["value"] - 0.95) < 0.03).all()


def test_single_trials_go_to_parquet_as_they_do_to_csv(tmp_path, command):
    for name in ("trials.parquet", "trials.csv"):
        assert command("query", FROZEN, "--trials", "-o", tmp_path / name)[:2] == (0, "")
    assert (tmp_path / "trials.csv").read_text() == command(
        "query", FROZEN, "--trials", "--format", "csv"
    )[1]
    from_csv = pd.read_csv(tmp_path / "trials.csv")
    from_parquet = pd.read_parquet(tmp_path / "trials.parquet")
    assert len(from_parquet) == (sweeps.open(FROZEN)["status"] > 0).sum()
    pd.testing.assert_frame_equal(from_parquet, from_csv, rtol=1e-6)


@pytest.mark.parametrize("name", ["trials.parquet", "trials.csv"])
def test_an_interrupted_export_leaves_the_old_file(tmp_path, monkeypatch, command, name):
    def interrupted(*_):
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    monkeypatch.setattr(trials, "_piece", interrupted)
    assert command("query", FROZEN, "--trials", "-o", tmp_path / name)[0] == 130
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_selection_may_follow_the_measures_and_leave_out_the_baseline(command):
    stored = sweeps.open(FROZEN)
    label, baseline = stored["estimator"].values[:2].tolist()
    arguments = ["--measure", "sd(loss)", "loss>=1", f"estimator={label}", "--baseline", baseline]
    table = pd.DataFrame(json.loads(command("table", FROZEN, *arguments, "--format", "json")[1]))
    expected = analysis.measure(stored, ["sd(loss)", "loss>=1"], baseline=baseline)
    expected = expected[expected["estimator"] == label]
    assert table["value"].tolist() == pytest.approx(
        [*expected["value"], *expected["paired_difference"]], nan_ok=True
    )


def test_notes_speak_of_what_is_shown(command):
    assert "left out missing values" in command("query", SHAPES)[2]
    assert "left out" not in command("query", SHAPES, "--trials")[2]
    performance = ["table", SHAPES, "--performance", "--estimate=draw"]
    assert "left out: model_se, se_error, coverage" in command(*performance)[2]
    assert "left out: model_se, se_error. " in command(*performance, "--low=0", "--high=1")[2]
    assert "of coverage" in command(*performance, "--se=small")[2]
    for more in ([], ["--se=small"]):
        notes = command(*performance, *more, "--measure=bias")[2]
        assert not re.search("coverage|interval|_se", notes)


def test_query_takes_several_metrics_after_one_option(command):
    out = command("query", SHAPES, "--metric", "draw", "small", "steps=10", "--format=json")[1]
    assert {(row["metric"], row["steps"]) for row in json.loads(out)} == {
        ("draw", 10),
        ("small", 10),
    }


@pytest.mark.parametrize("text", ["estimate_path[1]", "sd(`estimate_path[1]`)"])
def test_an_exported_entry_of_an_array_is_pointed_to_its_selection(text, command):
    assert "with estimate_path_index=1" in command("table", SHAPES, "--measure", text)[2]
    assert command("table", SHAPES, "--measure", "estimate_path", "estimate_path_index=1")[0] == 0


def test_fit_names_the_option_that_keeps_cells_with_missing_values(command):
    assert "--drop-failures" in "".join(command("fit", SHAPES, "--metric=small")[1:])
    dropping = command("fit", SHAPES, "--metric=small", "--drop-failures")
    assert "--drop-failures" not in "".join(dropping[1:])


@pytest.mark.parametrize(("name", "format"), [("fit.txt", "table"), ("fit.csv", "csv")])
def test_fit_writes_a_file(name, format, tmp_path, command):
    assert command("fit", FROZEN, "-o", tmp_path / name)[:2] == (0, "")
    assert (tmp_path / name).read_text() == command("fit", FROZEN, "--format", format)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--se", "loss"], "--se is for --performance"),
        (["--performance"], "Say what the estimate is"),
        (["--performance", "--estimate=loss", "--truth=0", "--measure=power"], "power needs --se"),
        (["--baseline", "nobody"], "Unknown baseline"),
        (["-o", "table.docx"], "names no format"),
        (["-o", "nowhere/table.csv"], "a folder that exists"),
    ],
)
def test_bad_arguments_are_named(command, arguments, message):
    code, out, err = command("table", FROZEN, *arguments)
    assert (code, out) == (2, "")
    assert message in err
