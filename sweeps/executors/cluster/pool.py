"""Pass blocks to Ray's workers, and follow the cluster as nodes come and go."""

import math
import threading
import time
from collections.abc import Iterator
from typing import Any

import ray
from ray import exceptions

from ratesweep.sweeps.executors import sources, worker
from ratesweep.sweeps.executors.protocol import Answer, Block, Loss, Work
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.tasks.observation import Observed
from ratesweep.tasks.outcomes import Outcomes
from ratesweep.tasks.rescoring import Rescored, Rescoring

_DECLARED_FROM = 2**27  # bytes; each distinct request is a queue of its own inside Ray
_LOOK_EVERY = 2.0  # seconds
_LAST_CALL = 2.5  # seconds: a running block of the default length, and one queued behind it
_LONGEST_SILENCE = 30.0  # seconds without a word from the head


class Pool:
    """The `Executor` that runs each block as a Ray task."""

    def __init__(self, sweep: Sweep, is_local: bool) -> None:
        """Send the study to Ray. With `is_local`, every worker sees this machine's files."""
        self._options = sweep.cluster
        launch = worker.launch_of(sweep, {} if is_local else sources.of_user(sweep.folders))
        self._launch = ray.put(launch)
        self._work: Any = ray.remote(max_retries=0)(worker.work)
        self._examine: Any = ray.remote(max_retries=0)(worker.examine)
        self._score_again: Any = ray.remote(max_retries=0)(worker.score_again)
        self._running: dict[Any, Work] = {}
        self.largest_node = self._options.node_memory or 0.0
        """The most memory of any worker node so far, seen or declared; 0 if there was none."""
        self._look()
        self._closed = threading.Event()
        # In a thread, as a call to a head that is gone does not return.
        threading.Thread(target=self._watch, daemon=True).start()

    def _look(self) -> None:
        """Count the cores and the memory of the nodes that are alive."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        self.cores = int(sum(node.get("CPU", 0) for node in nodes))
        sizes = [node.get("memory", 0) for node in nodes if node.get("CPU")]
        self.largest_node = max([*sizes, self.largest_node])
        self._heard = time.monotonic()

    def _watch(self) -> None:
        while not self._closed.wait(_LOOK_EVERY):
            try:
                self._look()
            except Exception:  # `collect` notices the silence
                continue

    @property
    def workers(self) -> int:
        return max(min(self._options.workers or self.cores, self.cores), 1)

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def has_room(self) -> bool:
        if self._options.workers and self._options.workers < self.cores:
            return self.running < self._options.workers  # Ray would start any more at once
        # A second block for each core hides the round trip, and shows an autoscaler the demand.
        return self.running < 2 * self.workers

    def submit(self, work: Work) -> None:
        if isinstance(work, Block):
            task = self._with_memory(self._work, work.memory)
            handle = task.remote(
                self._launch, work.spans, work.parameters, self._options.block_seconds
            )
        elif isinstance(work, Rescoring):
            handle = self._score_again.remote(self._launch, work)
        else:
            handle = self._with_memory(self._examine, work.memory).remote(self._launch, work)
        self._running[handle] = work

    def _with_memory(self, task: Any, memory: float) -> Any:
        """Return a task that tells Ray how much memory it needs, if that is much."""
        if memory < _DECLARED_FROM:
            return task
        declared = math.ceil(memory / _DECLARED_FROM) * _DECLARED_FROM
        # More than any node has would wait for ever.
        return task.options(memory=min(declared, self.largest_node or declared))

    def collect(self, timeout: float) -> Iterator[tuple[Work, Answer]]:
        """Yield the pieces of work that have ended, each with its result or its `Loss`."""
        handles = list(self._running)
        ended, _ = ray.wait(handles, timeout=timeout)
        if not ended:
            if time.monotonic() - self._heard > _LONGEST_SILENCE:
                raise _lost(f"its head has not answered for {_LONGEST_SILENCE:.0f} s")
            return
        ended, _ = ray.wait(handles, num_returns=len(handles), timeout=0)
        for handle in ended:
            answer = _answer(handle)
            yield self._running.pop(handle), answer

    def cancel(self) -> None:
        """End the tasks that are left, once those of a usual length have had time to finish.

        Cancelling a task just as it is sent or answered can abort the whole process, inside Ray.
        """
        if handles := list(self._running):
            _, unfinished = ray.wait(handles, num_returns=len(handles), timeout=_LAST_CALL)
            for handle in unfinished:
                ray.cancel(handle)

    def close(self) -> None:
        self._closed.set()


def _answer(handle: Any) -> Answer:
    """Return what a task that has ended gave, or its loss. Raise if the run cannot go on."""
    try:
        outcomes: Outcomes | Observed | Rescored = ray.get(handle)
    except exceptions.OutOfMemoryError:
        return Loss("The worker ran out of memory.")
    except exceptions.WorkerCrashedError:
        return Loss("The worker process died.")
    except exceptions.NodeDiedError, exceptions.ObjectLostError:
        return Loss("The node was lost.", of_node=True)
    except exceptions.RayTaskError as error:
        if isinstance(error.cause, exceptions.RayError):
            raise _lost(error.cause) from error
        raise ChildProcessError(f"A worker could not run the sweep: {error.cause!r}") from error
    except exceptions.RayError as error:
        raise _lost(error) from error
    return outcomes


def _lost(reason: object) -> ConnectionError:
    return ConnectionError(
        f"The Ray cluster was lost: {reason}. What had finished is stored, and the same command "
        "resumes."
    )
