"""Check a whole sweep and freeze it, before any store is made or any process started."""

import dataclasses
import inspect
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ratesweep.analysis import layout
from ratesweep.analysis.cells import spell
from ratesweep.sweeps import config, estimators, grid, values
from ratesweep.sweeps.fingerprint import fingerprint
from ratesweep.sweeps.shipping import pickled
from ratesweep.sweeps.store.files import local_path
from ratesweep.sweeps.store.identity import Definition, Identity
from ratesweep.sweeps.usercode import Importer, describe
from ratesweep.tasks import BUILT_IN
from ratesweep.tasks.errors import InputError, unknown
from ratesweep.tasks.protocol import Floats, extra
from ratesweep.tasks.streams import canonical
from ratesweep.tasks.trials import Labelled, Study

MOST_TRIALS = 100_000_000  # in one cell

_SETTINGS = ("experiment", "estimators", "grid", "trials", "seed", "store", "cluster")


@dataclass(frozen=True)
class ClusterOptions:
    workers: int | None
    block_seconds: float
    block_trials: int | None


@dataclass(frozen=True)
class Sweep:
    """Plain data. The user's code has been run, pickled and let go."""

    identity: Identity
    grid: grid.Grid
    trials: int
    store: Path
    cluster: ClusterOptions
    study: bytes
    """A pickled `Study`."""
    folders: list[Path]
    """Where the user's modules are."""
    memory: Floats
    """Bytes for one trial in each cell, or 0 if the experiment does not say."""
    theory: dict[str, Floats]
    """By the store's variable: (estimator, cell)."""

    @property
    def labels(self) -> list[str]:
        return list(self.identity.estimators)


def load(source: str | os.PathLike[str] | Mapping[str, Any], overrides: Sequence[str]) -> Sweep:
    given = config.read(source, overrides)
    settings = given.settings
    _check_keys(settings)
    folders = list(dict.fromkeys([given.folder or Path.cwd(), Path.cwd()]))
    with Importer(folders) as importer:
        experiment = _experiment(settings["experiment"], importer)
        declared = grid.parameters(experiment)
        metrics = _metrics(experiment, list(declared))
        named = {} if "estimators" in declared else getattr(experiment, "estimators", {})
        chosen = estimators.resolve(settings["estimators"], named, importer)
        cells = grid.expand(settings["grid"], declared, len(chosen))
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
        )
        parts = {experiment.__name__: experiment} | {one.label: one for one in chosen}
        study = pickled(Study(experiment, defaults, tuple(chosen), seed), parts)
        memory, theory = _visit_cells(experiment, cells, chosen)
    store = settings.get("store", f"results/{given.name or experiment.__name__}.zarr")
    return Sweep(
        identity=identity,
        grid=cells,
        trials=values.whole("trials", settings["trials"], 1, MOST_TRIALS),
        store=local_path(store, given.store_folder),
        cluster=_cluster(settings["cluster"]),
        study=study,
        folders=importer.used,
        memory=memory,
        theory=theory,
    )


def _check_keys(settings: Mapping[Any, Any]) -> None:
    for key in settings:
        if key not in _SETTINGS and not str(key).startswith("_"):  # "_" holds YAML anchors
            raise InputError(f"{unknown('setting', key, _SETTINGS)} A parameter goes under grid.")
    for key in _SETTINGS:
        if key not in settings and key != "store":
            raise InputError(f"The sweep has no `{key}`.")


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
        if name in layout.RESERVED or names.count(name) > 1:
            other = "a name that the store uses" if name in layout.RESERVED else "used twice"
            raise InputError(
                f"{experiment.__name__}: {name!r} is {other}. Rename that parameter or metric."
            )
        if not re.fullmatch(r"(?!__|zarr\.json$)\w[^/\\]*", name):
            raise InputError(f"{experiment.__name__}: {name!r} cannot name a variable in a store.")
    return list(metrics)


def _definition(estimator: Labelled) -> Definition:
    """Options at their defaults stay out, so that spelling one out changes nothing."""
    declared = inspect.signature(estimator.function).parameters

    def shown(value: Any) -> str:
        return fingerprint(canonical(value))

    options = {
        name: shown(value)
        for name, value in estimator.options.items()
        if name not in declared or shown(value) != shown(declared[name].default)
    }
    return Definition(code=fingerprint(estimator.function), options=options)


def _visit_cells(
    experiment: Any, cells: grid.Grid, chosen: list[Labelled]
) -> tuple[Floats, dict[str, Floats]]:
    """Build every cell, which lets the experiment refuse it, and ask for its memory and theory."""
    memory = np.zeros(len(cells))
    theory: dict[str, Floats] = {}
    for number in range(len(cells)):
        cell = cells.cell(number)
        try:
            instance = experiment(**cell)
            if estimate := extra(instance, "memory_bytes"):
                memory[number] = estimate()
            check, predict = extra(instance, "check_estimator"), extra(instance, "theory")
            for index, estimator in enumerate(chosen if check or predict else ()):
                if check:
                    check(estimator.function, estimator.options)
                for term, value in ((predict and predict(estimator.function)) or {}).items():
                    if term not in layout.THEORY:
                        raise unknown("term of a theory:", term, layout.THEORY)
                    if (name := layout.THEORY[term]) not in theory:
                        theory[name] = np.full((len(chosen), len(cells)), math.nan)
                    theory[name][index, number] = value
        except InputError as error:
            is_parameter = str(error).partition("=")[0] in cell
            raise InputError(f"grid.{error}" if is_parameter else str(error)) from error
        except Exception as error:
            raise InputError(
                f"{experiment.__name__} refuses the cell {spell(cell)}: {describe(error)}"
            ) from error
    return memory, theory


def _cluster(given: Any) -> ClusterOptions:
    names = [field.name for field in dataclasses.fields(ClusterOptions)]
    if not isinstance(given, Mapping):
        raise InputError(f"cluster holds settings, as in cluster.workers=4, not {given!r}.")
    for key in given:
        if key not in names:
            raise unknown("cluster setting", key, names)

    def count(name: str, most: int) -> int | None:
        value = given.get(name)
        return None if value is None else values.whole(f"cluster.{name}", value, 1, most)

    seconds = values.positive("cluster.block_seconds", given.get("block_seconds"))
    return ClusterOptions(count("workers", 4096), seconds, count("block_trials", MOST_TRIALS))
