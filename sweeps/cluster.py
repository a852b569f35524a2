"""Start Ray safely, and pass blocks to it. The only module that knows Ray."""

import logging
import math
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants, utils
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError, WorkerCrashedError

from ratesweep.sweeps.plan import Request
from ratesweep.sweeps.schedule import Block
from ratesweep.sweeps.spec import Sweep
from ratesweep.sweeps.worker import Launch, work
from ratesweep.tasks.trials import Outcomes

_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: no route probe, and loopback only
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_task_oom_retries": "0",  # otherwise unlimited, whatever max_retries says
    # Or glibc hands each trial's arrays back to the system, and the next faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
} | {
    # One thread a trial: trials fill the cores, and a sum's last bit can depend on the threads.
    f"{library}_THREADS": "1"
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "NUMBA_NUM", "VECLIB_MAXIMUM")
}
# Set in place, as the caller may have imported Ray, which reads the environment only then.
_SWITCHES = [
    (ray_constants, "ENABLE_RAY_CLUSTER", False),
    (ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),  # it would upload the directory
    # Ray would take SIGTERM over, and exit in the middle of its own start.
    (ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    (utils, "set_sigterm_handler", lambda handler: None),
]
_DECLARED_FROM = 2**27  # bytes; each distinct request is a queue of its own inside Ray


class Cluster:
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        path = [*(str(Path(entry).absolute()) for entry in sys.path), *map(str, sweep.folders)]
        self._launch = ray.put(
            Launch(sweep.study, str(Path.home()), str(Path.cwd()), tuple(path), sweep.timeout)
        )
        self._work: Any = ray.remote(max_retries=0)(work)
        self._running: dict[Any, Block] = {}
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        self._largest_node = max(node.get("memory", 0) for node in nodes)
        cores = int(sum(node.get("CPU", 0) for node in nodes))
        self.workers = sweep.cluster.workers or max(cores, 1)
        # A second block waiting for each core hides the driver's round trip.
        self._most_running = self.workers * (2 if self.workers >= cores else 1)

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def has_room(self) -> bool:
        return self.running < self._most_running

    def submit(self, block: Block, request: Request) -> None:
        sweep, task = self._sweep, self._work
        cells = {span.cell: request.grid.cell(span.cell) for span in block.spans}
        if (memory := request.memory[list(cells)].max()) >= _DECLARED_FROM:
            # More than any node has would wait for ever.
            declared = min(math.ceil(memory / _DECLARED_FROM) * _DECLARED_FROM, self._largest_node)
            task = task.options(memory=declared)
        handle = task.remote(self._launch, block.spans, cells, sweep.cluster.block_seconds)
        self._running[handle] = block

    def collect(self, timeout: float) -> Iterator[tuple[Block, Outcomes | str]]:
        """The blocks that have ended: each with its outcomes, or with why its worker died."""
        handles = list(self._running)
        ray.wait(handles, timeout=timeout)
        for handle in ray.wait(handles, num_returns=len(handles), timeout=0)[0]:
            result: Outcomes | str
            try:
                result = ray.get(handle)
            except OutOfMemoryError:
                result = "The worker ran out of memory."
            except WorkerCrashedError:
                result = "The worker process died."
            except RayTaskError as error:
                raise ChildProcessError(
                    f"A worker could not run the sweep: {error.cause!r}"
                ) from error
            except RayError as error:
                raise ConnectionError(f"The Ray cluster was lost: {error}") from error
            yield self._running.pop(handle), result

    def cancel(self) -> None:
        for handle in self._running:
            ray.cancel(handle)


@contextmanager
def connect(sweep: Sweep) -> Iterator[Cluster]:
    """The Ray that this process is already on, or else an embedded one."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(embedded(sweep.cluster.workers))
        cluster = Cluster(sweep)
        stack.callback(cluster.cancel)
        yield cluster


@contextmanager
def embedded(workers: int | None = None) -> Iterator[None]:
    """Ray on this machine alone: on loopback, behind a token, and contacting nothing."""
    # Ray puts sockets here, and their paths must stay under 108 bytes.
    parent = tempfile.gettempdir() if len(os.fsencode(tempfile.gettempdir())) <= 24 else "/tmp"
    with ExitStack() as stack:
        home = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="sweep", dir=parent, ignore_cleanup_errors=True)
        )
        # Without this file in HOME, Ray asks cloud metadata addresses where it is running.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        environment = {
            **_ENVIRONMENT,
            **_token(),
            "PYTHONUSERBASE": site.getuserbase(),
            "HOME": home,
        }
        for module, name, value in _SWITCHES:
            stack.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, value)
        stack.callback(ray.shutdown)
        # Ray puts the working directory first on workers' paths, where a user's random.py would
        # hide the standard one. Workers get the real directory and HOME back before any trial.
        with _environment(environment), chdir(home):
            ray.init(
                address="local",
                num_cpus=workers or _allowed_cores(),
                include_dashboard=False,
                logging_level=logging.ERROR,
                _temp_dir=home,
            )
        yield


def _token() -> dict[str, str]:
    """Ray keeps one token for the life of a process, so the user's own is used if there is one."""
    if not os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}:
        if (saved := Path.home() / ".ray" / "auth_token").is_file():
            return {"RAY_AUTH_TOKEN_PATH": str(saved)}
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    return {}


def _allowed_cores() -> int | None:
    """Ray counts the cores of the machine or container, but ignores `taskset`."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return None if allowed == os.cpu_count() else allowed


@contextmanager
def _environment(changes: Mapping[str, str]) -> Iterator[None]:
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
