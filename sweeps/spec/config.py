"""Compose a preset, a file or a mapping with its overrides. The only module that knows Hydra."""

import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from importlib.resources import files
from pathlib import Path
from typing import Any

import hydra.utils
import yaml
from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser import types as grammar
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, InstantiationException
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ratesweep.analysis import commas
from ratesweep.tasks.errors import InputError, unknown

MOST_CELLS = 1_000_000
ONLY = "_only_"
"""The key under which an estimator's entry holds the one label that is wanted of its `vary`."""
_LARGEST_FILE = 1_000_000  # bytes
_OWN = "_own"  # the name under which Hydra knows the user's file or mapping


@dataclass(frozen=True)
class Config:
    settings: dict[str, Any]
    name: str | None
    """The preset's name or the file's stem."""
    folders: list[Path]
    """Where the user's modules are looked for: beside the file, and in the working directory."""
    store_folder: Path
    """What a relative `store` is resolved against."""


def presets() -> list[str]:
    entries = (files("ratesweep.conf") / "sweep").iterdir()
    return sorted(e.name.removesuffix(".yaml") for e in entries if e.name.endswith(".yaml"))


def read(source: str | os.PathLike[str] | Mapping[str, Any], overrides: Sequence[str]) -> Config:
    objects = _Objects()
    name = folder = own = None
    try:
        if isinstance(source, Mapping):
            composed = _compose(_OWN, own := OmegaConf.create(objects.hidden(source)))
        elif isinstance(source, str) and source in presets():
            name, composed = source, _compose(source)
        else:
            path = Path(source).expanduser().absolute()
            name, folder = path.stem, path.parent
            composed = _compose(_OWN, own := _load(path, os.fspath(source)))
        OmegaConf.set_struct(composed, False)
        if own is None:
            _settle_budget(composed, ["target"] * ("target" in composed), "The preset")
        else:
            _settle_budget(composed, _budget_keys(own), "The sweep")
        _settle_budget(composed, _overridden_budget_keys(overrides), "The command")
        overridden = [_override(composed, text, objects) for text in overrides]
        settings = objects.restored(
            OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
        )
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(f"The sweep's config is not valid: {_first_line(error)}") from error
    store_folder = folder if folder and "store" not in overridden else Path.cwd()
    return Config(settings, name, [folder or Path.cwd(), Path.cwd()], store_folder)


def instantiate(
    target: Callable[..., Any], arguments: list[Any], keywords: dict[str, Any], partial: bool
) -> Any:
    """Have Hydra make one call, and raise what the target raises.

    The arguments are bound first. OmegaConf would turn tuples into lists and dataclasses into
    mappings, and would interpolate text a second time.
    """
    bound = functools.partial(target, *arguments, **keywords)
    node = OmegaConf.create(
        {"_target_": bound, "_partial_": partial}, flags={"allow_objects": True}
    )
    try:
        made = hydra.utils.instantiate(node)
    except InstantiationException as error:
        raise error.__cause__ or error from None
    if isinstance(made, functools.partial):  # Hydra's own kind would need Hydra in every trial
        return functools.partial(made.func, *made.args, **made.keywords)
    return made


def _settle_budget(config: DictConfig, keys: list[str], source: str) -> None:
    """A source that gives a target drops the n and trials that it inherits, and the reverse."""
    if "target" in keys and len(set(keys)) > 1:
        raise InputError(
            f"{source} gives both target and {next(key for key in keys if key != 'target')}. A "
            "target searches for n and chooses its own trials, so give one or the other."
        )
    if "target" in keys:
        config.pop("trials", None)
        for grid in _grids(config):
            grid.pop("n", None)
    elif "grid.n" in keys and config.get("target") is not None:
        config.target = None
        if "trials" not in config:
            config.trials = _compose(None).trials


def _budget_keys(config: DictConfig) -> list[str]:
    plain: Any = OmegaConf.to_container(config)
    keys = [key for key in ("target", "trials") if plain.get(key) is not None]
    return keys + ["grid.n" for grid in _grids(config) if "n" in grid.keys()]  # noqa: SIM118


def _overridden_budget_keys(overrides: Sequence[str]) -> list[str]:
    patterns = {
        "target": r"\+*target(\.|=(?!null$))",
        "trials": r"\+*trials=",
        "grid.n": r"\+*grid(\.\d+)?(\.n=|=.*\bn\s*:)",
    }
    return [key for key, rule in patterns.items() if any(re.match(rule, one) for one in overrides)]


def _grids(config: DictConfig) -> list[DictConfig]:
    grid = config.get("grid")
    listed = grid if isinstance(grid, ListConfig) else [grid]
    return [one for one in listed if isinstance(one, DictConfig)]


def parse_values(name: str, text: str) -> Any:
    """What `text` means on the right of an override: a value, or a list for a sweep or a range."""
    return _value(_parse(f"value={text}", shown=f"{name}={text}"), name)


def _load(path: Path, typed: str) -> DictConfig:
    if not path.is_file():
        if path.suffix or os.sep in typed:
            raise InputError(f"There is no sweep file {typed}.")
        nearby = [file.name for file in path.parent.glob("*.y*ml")]
        raise unknown("preset", typed, presets() + sorted(nearby))
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{typed} is over 1 MB, the limit for a sweep file.")
    try:
        with path.open("rb") as file:
            loaded = OmegaConf.load(file)
    except yaml.YAMLError as error:
        raise InputError(f"{typed} is not valid YAML: {' '.join(str(error).split())}") from error
    except OSError as error:
        raise InputError(f"{typed} cannot be read as a YAML sweep file: {error}") from error
    for token in yaml.scan(path.read_bytes()):
        if (
            isinstance(token, yaml.ScalarToken)
            and token.plain
            and re.fullmatch(r"-?0\d+", token.value)
        ):
            raise InputError(
                f"{typed}: YAML would read {token.value} as octal. Write numbers with no leading "
                "zero and no thousands separator."
            )
    keys = {str(key).lower() for key in loaded} if isinstance(loaded, DictConfig) else set()
    if isinstance(loaded, ListConfig) or not keys & {"experiment", "defaults", "grid"}:
        raise InputError(
            f"{typed} is not a sweep file: that is YAML with experiment, estimators and grid."
        )
    return loaded


def _compose(name: str | None, own: DictConfig | None = None) -> DictConfig:
    if name and own is not None:
        ConfigStore.instance().store(name, own, group="sweep", package="_global_")
    with _private_hydra(), initialize_config_module("ratesweep.conf", version_base="1.3"):
        return compose("config", [f"sweep={name}"] if name else [])


@contextmanager
def _private_hydra() -> Iterator[None]:
    """The caller may be a Hydra application itself, and Hydra allows one instance."""
    shared = GlobalHydra.instance()
    callers, shared.hydra = shared.hydra, None
    try:
        yield
    finally:
        GlobalHydra.instance().hydra = callers


def _override(config: DictConfig, text: str, objects: _Objects) -> str:
    """Apply one override, and return its key. `compose` would refuse sweeps, and new axes."""
    key, _, raw = text.partition("=")
    if key.lstrip("+") == "store":  # a path may hold what Hydra's grammar does not allow
        quoted = re.fullmatch(r"""(['"])(.*)\1""", raw)
        config.store = quoted[2] if quoted else raw
        return "store"
    override = _parse(f"{key}={_quote_labels(raw)}" if key == "estimators" else text, shown=text)
    key = override.key_or_group
    if key == "estimators" and not override.is_delete():
        config.estimators = _by_label(_value(override, key), config.get("estimators"), objects)
        return key
    if varied := re.fullmatch(r"(estimators\.\d+)\.vary\.([^.]+)(\..+)", key):
        entry, path = OmegaConf.select(config, varied[1]), varied[2] + varied[3]
        if isinstance(entry, DictConfig) and not override.is_delete():
            entry.setdefault("vary", {})
            vary = entry.vary
            # The path is one key of vary, unless it leads into a list of values that is there.
            if isinstance(vary, DictConfig) and (path in vary or varied[2] not in vary):
                vary[path] = _value(override, key)
                return key
    keys = [key]
    if isinstance(config.get("grid"), ListConfig) and re.match(r"grid\.\D", key):
        keys = [f"grid.{index}{key.removeprefix('grid')}" for index in range(len(config.grid))]
    for one in keys:
        if override.is_delete():
            parent, _, last = one.rpartition(".")
            holder = OmegaConf.select(config, parent)
            if not isinstance(holder, DictConfig) or last not in holder.keys():  # noqa: SIM118
                raise InputError(f"{text} deletes {one}, which is not set.")
            del holder[last]
        else:
            value = _value(override, key)
            # OmegaConf takes 0.1 ms for each item of a list.
            value = objects.token(value) if override.is_range_sweep() else value
            try:
                OmegaConf.update(config, one, value, merge=key == "target")
            except (TypeError, ValueError) as error:
                raise InputError(f"Cannot apply {text}: {_first_line(error)}") from error
    return key


def _quote_labels(text: str) -> str:
    """Put quotes around labels such as `fit[C=1]`, which Hydra's grammar would not take."""
    listed = text.startswith("[") and text.endswith("]")
    items = commas.split(text[1:-1] if listed else text)
    labels = [item for item in items if re.fullmatch(r"\w[\w.+-]*\[.*=.*\]", item)]
    if not labels:
        return text
    escaped = {label: "'" + label.replace("'", "\\'") + "'" for label in labels}
    return f"[{','.join(escaped.get(item, item) for item in items)}]"


def _by_label(chosen: Any, defined: Any, objects: _Objects) -> list[Any]:
    """`estimators=[trim10]` picks what the sweep already defines under that name or label."""
    known: dict[str, list[Any]] = {}
    for entry in defined if isinstance(defined, ListConfig) else ():
        known.setdefault(_name(entry, objects), []).append(entry)
    picked = []
    for one in chosen if isinstance(chosen, list) else [chosen]:
        if not isinstance(one, str):
            picked.append(one)
        elif one in known or "[" not in one:
            picked += known.get(one, [one])
        else:
            name = one.partition("[")[0]
            entries = [entry for entry in known.get(name, ()) if isinstance(entry, DictConfig)]
            if not entries:
                raise unknown("estimator with a vary:", name, known)
            picked += [OmegaConf.merge(entry, {ONLY: one}) for entry in entries]
    return picked


def _name(entry: Any, objects: _Objects) -> str:
    if isinstance(entry, DictConfig) and entry.get("name") is not None:
        return str(entry.get("name"))
    target = objects.restored(entry.get("_target_") if isinstance(entry, DictConfig) else entry)
    return str(getattr(target, "__name__", target)).rpartition(".")[2]


def _parse(text: str, shown: str) -> grammar.Override:
    try:
        return OverridesParser.create().parse_overrides([text])[0]
    except HydraException as error:
        raise InputError(
            f"Cannot read {shown!r} ({_first_line(error.__cause__ or error)}). Write name=value, "
            "name=a,b or name=range(start,stop,step), and put unusual text in quotes."
        ) from error


def _value(override: grammar.Override, name: str) -> Any:
    if override.is_range_sweep():
        sweep: Any = override.value()
        return _range(name, sweep.start, sweep.stop, sweep.step)
    if override.is_interval_sweep() or override.value_type is grammar.ValueType.GLOB_CHOICE_SWEEP:
        raise InputError(f"{name} needs its values listed, not an interval or a glob.")
    if override.is_sweep_override():
        return [_unquoted(item) for item in override.sweep_iterator()]
    return override.value()


def _unquoted(item: Any) -> Any:
    return item.text if isinstance(item, grammar.QuotedString) else item


def _range(name: str, *numbers: float) -> list[int | float]:
    """In decimal, where 0.1 + 0.2 is 0.3. Hydra's own `range(0.1,0.4,0.1)` includes 0.4."""
    start, stop, step = (Decimal(repr(number)) for number in numbers)
    if step == 0 or not all(number.is_finite() for number in (start, stop, step)):
        raise InputError(f"{name}: a range needs finite ends and a step other than 0.")
    count = -int((-(stop - start) / step).to_integral_value("ROUND_FLOOR"))
    if count > MOST_CELLS:
        raise InputError(f"{name} has {count:,} values, and the limit is {MOST_CELLS:,} cells.")
    kind = int if all(isinstance(number, int) for number in numbers) else float
    return [kind(start + index * step) for index in range(count)]


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


class _Objects:
    """Carries classes, functions and arrays past OmegaConf, which takes plain data only."""

    def __init__(self) -> None:
        self._held: dict[str, Any] = {}

    def token(self, value: Any) -> str:
        token = f"\0object {len(self._held)}"
        self._held[token] = value
        return token

    def hidden(self, value: Any) -> Any:
        if isinstance(value, DictConfig | ListConfig):
            value = OmegaConf.to_container(value, resolve=True)
        if isinstance(value, Mapping):
            return {key: self.hidden(item) for key, item in value.items()}
        if type(value) is list and len(value) <= 1000:
            return [self.hidden(item) for item in value]
        return value if type(value) in (int, float, bool, str, type(None)) else self.token(value)

    def restored(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.restored(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.restored(item) for item in value]
        return self._held.get(value, value) if isinstance(value, str) else value
