"""Check a whole sweep and freeze it, before any store is made or any process started."""

import inspect
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ratesweep.analysis import schema
from ratesweep.sweeps.spec import (
    calls,
    config,
    estimators,
    grid,
    options,
    recording,
    values,
)
from ratesweep.sweeps.spec.fingerprint import fingerprint, with_targets
from ratesweep.sweeps.spec.shipping import pickled
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.spec.usercode import Importer
from ratesweep.sweeps.store.folder import address
from ratesweep.sweeps.store.identity import Definition, Identity
from ratesweep.sweeps.store.shards import Shard
from ratesweep.tasks import BUILT_IN
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import declared_limits
from ratesweep.tasks.streams import canonical
from ratesweep.tasks.trials import Labelled, Study

_REQUIRED = ("experiment", "estimators", "seed", "cluster")
_SETTINGS = (*_REQUIRED, "grid", "trials", "target", "store", "shard", "timeout", "repeatable")


def load(source: str | os.PathLike[str] | Mapping[str, Any], overrides: Sequence[str]) -> Sweep:
    return freeze(config.read(source, overrides))


def freeze(given: config.Config, only: str | None = None) -> Sweep:
    """`only` keeps the estimator with that label, if there is one."""
    settings = {key: value for key, value in given.settings.items() if value is not None}
    _check_keys(settings)
    folders = list(dict.fromkeys(given.folders))
    shard = Shard.parse(settings["shard"]) if "shard" in settings else None
    with Importer(folders) as importer:
        experiment = _experiment(settings["experiment"], importer)
        declared = grid.parameters(experiment)
        metrics = _metrics(experiment, list(declared))
        named = {} if "estimators" in declared else getattr(experiment, "estimators", {})
        chosen = estimators.resolve(settings["estimators"], named, importer)
        chosen = [one for one in chosen if one.label == only] or chosen
        target = options.target(settings["target"], metrics) if "target" in settings else None
        cells = grid.expand(settings.get("grid", {}), declared, len(chosen), target is not None)
        seed = values.whole("seed", settings["seed"], 0)
        defaults = {name: p.default for name, p in declared.items() if p.default is not None}
        # Before any of the user's code runs, and perhaps fills a cache that it reaches.
        identity = Identity(
            experiment=experiment.__name__,
            seed=seed,
            parameters={name: parameter.kind.__name__ for name, parameter in declared.items()},
            metrics=metrics,
            code=fingerprint(experiment),
            estimators={estimator.label: _definition(estimator) for estimator in chosen},
            defaults=defaults,
            shard=shard and str(shard),
            limits=_limits(experiment, declared),
        )
        chosen = [estimators.built(estimator, seed) for estimator in chosen]
        study = Study(experiment, defaults, tuple(chosen), seed)
        parts = {experiment.__name__: experiment} | {one.label: one for one in chosen}
        shipped = pickled(study, parts)
    goal = target or values.whole("trials", settings["trials"], 1, options.MOST_TRIALS)
    store = settings.get("store", f"results/{given.name or experiment.__name__}.zarr")
    store = address(store, given.store_folder)
    recorded = recording.encoded(settings["estimators"])
    return Sweep(
        identity=identity,
        grid=cells,
        goal=goal,
        store=shard.store(store) if shard else store,
        timeout=values.positive("timeout", settings["timeout"]) if "timeout" in settings else None,
        repeatable=bool(values.coerce("repeatable", settings.get("repeatable", True), bool)),
        cluster=options.cluster(settings["cluster"]),
        study=study,
        shipped=shipped,
        importer=importer,
        searched=folders,
        config=recording.plain(settings | {"store": store, "estimators": recorded}),
    )


def _check_keys(settings: Mapping[Any, Any]) -> None:
    for key in settings:
        if key not in _SETTINGS and not str(key).startswith("_"):  # "_" holds YAML anchors
            raise InputError(f"{unknown('setting', key, _SETTINGS)} A parameter goes under grid.")
    for key in _REQUIRED if "target" in settings else (*_REQUIRED, "grid", "trials"):
        if key not in settings:
            raise InputError(f"The sweep has no `{key}`.")
    if {"target", "trials"} <= settings.keys():
        raise InputError(
            "A sweep with a target chooses its own trials. Set target.precision, or give grid.n."
        )
    if {"target", "shard"} <= settings.keys():
        raise InputError("A search needs all of a cell's trials, so a target cannot have a shard.")


def _experiment(given: Any, importer: Importer) -> Any:
    found = given
    if isinstance(given, str):
        if given not in BUILT_IN and "." not in given:
            error = unknown("experiment", given, BUILT_IN)
            raise InputError(f"{error} Name one of your own by its path, such as study.{given}.")
        found = importer.resolve("experiment", BUILT_IN.get(given, given))
    frozen = getattr(getattr(found, "__dataclass_params__", None), "frozen", False)
    if not (isinstance(found, type) and frozen):
        raise InputError(f"The experiment {given!r} must be a class under @dataclass(frozen=True).")
    for method, arguments in (("sample", ["rng"]), ("score", ["estimate", "truth"])):
        try:
            inspect.signature(getattr(object.__new__(found), method)).bind(*arguments)
        except (AttributeError, TypeError) as error:
            wanted = f"{method}(self, {', '.join(arguments)})"
            raise InputError(f"{found.__name__} needs a method {wanted}.") from error
    return found


def _metrics(experiment: Any, parameters: list[str]) -> list[str]:
    metrics = getattr(experiment, "metrics", None)
    if not (isinstance(metrics, tuple | list) and metrics and all(type(m) is str for m in metrics)):
        raise InputError(
            f"{experiment.__name__}.metrics must be a tuple of names, such as "
            f'("squared_error",) with its comma, not {metrics!r}.'
        )
    names = [*parameters, *metrics]
    for name in names:
        if schema.is_reserved(name) or names.count(name) > 1:
            other = "a name that the store uses" if schema.is_reserved(name) else "used twice"
            raise InputError(
                f"{experiment.__name__}: {name!r} is {other}. Rename that parameter or metric."
            )
        if not re.fullmatch(r"(?!__|zarr\.json$)\w[^/\\]*", name):
            raise InputError(f"{experiment.__name__}: {name!r} cannot name a variable in a store.")
    return list(metrics)


def _limits(experiment: Any, parameters: Mapping[str, grid.Parameter]) -> dict[str, float]:
    numeric = [name for name, parameter in parameters.items() if parameter.kind in (int, float)]
    try:
        return schema.checked_limits(declared_limits(experiment) or {}, numeric)
    except InputError as error:
        raise InputError(
            f"{experiment.__name__}.limits names the limits that its theory is about. {error}"
        ) from error


def _definition(estimator: Labelled) -> Definition:
    """Options at their defaults stay out, so that spelling one out changes nothing."""
    declared = inspect.signature(estimator.function).parameters
    options, contents = {}, {}
    for name, value in estimator.options.items():
        if calls.targets(value):
            options[name] = calls.text(value)
            continue
        default = declared[name].default if name in declared else inspect.Parameter.empty
        outline, whole = _digests(value)
        default_outline, default_whole = _digests(default)
        if outline != default_outline:
            options[name] = outline
        if whole not in (outline, default_whole):
            contents[name] = whole
    code = with_targets(estimator.function, calls.targets(estimator.options))
    definition = Definition(code=code, options=options)
    if contents:
        definition["contents"] = contents
    return definition


def _digests(option: Any) -> tuple[str, str]:
    """Return an option's digest without the contents of its objects, and with them."""
    return fingerprint(canonical(option), contents=False), fingerprint(canonical(option))
