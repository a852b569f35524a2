"""An executor that runs real trials in this process, which spares a test the start of Ray."""

from contextlib import nullcontext

from ratesweep import sweeps
from ratesweep.sweeps.executors.protocol import Block, Loss
from ratesweep.sweeps.run import driver
from ratesweep.sweeps.run.record import Flags
from ratesweep.sweeps.spec import loading
from ratesweep.tasks.blocks import run_block
from ratesweep.tasks.observation import observe
from ratesweep.tasks.rescoring import Rescoring, rescore


class Killed(BaseException):
    pass


class Scripted:
    """An `Executor` in which `choose` says which of the submitted work ends next."""

    workers, largest_node, has_room = 4, 0.0, True

    def __init__(self, sweep, choose=lambda submitted: 0, lose=lambda: False):
        self._sweep, self._choose, self._lose = sweep, choose, lose
        self._submitted = []
        self.ended = []

    @property
    def running(self):
        return len(self._submitted)

    def submit(self, work):
        self._submitted.append(work)

    def collect(self, timeout):
        work = self._submitted.pop(self._choose(self._submitted))
        with self._sweep.opened() as study:
            if isinstance(work, Rescoring):
                return [(work, rescore(study, work))]
            if not isinstance(work, Block):
                return [(work, observe(study, work, None))]
            if not work.attempts_lost and self._lose():
                return [(work, Loss("The worker process died."))]
            self.ended.append(work)
            return [(work, run_block(study, work.spans, work.parameters, 60.0))]


class InOrder(Scripted):
    """It takes one piece of work at a time, so blocks grow as soon as a trial has been timed."""

    workers = 1

    @property
    def has_room(self):
        return not self.running


def run(source, overrides=(), *, may_compute=True, **flags):
    """Like `sweeps.run`. Unless it `may_compute`, a run that asks for trials fails."""
    sweep = loading.load(source, overrides)

    def connect(_):
        assert may_compute, "the run asked for workers"
        return nullcontext(InOrder(sweep))

    driver.execute(sweep, Flags(**flags), connect, lambda _: nullcontext(InOrder(sweep)))
    return sweeps.open(sweep.store)
