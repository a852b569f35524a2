"""What a store's numbers are numbers of. Results that do not belong together are never mixed."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypedDict

from ratesweep.tasks.errors import InputError


class Definition(TypedDict):
    code: str
    options: dict[str, str]


@dataclass(frozen=True)
class Identity:
    experiment: str
    seed: int
    parameters: dict[str, str]
    """Each one's type, by name, in the order of the store's dimensions."""
    metrics: list[str]
    code: str
    estimators: dict[str, Definition]

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Any]) -> Self:
        plain = {name: attributes[name] for name in ("experiment", "seed", "metrics")}
        return cls(**plain, **json.loads(attributes["definitions"]))

    def attributes(self) -> dict[str, Any]:
        """What is nested is JSON text, so that `Dataset.to_netcdf` takes it."""
        nested = {"parameters": self.parameters, "code": self.code, "estimators": self.estimators}
        return {
            "experiment": self.experiment,
            "seed": self.seed,
            "parameters": list(self.parameters),
            "metrics": self.metrics,
            "definitions": json.dumps(nested),
        }


def reconcile(
    stored: Identity,
    asked: Identity,
    has_results: Callable[[str], bool],
    redo: Sequence[str],
    keep: bool,
) -> tuple[Identity, list[str]]:
    """The store's identity after this run, and the estimators whose results must go first.

    Code that has produced nothing but failures may change freely: that is how a bug gets fixed.
    """
    for name in ("experiment", "seed", "parameters", "metrics"):
        old, new = getattr(stored, name), getattr(asked, name)
        if (set(old) != set(new)) if name == "metrics" else (old != new):
            raise InputError(
                f"The store has {name} {old}, and this sweep has {new}. Choose another store, "
                "as in store=other.zarr."
            )
    stale = [label for label in redo if label in stored.estimators]
    if stored.code != asked.code and not keep:
        if any(has_results(label) for label in stored.estimators if label not in redo):
            raise InputError(
                f"The code of {asked.experiment} has changed since this store was written"
                f"{_pythons(stored.code, asked.code)}. Choose another store, or pass --keep if "
                "the edit changes no result."
            )
        stale = list(stored.estimators)
    for label, new in asked.estimators.items():
        old = stored.estimators.get(label, new)
        if label in stale or old == new or (keep and old["options"] == new["options"]):
            continue
        if has_results(label):
            raise InputError(_changed(label, old, new))
        stale.append(label)
    estimators = stored.estimators | asked.estimators
    return replace(stored, metrics=asked.metrics, code=asked.code, estimators=estimators), stale


def _changed(label: str, old: Definition, new: Definition) -> str:
    remedy = f"Pass --redo {label!r} to compute it again, or give it another name"
    if old["options"] != new["options"]:
        before, after = (
            ", ".join(f"{name}={value}" for name, value in one["options"].items()) or "its defaults"
            for one in (old, new)
        )
        return f"The store has {label} with {before}, and this sweep has {after}. {remedy}."
    return (
        f"The code of {label} has changed since its results were stored"
        f"{_pythons(old['code'], new['code'])}. {remedy}, or pass --keep if the edit changes no "
        "result."
    )


def _pythons(old: str, new: str) -> str:
    before, after = (code.partition(" ")[2].strip("()") for code in (old, new))
    return f", or only Python has, from {before} to {after}" if "" != before != after != "" else ""
