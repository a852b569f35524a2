"""Start Ray on this machine, safely, or join a cluster that is up. Leaving either is quick."""

import logging
import os
import secrets
import shutil
import site
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, chdir, contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
import ray

from ratesweep.sweeps.executors import abandon, allocation, sources
from ratesweep.sweeps.executors.cluster import private
from ratesweep.sweeps.executors.worker import ONE_THREAD
from ratesweep.tasks.errors import InputError

WORKER_ENVIRONMENT = ONE_THREAD | {
    # Or glibc hands each trial's arrays back to the system, and the next faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
}
_EMBEDDED_ENVIRONMENT = WORKER_ENVIRONMENT | {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: no route probe, and loopback only
    "RAY_USAGE_STATS_ENABLED": "0",
    # There is no dashboard and no other node to report to, and the reports take cores from trials.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_raylet_report_resources_period_milliseconds": "1000",
    "RAY_task_oom_retries": "0",  # otherwise unlimited, whatever max_retries says
}
_PATIENCE = 8.0  # seconds for an address to answer


@contextmanager
def embedded(workers: int | None = None) -> Iterator[None]:
    """Run Ray on this machine alone: on loopback, behind a token, and contacting nothing."""
    # Ray puts sockets here, and their paths must stay under 108 bytes.
    parent = tempfile.gettempdir() if len(os.fsencode(tempfile.gettempdir())) <= 24 else "/tmp"
    with ExitStack() as stack:
        home = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="sweep", dir=parent, ignore_cleanup_errors=True)
        )
        abandon.cleanups.append(partial(_abandon, home))
        stack.callback(abandon.cleanups.pop)
        # Without this file in HOME, Ray asks cloud metadata addresses where it is running.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        environment = {
            **_EMBEDDED_ENVIRONMENT,
            **_token(),
            "PYTHONUSERBASE": site.getuserbase(),
            "HOME": home,
        }
        stack.enter_context(_session(loopback_only=True))
        # Ray puts the working directory first on workers' paths, where a user's random.py would
        # hide the standard one. Workers get the real directory and HOME back before any trial.
        with _environment(environment), chdir(home):
            ray.init(
                address="local",
                num_cpus=workers or allocation.cores(),
                _memory=allocation.memory() * 4 // 5,  # the rest is for Ray and the driver
                object_store_memory=min(2**30, allocation.memory() // 8),
                include_dashboard=False,
                logging_level=logging.ERROR,
                _temp_dir=home,
            )
        yield


@contextmanager
def joined(address: str) -> Iterator[None]:
    """Join a cluster, and send its nodes this project's code unless a submitted job has done so."""
    _check(address)
    with tempfile.TemporaryDirectory() as folder, _session(loopback_only=False):
        sources.unpack(sources.of_project(), Path(folder, "code"))
        needs = {"py_modules": [f"{folder}/code/ratesweep"], "env_vars": WORKER_ENVIRONMENT}
        with chdir(folder):
            ray.init(
                address=address,
                runtime_env=None if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else needs,
                logging_level=logging.ERROR,
            )
        yield


def _check(address: str) -> None:
    """Refuse an address that cannot be joined. Ray would try for minutes, and not say why."""
    if "://" in address:
        raise InputError(
            f"cluster.address={address} must be auto or HEAD:6379, from a node of the cluster. "
            "From any other machine, use `ratesweep submit --address http://HEAD:8265`."
        )

    try:
        versions = answer_within(lambda: private.versions_of_head(address))
    except Exception as error:
        raise ConnectionError(f"Cannot reach a Ray head at {address}: {error}") from error
    try:
        private.check_versions(versions, address)
    except RuntimeError as error:
        raise InputError(" ".join(str(error).split())) from error
    if not private.is_a_node():
        raise InputError(
            f"This machine is no node of the cluster at {address}. Use `ratesweep submit`, or join "
            f"it first with `ray start --address={address} --num-cpus=0`."
        )


def answer_within[Answer](ask: Callable[[], Answer], seconds: float = _PATIENCE) -> Answer:
    """Return what `ask` returns, or raise `TimeoutError`. Some of Ray's calls never time out."""
    answer: Future[Answer] = Future()

    def call() -> None:
        try:
            answer.set_result(ask())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    with suppress(TimeoutError):
        return answer.result(seconds)
    raise TimeoutError(f"no answer in {seconds:.0f} s")


@contextmanager
def _session(*, loopback_only: bool) -> Iterator[None]:
    with private.switched(loopback_only=loopback_only):
        try:
            yield
        finally:
            ray.shutdown()


def _abandon(home: str) -> None:
    """End the processes that this one started, without waiting for them."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    shutil.rmtree(home, ignore_errors=True)


def _token() -> dict[str, str]:
    """Make sure that Ray has a token, and return any variable that it needs to find it.

    Ray keeps one token for the life of a process, so the user's own is used if there is one.
    """
    if not os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}:
        if os.access(saved := Path.home() / ".ray" / "auth_token", os.R_OK):
            return {"RAY_AUTH_TOKEN_PATH": str(saved)}
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    return {}


@contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the length of a block."""
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
