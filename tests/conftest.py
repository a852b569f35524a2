import pytest
from hypothesis import settings

from ratesweep.sweeps import cli
from ratesweep.sweeps.executors import cluster

import servers
from studies import SOURCE, SWEEP

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def ray():
    """One real Ray for the tests that run in this process: starting one takes seconds."""
    with cluster.embedded(2):
        yield


@pytest.fixture(scope="session")
def s3_server():
    with servers.S3() as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The URL of a new bucket, which this process alone has the keys to."""
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server.bucket()


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A working directory that holds study.py and study.yaml."""
    (tmp_path / "study.py").write_text(SOURCE)
    (tmp_path / "study.yaml").write_text(SWEEP)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command(capsys):
    """Run the command line in this process: (exit code, standard output, standard error)."""

    def call(*arguments):
        capsys.readouterr()
        return cli.main([str(argument) for argument in arguments]), *capsys.readouterr()

    return call
