"""Run a sweep, and open its results.

The imports are inside the functions so that `ratesweep --help` loads no numerical library.
"""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

# The function takes the place of its package, which has the same name.
from ratesweep.sweeps.run import run
from ratesweep.tasks.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

    from ratesweep.sweeps.run.replay import Replayed
    from ratesweep.sweeps.store.merge import Merged

__all__ = ["InputError", "merge", "open", "replay", "run"]


def open(store: str | os.PathLike[str], *, squeeze: bool = True) -> xr.Dataset:
    """The results, lazily, with every axis sorted.

    A parameter with one value becomes a scalar coordinate, unless it is the size, such as `n`, or
    `squeeze` is false. Points stay in their order of arrival.
    """
    from ratesweep.sweeps.store import reader

    return reader.open_results(store, squeeze=squeeze)


def merge(stores: Iterable[str | os.PathLike[str]], output: str | os.PathLike[str]) -> Merged:
    """Add the results in `stores` to `output`, which is made if need be."""
    from ratesweep.sweeps.store import merge

    return merge.merge(list(stores), output)


def replay(
    store: str | os.PathLike[str],
    where: Mapping[str, Any],
    sweep: str | os.PathLike[str] | Mapping[str, Any] | None = None,
) -> list[Replayed]:
    """Run one trial again in this process, as in `where={"n": 100, "trial": 3}`.

    The code is found through the store's provenance, or else in `sweep`.
    """
    from ratesweep.sweeps.run import replay

    return replay.replay(store, where, sweep)
