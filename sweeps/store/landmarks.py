"""Shards share no stored trial, so each records the same few, by which `merge` compares them."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

from ratesweep.analysis import schema
from ratesweep.analysis.rounding import tolerance
from ratesweep.tasks.protocol import Value


class Landmark(TypedDict):
    """A trial that every shard runs, with the metrics that it gave in one of them."""

    estimator: str
    cell: dict[str, Value]
    trial: int
    metrics: dict[str, float]


class _Sighting(NamedTuple):
    """The value of a landmark's metric, in the first store that has it."""

    store: str
    value: float


def disagreements(attributes_by_store: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Return a note for each store whose landmarks differ from those of an earlier one."""
    sightings: dict[tuple[str, str], dict[int, _Sighting]] = defaultdict(dict)
    notes: dict[str, str] = {}
    for store, attributes in attributes_by_store.items():
        for landmark in _latest(attributes):
            row = schema.spell({"estimator": landmark["estimator"], **landmark["cell"]})
            trial = landmark["trial"]
            for metric, value in landmark["metrics"].items():
                by_trial = sightings[row, metric]
                first = by_trial.setdefault(trial, _Sighting(store, value))
                rounding = tolerance([sighting.value for sighting in by_trial.values()])
                if abs(value - first.value) > rounding:
                    notes[store] = (
                        f"{store} ran with other code or data than {first.store}: trial {trial} "
                        f"of {row} gave {metric} = {value!r} there, against {first.value!r}."
                    )
    return list(notes.values())


def _latest(attributes: Mapping[str, Any]) -> list[Landmark]:
    """Return the landmarks of the latest run that recorded any."""
    for run in reversed(schema.runs(attributes)):
        if "landmarks" in run:
            return list(run["landmarks"])
    return []
