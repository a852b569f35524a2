"""Compose a preset, a file or a mapping with its overrides, through Hydra.

Settings come in layers: the defaults, a preset, the user's file or mapping, and the overrides.
A sweep's *budget* is either a `target`, or `grid.n` with `trials`. A layer that gives one kind of
budget drops the other kind from the layers below it.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ratesweep.sweeps.spec import points, sweep_file
from ratesweep.sweeps.spec.grammar import first_line
from ratesweep.sweeps.spec.overrides import apply_override
from ratesweep.sweeps.spec.placeholders import Placeholders
from ratesweep.tasks.errors import InputError, unknown

type Source = str | os.PathLike[str] | Mapping[str, Any]
"""A preset's name, the path of a sweep file, or a mapping with what such a file would hold."""

_USERS_SWEEP = "_own"  # the name under which Hydra knows the user's file or mapping

_BUDGET_OVERRIDES = {
    "target": re.compile(r"\+*target(\.|=(?!null$))"),  # target.level=1, but not target=null
    "trials": re.compile(r"\+*trials="),
    "grid.n": re.compile(r"\+*grid(\.\d+)?(\.n=|=.*\bn\s*:)"),  # grid.n=1, grid.0.n=1, grid={n:1}
}


@dataclass(frozen=True)
class Config:
    """A sweep's settings, composed but not yet checked, and where they came from."""

    settings: dict[str, Any]
    name: str | None
    """The preset's name or the file's stem."""
    folders: list[Path]
    """Where the user's modules are looked for: beside the file, and in the working directory."""
    store_folder: Path
    """What a relative `store` is resolved against."""
    points_folder: Path
    """What a relative path in `points` is resolved against."""


def presets() -> list[str]:
    """Return the names of the sweeps that come with ratesweep."""
    names = [file.name for file in (files("ratesweep.conf") / "sweep").iterdir()]
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def read(source: Source, overrides: Sequence[str]) -> Config:
    """Return the config that `source` gives, with `overrides` applied in order."""
    try:
        return _read(source, overrides)
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(f"The sweep's config is not valid: {first_line(error)}") from error


def _read(source: Source, overrides: Sequence[str]) -> Config:
    placeholders = Placeholders()
    name, folder = None, Path.cwd()
    if isinstance(source, Mapping):
        written = placeholders.substituted(placeholders.with_points_held(source))
        config = _compose_users(OmegaConf.create(written))
    elif isinstance(source, str) and source in presets():
        name = source
        config = _compose_preset(source)
    else:
        path = _existing_file(os.fspath(source))
        name, folder = path.stem, path.parent
        written = OmegaConf.to_container(sweep_file.read(path, os.fspath(source)))
        config = _compose_users(OmegaConf.create(placeholders.with_points_held(written)))

    _settle_budget(config, _overridden_budget_keys(overrides), "The command")
    overridden = [apply_override(config, text, placeholders) for text in overrides]
    resolved = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    settings = placeholders.restored(resolved)
    points_folder = Path.cwd() if {"points", "points.file"} & set(overridden) else folder
    if file := points.file_of(settings.get("points")):
        # The path is made absolute, for the store's record and for a job to take the file along.
        settings["points"] = points.with_file(settings["points"], points_folder / file)
    return Config(
        settings=settings,
        name=name,
        folders=[folder, Path.cwd()],
        store_folder=Path.cwd() if "store" in overridden else folder,
        points_folder=points_folder,
    )


def _existing_file(typed: str) -> Path:
    path = Path(typed).expanduser().absolute()
    if path.is_file():
        return path
    if path.suffix or os.sep in typed:
        raise InputError(f"There is no sweep file {typed}.")
    nearby = [file.name for file in path.parent.glob("*.y*ml")]
    raise unknown("preset", typed, presets() + sorted(nearby))


def _compose_preset(name: str) -> DictConfig:
    config = _compose([f"sweep={name}"])
    if "target" in config:
        _settle_budget(config, ["target"], "The preset")
    return config


def _compose_users(written: DictConfig) -> DictConfig:
    if written.keys() & {"defaults", "hydra"}:
        ConfigStore.instance().store(_USERS_SWEEP, written, group="sweep", package="_global_")
        config = _compose([f"sweep={_USERS_SWEEP}"])
    else:  # Hydra would only merge it, and takes a tenth of a second to find that out
        config = cast(DictConfig, OmegaConf.merge(_defaults(), written))
    _settle_budget(config, _written_budget_keys(written), "The sweep")
    return config


@cache
def _defaults() -> DictConfig:
    """Return what every sweep starts from. It is shared, so it must not be changed."""
    return _compose([])


def _compose(choices: list[str]) -> DictConfig:
    """Return the defaults under the groups in `choices`, as a config that accepts new keys."""
    with _private_hydra(), initialize_config_module("ratesweep.conf", version_base="1.3"):
        config = compose("config", choices)
    OmegaConf.set_struct(config, False)
    return config


@contextmanager
def _private_hydra() -> Iterator[None]:
    """Set aside the caller's Hydra, if it is a Hydra application. Only one instance is allowed."""
    callers_hydra = GlobalHydra.instance().hydra
    GlobalHydra.instance().hydra = None
    try:
        yield
    finally:
        GlobalHydra.instance().hydra = callers_hydra


def _settle_budget(config: DictConfig, keys: list[str], layer: str) -> None:
    """Drop from `config` the kind of budget that conflicts with the `keys` that a layer gives."""
    if "target" in keys:
        if conflicting := [key for key in keys if key != "target"]:
            raise InputError(
                f"{layer} gives both target and {conflicting[0]}. A target searches for n and "
                "chooses its own trials, so give one or the other."
            )
        config.pop("trials", None)
        for grid in _grids(config):
            grid.pop("n", None)
    elif "grid.n" in keys and config.get("target") is not None:
        config.target = None
        if "trials" not in config:
            config.trials = _defaults().trials


def _written_budget_keys(written: DictConfig) -> list[str]:
    # Nothing is evaluated here, since an interpolation may refer to another layer.
    unevaluated: Any = OmegaConf.to_container(written)
    keys = [key for key in ("target", "trials") if unevaluated.get(key) is not None]
    if any("n" in grid.keys() for grid in _grids(written)):  # noqa: SIM118
        keys.append("grid.n")
    return keys


def _overridden_budget_keys(overrides: Sequence[str]) -> list[str]:
    return [key for key, pattern in _BUDGET_OVERRIDES.items() if any(map(pattern.match, overrides))]


def _grids(config: DictConfig) -> list[DictConfig]:
    """Return the grid, or each grid of a union."""
    given = config.get("grid")
    union = given if isinstance(given, ListConfig) else [given]
    return [grid for grid in union if isinstance(grid, DictConfig)]
