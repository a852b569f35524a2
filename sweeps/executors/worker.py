"""What runs inside a worker: a piece of work, in the surroundings that the driver had."""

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
from typing import TYPE_CHECKING, Any, cast

from threadpoolctl import threadpool_limits

from ratesweep.sweeps.executors import shipped_modules
from ratesweep.sweeps.executors.sources import unpack
from ratesweep.sweeps.spec.usercode import evict
from ratesweep.tasks.blocks import Habits, run_block
from ratesweep.tasks.observation import Observed, Probe, observe
from ratesweep.tasks.outcomes import Outcomes, Span
from ratesweep.tasks.protocol import Value
from ratesweep.tasks.rescoring import Rescored, Rescoring, rescore
from ratesweep.tasks.trials import Guard, Study, Timeout

if TYPE_CHECKING:  # a worker has no need of Hydra or Zarr
    from ratesweep.sweeps.spec.sweep import Sweep

ONE_THREAD = {
    f"{library}_THREADS": "1"
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "NUMBA_NUM", "VECLIB_MAXIMUM")
}
"""Trials fill the cores, and a sum's last bit can depend on the number of threads."""

_added_to_path: list[str] = []
"""The folders that were added to `sys.path` for the latest launch."""
_ran_a_twin: set[str] = set()
"""The launches of which this process has run one of two probes that must run apart."""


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
    """What tells one launch from another, without comparing their pickles."""

    def __hash__(self) -> int:
        return hash(self.name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Launch) and self.name == other.name


def launch_of(sweep: Sweep, sources: dict[str, bytes]) -> Launch:
    """Return a sweep's launch, with the surroundings of this process."""
    path = [*(str(Path(entry).absolute()) for entry in sys.path), *map(str, sweep.folders)]
    return Launch(
        study=sweep.shipped,
        timeout=sweep.timeout,
        sources=sources,
        home=str(Path.home()),
        directory=str(Path.cwd()),
        path=tuple(path),
        script=getattr(sys.modules["__main__"], "__file__", None),
    )


def work(
    launch: Launch, spans: Sequence[Span], cells: Mapping[int, dict[str, Value]], seconds: float
) -> Outcomes:
    """Run a block's trials for at most about `seconds`, and return their outcomes."""
    with _running_trials():
        study, habits = _loaded(launch)
        return run_block(study, spans, cells, seconds, _time_limit(launch.timeout), habits)


def score_again(launch: Launch, rescoring: Rescoring) -> Rescored:
    """Score trials from their kept estimates."""
    with _running_trials():
        study, _ = _loaded(launch)
        return rescore(study, rescoring, _time_limit(launch.timeout))


def examine(launch: Launch, probe: Probe) -> Observed:
    """Run a probe of the spot check. If its twin has run in this process, a new one runs it."""
    if probe.twin and launch.name in _ran_a_twin:
        return _in_new_process(launch, probe)
    if probe.twin:
        _ran_a_twin.add(launch.name)
    with _running_trials():
        study, _ = _loaded(launch)
        return observe(study, probe, _time_limit(launch.timeout))


def _in_new_process(launch: Launch, probe: Probe) -> Observed:
    with new_process() as process:
        try:
            return cast(Observed, ask(process, launch, probe))
        except OSError, EOFError, pickle.UnpicklingError:  # as if the trial had run here
            os._exit(1)


def new_process() -> subprocess.Popen[bytes]:
    """Start a worker outside Ray, for `ask`. It ends when its input does, so with this process."""
    path = os.pathsep.join(folder for folder in sys.path if folder not in _added_to_path)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {__name__} as worker; worker.serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | ONE_THREAD | {"PYTHONPATH": path},
    )


def ask(process: subprocess.Popen[bytes], launch: Launch, work: object) -> Observed | Rescored:
    """Have such a worker do a probe or a rescoring. If it dies, the pipes raise an error."""
    assert process.stdin
    assert process.stdout
    pickle.dump((launch, work), process.stdin)
    process.stdin.flush()
    return cast(Observed | Rescored, pickle.load(process.stdout))


def serve() -> None:
    """Be such a worker: read work from standard input, and write its results to the output."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the driver gets Ctrl-C too, and reports it
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)  # for what the user's code prints
        while True:
            try:
                launch, work = pickle.load(sys.stdin.buffer)
            except EOFError:
                return
            do = examine if isinstance(work, Probe) else score_again
            pickle.dump(do(launch, work), output)
            output.flush()


@contextmanager
def _running_trials() -> Iterator[None]:
    # Ray turns SIGTERM into SystemExit, which would be stored as the failure of a sound trial.
    before = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        with redirect_stdout(sys.stderr):  # standard output is for results
            yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def _time_limit(seconds: float | None) -> Guard | None:
    """Return a wrapper that stops a function after `seconds`.

    An alarm interrupts Python. Compiled code notices none, so its process is ended a little later.
    """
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
    """Set this process up for a launch, once, and return its study and what is learnt about it."""
    if "numba" not in sys.modules:  # it refuses a change once it has started
        os.environ.update(ONE_THREAD)
    threadpool_limits(1)
    if os.access(launch.home, os.X_OK):
        os.environ["HOME"] = launch.home
    if Path(launch.directory).is_dir():
        os.chdir(launch.directory)
    _set_import_path(launch)
    shipped_modules.install({}, None)  # or loading could meet an earlier sweep's functions
    pickles = pickle.Unpickler(io.BytesIO(launch.study))
    study = pickles.load()
    shipped_modules.install(pickles.load(), launch.script)
    return study, Habits()


def _set_import_path(launch: Launch) -> None:
    """Put a launch's folders on `sys.path`, in place of those of the launch before."""
    earlier = list(_added_to_path)
    sys.path[:] = [folder for folder in sys.path if folder not in earlier]
    _added_to_path[:] = [folder for folder in launch.path if folder not in sys.path]
    if launch.sources:
        unpacked = tempfile.mkdtemp(prefix="sweep")
        atexit.register(shutil.rmtree, unpacked, ignore_errors=True)
        unpack(launch.sources, Path(unpacked))
        _added_to_path.insert(0, unpacked)
    sys.path += _added_to_path
    # Ray may keep a worker from sweep to sweep, and the user's modules may have changed since.
    for folder in {*earlier, *_added_to_path}:
        evict(Path(folder))
    importlib.invalidate_caches()
