"""One run's spot check: which probes it sends, and what it makes of their results.

A few new trials run twice, in another order and process, and a few stored trials run again. The
probes go out ahead of the run's first blocks, and nothing waits for them but the store.
"""

from collections import deque
from dataclasses import dataclass, field

from ratesweep.analysis import layout
from ratesweep.sweeps import provenance, survey
from ratesweep.sweeps.plan import Plan, Request
from ratesweep.sweeps.progress import say
from ratesweep.sweeps.schedule import Block, Loss, Schedule
from ratesweep.sweeps.spec import Sweep
from ratesweep.sweeps.spotcheck import choice, comparison, refusals
from ratesweep.sweeps.store.cube import Cube
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.observation import Observation, Observed, Place, Probe
from ratesweep.tasks.outcomes import Outcomes
from ratesweep.tasks.protocol import Value

_ATTEMPTS = 2  # for a probe whose worker dies
_SHARE = 1 / 200  # of a worker's trials, which a probe may run if those are slow
_MOST_WITNESSES = 16


@dataclass
class _Job:
    probe: Probe
    stored: dict[Place, list[float]] = field(default_factory=dict)
    losses: int = 0
    observations: dict[Place, Observation] = field(default_factory=dict)


class SpotCheck:
    def __init__(
        self, sweep: Sweep, cube: Cube, request: Request, todo: Plan, schedule: Schedule, keep: bool
    ) -> None:
        self._sweep, self._schedule, self._keep = sweep, schedule, keep
        self._runs = layout.runs(cube.catalog.attributes)
        self._trials = sum(len(span.trials) for span in todo.spans)
        self._asks_for_several = bool(request.trials.max() > 1)
        self._most_memory = float(request.memory.max())
        self.witnesses: list[choice.Witness] | None = None
        """If --keep has let stored trials differ: the trials that later checks are to repeat."""

        # Where a cell has trials already, those are the first run, and the store has it.
        new = [span.cell for span in todo.spans if keep or span.trials[0] < 2 * span.trials.step]
        first = choice.new_trials(schedule, request, dict.fromkeys(new))
        self._first = _Job(first) if first else None
        self._second = _Job(choice.reordered(first)) if first and sweep.repeatable else None
        self._stored = []
        if sweep.repeatable:
            growing = {index for span in todo.spans for index in span.estimators}
            with sweep.opened():
                probes = choice.StoredTrials(cube, sweep.labels, self._memory).probes(growing)
            self._stored = [_Job(*stored) for stored in probes]
        self._jobs = [job for job in (self._first, self._second, *self._stored) if job]
        self._waiting = deque(self._jobs)
        self._running: list[_Job] = []

    @property
    def is_over(self) -> bool:
        return not (self._waiting or self._running)

    def take(self, workers: int) -> Probe | None:
        """Return the next probe to run, if any."""
        if not self._waiting:
            return None
        job = self._waiting.popleft()
        job.probe = job.probe._replace(allowance=int(_SHARE * self._trials / workers))
        self._running.append(job)
        return job.probe

    def finish(self, probe: Probe, result: Observed | Loss) -> Outcomes | None:
        """Take in a probe's result, and return the outcomes that the run can store.

        With the last result, this raises `Refusal` if the check has failed.
        """
        job = next(job for job in self._running if job.probe is probe)
        self._running = [other for other in self._running if other is not job]
        outcomes = None
        if isinstance(result, Observed):
            job.observations = result.observations
            outcomes = result.outcomes
        else:
            job.losses += 1
            if job.losses < _ATTEMPTS:
                self._waiting.append(job)
                return None
            say(f"A part of the spot check could not be made. {result.reason}")
        if job is self._first:
            ran, seconds = (outcomes.spans, outcomes.span_seconds) if outcomes else ([], [])
            skipped = [span for span in reversed(probe.spans) if span not in ran]
            self._schedule.finish(Block(ran + skipped), ran, seconds)
        if not (self._waiting or self._running):
            self._judge()
        return outcomes if job is self._first and outcomes and outcomes.spans else None

    def _judge(self) -> None:
        study, metrics = self._sweep.study, self._sweep.identity.metrics
        if self._first and self._second:
            runs = self._first.observations, self._second.observations
            if differences := comparison.between(*runs, metrics):
                raise refusals.not_repeating(study, self._first.probe, differences[0])
        for job in self._stored:
            if differences := comparison.from_stored(job.stored, job.observations, metrics):
                if not self._keep:
                    upgrades = provenance.upgrades(self._runs)
                    raise refusals.stale(study, job.probe, differences, upgrades)
                self.witnesses = self._new_trials()
        if self.witnesses is not None:
            say("Some stored trials now come out differently. They stand, as --keep says.")
        if self._asks_for_several:
            self._refuse_identical_trials()

    def _refuse_identical_trials(self) -> None:
        study = self._sweep.study
        for job in self._jobs:
            for place, seen in comparison.identical(job.observations):
                # Code with no seed gives the same whole numbers by chance.
                if self._sweep.repeatable or not all(map(float.is_integer, seen.metrics)):
                    raise refusals.all_the_same(study, job.probe, place, seen.metrics)
        if self._second and comparison.has_fixed_data(self._second.observations):
            say(refusals.fixed_data(study))

    def _new_trials(self) -> list[choice.Witness]:
        if not self._first:
            return []
        labels: dict[tuple[int, int], list[str]] = {}
        for cell, estimator, trial in self._first.observations:
            labels.setdefault((cell, trial), []).append(self._sweep.labels[estimator])
        return [
            choice.Witness(estimators=own, cell=self._first.probe.cells[cell], trial=trial)
            for (cell, trial), own in list(labels.items())[:_MOST_WITNESSES]
        ]

    def _memory(self, cell: dict[str, Value]) -> float | None:
        """Return a trial's bytes in a stored cell, or None if it is refused or too large now."""
        try:
            need = survey.survey(self._sweep.study, cell, []).memory
        except InputError:
            return None
        return need if need <= max(self._most_memory, choice.LITTLE_MEMORY) else None
