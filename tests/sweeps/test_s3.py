"""Every command on a store in a real S3 server."""

import json
import threading

import pytest
import xarray as xr

from ratesweep import sweeps
from ratesweep.sweeps import InputError
from ratesweep.sweeps.store import folder, lease, local

from studies import assert_same_numbers, done, edit, wait_until

pytestmark = pytest.mark.usefixtures("study")


def test_every_command(ray, s3, command):
    store = f"{s3}/é a=b/study.zarr"
    for shard in ("1/2", "2/2"):
        assert command("run", "study.yaml", f"store={store}", f"shard={shard}", "trials=9")[0] == 0
    shards = [store.replace(".zarr", f".shard-{k}-of-2.zarr") for k in (1, 2)]
    assert command("merge", *shards, "-o", store)[0] == 0
    assert (
        "108 results done, 0 failed, 492 to run"
        in command("plan", "study.yaml", f"store={store}", "--no-pilot")[1]
    )
    results = sweeps.run("study.yaml", [f"store={store}"])
    assert_same_numbers(results, sweeps.run("study.yaml"))
    plain = xr.open_zarr(store, storage_options={"skip_instance_cache": True})
    xr.testing.assert_equal(
        plain["error"].sortby("estimator").drop_vars("estimator"),
        results["error"].drop_vars("estimator"),
    )
    status = json.loads(command("status", store, "--json")[1])
    assert (status["done"], status["running"]) == (600, False)
    assert "as stored" in command("replay", store, "n=10", "sigma=2", "trial=3")[1]
    assert [command(name, store)[0] for name in ("query", "fit", "report")] == [0, 0, 0]
    assert "no store at" in command("status", f"{s3}/other")[2]
    assert "no bucket" in command("run", "study.yaml", "store=s3://absent/store")[2]
    assert "holds something else" in command("run", "study.yaml", f"store={s3}/é a=b")[2]


def test_a_live_lease_is_refused_and_a_dead_one_waited_out(s3, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 3.0)
    first, second = (folder.folder_at(f"{s3}/store") for _ in range(2))
    with first.sole_writer():
        assert second.has_writer()
        with pytest.raises(InputError, match="Another run"), second.sole_writer():
            pass
    assert not second.has_writer()
    first._lease.take()  # and never renew it
    first.write({"a": b"1"})
    with second.sole_writer():
        with pytest.raises(ConnectionError, match="could not be renewed"):
            first.write({"a": b"2"})
        assert list(second.read(["a", "b"])) == [b"1", None]
    assert list(second.read([local.LOCK])) == [None]


def test_an_outage_gives_a_clear_error_and_a_store_that_resumes(
    ray, s3, s3_server, command, monkeypatch
):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 4.0)
    store = f"{s3}/study.zarr"
    edit("study.py", "return data.mean() +", "import time; time.sleep(0.05); return data.mean() +")
    outage = threading.Thread(
        target=lambda: (wait_until(lambda: done(store)), s3_server.__exit__())
    )
    outage.start()
    try:
        code, _, err = command("run", "study.yaml", f"store={store}")
    finally:
        outage.join()
        s3_server.__enter__()
    assert code == 1, err
    assert "the same command resumes" in err
    assert 0 < done(store) < 600
    edit("study.py", "time.sleep(0.05)", "time.sleep(0)")
    resumed = sweeps.run("study.yaml", [f"store={store}"], keep=True)
    assert_same_numbers(resumed, sweeps.run("study.yaml"))
