"""Hold a store's identity against a sweep's or another store's, and refuse what does not fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ratesweep.sweeps.store import names
from ratesweep.sweeps.store.identity import DISPUTED, Definition, Identity
from ratesweep.tasks.errors import InputError

_CHOOSE_ANOTHER = "Choose another store, as in store=other.zarr."
_APART = "These stores do not belong together:"


class Outdated(NamedTuple):
    """What a store holds, or lacks, that a sweep is to compute afresh."""

    estimators: Sequence[str] = ()
    """Those whose stored trials must go first."""
    metrics: Sequence[str] = ()
    """Those that are new or to be redone, so that every done trial lacks them."""


class Reconciled(NamedTuple):
    """What becomes of a store when a sweep is run into it."""

    identity: Identity
    """The store's identity after the run."""
    outdated: Outdated
    edited: list[str]
    """The estimators whose code has changed under --keep. Their kept estimates may be outdated."""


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
    widened = _with_new_metrics(_with_new_fields(stored, asked), asked)
    if difference := _difference(widened, asked, with_shard=True):
        raise InputError(
            f"The store has {difference.what} {difference.old}, and this sweep has "
            f"{difference.new}. {_CHOOSE_ANOTHER}"
        )
    names.check_new(widened, stored)

    stale = [label for label in redo if label in stored.estimators]
    metrics = [metric for metric in asked.metrics if metric not in stored.metrics]
    metrics += [name for name in stored.metrics if name in redo and name not in asked.estimators]
    if stored.code != asked.code and not keep:
        standing = [
            label for label in stored.estimators if label not in redo and has_results(label)
        ]
        if standing:
            _check_only_scoring_changed(stored, asked, metrics, standing)
        else:
            stale = list(stored.estimators)
    for label, new in asked.estimators.items():
        old = stored.estimators.get(label, new)
        if label in stale or old == new or (keep and _may_keep(old, new)):
            continue
        if has_results(label):
            raise _estimator_changed(label, old, new, stored)
        stale.append(label)

    identity = replace(
        asked,
        parameters=widened.parameters,  # in the store's order
        estimators=stored.estimators | asked.estimators,
    )
    edited = [
        label
        for label, new in asked.estimators.items()
        if label not in stale
        and (old := stored.estimators.get(label, new))["code"] != new["code"]
        and not _note_on_python(old["code"], new["code"])
    ]
    return Reconciled(identity, Outdated(stale, metrics), edited)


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
        if identity.code == DISPUTED:
            raise InputError(f"{store} may hold metrics of two versions of score(). Run it again.")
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
    draw = next((identity.draw for identity in identities.values() if identity.draw), None)
    return replace(first, shard=None, limits=limits, estimators=estimators, draw=draw, outputs={})


def _check_only_scoring_changed(
    stored: Identity, asked: Identity, outdated_metrics: list[str], standing: list[str]
) -> None:
    """Refuse an edited experiment, unless the run will show whether its results still stand.

    It will if there is a metric to add, since trials are then scored again. A store of format 1 has
    no digest of the draw, but its trials run again whole.
    """
    if not outdated_metrics or stored.draw not in (asked.draw, None):
        raise _experiment_changed(stored, asked)
    if asked.estimators.keys().isdisjoint(standing):
        raise InputError(
            f"The code of {asked.experiment} has changed since this store was written. Keep one of "
            f"its estimators in the sweep, such as {standing[0]}, to show that the stored metrics "
            "still hold. Or pass --keep."
        )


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


def _with_new_metrics(stored: Identity, asked: Identity) -> Identity:
    """Return a store's identity with the metrics that the experiment has gained."""
    new = [metric for metric in asked.metrics if metric not in stored.metrics]
    new_axes = {metric: axis for metric, axis in asked.metric_axes.items() if metric in new}
    return replace(
        stored,
        metrics=[*stored.metrics, *new],
        metric_axes=stored.metric_axes | new_axes,
        axis_values=asked.axis_values | stored.axis_values,
    )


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
    for metric in old.metrics:
        if _axis(old, metric) != _axis(new, metric):
            return _Difference(f"{metric} along", _axis(old, metric), _axis(new, metric))
    if old.size != new.size:
        return _Difference("the size", old.size, new.size)
    if old.together != new.together:
        return _Difference("points in", old.together or "nothing", new.together or "nothing")
    if with_shard and old.shard != new.shard:
        return _Difference("shard", old.shard, new.shard)
    if old.has_defaults and new.has_defaults:
        for name in old.parameters:
            if old.defaults.get(name) != new.defaults.get(name):
                what = f"the default of {name} (on which the draws depend)"
                return _Difference(what, old.defaults.get(name), new.defaults.get(name))
    return None


def _axis(identity: Identity, metric: str) -> str:
    axis = identity.metric_axes.get(metric)
    return f"{axis}={identity.axis_values[axis]}" if axis else "no axis"


def _may_keep(old: Definition, new: Definition) -> bool:
    """Return whether `--keep` covers a change: of the code, or of contents never recorded."""
    if old["options"] != new["options"]:
        return False
    return "contents" not in old or old["contents"] == new.get("contents")


def _experiment_changed(stored: Identity, asked: Identity) -> InputError:
    condition = "the edit changes no result"
    if stored.code == DISPUTED:
        return InputError(
            f"An earlier run found that {asked.experiment}.score does not give the stored metrics "
            "again. Pass --redo METRIC for each metric that was edited, even if the edit is "
            "undone, or --keep if the difference does not matter."
        )
    if stored.draw == asked.draw:
        return InputError(
            f"The code of {asked.experiment} has changed since this store was written, in its "
            f"score(). Pass --redo METRIC to score that metric again, or --keep if {condition}."
        )
    if new_fields := _new_fields(stored, asked):
        condition += f" while {', '.join(new_fields)} stays at its default"
    return InputError(
        f"The code of {asked.experiment} has changed since this store was written"
        f"{_note_on_python(stored.code, asked.code)}. Choose another store, or pass --keep if "
        f"{condition}.{_note_on_outputs(stored)}"
    )


def _estimator_changed(
    label: str, old: Definition, new: Definition, stored: Identity
) -> InputError:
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
        f"changes no result.{_note_on_outputs(stored)}"
    )


def _note_on_outputs(stored: Identity) -> str:
    return " The kept estimates and truths count as results." if stored.outputs else ""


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
