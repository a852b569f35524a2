"""A sweep's `target` and `cluster` settings, checked."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from ratesweep.analysis.targets import Target
from ratesweep.sweeps.spec import values
from ratesweep.tasks.errors import InputError, require, unknown

MOST_TRIALS = 100_000_000  # in one cell


@dataclass(frozen=True)
class ClusterOptions:
    address: str | None
    node_memory: float | None
    """In bytes."""
    workers: int | None
    block_seconds: float
    block_trials: int | None


def cluster(given: Any) -> ClusterOptions:
    own = _settings("cluster", given, [field.name for field in fields(ClusterOptions)], "workers=4")
    if not isinstance(address := own.get("address"), str | None) or address == "":
        raise InputError(f"cluster.address must be auto or HEAD:6379, not {address!r}.")
    return ClusterOptions(
        address=address,
        node_memory=_bytes("cluster.node_memory", own["node_memory"])
        if "node_memory" in own
        else None,
        workers=_count(own, "cluster", "workers", 4096),
        block_seconds=values.positive("cluster.block_seconds", own.get("block_seconds")),
        block_trials=_count(own, "cluster", "block_trials", MOST_TRIALS),
    )


def target(given: Any, metrics: list[str]) -> Target:
    own = _settings("target", given, Target._fields, "level=0.05")
    if "level" not in own:
        raise InputError("A target needs its level, as in target.level=0.05.")
    if (metric := own.get("metric", metrics[0])) not in metrics:
        raise unknown("metric", metric, metrics)
    precision = values.positive("target.precision", own.get("precision", 0.1))
    require(0.001 <= precision < 1, "target.precision", precision, "a share, from 0.001 to under 1")
    # Some 30 times what an error of 0.05 takes.
    most_trials = min(math.ceil(1000 / min(precision, 0.1) ** 2), MOST_TRIALS)
    return Target(
        metric=metric,
        level=values.positive("target.level", own["level"]),
        precision=precision,
        min_n=_count(own, "target", "min_n", 2**62) or 1,
        max_n=_count(own, "target", "max_n", 2**62),
        max_trials=_count(own, "target", "max_trials", MOST_TRIALS, 64) or most_trials,
        drop_failures=bool(
            values.coerce("target.drop_failures", own.get("drop_failures", False), bool)
        ),
    )


def _settings(group: str, given: Any, names: Iterable[str], example: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{group} holds settings, as in {group}.{example}, not {given!r}.")
    for key in given:
        if key not in names:
            raise unknown(f"{group} setting", key, names)
    return {key: value for key, value in given.items() if value is not None}


def _bytes(name: str, given: Any) -> float:
    if not (match := re.fullmatch(r"([\d.]+) *([MGT])(i?)B?", str(given), re.IGNORECASE)):
        raise InputError(f"{name} must be a size with its unit, such as 64GB, not {given!r}.")
    unit = (1024 if match[3] else 1000) ** (2 + "MGT".index(match[2].upper()))
    return values.positive(name, match[1]) * int(unit)


def _count(own: Mapping[str, Any], group: str, name: str, most: int, least: int = 1) -> int | None:
    return values.whole(f"{group}.{name}", own[name], least, most) if name in own else None
