"""What runs inside a Ray worker."""

import atexit
import faulthandler
import importlib
import io
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from ratesweep.sweeps.executors import shipped_modules
from ratesweep.sweeps.executors.sources import unpack
from ratesweep.sweeps.spec.usercode import is_users_module
from ratesweep.tasks.blocks import Habits, run_block
from ratesweep.tasks.observation import Observed, Probe, observe
from ratesweep.tasks.outcomes import Outcomes, Span
from ratesweep.tasks.protocol import Value
from ratesweep.tasks.trials import Guard, Study, Timeout

ONE_THREAD = {
    f"{library}_THREADS": "1"
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "NUMBA_NUM", "VECLIB_MAXIMUM")
}
"""Trials fill the cores, and a sum's last bit can depend on the number of threads."""

_added: list[str] = []  # to `sys.path`, for the latest launch
_twins: set[str] = set()  # the launches of which this process has run a twin probe


@dataclass(frozen=True, eq=False)
class Launch:
    """A pickled `Study`, and the surroundings that the user's code had in the driver."""

    study: bytes
    timeout: float | None
    sources: dict[str, bytes]
    """The user's modules, for nodes that lack them or hold other versions."""
    home: str
    directory: str
    path: tuple[str, ...]
    script: str | None
    """The driver's main file, if it has one."""
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __hash__(self) -> int:
        return hash(self.name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Launch) and self.name == other.name


def work(
    launch: Launch, spans: Sequence[Span], cells: Mapping[int, dict[str, Value]], seconds: float
) -> Outcomes:
    with _running_trials():
        study, habits = _loaded(launch)
        return run_block(study, spans, cells, seconds, _within(launch.timeout), habits)


def examine(launch: Launch, probe: Probe) -> Observed:
    """Run a probe of the spot check. If its twin has run in this process, a new one runs it."""
    if probe.twin and launch.name in _twins:
        return _in_new_process(launch, probe)
    if probe.twin:
        _twins.add(launch.name)
    with _running_trials():
        return observe(_loaded(launch)[0], probe, _within(launch.timeout))


def _in_new_process(launch: Launch, probe: Probe) -> Observed:
    path = os.pathsep.join(folder for folder in sys.path if folder not in _added)
    ended = subprocess.run(
        [sys.executable, "-P", "-c", f"import {__name__} as worker; worker.answer()"],
        input=pickle.dumps((launch, probe)),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": path},
    )
    if ended.returncode:  # as if the trial had run here
        os._exit(1)
    observed: Observed = pickle.loads(ended.stdout)
    return observed


def answer() -> None:
    """Be the new process: read a probe from standard input, and write its result to the output."""
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # for what the user's code prints
        pickle.dump(examine(*pickle.load(sys.stdin.buffer)), output)


@contextmanager
def _running_trials() -> Iterator[None]:
    # Ray turns SIGTERM into SystemExit, which would be stored as the failure of a sound trial.
    before = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        with redirect_stdout(sys.stderr):  # standard output is for results
            yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def _within(seconds: float | None) -> Guard | None:
    """An alarm interrupts Python. Compiled code does not notice one, so its process is ended."""
    if seconds is None:
        return None

    def ring(*_: object) -> None:
        raise Timeout(f"outlasted timeout={seconds:g}")

    def guard(function: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(*arguments: Any) -> Any:
            faulthandler.dump_traceback_later(1.5 * seconds + 2, exit=True, file=2)
            signal.setitimer(signal.ITIMER_REAL, seconds)
            try:
                return function(*arguments)
            finally:
                faulthandler.cancel_dump_traceback_later()
                signal.setitimer(signal.ITIMER_REAL, 0)

        return guarded

    signal.signal(signal.SIGALRM, ring)
    return guard


@lru_cache(maxsize=1)
def _loaded(launch: Launch) -> tuple[Study, Habits]:
    if "numba" not in sys.modules:  # it refuses a change once it has started
        os.environ.update(ONE_THREAD)
    threadpool_limits(1)
    if os.access(launch.home, os.X_OK):
        os.environ["HOME"] = launch.home
    if Path(launch.directory).is_dir():
        os.chdir(launch.directory)
    # Ray may keep a worker from sweep to sweep, and the user's modules may have changed since.
    sys.path[:] = [folder for folder in sys.path if folder not in _added]
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        own = name.partition(".")[0] == "ratesweep"
        if (
            not own
            and file.startswith(tuple(f"{folder}/" for folder in _added))
            and is_users_module(name)
        ):
            del sys.modules[name]
    _added[:] = [folder for folder in launch.path if folder not in sys.path]
    if launch.sources:
        _added.insert(0, tempfile.mkdtemp(prefix="sweep"))
        atexit.register(shutil.rmtree, _added[0], ignore_errors=True)
        unpack(launch.sources, Path(_added[0]))
    sys.path += _added
    importlib.invalidate_caches()
    shipped_modules.install({}, None)  # or loading could meet an earlier sweep's functions
    pickles = pickle.Unpickler(io.BytesIO(launch.study))
    study = pickles.load()
    shipped_modules.install(pickles.load(), launch.script)
    return study, Habits()
