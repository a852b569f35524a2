"""Shards, and uniting stores."""

import json
from pathlib import Path

import numpy as np
import pytest
import zarr

from ratesweep import sweeps
from ratesweep.sweeps import InputError

from studies import STORE, assert_same_numbers, edit, snapshot

pytestmark = pytest.mark.usefixtures("ray", "study")


def run(*overrides, **options):
    return sweeps.run("study.yaml", overrides, **options)


def test_shards_merge_to_the_single_run(command):
    store = "é a=b/out.zarr"
    shards = [f"é a=b/out.shard-{k}-of-3.zarr" for k in (1, 2, 3)]
    parts = [run(f"store={store}", f"shard={k}/3", "trials=150") for k in (1, 2)]
    run(f"store={store}", "shard=3/3", "grid.n=1000,10", "trials=70")
    parts.append(run(f"store={store}", "shard=3/3", "trials=150"))
    for part in parts:
        np.testing.assert_array_equal(part["completed"], 50)
    assert (sum(part["status"] for part in parts) == 1).all()
    assert not Path(store).exists()
    assert "shard 2/3: finished" in command("status", shards[1])[1]
    before = snapshot("é a=b")
    code, out, _ = command("merge", *shards[::2], "-o", "merged")
    assert code == 0
    assert "Missing 1 shard(s): 2/3" in out
    assert json.loads(command("status", "merged", "--json")[1])["pending"] == 600
    out = command("merge", *shards[1:], "-o", "merged")[1]
    assert out == "merged: 600 results added, 600 already there, of which 0 disagree.\n"
    assert snapshot("é a=b") == before
    assert_same_numbers(sweeps.open("merged"), run("trials=150"))
    assert "0 to run" in command("run", "study.yaml", "trials=150", "store=merged")[2]


def test_done_beats_failed_and_a_disagreement_is_reported(command):
    edit(
        "study.py",
        "return data.mean() +",
        "assert data[0] < 1 or len(open('flag').read())\n    return data.mean() +",
    )
    assert (run("store=failing")["status"] == 2).any()
    Path("flag").write_text("1")
    whole = run()
    for order in (["failing", STORE], [STORE, "failing"]):
        output = f"{len(order[0])}.zarr"
        assert sweeps.merge(order, output).disagreeing == 0
        assert_same_numbers(sweeps.open(output), whole)
        assert sweeps.open(output).attrs["failures"] == "[]"
    zarr.open_group("failing")["error"][1, 0, 1, 7] = 123
    code, out, _ = command("merge", STORE, "failing", "-o", "third")
    assert code == 1
    assert "trial 7 of estimator=trim10, n=10, sigma=2: its error is 123" in out
    assert_same_numbers(sweeps.open("third"), whole)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("study.yaml", "seed: 0", "seed: 1", r"seed: (0 against 1|1 against 0)"),
        ("study.yaml", "share: 0.1", "share: 0.2", "options of trim10"),
        ("study.py", "SHIFT = 0.0", "SHIFT = 0.1", "code of mean"),
        ("study.py", "normal(0.0,", "normal(0.5,", "code of Location"),
    ],
)
def test_stores_of_different_sweeps_are_refused(file, old, new, message):
    run("trials=2")
    edit(file, old, new)
    run("trials=2", "store=other")
    for inputs, output in (([STORE, "other"], "merged"), ([STORE], "other")):
        with pytest.raises(InputError, match=message):
            sweeps.merge(inputs, output)
    assert not Path("merged").exists()
    with pytest.raises(InputError, match="none of them"):
        sweeps.merge([STORE], STORE)
