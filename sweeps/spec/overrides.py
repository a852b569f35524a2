"""Apply an override, such as `grid.n=10,20`, to a composed config.

Hydra's `compose` could apply some of them, but it refuses several values, and new axes.
"""

import re
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, ListConfig, OmegaConf

from ratesweep.analysis import commas
from ratesweep.sweeps.spec import grammar
from ratesweep.sweeps.spec.placeholders import Placeholders
from ratesweep.tasks.errors import InputError, unknown

ONLY = "_only_"
"""The key under which an estimator's entry holds the one label that is wanted of its `vary`."""

_PATH_IN_VARY = re.compile(r"(?P<entry>estimators\.\d+)\.vary\.(?P<path>(?P<option>[^.]+)\..+)")
_VARIED_LABEL = re.compile(r"\w[\w.+-]*\[.*=.*\]")  # such as fit[C=1]


def apply_override(config: DictConfig, text: str, placeholders: Placeholders) -> str:
    """Change `config` as `text` says, and return the key that it names."""
    left, _, right = text.partition("=")
    if left.lstrip("+") == "store":  # a path may hold what Hydra's grammar does not allow
        config.store = _without_quotes(right)
        return "store"
    readable = f"{left}={_quote_labels(right)}" if left == "estimators" else text
    override = grammar.parse(readable, shown=text)
    key = override.key_or_group
    if override.is_delete():
        _delete(config, key, text)
    elif key == "estimators":
        chosen = grammar.value_of(override, key)
        config.estimators = _chosen_entries(chosen, config.get("estimators"), placeholders)
    elif not _set_path_in_vary(config, override):
        _set(config, override, text, placeholders)
    return key


def _without_quotes(text: str) -> str:
    quoted = re.fullmatch(r"""(['"])(.*)\1""", text)
    return quoted[2] if quoted else text


def _full_keys(config: DictConfig, key: str) -> list[str]:
    """Return the places that a key stands for. In a union, `grid.n` is the n of every grid."""
    if isinstance(config.get("grid"), ListConfig) and re.match(r"grid\.\D", key):
        parameter = key.removeprefix("grid.")
        return [f"grid.{index}.{parameter}" for index in range(len(config.grid))]
    return [key]


def _delete(config: DictConfig, key: str, text: str) -> None:
    for full_key in _full_keys(config, key):
        parent, _, name = full_key.rpartition(".")
        holder = OmegaConf.select(config, parent)
        # A plain `in` would evaluate the value, and miss one that is yet to be given.
        if not isinstance(holder, DictConfig) or name not in holder.keys():  # noqa: SIM118
            raise InputError(f"{text} deletes {full_key}, which is not set.")
        del holder[name]


def _set(config: DictConfig, override: Override, text: str, placeholders: Placeholders) -> None:
    key = override.key_or_group
    for full_key in _full_keys(config, key):
        value = grammar.value_of(override, key)
        if override.is_range_sweep():  # it may be long, and OmegaConf is slow on long lists
            value = placeholders.hold(value)
        try:
            OmegaConf.update(config, full_key, value, merge=key == "target")
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot apply {text}: {grammar.first_line(error)}") from error


def _set_path_in_vary(config: DictConfig, override: Override) -> bool:
    """Apply `estimators.0.vary.model.C=1,2`, where `model.C` is one key. Say whether it was so."""
    match = _PATH_IN_VARY.fullmatch(override.key_or_group)
    if not match:
        return False
    entry = OmegaConf.select(config, match["entry"])
    if not isinstance(entry, DictConfig):
        return False
    entry.setdefault("vary", {})
    vary = entry.vary
    if not isinstance(vary, DictConfig):
        return False
    if match["path"] not in vary and match["option"] in vary:
        return False  # the path leads into that option's list of values
    vary[match["path"]] = grammar.value_of(override, override.key_or_group)
    return True


def _quote_labels(text: str) -> str:
    """Put quotes around labels such as `fit[C=1]`, which Hydra's grammar would not take."""
    in_brackets = text.startswith("[") and text.endswith("]")
    items = commas.split(text[1:-1] if in_brackets else text)
    if not any(map(_VARIED_LABEL.fullmatch, items)):
        return text
    quoted = [_quoted(item) if _VARIED_LABEL.fullmatch(item) else item for item in items]
    return f"[{','.join(quoted)}]"


def _quoted(label: str) -> str:
    return "'" + label.replace("'", "\\'") + "'"


def _chosen_entries(chosen: Any, defined: Any, placeholders: Placeholders) -> list[Any]:
    """Return the entries for `estimators=[...]`. A name or a label picks what the sweep defines."""
    by_name: dict[str, list[Any]] = {}
    if isinstance(defined, ListConfig):
        for entry in defined:
            by_name.setdefault(_name_of(entry, placeholders), []).append(entry)
    entries = []
    for choice in chosen if isinstance(chosen, list) else [chosen]:
        if isinstance(choice, str) and choice in by_name:
            entries += by_name[choice]
        elif isinstance(choice, str) and "[" in choice:
            entries += _narrowed_to(choice, by_name)
        else:
            entries.append(choice)
    return entries


def _narrowed_to(label: str, by_name: dict[str, list[Any]]) -> list[Any]:
    """Return the entries that may give a label such as `fit[C=1]`, marked to give it alone."""
    name = label.partition("[")[0]
    entries = [entry for entry in by_name.get(name, ()) if isinstance(entry, DictConfig)]
    if not entries:
        raise unknown("estimator with a vary:", name, by_name)
    return [OmegaConf.merge(entry, {ONLY: label}) for entry in entries]


def _name_of(entry: Any, placeholders: Placeholders) -> str:
    target = entry
    if isinstance(entry, DictConfig):
        if entry.get("name") is not None:
            return str(entry.get("name"))
        target = entry.get("_target_")
    target = placeholders.restored(target)
    return str(getattr(target, "__name__", target)).rpartition(".")[2]
