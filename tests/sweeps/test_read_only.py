"""The commands in an install that cannot be written to, with no usable home folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ratesweep import tasks
from ratesweep.sweeps.executors.cluster import session


@pytest.fixture
def python(tmp_path):
    """Run Python on a copy of `tasks` in which a file stands in the way of every cache folder.

    Permissions would not stop root.
    """
    installed, copy = Path(tasks.__file__).parent, tmp_path / "site" / "ratesweep" / "tasks"
    shutil.copytree(installed, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for part in ("analysis", "conf", "sweeps"):
        (copy.parent / part).symlink_to(installed.parent / part)
    for package in list(copy.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "temporary").mkdir()
    # Without site hooks, an editable install cannot lead back to the original.
    path = os.pathsep.join([str(tmp_path / "site"), *filter(None, sys.path)])
    environment = {"HOME": tmp_path / "home", "TMPDIR": tmp_path / "temporary", "PYTHONPATH": path}

    def call(*arguments):
        command = [sys.executable, "-S", *arguments]
        return subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True
        )

    return call


def test_direction_compiles_without_a_cache(python, tmp_path):
    cause, noise = np.random.default_rng(0).uniform(size=(2, 1000))
    np.savetxt(tmp_path / "pair.csv", np.c_[cause, cause + noise], delimiter=",")
    done = python("-m", "ratesweep.sweeps", "direction", "pair.csv")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("column 1 -> column 2\n")
    assert not list(tmp_path.rglob("*.nbi"))


def test_the_graph_code_loads_where_numba_refuses_to_cache_it(python):
    script = (
        "import numba\n"
        "from ratesweep.tasks.rgg import graph\n"
        "print('loaded')\n"
        "compiled = next(f for f in vars(graph).values() if hasattr(f, 'py_func'))\n"
        "numba.njit(compiled.py_func, cache=True)"
    )
    done = python("-c", script)
    assert done.stdout == "loaded\n"
    assert "cannot cache function" in done.stderr


def test_a_home_that_can_be_written_to_gets_the_cache(python, tmp_path):
    (tmp_path / "home").unlink()
    script = (
        "import numpy as np\n"
        "from ratesweep.tasks.lingam import Sample\n"
        "Sample(*np.eye(2)).moments()"
    )
    assert python("-c", script).returncode == 0
    assert list((tmp_path / "home").rglob("*.nbi"))


def test_a_home_that_cannot_be_searched_holds_no_token(monkeypatch):
    # A name that is too long fails as a lack of permission does, and for root too.
    monkeypatch.setattr(os, "environ", {"HOME": "/" + "x" * 300})
    assert session._token() == {}
    assert "RAY_AUTH_TOKEN" in os.environ
