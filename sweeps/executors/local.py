"""Plain worker processes on this machine, which start in a fraction of the time that Ray takes.

They score kept estimates. Trials run on Ray.
"""

import pickle
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

from ratesweep.sweeps.executors import allocation, worker
from ratesweep.sweeps.executors.protocol import Answer, Loss, Work
from ratesweep.sweeps.spec.sweep import Sweep


@contextmanager
def connect(sweep: Sweep) -> Iterator[Processes]:
    """Yield an executor whose processes end with the context."""
    processes = Processes(sweep)
    try:
        yield processes
    finally:
        processes.close()


class Processes:
    """An `Executor` of rescorings. Each thread starts a process on first use, and waits on it."""

    largest_node = 0.0

    def __init__(self, sweep: Sweep) -> None:
        self.workers = sweep.cluster.workers or allocation.cores()
        self._launch = worker.launch_of(sweep, sources={})
        self._threads = ThreadPoolExecutor(self.workers)
        self._processes: dict[int, subprocess.Popen[bytes]] = {}  # by thread
        self._running: dict[Future[Answer], Work] = {}

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def has_room(self) -> bool:
        return self.running < 2 * self.workers  # a second each, for while the driver writes

    def submit(self, work: Work) -> None:
        self._running[self._threads.submit(self._answer, work)] = work

    def collect(self, timeout: float) -> list[tuple[Work, Answer]]:
        ended, _ = wait(self._running, timeout, FIRST_COMPLETED)
        return [(self._running.pop(future), future.result()) for future in ended]

    def close(self) -> None:
        """End every process, whatever it is doing."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        while not all(future.done() for future in self._running):  # a thread may yet start one
            for process in list(self._processes.values()):
                process.kill()
            wait(self._running, timeout=0.1)
        for process in self._processes.values():
            _end(process)

    def _answer(self, work: Work) -> Answer:
        thread = threading.get_ident()
        if thread not in self._processes:
            self._processes[thread] = worker.new_process()
        process = self._processes[thread]
        try:
            return worker.ask(process, self._launch, work)
        except OSError, EOFError, pickle.UnpicklingError:
            _end(self._processes.pop(thread))
            return Loss("The worker process died.")


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(BrokenPipeError), process:  # leaving it closes the pipes and waits
        process.kill()
