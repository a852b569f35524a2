"""Sweeps on a real cluster of several nodes, directly and through its Jobs server."""

import json
import os
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from ratesweep import sweeps
from ratesweep.analysis import schema
from ratesweep.sweeps.executors import allocation, sources

import servers
from studies import COMMAND, STORE, assert_same_numbers, done, edit, launch, wait_until

pytestmark = pytest.mark.long

DAWDLE = """import os, time, late, ratesweep.tasks as own
    if "RAY_AUTH_MODE" in os.environ and "RAY_health_check_period_ms" in os.environ:
        assert "runtime_resources" in own.__file__ and not late.__file__.startswith({0!r})
        assert "AWS_ENDPOINT_URL" not in os.environ
        open({0!r} + f"/worker.{{os.getpid()}}", "w").close()
        time.sleep(0.2 * os.path.exists({0!r} + "/slow"))
    return late.ZERO + data.mean() +"""


@pytest.fixture(scope="module")
def cluster():
    with servers.Cluster() as started:
        started.add_node()
        yield started


@pytest.fixture
def there(cluster, study):
    """The command's environment. Trials on the cluster dawdle while the file `slow` exists."""
    Path("slow").touch()
    Path("late.py").write_text("ZERO = 0.0")
    edit("study.py", "return data.mean() +", DAWDLE.format(str(study)))
    return cluster.environment


def start(environment, *arguments):
    with Path("log").open("w") as log:
        return subprocess.Popen(
            [*COMMAND, *arguments], env=os.environ | environment, stdout=log, stderr=log
        )


def workers(node):
    """Those of its processes that have run a trial."""
    marked = {int(path.suffix[1:]) for path in Path().glob("worker.*")}
    return [p for p in servers.family(*node) if p.pid in marked]


def test_workers_and_nodes_come_and_go(ray, cluster, there, s3):
    first, second, store = cluster.nodes[1], cluster.add_node(), f"{s3}/study.zarr"
    run = start(there, "run", "study.yaml", f"cluster.address={cluster.address}", f"store={store}")
    try:
        wait_until(lambda: run.poll() is not None or (workers(first) and workers(second)))
        assert run.poll() is None, Path("log").read_text()
        workers(first)[0].kill()
        servers.kill_tree(*second)
        third = cluster.add_node()
        wait_until(lambda: workers(third))
        Path("slow").unlink()
        assert run.wait(120) == 0, Path("log").read_text()
    finally:
        run.kill()
    assert_same_numbers(sweeps.open(store), sweeps.run("study.yaml"))


def test_a_job_is_submitted_stopped_and_submitted_again(ray, cluster, there, study):
    def ask(*arguments, **changes):
        return launch(*arguments, "--address", cluster.url, env=os.environ | there | changes)

    submitted = ask("submit", "study.yaml")
    job = submitted.stdout.strip()
    assert f"The store is {study}/{STORE}" in submitted.stderr, submitted.stderr
    wait_until(lambda: done(STORE) or "failed" in ask("jobs").stdout)
    (listed,) = json.loads(ask("jobs", "--json").stdout)
    assert (listed["id"], listed["state"]) == (job, "running"), ask("logs", job).stdout
    assert ask("stop", job).stdout == f"{job}: stopped\n"
    stopped = json.loads(launch("status", STORE, "--json").stdout)
    assert stopped["running"] is False
    assert stopped["pending"] > 0

    Path("slow").unlink()
    watch = subprocess.Popen([*COMMAND, "status", STORE, "--watch"], stdout=subprocess.PIPE)
    log = ask("logs", ask("submit", "study.yaml").stdout.strip(), "--follow").stdout
    assert f"{stopped['done']} results stored" in log
    assert "Exponents of squared_error" in log
    assert b": finished" in watch.communicate(timeout=60)[0]
    results = sweeps.open(STORE)
    assert [run["command"].split()[1] for run in schema.runs(results.attrs)] == ["submit"] * 2
    assert_same_numbers(results, sweeps.run("study.yaml", ["store=local.zarr"]))
    assert "authentication" in ask("jobs", RAY_AUTH_TOKEN="wrong").stderr.lower()


def test_what_a_cluster_refuses_leaves_no_store(cluster, there):
    def refusal(*overrides, code="", **changes):
        main = f"import ray, sys; {code}\nfrom ratesweep.sweeps import cli; sys.exit(cli.main())"
        command = [COMMAND[0], "-c", main, "run", "lingam", *overrides]
        ended = subprocess.run(command, env=os.environ | there, capture_output=True, text=True)
        assert not Path("results").exists()
        return ended.returncode, ended.stderr

    address = f"cluster.address={cluster.address}"
    code, message = refusal(address, code="ray.__version__ = '2.0.0'")
    assert code == 2
    assert "Version mismatch" in message
    assert "2.0.0" in message
    code, message = refusal(address, "grid.n=1e8")
    assert code == 2
    assert "largest node has 1.0 GB" in message
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nobody = f"127.0.0.1:{closed.getsockname()[1]}"
        code, message = refusal(f"cluster.address={nobody}")
    assert code == 1
    assert f"Cannot reach a Ray head at {nobody}" in message


def test_losing_the_head_leaves_a_store_that_resumes(ray, cluster, there):
    """Last, as it ends the cluster."""
    run = start(there, "run", "study.yaml", f"cluster.address={cluster.address}")
    try:
        wait_until(lambda: done(STORE))
        servers.kill_tree(*cluster.nodes[0])
        assert run.wait(120) == 1
    finally:
        run.kill()
    assert "cluster was lost" in Path("log").read_text()
    assert_same_numbers(sweeps.run("study.yaml"), sweeps.run("study.yaml", ["store=calm.zarr"]))


def test_results_and_environments_are_not_sent(tmp_path):
    names = ["a.py", "own/b.py", "own/data.csv", "env/lib/c.py", "env/pyvenv.cfg", ".git/d.py"]
    sources.unpack(dict.fromkeys([*names, "out/zarr.json", "out/e.py"], b""), tmp_path)
    assert set(sources.of_user([tmp_path])) == {"a.py", "own/b.py"}


@pytest.mark.parametrize(
    ("files", "variables", "cores", "memory"),
    [
        (
            {"self": "0::/job/step", "job/cpu.max": "150000 100000", "job/step/cpu.max": "max 1"},
            {},
            1,
            None,
        ),
        ({"self": "0::/job", "job/memory.max": "4096", "memory.max": "max"}, {}, 64, 4096),
        (
            {
                "self": "3:cpu,cpuacct:/",
                "cpu,cpuacct/cpu.cfs_quota_us": "30",
                "cpu,cpuacct/cpu.cfs_period_us": "10",
            },
            {},
            3,
            None,
        ),
        (
            {},
            {"SLURM_CPUS_PER_TASK": "4", "SLURM_CPUS_ON_NODE": "8", "SLURM_MEM_PER_CPU": "2"},
            4,
            2**23,
        ),
    ],
)
def test_an_allocation_limits_cores_and_memory(
    tmp_path, monkeypatch, files, variables, cores, memory
):
    sources.unpack({name: text.encode() for name, text in files.items()}, tmp_path)
    monkeypatch.setattr(allocation, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(allocation, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert allocation.cores() == cores
    assert allocation.memory() == (memory or psutil.virtual_memory().total)
