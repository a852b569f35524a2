"""Shards share no stored trial, so each records the same few, by which `merge` compares them."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, TypedDict

from ratesweep.analysis import schema
from ratesweep.analysis.rounding import tolerance
from ratesweep.tasks.protocol import Value


class Landmark(TypedDict):
    estimator: str
    cell: dict[str, Value]
    trial: int
    metrics: dict[str, float]


def disagreements(attributes_by_store: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Return a note for each store whose landmarks differ from those of an earlier one."""
    first: dict[tuple[str, str], dict[int, tuple[str, float]]] = defaultdict(dict)
    notes: dict[str, str] = {}
    for store, attributes in attributes_by_store.items():
        recorded = [run["landmarks"] for run in schema.runs(attributes) if "landmarks" in run]
        for mark in recorded[-1] if recorded else ():
            row = schema.spell({"estimator": mark["estimator"], **mark["cell"]})
            for metric, value in mark["metrics"].items():
                known = first[row, metric]
                other, before = known.setdefault(mark["trial"], (store, value))
                if abs(value - before) > tolerance([number for _, number in known.values()]):
                    notes[store] = (
                        f"{store} ran with other code or data than {other}: trial {mark['trial']} "
                        f"of {row} gave {metric} = {value!r} there, against {before!r}."
                    )
    return list(notes.values())
