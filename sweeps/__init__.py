"""Run a sweep, and open its results.

The imports are inside the functions so that `ratesweep --help` loads no numerical library.
"""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ratesweep.tasks.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

    from ratesweep.sweeps.rerun import Replayed
    from ratesweep.sweeps.store.merge import Merged

__all__ = ["InputError", "merge", "open", "replay", "run"]


def run(
    sweep: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Iterable[str] = (),
    *,
    redo: Iterable[str] = (),
    keep: bool = False,
    retry_failed: bool = False,
    squeeze: bool = True,
) -> "xr.Dataset":
    """Compute what `sweep` asks for and its store lacks, then `open` the store.

    `sweep` is a preset's name, a YAML file, or a mapping that may hold classes and functions.
    `redo` names estimators whose stored results are to be dropped and computed again. `keep`
    declares that an edit to the code changes no result. `retry_failed` runs failed trials again.
    """
    from ratesweep.sweeps import driver, spec

    frozen = spec.load(sweep, _several(overrides))
    driver.execute(frozen, redo=_several(redo), keep=keep, retry_failed=retry_failed)
    return open(frozen.store, squeeze=squeeze)


def open(store: str | os.PathLike[str], *, squeeze: bool = True) -> "xr.Dataset":
    """The results, lazily, with every axis sorted.

    `estimator`, `n` and `trial` are always dimensions. Any other axis with one value becomes a
    scalar coordinate, unless `squeeze` is false.
    """
    from ratesweep.sweeps.store import reader

    return reader.open_results(store, squeeze=squeeze)


def merge(stores: Iterable[str | os.PathLike[str]], output: str | os.PathLike[str]) -> "Merged":
    """Add the results in `stores` to `output`, which is made if need be."""
    from ratesweep.sweeps.store import merge

    return merge.merge(list(stores), output)


def replay(
    store: str | os.PathLike[str],
    where: Mapping[str, Any],
    sweep: str | os.PathLike[str] | Mapping[str, Any] | None = None,
) -> "list[Replayed]":
    """Run one trial again in this process, as in `where={"n": 100, "trial": 3}`.

    The code is found through the store's provenance, or else in `sweep`.
    """
    from ratesweep.sweeps import rerun

    return rerun.replay(store, where, sweep)


def _several(items: Iterable[str]) -> list[str]:
    return [items] if isinstance(items, str) else list(items)
