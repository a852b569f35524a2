"""A run: the one loop, and what it needs to schedule, check, record and show its work."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr


def run(
    sweep: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Iterable[str] = (),
    *,
    redo: Iterable[str] = (),
    keep: bool = False,
    retry_failed: bool = False,
    squeeze: bool = True,
) -> xr.Dataset:
    """Compute what `sweep` asks for and its store lacks, then `open` the store.

    `sweep` is a preset's name, a YAML file, or a mapping that may hold classes and functions.
    `redo` names estimators or metrics whose stored results are to be dropped and computed again.
    `keep` declares that an edit to the code changes no result. `retry_failed` runs failed trials
    again.
    """
    from ratesweep.sweeps.run import driver
    from ratesweep.sweeps.run.record import Flags
    from ratesweep.sweeps.spec import loading
    from ratesweep.sweeps.store import reader

    frozen = loading.load(sweep, _several(overrides))
    driver.execute(frozen, Flags(_several(redo), keep, retry_failed))
    return reader.open_results(frozen.store, squeeze=squeeze)


def _several(items: Iterable[str]) -> list[str]:
    return [items] if isinstance(items, str) else list(items)
