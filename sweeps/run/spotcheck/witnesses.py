"""The trials that a run's spot check saw, which its provenance keeps for later checks."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from ratesweep.sweeps.store.identity import Identity
from ratesweep.sweeps.store.landmarks import Landmark
from ratesweep.sweeps.store.provenance import Run
from ratesweep.tasks.metrics import spell_column
from ratesweep.tasks.observation import Observation, Place, Probe
from ratesweep.tasks.protocol import Value

_MOST = 8  # witnesses for a run; arbitrary, and keeps the provenance small


class Witness(TypedDict):
    """A trial that a run's spot check ran twice."""

    estimators: list[str]
    cell: dict[str, Value]
    trial: int
    draw: float | None
    """The checksum of its data, if that came out the same twice."""


class Accepted(NamedTuple):
    """Estimators whose older trials differ from today's code, and were kept."""

    labels: set[str]
    witnesses: list[Witness]
    """Trials that have run since."""


def of_probe(
    probe: Probe,
    labels: Sequence[str],
    first: Mapping[Place, Observation],
    second: Mapping[Place, Observation],
) -> list[Witness]:
    """Return the first few trials of a probe, given what its two runs observed."""
    witnesses: dict[tuple[int, int], Witness] = {}
    for place, seen in first.items():
        checksum = seen.draw.checksum
        steady = place in second and math.isclose(checksum, second[place].draw.checksum)
        new = Witness(
            estimators=[],
            cell=probe.cells[place.cell],
            trial=place.trial,
            draw=checksum if steady and math.isfinite(checksum) else None,
        )
        witness = witnesses.setdefault((place.cell, place.trial), new)
        witness["estimators"].append(labels[place.estimator])
    return list(witnesses.values())[:_MOST]


def landmarks(
    probe: Probe, identity: Identity, observations: Mapping[Place, Observation]
) -> list[Landmark]:
    """Return the results of the trials that every shard runs, for `merge` to compare."""
    labels = list(identity.estimators)
    return [
        Landmark(
            estimator=labels[place.estimator],
            cell=probe.cells[place.cell],
            trial=place.trial,
            metrics={
                spell_column(column): value
                for column, value in zip(identity.columns(), seen.metrics, strict=True)
                if not math.isnan(value)
            },
        )
        for place, seen in observations.items()
    ]


def latest(runs: Sequence[Run]) -> list[Witness]:
    """Return the witnesses of the latest run that has any."""
    return next((run["witnesses"] for run in reversed(runs) if run.get("witnesses")), [])


def accepted(runs: Sequence[Run]) -> list[Accepted]:
    """Return an entry for each run in which --keep let trials differ. A label is in one at most."""
    entries = []
    since: list[Witness] = []
    settled: set[str] = set()
    for run in reversed(runs):
        since = [*since, *run.get("witnesses", [])]
        if run.get("differed"):
            entries.append(Accepted(set(run["estimators"]) - settled, since))
            settled.update(run["estimators"])
        settled.update(run.get("redo", []))
    return entries
