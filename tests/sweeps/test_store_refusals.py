"""Names that a file system would confuse, and metadata that is malformed."""

import json
import shutil
from pathlib import Path

import pytest

from ratesweep import sweeps
from ratesweep.sweeps import InputError
from ratesweep.sweeps.store import names

from studies import STORE, edit, snapshot

FROZEN = Path(__file__).parents[1] / "frozen/format1.zarr"

pytestmark = pytest.mark.usefixtures("study")


def add_field(name):
    edit("study.py", "    metrics =", f"    {name}: int = 1\n    metrics =")


@pytest.mark.parametrize(
    ("field", "metric", "both"),
    [
        ("N", "error", "'n' and 'N'"),
        ("Trial", "error", "'trial' and 'Trial'"),
        ("k", "Status", "'status' and 'Status'"),
        ("k", "Target_0", "'target_0' and 'Target_0'"),
        ("k", "Zarr.json", "'zarr.json' and 'Zarr.json'"),
        ("k", "Squared_Error", "'squared_error' and 'Squared_Error'"),
        ("\xe9", "e\u0301", r"'\xe9' and 'e\u0301'"),
    ],
)
def test_a_new_store_with_names_alike_is_refused(field, metric, both, command):
    add_field(field)
    edit("study.py", '"error"', f'"{metric}"')
    for action in ("plan", "run"):
        code, _, err = command(action, "study.yaml")
        assert code == 2, err
        assert both in err
    assert not Path("results").exists()


def test_a_store_that_has_such_names_works_only_where_they_are_apart(ray, command, monkeypatch):
    add_field("N")
    with monkeypatch.context() as patch:  # as an earlier release made it
        patch.setattr(names, "check_new", lambda *_: None)
        sweeps.run("study.yaml", ["grid.N=3", "trials=2"])
    results = sweeps.run("study.yaml", ["grid.N=3,4", "trials=2"])
    assert (results["n"].values.tolist(), results["N"].values.tolist()) == ([10, 100, 1000], [3, 4])

    before = snapshot(STORE)
    add_field("Sigma")
    for action in ("plan", "run"):
        assert "'sigma' and 'Sigma'" in command(action, "study.yaml")[2]
    assert snapshot(STORE) == before

    for copy in ("folds case", "folds accents", "came through one"):
        shutil.copytree(STORE, copy, ignore=None if copy == "folds case" else lambda *_: ["N"])
    Path("folds case/ZARR.JSON").symlink_to("zarr.json")
    Path("folds accents/N").symlink_to("n")
    for copy in ("folds case", "folds accents", "came through one"):
        with pytest.raises(InputError, match=r"'n' and 'N'.*one folder for both"):
            sweeps.open(copy)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("definitions", "{}", "attrs['definitions'] has no 'parameters'"),
        ("definitions", "{", "attrs['definitions'] is not JSON text"),
        (
            "definitions",
            '{"parameters": {"n": "long"}}',
            "['n'] is 'long', not bool or float or int or str",
        ),
        ("seed", None, "attrs has no 'seed'"),
        ("seed", "0", "attrs['seed'] is '0', not of type int"),
        ("metrics", [], "attrs['metrics'] is empty"),
        ("metrics", ["loss", "other"], "has no 'other'"),
        ("parameters", ["n"], "name different parameters"),
        ("failures", "[{}]", "attrs['failures'][0] has no 'estimator'"),
        ("warnings", "3", "attrs['warnings'] is 3"),
        ("limits", '{"n": "far"}', "attrs['limits']['n'] is 'far'"),
        ("targets", '[{"metric": "loss"}]', "has no 'level'"),
        ("runs", [], "attrs['runs'] is not JSON text"),
    ],
)
def test_a_malformed_attribute_is_named(name, value, cause, command):
    root = Path(shutil.copytree(FROZEN, "store"), "zarr.json")
    document = json.loads(root.read_text())
    document["attributes"][name] = value
    if value is None:
        del document["attributes"][name]
    root.write_text(json.dumps(document))
    for action in ("fit", "status"):
        code, _, err = command(action, "store")
        assert code == 2, err
        assert cause in err


def test_chunks_of_varying_shapes_are_refused():
    root = Path(shutil.copytree(FROZEN, "store"), "zarr.json")
    document = json.loads(root.read_text())
    array = document["consolidated_metadata"]["metadata"]["trial"]
    edges = {"kind": "inline", "chunk_shapes": [[2, 4]]}
    array["chunk_grid"] = {"name": "rectilinear", "configuration": edges}
    root.write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"trial cannot be read: its chunk grid is rectilinear"):
        sweeps.open("store")
