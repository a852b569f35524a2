"""What a store's numbers are numbers of. Results that do not belong together are never mixed."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NotRequired, Self, TypedDict

from ratesweep.analysis import schema
from ratesweep.sweeps.store import names
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Value

_ANOTHER = "Choose another store, as in store=other.zarr."
_NESTED = ("parameters", "code", "estimators", "shard", "defaults")  # in `definitions`


class Definition(TypedDict):
    code: str
    options: dict[str, str]
    contents: NotRequired[dict[str, str]]
    """A digest of each option whose objects hold more than `options` covers, as a Pipeline does."""


@dataclass(frozen=True)
class Identity:
    experiment: str
    seed: int
    parameters: dict[str, str]
    """Each one's type, by name, in the order of the store's dimensions."""
    metrics: list[str]
    code: str
    estimators: dict[str, Definition]
    defaults: dict[str, Value] = field(default_factory=dict)
    """The random streams depend on these."""
    shard: str | None = None
    limits: dict[str, float] = field(default_factory=dict)
    """Those that the experiment's theory is about. No result depends on them."""
    has_defaults: bool = True
    """False for a store whose `code` covers the defaults instead."""

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Any]) -> Self:
        plain = {name: attributes[name] for name in ("experiment", "seed", "metrics")}
        definitions = json.loads(attributes["definitions"])
        nested = {name: definitions[name] for name in _NESTED if name in definitions}
        limits = schema.limits(attributes)
        return cls(**plain, **nested, limits=limits, has_defaults="defaults" in nested)

    @property
    def kinds(self) -> dict[str, str]:
        """The type of each dimension but `trial`."""
        return {"estimator": "str", **self.parameters}

    def attributes(self) -> dict[str, Any]:
        """What is nested is JSON text, so that `Dataset.to_netcdf` takes it."""
        nested = [name for name in _NESTED if name != "defaults" or self.has_defaults]
        return {
            "experiment": self.experiment,
            "seed": self.seed,
            "parameters": list(self.parameters),
            "metrics": self.metrics,
            "definitions": json.dumps({name: getattr(self, name) for name in nested}),
            "limits": json.dumps({name: f"{limit:g}" for name, limit in self.limits.items()}),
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
    added = {name: kind for name, kind in asked.parameters.items() if name not in stored.parameters}
    if required := added.keys() - asked.defaults.keys():
        raise InputError(
            f"{asked.experiment} has a new field {required.pop()!r}. Give it a default, under "
            f"which the stored results then stand, or else: {_ANOTHER}"
        )
    defaults = stored.defaults | {name: asked.defaults[name] for name in added}
    wider = replace(stored, parameters=stored.parameters | added, defaults=defaults)
    if difference := _difference(wider, asked, ("shard",)):
        name, before, after = difference
        raise InputError(f"The store has {name} {before}, and this sweep has {after}. {_ANOTHER}")
    names.check_new(wider, stored)
    stale = [label for label in redo if label in stored.estimators]
    if stored.code != asked.code and not keep:
        if any(has_results(label) for label in stored.estimators if label not in redo):
            with_added = f" while {', '.join(added)} stays at its default" if added else ""
            raise InputError(
                f"The code of {asked.experiment} has changed since this store was written"
                f"{_pythons(stored.code, asked.code)}. Choose another store, or pass --keep if "
                f"the edit changes no result{with_added}."
            )
        stale = list(stored.estimators)
    for label, new in asked.estimators.items():
        old = stored.estimators.get(label, new)
        if label in stale or old == new or (keep and _may_keep(old, new)):
            continue
        if has_results(label):
            raise InputError(_changed(label, old, new))
        stale.append(label)
    estimators = stored.estimators | asked.estimators
    return replace(
        asked, parameters=wider.parameters, metrics=stored.metrics, estimators=estimators
    ), stale


def united(identities: Mapping[str, Identity]) -> Identity:
    """Of several stores, by name, that hold results of one and the same sweep."""
    (first_name, first), *_ = identities.items()
    estimators: dict[str, tuple[str, Definition]] = {}
    for name, identity in identities.items():
        refusal = f"These stores do not belong together: {first_name} and {name} differ in"
        if difference := _difference(first, identity):
            what, before, after = difference
            raise InputError(f"{refusal} {what}: {before} against {after}.")
        if first.code != identity.code:
            raise InputError(
                f"{refusal} the code of {first.experiment}{_pythons(first.code, identity.code)}."
            )
        for label, definition in identity.estimators.items():
            source, known = estimators.setdefault(label, (name, definition))
            if known != definition:
                what = "code" if {**known, "code": definition["code"]} == definition else "options"
                raise InputError(
                    f"These stores do not belong together: {source} and {name} differ in the "
                    f"{what} of {label}{_pythons(known['code'], definition['code'])}."
                )
    return replace(
        first,
        shard=None,
        limits=next((one.limits for one in identities.values() if one.limits), {}),
        estimators={label: definition for label, (_, definition) in estimators.items()},
    )


def _difference(old: Identity, new: Identity, also: Sequence[str] = ()) -> tuple[Any, ...] | None:
    """The first thing that no flag can bridge, and its two values."""
    for name in ("experiment", "seed", "parameters", "metrics", *also):
        before, after = getattr(old, name), getattr(new, name)
        if (set(before) != set(after)) if name == "metrics" else (before != after):
            return name, before, after
    for name in old.parameters if old.has_defaults and new.has_defaults else ():
        before, after = old.defaults.get(name), new.defaults.get(name)
        if before != after:
            return f"the default of {name} (on which the draws depend)", before, after
    return None


def _may_keep(old: Definition, new: Definition) -> bool:
    """Only the code may differ, and contents of which the store has no record."""
    recorded = old.get("contents", new.get("contents"))
    return old["options"] == new["options"] and recorded == new.get("contents")


def _changed(label: str, old: Definition, new: Definition) -> str:
    remedy = f"Pass --redo {label!r} to compute it again, or give it another name"
    if old["options"] != new["options"]:
        before, after = (
            ", ".join(f"{name}={value}" for name, value in one["options"].items()) or "its defaults"
            for one in (old, new)
        )
        return f"The store has {label} with {before}, and this sweep has {after}. {remedy}."
    held, holds = old.get("contents", {}), new.get("contents", {})
    if names := sorted({name for name, _ in held.items() ^ holds.items()}):
        option = f"the option {names[0]} of {label}"
        if held:
            return f"Something in {option} has changed since its results were stored. {remedy}."
        return (
            f"The store has no record of all that {option} holds. {remedy}, or pass --keep if "
            "it is as it was."
        )
    return (
        f"The code of {label} has changed since its results were stored"
        f"{_pythons(old['code'], new['code'])}. {remedy}, or pass --keep if the edit changes no "
        "result."
    )


def _pythons(old: str, new: str) -> str:
    before, after = (code.partition(" ")[2].strip("()") for code in (old, new))
    return f", or only Python has, from {before} to {after}" if "" != before != after != "" else ""
