"""Check a whole sweep and freeze it, before any store is made or any process started."""

from collections.abc import Mapping, Sequence
from typing import Any

from ratesweep.analysis.targets import Target
from ratesweep.sweeps.spec import (
    config,
    estimators,
    experiments,
    grid,
    options,
    points,
    recording,
    values,
)
from ratesweep.sweeps.spec.definitions import definition_of
from ratesweep.sweeps.spec.experiments import DeclaredMetrics, Parameter
from ratesweep.sweeps.spec.fingerprint import fingerprint, without_scoring
from ratesweep.sweeps.spec.shipping import pickled
from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.spec.usercode import Importer
from ratesweep.sweeps.store.folder import address
from ratesweep.sweeps.store.identity import Identity
from ratesweep.sweeps.store.shards import Shard
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Value
from ratesweep.tasks.trials import Study

_REQUIRED = ("experiment", "estimators", "seed", "cluster")
_REQUIRED_WITHOUT_TARGET = (*_REQUIRED, "trials")
_SETTINGS = (
    *_REQUIRED_WITHOUT_TARGET,
    *("grid", "points", "target", "store", "shard", "timeout", "repeatable", "keep_estimates"),
)


def load(source: config.Source, overrides: Sequence[str]) -> Sweep:
    """Return the sweep that a preset, a file or a mapping describes, with its overrides."""
    return freeze(config.read(source, overrides))


def freeze(given: config.Config, only: str | None = None) -> Sweep:
    """Return the checked sweep. If an estimator has the label `only`, the others are left out."""
    settings = {key: value for key, value in given.settings.items() if value is not None}
    _check_keys(settings)
    folders = list(dict.fromkeys(given.folders))
    shard = Shard.parse(settings["shard"]) if "shard" in settings else None

    with Importer(folders) as importer:
        experiment = experiments.resolve(settings["experiment"], importer)
        parameters = experiments.parameters(experiment)
        metrics, size = experiments.metrics(experiment), experiments.size(experiment)
        size_parameter = size if size in parameters else None
        short_names = {} if "estimators" in parameters else getattr(experiment, "estimators", {})
        chosen = estimators.resolve(settings["estimators"], short_names, importer)
        chosen = [estimator for estimator in chosen if estimator.label == only] or chosen
        target = None
        if "target" in settings:
            target = options.target(settings["target"], metrics.names)
            _check_searchable(target, metrics, parameters, size_parameter)
        seed = values.whole("seed", settings["seed"], lowest=0)
        scattered = []
        if "points" in settings:
            scattered = points.read(settings["points"], parameters, given.points_folder, seed)
        cells = grid.expand(
            settings.get("grid", {}),
            scattered,
            parameters,
            len(chosen),
            size_parameter,
            searched=target is not None,
        )
        # Digests come before options are built: that runs code, which may fill a cache in them.
        identity = Identity(
            experiment=experiment.__name__,
            seed=seed,
            parameters={name: parameter.kind.__name__ for name, parameter in parameters.items()},
            metrics=metrics.names,
            code=fingerprint(experiment),
            estimators={estimator.label: definition_of(estimator) for estimator in chosen},
            defaults=_defaults(parameters),
            shard=str(shard) if shard else None,
            limits=experiments.limits(experiment, parameters),
            size=size,
            together=cells.together,
            metric_axes=metrics.axes,
            axis_values=metrics.axis_values,
            draw=without_scoring(experiment),
        )
        built = tuple(estimators.built(estimator, seed) for estimator in chosen)
        most_kept = options.most_kept(settings.get("keep_estimates", True))
        study = Study(experiment, identity.defaults, built, seed, most_kept)
        shipped = _shipped(study)

    goal = target or values.whole("trials", settings["trials"], 1, options.MOST_TRIALS)
    default_store = f"results/{given.name or experiment.__name__}.zarr"
    store = address(settings.get("store", default_store), given.store_folder)
    return Sweep(
        identity=identity,
        grid=cells,
        goal=goal,
        store=shard.store(store) if shard else store,
        timeout=values.positive("timeout", settings["timeout"]) if "timeout" in settings else None,
        repeatable=values.boolean("repeatable", settings.get("repeatable", True)),
        cluster=options.cluster(settings["cluster"]),
        study=study,
        shipped=shipped,
        importer=importer,
        searched=folders,
        config=recording.recorded(settings | {"store": store}),
    )


def _check_keys(settings: Mapping[Any, Any]) -> None:
    for key in settings:
        if key not in _SETTINGS and not str(key).startswith("_"):  # "_" holds YAML anchors
            raise InputError(f"{unknown('setting', key, _SETTINGS)} A parameter goes under grid.")
    has_target = "target" in settings
    for key in _REQUIRED if has_target else _REQUIRED_WITHOUT_TARGET:
        if key not in settings:
            raise InputError(f"The sweep has no `{key}`.")
    if has_target and "trials" in settings:
        raise InputError(
            "A sweep with a target chooses its own trials. Set target.precision, or give grid.n."
        )
    if has_target and "shard" in settings:
        raise InputError("A search needs all of a cell's trials, so a target cannot have a shard.")


def _check_searchable(
    target: Target, metrics: DeclaredMetrics, parameters: Mapping[str, Parameter], size: str | None
) -> None:
    if size is None:
        raise InputError(
            "A target searches for the sample size, and the experiment has no field for that. "
            'Give it `n: int`, or name a field with `size = "steps"`.'
        )
    if size != "n" and "n" in parameters:  # the layers of a config take grid.n for the size's
        raise InputError(f"A target searches for {size}, so no other field may be called n.")
    if target.metric in metrics.axes:
        raise InputError(f"A target needs one number in a trial, and {target.metric} is a vector.")


def _defaults(parameters: Mapping[str, Parameter]) -> dict[str, Value]:
    return {
        name: parameter.default
        for name, parameter in parameters.items()
        if parameter.default is not None
    }


def _shipped(study: Study) -> bytes:
    by_label = {estimator.label: estimator for estimator in study.estimators}
    return pickled(study, parts={study.experiment.__name__: study.experiment, **by_label})
