from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from hydra import compose, initialize_config_module

from ratesweep.sweeps import InputError
from ratesweep.sweeps.executors import cluster
from ratesweep.sweeps.spec import loading

from studies import SOURCE, SWEEP, edit


def axes(*overrides, source="lingam"):
    return loading.load(source, overrides).grid.axes


@pytest.mark.parametrize(
    ("override", "values"),
    [
        ("grid.beta=0.1,0.2", [0.1, 0.2]),
        ("grid.beta=[0.2,0.1,0.20,2e-1]", [0.2, 0.1]),
        ("grid.beta=range(0.1,0.4,0.1)", [0.1, 0.2, 0.3]),
        ("grid.beta=range(0.3,0,-0.1)", [0.3, 0.2, 0.1]),
        ("grid.beta=0.30000000000000004,0.3", [0.3]),
        ("+grid.beta=choice(1,0.5)", [1.0, 0.5]),
        ("~grid.beta", [0.2]),
        ("grid.n=1e3,1e4,1000", [1000, 10_000]),
        ("grid.n=range(1e3,3e3,1e3)", [1000, 2000]),
        ("grid.source='sine'", ["sine"]),
    ],
)
def test_overrides_make_axes(override, values):
    parameter = override.partition(".")[2].partition("=")[0]
    axis = axes(override)[parameter]
    assert axis == values
    assert type(axis[0]) is type(values[0])


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ("0.1,0.2", [0.1, 0.2]),
        ("-.5", [-0.5]),
        ("range(1,3)", [1, 2]),
        ("${seed}", [0]),
        ("'2'", [2]),
    ],
)
def test_what_yaml_leaves_as_text(study, written, values):
    edit("study.yaml", "[1, 2]", written)
    assert axes(source="study.yaml")["sigma"] == values


def test_a_large_integer_is_exact(study):
    assert axes("grid.n=9007199254740993", source="study.yaml")["n"] == [2**53 + 1]


def test_a_union_counts_a_cell_once_and_overrides_reach_every_grid(study):
    union = "grid=[{n:10,sigma:[1,2]},{n:[10,20],sigma:2}]"
    grid = loading.load("study.yaml", [union]).grid
    assert [tuple(grid.cell(k).values()) for k in range(len(grid))] == [(10, 1), (10, 2), (20, 2)]
    assert axes(union, "grid.sigma=5", source="study.yaml") == {"n": [10, 20], "sigma": [5]}


def test_labels(study):
    varied = "{_target_:study.trimmed,vary:{share:[0.1,0.2,0.1]}}"
    sweep = loading.load("study.yaml", [f"estimators=[study.mean,{varied},study.mean]"])
    assert sweep.labels == ["mean", "trimmed[share=0.1]", "trimmed[share=0.2]"]
    assert loading.load("study.yaml", ["estimators=[trim10,mean]"]).labels == ["trim10", "mean"]
    assert loading.load("lingam", ["estimators=minimax,sobolev"]).labels == ["minimax", "sobolev"]


def test_where_the_store_goes(study, monkeypatch):
    (study / "elsewhere").mkdir()
    monkeypatch.chdir(study / "elsewhere")
    assert loading.load("../study.yaml", []).store == f"{study}/results/study.zarr"
    assert (
        loading.load("../study.yaml", ["store=é a=b,c.zarr"]).store == f"{Path.cwd()}/é a=b,c.zarr"
    )
    assert loading.load("rgg", []).store == f"{Path.cwd()}/results/rgg.zarr"


def test_a_file_may_start_from_a_preset(study):
    Path("mine.yml").write_text("defaults: [rgg, _self_]\ngrid: {d: 4}")
    assert axes(source="mine.yml") == axes("grid.d=4", source="rgg")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(study, encoding):
    Path("saved.yaml").write_text(SWEEP, encoding=encoding, newline="\r\n")
    assert axes(source="saved.yaml") == axes(source="study.yaml")


def test_a_mapping_with_objects_inside_a_hydra_application():
    @dataclass(frozen=True)
    class Local:
        n: "int"  # noqa: UP037 (as under `from __future__ import annotations`)
        x: float
        kind: Literal["a", "b"] = "a"
        flag: bool = False
        metrics = ("m",)
        sample = score = print

    grid = {
        "n": np.logspace(1, 3, 3),
        "x": np.arange(1, 4, dtype="f4") / 10,
        "flag": (True, "false"),
    }
    sweep = {"experiment": Local, "estimators": [np.median], "grid": grid}
    with initialize_config_module("ratesweep.conf", version_base="1.3"):
        swept = axes(source=sweep)
        assert compose("config").seed == 0
    assert swept == {
        "n": [10, 100, 1000],
        "x": [0.1, 0.2, 0.3],
        "kind": ["a"],
        "flag": [True, False],
    }
    with pytest.raises(InputError, match="Unknown kind 'c'"):
        axes("grid.kind=c", source=sweep)


@pytest.fixture
def refused(study, command, monkeypatch):
    """Return a check that a command is refused in one line, with nothing started or written."""
    monkeypatch.setattr(cluster, "connect", lambda sweep: pytest.fail("Ray was started"))

    def check(arguments, message):
        before = set(study.rglob("*"))
        code, out, err = command(*arguments.split())
        assert code == 2, err
        assert out == ""
        assert err.count("\n") == 1, err
        assert message in err
        assert set(study.rglob("*")) == before

    return check


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rnu", "Did you mean 'run'?"),
        ("run", "required: PRESET|FILE"),
        ("run lingm", "Did you mean 'lingam'?"),
        ("run study", "Did you mean 'study.yaml'?"),
        ("run missing.yaml", "no sweep file missing.yaml"),
        ("run study.py", "study.py is not"),
        ("run lingam grid.bta=0.1", "Did you mean 'beta'?"),
        ("run lingam +trails=3", "Did you mean 'trials'?"),
        ("run lingam beta=0.1", "goes under grid"),
        ("run lingam estimators=[sobolv]", "Did you mean 'sobolev'?"),
        ("run lingam estimators=[]", "estimators is empty"),
        ("run lingam estimators=[{name:minimax,c:1}]", "Choose from: b, most_blocks."),
        ("run lingam estimators=[{name:minimax,b:0}]", "b=0 is out of range"),
        ("run lingam estimators=[minimax,{name:minimax,b:2}]", "Two estimators"),
        (
            "run lingam grid.nu=0.05",
            "grid.nu=0.05 is out of range: source 'sine' reaches from 0 to 0.0304",
        ),
        ("run lingam grid.beta=0", "in (0, 1]"),
        ("run lingam grid.beta=nan", "must be a number"),
        ("run lingam grid.beta=true", "must be a number"),
        ("run lingam grid.source=sin", "Did you mean 'sine'?"),
        ("run lingam grid.n=[]", "grid.n is empty"),
        ("run lingam grid.n=", "grid.n is empty"),
        ("run lingam grid.n=range(5,5)", "grid.n is empty"),
        ("run lingam grid.n=100.5", "whole number"),
        ("run lingam grid.n=1e30", "out of range"),
        ("run lingam grid.n=1e13", "GB of memory"),
        ("run lingam grid.n=2e13 grid.sampler=counts", "from 3 to 1e+13"),
        ("run lingam grid.sampler=counts estimators=[study.mean]", "mean needs rows"),
        ("run lingam grid.source=uniform estimators=[likelihood_ratio]", "smooth density"),
        ("run lingam grid.source=five_atom", "reaches from 0 to 0.003549"),
        ("run lingam grid.n=range(1,1e12)", "the limit is 1,000,000"),
        ("run lingam grid.n=range(3,2000) grid.beta=range(0.001,1,0.001)", "3,990,006 cells"),
        ("run lingam grid.n=interval(1,2)", "listed"),
        ("run lingam grid.n=[1", "Cannot read"),
        ("run lingam ~grid.n", "grid.n is missing"),
        ("run lingam trials=0", "at least 1"),
        ("run lingam trials=1,2", "must be a number"),
        ("run lingam seed=${nothing}", "nothing"),
        ("run lingam cluster.wokers=1", "Did you mean 'workers'?"),
        ("run lingam --redo sobolv", "Did you mean 'sobolev'?"),
        ("run lingam store=study.py", "holds something else"),
        ("run lingam store=.", "holds something else"),
        ("run lingam store=study.py/inside", "Cannot create"),
        ("run lingam store=gs://bucket/key", "URL"),
        ("run rgg grid.density=1", "in (0, 1)"),
        ("run rgg grid.spectrum=Linear", "Did you mean 'linear'?"),
        ("run study.yaml grid.n=0", "at least 1"),
        ("run study.yaml experiment=study.Locaton", "Did you mean 'study.Location'?"),
        ("run study.yaml experiment=stdy.Location", "stdy is not installed"),
        ("run study.yaml experiment=study.mean", "dataclass(frozen=True)"),
        ("run study.yaml estimators=[study.trimmed]", "'share'"),
        ("status nowhere.zarr", "no store at"),
        ("query .", "holds something else"),
    ],
)
def test_bad_arguments(refused, arguments, message):
    refused(arguments, message)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("study.yaml", "[1, 2]", "[1, 2", "not valid YAML"),
        ("study.yaml", "[1, 2]", "0,5", "one number or several"),
        ("study.yaml", "[1, 2]", "[1,050]", "050 as octal"),
        ("study.py", "sample(self, rng)", "sample(self)", "sample(self, rng)"),
        ("study.py", "SHIFT = 0.0", "SHIFT = np.random.default_rng(0)", "generator of its own"),
        ("study.yaml", "seed: 0", "trials: 9", "duplicate key trials"),
        ("study.yaml", SWEEP, "", "not a sweep file"),
        ("study.yaml", SWEEP, "- 1", "not a sweep file"),
        ("study.yaml", "seed: 0", "defaults: [nothing]", "nothing"),
        ("study.py", "sigma", "seconds", "a name that the store uses"),
        ("study.py", "sigma", "error", "used twice"),
        ("study.py", "sigma: float", "sigma: list", "int, float, bool or str"),
        ("study.py", '("squared_error", "error")', '("error")', "with its comma"),
        ("study.py", "SHIFT = 0.0", "SHIFT = 1 / 0", "study.py, line 6"),
        ("study.py", "SHIFT = 0.0", "SHIFT = (", "SyntaxError"),
        ("study.py", "SHIFT = 0.0", "import threading; SHIFT = threading.Lock()", "mean uses an"),
        (
            "study.py",
            "def sample",
            "def __post_init__(self): assert self.n > 10\n    def sample",
            "n=10,",
        ),
    ],
)
def test_bad_files(refused, file, old, new, message):
    edit(file, old, new)
    refused("run study.yaml", message)


def test_a_module_named_like_a_library_in_use(refused):
    Path("json.py").write_text(SOURCE)
    refused("run study.yaml experiment=json.Location", "Rename it")
