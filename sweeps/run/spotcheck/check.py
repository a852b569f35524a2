"""One run's spot check: which probes it sends, and what it makes of their answers.

A few new trials run twice, in another order and process, and a few stored trials run again. The
probes go out ahead of the run's first blocks, and nothing waits for them but the store.
"""

from collections import deque
from dataclasses import dataclass, field

from ratesweep.analysis import schema
from ratesweep.sweeps.executors.protocol import Block, Loss
from ratesweep.sweeps.run.progress import say
from ratesweep.sweeps.run.schedule import Schedule
from ratesweep.sweeps.run.spotcheck import choice, comparison, refusals, witnesses
from ratesweep.sweeps.run.spotcheck.stored import StoredProbe, StoredTrials
from ratesweep.sweeps.spec import survey
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.store import provenance
from ratesweep.sweeps.store.missing import Missing
from ratesweep.sweeps.store.reconciling import Outdated
from ratesweep.sweeps.store.request import Request
from ratesweep.sweeps.store.writer import Store
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.observation import Observation, Observed, Place, Probe
from ratesweep.tasks.outcomes import Outcomes, Span
from ratesweep.tasks.protocol import Value

_ATTEMPTS = 2  # for a probe whose worker dies
_SHARE = 1 / 200  # of a worker's trials, which a probe may run if those are slow


@dataclass(eq=False)
class _Job:
    """A probe, and what has come of it."""

    probe: Probe
    losses: int = 0
    observations: dict[Place, Observation] = field(default_factory=dict)


class SpotCheck:
    """The loop takes probes from it, and hands it their answers, until it `is_over`.

    Its jobs are: `_first`, the run's own first trials, which go into the store; `_second`, the same
    trials again; `_shared`, trials that every shard runs; and `_stored`, trials of earlier runs.
    """

    def __init__(
        self,
        sweep: Sweep,
        store: Store,
        request: Request,
        missing: Missing,
        schedule: Schedule,
        keep: bool,
    ) -> None:
        self._sweep, self._request, self._schedule, self._keep = sweep, request, schedule, keep
        self._runs = schema.runs(store.cube.catalog.attributes)
        self._adds_metrics = store.may_lack_metrics
        self._trials = sum(len(span.trials) for span in missing.spans)
        self.facts: provenance.Run = {}
        """What the run's provenance is to keep, once the check has passed."""

        self._stored = [
            (_Job(stored.probe), stored) for stored in self._stored_probes(store, missing)
        ]
        self._first = self._second = None
        self._first_outcomes: Outcomes | None = None
        if spans := self._spans_to_run_twice(missing):
            self._first = _Job(choice.new_trials(request, spans))
            self._reserved: Block = schedule.reserve(self._first.probe.spans[0])
            if sweep.repeatable:
                self._second = _Job(choice.reordered(self._first.probe, spans))
        self._shared = None
        if sweep.identity.shard and sweep.repeatable:
            self._shared = _Job(choice.shared_by_shards(request))
        self._jobs = [job for job in (self._first, self._second, self._shared) if job]
        self._jobs += [job for job, _ in self._stored]
        self._waiting = deque(self._jobs)
        self._running: list[_Job] = []

    def _stored_probes(self, store: Store, missing: Missing) -> list[StoredProbe]:
        if not self._sweep.repeatable:
            return []
        growing = {index for span in missing.spans for index in span.estimators}
        with self._sweep.opened():
            outdated = Outdated(store.stale, store.outdated_metrics)
            stored = StoredTrials(store.cube, self._sweep.identity, outdated, self._memory)
            return stored.probes(growing)

    def _spans_to_run_twice(self, missing: Missing) -> dict[int, Span]:
        """Return the first span of each cell, unless stored trials can stand for its first run."""
        covered = {place.estimator for _, stored in self._stored for place in stored.values}
        first_spans = {span.cell: span for span in reversed(missing.spans)}
        chosen = {}
        for cell, span in reversed(first_spans.items()):
            trials_stored = span.trials.start // span.trials.step  # a shard has every k-th
            store_can_stand_in = trials_stored >= 2 and covered.issuperset(span.estimators)
            if self._keep or not store_can_stand_in:
                chosen[cell] = span
        return chosen

    def _memory(self, cell: dict[str, Value]) -> float | None:
        """Return a trial's bytes in a stored cell, or None if it is refused or too large now."""
        try:
            need = survey.survey(self._sweep.study, cell, []).memory
        except InputError:
            return None
        return need if need <= max(self._request.memory.max(), choice.LITTLE_MEMORY) else None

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

    def finish(self, probe: Probe, answer: Observed | Loss) -> Outcomes | None:
        """Take in a probe's answer. With the last, raise `Refusal`, or return outcomes to store.

        Those are the run's first trials. As they wait for the verdict, a run that is killed before
        it always leaves work for the next one, and so a new check.
        """
        job = next(job for job in self._running if job.probe is probe)
        self._running.remove(job)
        if isinstance(answer, Loss):
            job.losses += 1
            if job.losses < _ATTEMPTS:
                # Fewer trials may avoid one that kills its worker.
                job.probe = job.probe._replace(spans=job.probe.spans[: 2 * job.probe.least])
                self._waiting.append(job)
                return None
            say(f"A part of the spot check could not be made. {answer.reason}")
            answer = Observed(None, {})
        job.observations = answer.observations
        if job is self._first:
            self._first_outcomes = answer.outcomes
        if not self.is_over:
            return None
        self._judge()
        if self._first_outcomes:
            outcomes = self._first_outcomes
            self._schedule.finish(self._reserved, outcomes.spans, outcomes.span_seconds)
        elif self._first:
            self._schedule.finish(self._reserved, [], [])
        return self._first_outcomes

    def _judge(self) -> None:
        """Compare all that the probes have seen: raise `Refusal`, or note the `facts`."""
        self._compare_new_trials()
        self._compare_stored_trials()
        if self._shared:
            probe, seen = self._shared.probe, self._shared.observations
            self.facts["landmarks"] = witnesses.landmarks(probe, self._sweep.identity, seen)
        if self._request.trials.max() > 1:
            self._refuse_identical_trials()

    def _compare_new_trials(self) -> None:
        if not (self._first and self._second):
            return
        sweep, probe = self._sweep, self._first.probe
        runs = self._first.observations, self._second.observations
        if differences := comparison.between(*runs, sweep.identity.columns()):
            raise refusals.not_repeating(sweep.study, probe, differences[0])
        self.facts["witnesses"] = witnesses.of_probe(probe, sweep.labels, *runs)
        if self._request.trials.max() == 1:
            verdicts = comparison.drew_nothing(self._first.observations)
            self.facts["deterministic"] = {
                sweep.labels[estimator]: verdict for estimator, verdict in verdicts.items()
            }

    def _compare_stored_trials(self) -> None:
        study, metrics = self._sweep.study, self._sweep.identity.columns()
        for job, stored in self._stored:
            differences = comparison.from_stored(stored.values, job.observations, metrics)
            redrawn = comparison.from_stored_draws(stored.draws, job.observations)
            if self._keep and (differences or redrawn):
                self.facts["differed"] = True
            elif differences:
                upgrades = provenance.upgrades(self._runs)
                raise refusals.stale(study, job.probe, differences, upgrades, self._adds_metrics)
            elif redrawn:
                raise refusals.other_data(study, job.probe, redrawn[0])
        if "differed" in self.facts:
            say("Some stored trials now come out differently. They stand, as --keep says.")

    def _refuse_identical_trials(self) -> None:
        study = self._sweep.study
        for job in self._jobs:
            for place, seen in comparison.identical(job.observations):
                # Code with no seed can give the same whole numbers by chance.
                if self._sweep.repeatable or not all(map(float.is_integer, seen.metrics)):
                    raise refusals.all_the_same(study, job.probe, place, seen.metrics)
        if self._second and comparison.has_fixed_data(self._second.observations):
            say(refusals.fixed_data(study))
