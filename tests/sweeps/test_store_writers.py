"""One writer at a time, whatever the file system's locks do, from the store's creation on."""

import errno
import fcntl
import os
import pickle
import shutil
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import boto3
import pytest
import xarray as xr

from ratesweep import sweeps
from ratesweep.sweeps import InputError
from ratesweep.sweeps.store import folder, lease, local, state

from studies import wait_until

FROZEN = Path(__file__).parents[1] / "frozen/format1.zarr"
LEASE_SECONDS = 1.5

# It takes the store, and then writes each line of its input to a file there.
WRITER = """
import errno, fcntl, socket, sys
from ratesweep.sweeps.store import folder, lease

seconds, locks, host = sys.argv[1:]

def flock(*_):
    if locks != "local":
        raise OSError(getattr(errno, locks), locks)

lease.LEASE_SECONDS, fcntl.flock = float(seconds), flock
if host == "other":
    socket.gethostname = lambda: "another-host"
place = folder.folder_at("store")
with place.sole_writer():
    print("writing", flush=True)
    for line in sys.stdin:
        place.write({"status/note": line.encode()})
        print("written", flush=True)
"""

pytestmark = pytest.mark.usefixtures("study")


@pytest.fixture
def start_writer(study, monkeypatch):
    """Start a process whose locks nobody else sees ("local"), or which raise this error."""
    shutil.copytree(FROZEN, "store")
    monkeypatch.setattr(lease, "LEASE_SECONDS", LEASE_SECONDS)
    with ExitStack() as stack:

        def start(locks="local", host="this"):
            command = [sys.executable, "-c", WRITER, str(lease.LEASE_SECONDS), locks, host]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
            stack.callback(process.kill)
            process.is_writing = process.stdout.readline() == "writing\n"
            return process

        yield start


def writes(process):
    print("its own", file=process.stdin, flush=True)
    return process.stdout.readline() == "written\n"


def is_running():
    return state.state(folder.folder_at("store"))["running"]


@pytest.mark.parametrize(
    ("locks", "host"),
    [("local", "this"), ("local", "other"), ("ENOLCK", "this"), ("EOPNOTSUPP", "other")],
)
def test_a_second_writer_is_refused_where_locks_do_not_hold(start_writer, locks, host):
    first, second = start_writer(locks), start_writer(locks, host)
    assert (first.is_writing, second.is_writing) == (True, False)
    assert "Another run is writing" in second.stderr.read()
    assert is_running()
    assert writes(first)


def test_on_one_host_a_killed_writer_is_replaced_at_once(start_writer, monkeypatch, capsys):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "no locks")

    monkeypatch.setattr(lease, "LEASE_SECONDS", 30.0)
    monkeypatch.setattr(fcntl, "flock", unsupported)
    first = start_writer("ENOSYS")
    assert is_running()
    first.kill()  # and nobody collects it
    wait_until(lambda: not is_running(), seconds=5)
    sweeps.merge([FROZEN], "store")
    assert "Waiting" not in capsys.readouterr().err


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_writer_that_stalls_goes_on_only_if_nobody_took_over(start_writer, overtaken):
    first = start_writer(host="other")
    first.send_signal(signal.SIGSTOP)
    if overtaken:
        began = time.monotonic()
        with (place := folder.folder_at("store")).sole_writer():
            assert time.monotonic() - began > LEASE_SECONDS
            place.write({"status/note": b"the second's"})
    wait_until(lambda: not is_running(), seconds=5)
    first.send_signal(signal.SIGCONT)
    assert writes(first) != overtaken
    assert Path("store/status/note").read_text() == ("the second's" if overtaken else "its own\n")


def test_a_write_that_hangs_until_the_lease_is_lost_is_not_committed(monkeypatch):
    shutil.copytree(FROZEN, "store")
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.3)
    monkeypatch.setattr(
        os, "fsync", lambda _: (shutil.rmtree(f"store/{local.LEASE}"), time.sleep(0.3))
    )
    with (place := folder.folder_at("store")).sole_writer():
        with pytest.raises(ConnectionError, match="could not be renewed"):
            place.write({"status/note": b"late"})
        assert not Path("store/status/note").exists()


def test_a_renewal_whose_reply_was_lost_does_not_cost_the_lease(s3):
    with (place := folder.folder_at(f"{s3}/store")).sole_writer():
        seen = place.look()
        assert place.sign(seen.owner, seen.tag)  # the server has it, and the writer does not know
        place._lease.renew()
        place.write({"a": b"1"})
        assert place.look().owner == seen.owner


def test_open_results_can_be_sent_to_another_process():
    results = sweeps.open(FROZEN)
    xr.testing.assert_equal(pickle.loads(pickle.dumps(results)), results)


@pytest.mark.parametrize("code", [errno.EINVAL, errno.EIO])
def test_a_folder_that_cannot_be_synced_is_no_error_but_a_failed_sync_is(code, monkeypatch):
    def fsync(descriptor, real=os.fsync):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(code, os.strerror(code))
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    if code == errno.EINVAL:
        assert sweeps.merge([FROZEN], "store").added == 48
    else:
        with pytest.raises(InputError, match=os.strerror(code)):
            sweeps.merge([FROZEN], "store")


@pytest.mark.parametrize("supported", [True, False])
def test_a_full_sync_is_used_where_there_is_one(supported, monkeypatch):
    calls = set()

    def control(_, command):
        calls.add(command)
        if not supported:
            raise OSError(errno.ENOTSUP, "not on this volume")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: calls.add("fsync"))
    sweeps.merge([FROZEN], "store")
    assert calls == ({51} if supported else {51, "fsync"})


def test_an_empty_folder_becomes_the_store_though_its_parent_is_not_writable():
    Path("parent/store").mkdir(parents=True)
    # Modes do not bind root, which needs the immutable flag.
    change, lock, unlock = ("chattr", "+i", "-i") if os.geteuid() == 0 else ("chmod", "a-w", "u+w")
    if subprocess.run([change, lock, "parent"], capture_output=True).returncode:
        pytest.skip("this file system cannot be made read-only for root")
    try:
        sweeps.merge([FROZEN], "parent/store")
    finally:
        subprocess.run([change, unlock, "parent"], check=True)
    xr.testing.assert_equal(xr.open_zarr("parent/store"), xr.open_zarr(FROZEN))


def test_a_kill_during_creation_leaves_a_folder_that_counts_as_empty():
    Path("store").mkdir()
    script = (
        "import os, pathlib; from ratesweep.sweeps.store import folder\n"
        "pathlib.Path.replace = lambda *_: os.kill(os.getpid(), 9)\n"
        "folder.folder_at('store').create({'zarr.json': b'{}'})"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert Path("store/zarr.json.partial").exists()
    assert sweeps.merge([FROZEN], "store").added == 48


def test_of_several_creators_one_makes_the_store(monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", LEASE_SECONDS)
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    Path("store").mkdir()
    write, roots = local._write, []

    def slow_write(root, files, confirm):
        roots.append(files["zarr.json"])
        time.sleep(0.05)
        write(root, files, confirm)

    monkeypatch.setattr(local, "_write", slow_write)
    with ThreadPoolExecutor(4) as pool:
        attempts = [
            pool.submit(folder.folder_at("store").create, {"zarr.json": b"%d" % k})
            for k in range(4)
        ]
    errors = [attempt.exception() for attempt in attempts]
    assert [error for error in errors if error and "Another run" not in str(error)] == []
    assert roots == [Path("store/zarr.json").read_bytes()]


def test_a_folder_made_in_the_s3_console_counts_as_empty(s3):
    client, bucket = boto3.client("s3"), s3.removeprefix("s3://")
    for key in ("store/", "used/", "used/data.csv"):
        client.put_object(Bucket=bucket, Key=key)
    place, root = folder.folder_at(f"{s3}/store"), (FROZEN / "zarr.json").read_bytes()
    assert place.is_vacant()
    place.create({"zarr.json": root})
    assert not place.is_vacant()
    assert list(place.read(["zarr.json"])) == [root]
    with pytest.raises(InputError, match="holds something else"):
        sweeps.merge([FROZEN], f"{s3}/used")
