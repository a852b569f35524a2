"""A sweep's `target` and `cluster` settings, checked."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from typing import Any

from ratesweep.analysis.targets import Target
from ratesweep.sweeps.spec import values
from ratesweep.tasks import kept
from ratesweep.tasks.errors import InputError, require, unknown

MOST_TRIALS = 100_000_000  # in one cell; arbitrary
_MOST_KEPT = 1000  # numbers of an estimate; arbitrary, and each takes files of its own
_MOST_WORKERS = 4096  # arbitrary
_LARGEST_N = 2**62  # that a search may be given as a bound; a store holds n in 64 bits
_LOWEST_MAX_TRIALS = 64  # the least that target.max_trials may be; arbitrary
_DEFAULT_PRECISION = 0.1
_UNIT_POWERS = {"M": 2, "G": 3, "T": 4}


@dataclass(frozen=True)
class ClusterOptions:
    """The settings under `cluster`. None stands for one that was not given."""

    address: str | None
    node_memory: float | None
    """In bytes."""
    workers: int | None
    block_seconds: float
    block_trials: int | None


def cluster(given: Any) -> ClusterOptions:
    """Return the checked settings of `cluster`."""
    names = [field.name for field in fields(ClusterOptions)]
    settings = _settings("cluster", given, names, example="workers=4")
    address = settings.get("address")
    if not isinstance(address, str | None) or address == "":
        raise InputError(f"cluster.address must be auto or HEAD:6379, not {address!r}.")
    return ClusterOptions(
        address=address,
        node_memory=_bytes("cluster.node_memory", settings.get("node_memory")),
        workers=_count("cluster.workers", settings.get("workers"), _MOST_WORKERS),
        block_seconds=values.positive("cluster.block_seconds", settings.get("block_seconds")),
        block_trials=_count("cluster.block_trials", settings.get("block_trials"), MOST_TRIALS),
    )


def target(given: Any, metrics: list[str]) -> Target:
    """Return the checked settings of `target`, with defaults for those that were left out."""
    settings = _settings("target", given, Target._fields, example="level=0.05")
    if "level" not in settings:
        raise InputError("A target needs its level, as in target.level=0.05.")
    metric = settings.get("metric", metrics[0])
    if metric not in metrics:
        raise unknown("metric", metric, metrics)
    precision = values.positive("target.precision", settings.get("precision", _DEFAULT_PRECISION))
    require(0.001 <= precision < 1, "target.precision", precision, "a share, from 0.001 to under 1")
    max_trials = settings.get("max_trials", _default_max_trials(precision))
    return Target(
        metric=metric,
        level=values.positive("target.level", settings["level"]),
        precision=precision,
        min_n=values.whole("target.min_n", settings.get("min_n", 1), 1, _LARGEST_N),
        max_n=_count("target.max_n", settings.get("max_n"), _LARGEST_N),
        max_trials=values.whole("target.max_trials", max_trials, _LOWEST_MAX_TRIALS, MOST_TRIALS),
        drop_failures=values.boolean("target.drop_failures", settings.get("drop_failures", False)),
    )


def most_kept(given: Any) -> int:
    """Return how many numbers `keep_estimates` keeps of an estimate: true, false, or a count."""
    if str(given).lower() in ("true", "false"):
        return kept.DEFAULT_MOST if values.boolean("keep_estimates", given) else 0
    return values.whole("keep_estimates", given, 0, _MOST_KEPT)


def _default_max_trials(precision: float) -> int:
    """Return some 30 times the trials that a level of 0.05 takes at this precision."""
    return min(math.ceil(1000 / min(precision, _DEFAULT_PRECISION) ** 2), MOST_TRIALS)


def _settings(group: str, given: Any, names: Collection[str], example: str) -> dict[str, Any]:
    """Return the settings of a group that are not null, or refuse one that is not in `names`."""
    if not isinstance(given, Mapping):
        raise InputError(f"{group} holds settings, as in {group}.{example}, not {given!r}.")
    for key in given:
        if key not in names:
            raise unknown(f"{group} setting", key, names)
    return {key: value for key, value in given.items() if value is not None}


def _bytes(name: str, given: Any) -> float | None:
    """Return a size such as 64GB or 1.5TiB in bytes, or None if none is given."""
    if given is None:
        return None
    match = re.fullmatch(r"([\d.]+) *([MGT])(i?)B?", str(given), re.IGNORECASE)
    if not match:
        raise InputError(f"{name} must be a size with its unit, such as 64GB, not {given!r}.")
    number, prefix, binary = match.groups()
    base = 1024 if binary else 1000
    unit: int = base ** _UNIT_POWERS[prefix.upper()]
    return values.positive(name, number) * unit


def _count(name: str, given: Any, most: int) -> int | None:
    """Return a whole number from 1 to `most`, or None if none is given."""
    return None if given is None else values.whole(name, given, 1, most)
