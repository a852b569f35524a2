"""The setting `points`, from what a user writes to a list of checked points."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import qmc

from ratesweep.sweeps.executors.cluster import jobs
from ratesweep.sweeps.spec import config, loading, points, sobol
from ratesweep.sweeps.spec.experiments import Parameter
from ratesweep.tasks.errors import InputError

PARAMETERS = {
    "n": Parameter(int, None),
    "a": Parameter(float, 1.0),
    "b": Parameter(float, None),
    "law": Parameter(str, "normal", ("normal", "t", "NA")),
    "rule": Parameter(str, "median"),
    "centred": Parameter(bool, False),
}
GOLDEN = [
    {"n": 82, "a": 5.3066, "b": -0.344115, "law": "t"},
    {"n": 37, "a": 0.53066, "b": 0.655885, "law": "normal"},
    {"n": 59, "a": 0.16781, "b": -0.844115, "law": "t"},
]


def read(given, folder=Path(), seed=0):
    return points.read(given, PARAMETERS, folder, seed)


def read_text(text, folder, **settings):
    (folder / "design.csv").write_text(text)
    return read({"file": "design.csv", **settings} if settings else "design.csv", folder)


def test_the_unshifted_sequence_is_that_of_scipy():
    theirs = qmc.Sobol(sobol.MOST_DIMENSIONS, scramble=False).random(4096)
    assert np.array_equal(sobol.digits(4096, sobol.MOST_DIMENSIONS) / 2**32, theirs)


def test_sobol_points_never_change():
    design = {"a": {"log": [0.1, 10]}, "b": [-1, 1], "n": [10, 99], "law": ["normal", "t"]}
    assert read({"sobol": 3, **design}, seed=7) == GOLDEN
    assert read({**dict(reversed(design.items())), "sobol": 500}, seed=7)[:3] == GOLDEN
    assert read({"sobol": 3, **design}, seed=8) != GOLDEN


def test_sobol_points_are_evenly_spread_on_each_scale():
    design = {"a": {"log": [0.01, 100]}, "b": [2, 6], "n": [1, 4], "centred": [True, False]}
    drawn = pd.DataFrame(read({"sobol": 256, **design}))
    in_boxes = np.histogram2d(np.log10(drawn.a), drawn.b, 4, [(-2, 2), (2, 6)])[0]
    assert (in_boxes == 16).all()
    assert Counter(drawn.n) == {1: 64, 2: 64, 3: 64, 4: 64}
    assert drawn.centred.sum() == 128


def test_a_narrow_range_keeps_its_points_apart():
    drawn = [point["a"] for point in read({"sobol": 500, "a": [1000, 1000.001]})]
    assert len(drawn) == 500
    assert 1000 <= min(drawn) < max(drawn) <= 1000.001


def test_a_list_is_coerced_filled_with_defaults_and_counted_once(capsys):
    given = [{"a": 0.1 + 0.2, "n": 1e3}, {"n": "20"}, {"n": 1000, "a": np.float32(0.3)}]
    assert repr(read(given)) == "[{'n': 1000, 'a': 0.3}, {'n': 20, 'a': 1.0}]"
    assert "Of 3 points 2 differ" in capsys.readouterr().err


def test_a_frame_and_its_parquet_file_keep_each_column_s_type(tmp_path):
    frame = pd.DataFrame({"n": [2**60 + 1, 5], "a": np.float32([0.1, 2]), "centred": [True, False]})
    expected = [{"n": 2**60 + 1, "a": 0.1, "centred": True}, {"n": 5, "a": 2.0, "centred": False}]
    assert read(frame) == read(frame.set_index("n")) == expected
    frame.set_index("n").to_parquet(tmp_path / "design.parquet")
    assert read(Path("design.parquet"), tmp_path) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Design 4\n\nn;a\n10;0,5\n20;1,25\n", [{"n": 10, "a": 0.5}, {"n": 20, "a": 1.25}]),
        ('"","n","centred"\n"1",1e+05,TRUE\n', [{"n": 100000, "centred": True}]),
        (
            "law,rule\nNA,007\nt,mean\n",
            [{"law": "NA", "rule": "007"}, {"law": "t", "rule": "mean"}],
        ),
        ("N,Law\n3,t\n", [{"n": 3, "law": "t"}]),
        ("a\n0,5\n2\n", [{"a": 0.5}, {"a": 2.0}]),
        ("rule\ntwo words\n", [{"rule": "two words"}]),
        ("a,n\ninf,3\n", [{"n": 3, "a": np.inf}]),
    ],
)
def test_a_file_is_read_as_people_save_it(text, expected, tmp_path):
    assert read_text(text, tmp_path) == expected


def test_a_file_s_ambiguity_is_settled_in_the_sweep(tmp_path):
    with pytest.raises(InputError, match=r"1\.250.*decimal: '\.'"):
        read_text("n;a\n1;1.250\n", tmp_path)
    assert read_text("n;a\n1;1.250\n", tmp_path, decimal=".") == [{"n": 1, "a": 1.25}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n,alpha\n1,2\n", r"design.csv\): Unknown column 'alpha'"),
        ("n,a\n1,2\n3,\n", "a has no value in line 3"),
        ("n,a\n1,2\n3,big\n", "[Ll]ine 3.*'big'"),
        ("n,a\n1,2\n3.5,1\n", "line 3: n=3.5 must be a whole number"),
        ("n,law\n1,Normal\n", "line 2: Unknown law 'Normal'"),
        ("n,a,a\n1,2,3\n", "Two columns are named 'a'"),
        ("1,2\n3,4\n", "No line names its columns"),
        ("n,a\n", "no rows"),
        ("rule,n\nx,1\nTotal,1\n", "totals"),
    ],
)
def test_a_faulty_file_is_named(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_text(text, tmp_path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("absent.csv", "There is no file"),
        ([], "no points"),
        ([{"n": 1}] * 1_000_001, "1,000,001 points"),
        ([{"n": 1}, 5], "point 2 must map"),
        ([{"n": 1, "b": 2}, {"n": 2}], "point 2: b has no value"),
        ([{"n": 1, "c": 2}], "Unknown parameter 'c'"),
        ({"n": [1, 2]}, "must be a file, a list"),
        ({"sobol": 2e6, "a": [0, 1]}, "sobol=2000000.0 is out of range"),
        ({"sobol": 8}, "No parameter is named"),
        ({"sobol": 8, "a": [1, 2, 3]}, "choices"),
        ({"sobol": 8, "a": [2, 1]}, "low end first"),
        ({"sobol": 8, "a": {"log": [0, 1]}}, "above 0"),
        ({"sobol": 8, "a": {"lg": [1, 2]}}, "log: "),
        ({"sobol": 8, "law": ["t", "cauchy"]}, "Unknown law 'cauchy'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_setting_is_named(given, message):
    with pytest.raises(InputError, match=message):
        read(given)


def test_sobol_points_import_no_slow_library():
    code = """
import sys
from ratesweep.sweeps.spec import points
points.read({"sobol": 5, "a": [0, 1]}, {"a": points.Parameter(float, None)}, None, 0)
assert not {"pandas", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_path_starts_at_the_sweep_file_and_an_override_s_at_the_working_directory(tmp_path):
    (sweep := tmp_path / "study.yaml").write_text("experiment: x\npoints: design.csv")
    assert config.read(sweep, []).settings["points"] == str(tmp_path / "design.csv")
    overridden = config.read(sweep, ["points=other.csv"]).settings
    assert overridden["points"] == str(Path.cwd() / "other.csv")


@pytest.mark.parametrize(("written", "meant"), [(7, 7), ("${seed}", 3)])
def test_a_long_list_comes_through_the_config(written, meant, tmp_path):
    listed = [{"n": n} for n in range(60)]
    settings = {"experiment": "x", "seed": 3, "points": [*listed, {"n": written}]}
    (sweep := tmp_path / "study.yaml").write_text(json.dumps(settings))
    for source in (settings, sweep):
        assert config.read(source, []).settings["points"] == [*listed, {"n": meant}]


def test_a_job_takes_its_file_of_points_along(study, command, monkeypatch):
    class Client:
        def __init__(self, address):
            pass

        def submit_job(self, runtime_env, **_):
            shutil.copytree(runtime_env["working_dir"], study / "job")
            return "job"

    monkeypatch.setattr(jobs, "JobSubmissionClient", Client)
    Path("design.csv").write_text("n;sigma\n10;1.250\n20;3\n")
    overrides = ["~grid", "points={file: design.csv, decimal: '.'}"]
    assert command("submit", "study.yaml", *overrides, "--address", "http://127.0.0.1")[0] == 0
    Path("design.csv").unlink()
    cells = loading.load("job/work/sweep.yaml", []).grid
    assert list(cells) == [{"n": 10, "sigma": 1.25}, {"n": 20, "sigma": 3.0}]
