"""The command as a process of its own, with the Ray that it starts."""

import ipaddress
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from ratesweep import analysis, sweeps

import kills
from studies import COMMAND, SOURCE, STORE, SWEEP, assert_same_numbers, edit, launch

ROOT = Path(__file__).parents[2]


def imported(*arguments):
    done = launch(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_loads_no_library():
    modules = imported("--help")
    assert "argparse" in modules
    assert not modules & {"numpy", "ray", "hydra", "xarray"}


def test_nothing_left_to_do_never_imports_ray(ray, study):
    sweeps.run("study.yaml")
    modules = imported("run", "study.yaml")
    assert "zarr" in modules
    assert "ray" not in modules


@pytest.mark.long
def test_one_worker_gives_the_numbers_of_two(ray, study):
    for preset, grid in (("rgg", ["grid.n=700", "grid.d=8"]), ("lingam", ["grid.n=300"])):
        overrides = [*grid, "trials=8"]
        assert launch("run", preset, *overrides, "cluster.workers=1", "store=one").returncode == 0
        assert_same_numbers(sweeps.open("one"), sweeps.run(preset, overrides))
        shutil.rmtree("one")


def wait_for_results(process):
    deadline = time.monotonic() + 120
    while not (Path(STORE).exists() and (sweeps.open(STORE)["status"] == 1).any()):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.fixture
def slow(study):
    """A sweep whose trials dawdle for as long as the file `slow` exists."""
    Path("slow").touch()
    dawdle = "import os, time; time.sleep(0.3 * os.path.exists('slow')); return data.mean() +"
    edit("study.py", "return data.mean() +", dawdle)
    edit("study.py", "('slow')); ", "('slow')); assert not os.path.exists('signalled'); ")


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_run_is_private_and_resumes_after_a_signal(ray, slow, study, number, code):
    (home := study / "home").mkdir()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
    environment |= {"HOME": str(home), "RAY_ADDRESS": "127.0.0.1:1"}
    with Path("log").open("w") as log:
        process = subprocess.Popen(
            [*COMMAND, "run", "study.yaml"], stderr=log, env=environment, start_new_session=True
        )
    family = [psutil.Process(process.pid)]
    try:
        wait_for_results(process)
        family += family[0].children(recursive=True)
        sockets = [c for member in family for c in member.net_connections()]
        addresses = [ipaddress.ip_address(a.ip) for c in sockets for a in (c.laddr, c.raddr) if a]
        assert any(c.status == psutil.CONN_LISTEN for c in sockets)
        assert all((getattr(a, "ipv4_mapped", None) or a).is_loopback for a in addresses)
        assert json.loads(launch("status", STORE, "--json").stdout)["running"] is True
        if number == signal.SIGINT:  # as a terminal sends it
            os.killpg(process.pid, number)
        else:  # as SLURM does
            for member in filter(psutil.Process.is_running, family):
                member.terminate()
        Path("signalled").touch()  # trials now fail, as one would whose subprocess got the signal
        assert process.wait(60) == code
    finally:
        for member in filter(psutil.Process.is_running, family):
            member.kill()
    assert "ratesweep run study.yaml" in Path("log").read_text()
    assert not any(home.iterdir())
    counts = analysis.summarize(sweeps.open(STORE))[["done", "failed", "pending"]].sum()
    assert (counts > 0).tolist() == [True, False, True]
    Path("slow").unlink()
    Path("signalled").unlink()
    assert_same_numbers(sweeps.run("study.yaml"), sweeps.run("study.yaml", ["store=calm.zarr"]))


def test_a_terminal_gets_a_bar_with_the_time_left(slow):
    reader, terminal = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, "run", "study.yaml", "trials=3"],
        stdout=subprocess.DEVNULL,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "120"},
    )
    os.close(terminal)
    shown = b""
    while b"36 results in" not in shown:
        shown += os.read(reader, 65536)
    assert process.wait(60) == 0
    os.close(reader)
    assert "━" in shown.decode(errors="ignore")
    assert b"results, about 0:00:0" in shown


@pytest.mark.long
def test_a_wheel_runs_beside_the_users_own_tasks_analysis_and_conf(tmp_path):
    source, site, work = tmp_path / "source", tmp_path / "site-packages", tmp_path / "work"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "results", "*.egg-info")
    )
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps"]
    subprocess.run([*pip, "--no-build-isolation", "--target", site, source], check=True)
    (work / "conf").mkdir(parents=True)
    (work / "conf/config.yaml").write_text("trials: nonsense")
    (work / "tasks.py").write_text(SOURCE)
    (work / "study.yaml").write_text(SWEEP.replace("study.", "tasks."))
    (work / "analysis.py").write_text(
        "from ratesweep import analysis, sweeps\n"
        "print(sweeps.__file__)\n"
        "print(analysis.summarize(sweeps.run('study.yaml'), 'error')['done'].sum())\n"
        "print(analysis.summarize(sweeps.run('rgg', ['grid.n=50', 'trials=2']))['done'].sum())\n"
    )
    done = subprocess.run(
        [sys.executable, "analysis.py"],
        cwd=work,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == [str(site / "ratesweep/sweeps/__init__.py"), "600", "20"], (
        done.stderr
    )


def test_kills_at_random_moments(ray, study):
    landed, polls = kills.torture(3)
    assert landed.total() >= 3
    assert polls > 0
