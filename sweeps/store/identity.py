"""What a store's numbers are numbers of. Results that do not belong together are never mixed."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NotRequired, Self, TypedDict

from ratesweep.analysis import schema
from ratesweep.sweeps.store import names
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Value

_CHOOSE_ANOTHER = "Choose another store, as in store=other.zarr."
_APART = "These stores do not belong together:"


class Definition(TypedDict):
    """What an estimator is."""

    code: str
    """The digest of its code."""
    options: dict[str, str]
    contents: NotRequired[dict[str, str]]
    """A digest of each option whose objects hold more than `options` covers, as a Pipeline does."""


@dataclass(frozen=True)
class Identity:
    """The experiment, seed and estimators of a store or a sweep."""

    experiment: str
    seed: int
    parameters: dict[str, str]
    """The type of each parameter, in the order of the store's dimensions."""
    metrics: list[str]
    code: str
    """The digest of the experiment's code."""
    estimators: dict[str, Definition]
    defaults: dict[str, Value] = field(default_factory=dict)
    """The parameters' defaults, on which the random streams depend."""
    shard: str | None = None
    limits: dict[str, float] = field(default_factory=dict)
    """The limits that the experiment's theory is about. No result depends on them."""
    has_defaults: bool = True
    """Whether `defaults` is known. In a store of release 0.1, `code` covers the defaults instead.

    Such a store must extend, but one whose fields had no defaults must refuse a field that gains
    one, so an empty `defaults` cannot stand for both. tests/frozen has the first kind.
    """

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Any]) -> Self:
        """Return the identity that a store's attributes record."""
        definitions = json.loads(attributes["definitions"])
        return cls(
            experiment=attributes["experiment"],
            seed=attributes["seed"],
            parameters=definitions["parameters"],
            metrics=attributes["metrics"],
            code=definitions["code"],
            estimators=definitions["estimators"],
            defaults=definitions.get("defaults", {}),
            shard=definitions.get("shard"),
            limits=schema.limits(attributes),
            has_defaults="defaults" in definitions,
        )

    @property
    def kinds(self) -> dict[str, str]:
        """The type of each dimension but `trial`."""
        return {"estimator": "str", **self.parameters}

    def attributes(self) -> dict[str, Any]:
        """Return the attributes that record it. Nested ones are JSON text, which NetCDF takes."""
        definitions: dict[str, object] = {
            "parameters": self.parameters,
            "code": self.code,
            "estimators": self.estimators,
            "shard": self.shard,
        }
        if self.has_defaults:
            definitions["defaults"] = self.defaults
        return {
            "experiment": self.experiment,
            "seed": self.seed,
            "parameters": list(self.parameters),
            "metrics": self.metrics,
            "definitions": json.dumps(definitions),
            "limits": json.dumps({name: f"{limit:g}" for name, limit in self.limits.items()}),
        }


class Reconciled(NamedTuple):
    """What becomes of a store when a sweep is run into it."""

    identity: Identity
    """The store's identity after the run."""
    stale: list[str]
    """The estimators whose stored trials must go first."""


class _Difference(NamedTuple):
    """Something in which two identities differ, and which no flag can bridge."""

    what: str
    old: object
    new: object


def reconcile(
    stored: Identity,
    asked: Identity,
    has_results: Callable[[str], bool],
    redo: Sequence[str] = (),
    keep: bool = False,
) -> Reconciled:
    """Return what becomes of a store under a sweep, or refuse the sweep.

    `redo` and `keep` are the flags of `ratesweep run`. Code that has produced nothing but failures
    may change without either: that is how a bug gets fixed.
    """
    widened = _with_new_fields(stored, asked)
    if difference := _difference(widened, asked, with_shard=True):
        raise InputError(
            f"The store has {difference.what} {difference.old}, and this sweep has "
            f"{difference.new}. {_CHOOSE_ANOTHER}"
        )
    names.check_new(widened, stored)

    stale = [label for label in redo if label in stored.estimators]
    if stored.code != asked.code and not keep:
        if any(has_results(label) for label in stored.estimators if label not in redo):
            raise _experiment_changed(stored, asked)
        stale = list(stored.estimators)
    for label, new in asked.estimators.items():
        old = stored.estimators.get(label, new)
        if label in stale or old == new or (keep and _may_keep(old, new)):
            continue
        if has_results(label):
            raise _estimator_changed(label, old, new)
        stale.append(label)

    identity = replace(
        asked,
        parameters=widened.parameters,  # these two keep the store's order
        metrics=stored.metrics,
        estimators=stored.estimators | asked.estimators,
    )
    return Reconciled(identity, stale)


def united(identities: Mapping[str, Identity]) -> Identity:
    """Return the identity of the union of stores, given by name, or refuse those of two sweeps."""
    first_store, first = next(iter(identities.items()))
    estimators: dict[str, Definition] = {}
    store_of: dict[str, str] = {}  # the first that has each estimator
    for store, identity in identities.items():
        refusal = f"{_APART} {first_store} and {store} differ in"
        if difference := _difference(first, identity, with_shard=False):
            raise InputError(
                f"{refusal} {difference.what}: {difference.old} against {difference.new}."
            )
        if first.code != identity.code:
            note = _note_on_python(first.code, identity.code)
            raise InputError(f"{refusal} the code of {first.experiment}{note}.")
        for label, definition in identity.estimators.items():
            known = estimators.setdefault(label, definition)
            store_of.setdefault(label, store)
            if known != definition:
                only_code_differs = {**known, "code": definition["code"]} == definition
                what = "code" if only_code_differs else "options"
                note = _note_on_python(known["code"], definition["code"])
                raise InputError(
                    f"{_APART} {store_of[label]} and {store} differ in the {what} of {label}{note}."
                )
    limits = next((identity.limits for identity in identities.values() if identity.limits), {})
    return replace(first, shard=None, limits=limits, estimators=estimators)


def _new_fields(stored: Identity, asked: Identity) -> list[str]:
    return [name for name in asked.parameters if name not in stored.parameters]


def _with_new_fields(stored: Identity, asked: Identity) -> Identity:
    """Return a store's identity with the fields that the experiment has gained."""
    parameters, defaults = dict(stored.parameters), dict(stored.defaults)
    for name in _new_fields(stored, asked):
        if name not in asked.defaults:
            raise InputError(
                f"{asked.experiment} has a new field {name!r}. Give it a default, under "
                f"which the stored results then stand, or else: {_CHOOSE_ANOTHER}"
            )
        parameters[name] = asked.parameters[name]
        defaults[name] = asked.defaults[name]
    return replace(stored, parameters=parameters, defaults=defaults)


def _difference(old: Identity, new: Identity, *, with_shard: bool) -> _Difference | None:
    """Return the first difference that no flag can bridge, if there is one."""
    if old.experiment != new.experiment:
        return _Difference("experiment", old.experiment, new.experiment)
    if old.seed != new.seed:
        return _Difference("seed", old.seed, new.seed)
    if old.parameters != new.parameters:
        return _Difference("parameters", old.parameters, new.parameters)
    if set(old.metrics) != set(new.metrics):
        return _Difference("metrics", old.metrics, new.metrics)
    if with_shard and old.shard != new.shard:
        return _Difference("shard", old.shard, new.shard)
    if old.has_defaults and new.has_defaults:
        for name in old.parameters:
            if old.defaults.get(name) != new.defaults.get(name):
                what = f"the default of {name} (on which the draws depend)"
                return _Difference(what, old.defaults.get(name), new.defaults.get(name))
    return None


def _may_keep(old: Definition, new: Definition) -> bool:
    """Return whether `--keep` covers a change: of the code, or of contents never recorded."""
    if old["options"] != new["options"]:
        return False
    return "contents" not in old or old["contents"] == new.get("contents")


def _experiment_changed(stored: Identity, asked: Identity) -> InputError:
    condition = "the edit changes no result"
    if new_fields := _new_fields(stored, asked):
        condition += f" while {', '.join(new_fields)} stays at its default"
    return InputError(
        f"The code of {asked.experiment} has changed since this store was written"
        f"{_note_on_python(stored.code, asked.code)}. Choose another store, or pass --keep if "
        f"{condition}."
    )


def _estimator_changed(label: str, old: Definition, new: Definition) -> InputError:
    remedy = f"Pass --redo {label!r} to compute it again, or give it another name"
    if old["options"] != new["options"]:
        return InputError(
            f"The store has {label} with {_options(old)}, and this sweep has {_options(new)}. "
            f"{remedy}."
        )
    old_contents, new_contents = old.get("contents", {}), new.get("contents", {})
    if changed := [name for name, _ in old_contents.items() ^ new_contents.items()]:
        option = f"the option {min(changed)} of {label}"
        if old_contents:
            return InputError(
                f"Something in {option} has changed since its results were stored. {remedy}."
            )
        return InputError(
            f"The store has no record of all that {option} holds. {remedy}, or pass --keep if "
            "it is as it was."
        )
    return InputError(
        f"The code of {label} has changed since its results were stored"
        f"{_note_on_python(old['code'], new['code'])}. {remedy}, or pass --keep if the edit "
        "changes no result."
    )


def _options(definition: Definition) -> str:
    options = [f"{name}={value}" for name, value in definition["options"].items()]
    return ", ".join(options) or "its defaults"


def _note_on_python(old_digest: str, new_digest: str) -> str:
    """Return a clause for a message, if two digests are of the bytecode of two versions of Python.

    >>> _note_on_python("f2cf (Python 3.11)", "58a3 (Python 3.14)")
    ', or only Python has, from Python 3.11 to Python 3.14'
    """
    old, new = (digest.partition(" ")[2].strip("()") for digest in (old_digest, new_digest))
    if old and new and old != new:
        return f", or only Python has, from {old} to {new}"
    return ""
