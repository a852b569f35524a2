"""A sweep, once it has been checked: all that a run needs to know of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ratesweep.analysis.targets import Target
from ratesweep.sweeps.spec.grid import Grid
from ratesweep.sweeps.spec.options import ClusterOptions
from ratesweep.sweeps.spec.usercode import Importer
from ratesweep.sweeps.store.identity import Identity
from ratesweep.tasks import global_generators
from ratesweep.tasks.trials import Study


@dataclass(frozen=True)
class Sweep:
    """A checked and frozen sweep. The user's modules are imported only inside `opened`."""

    identity: Identity
    grid: Grid
    """The cells. Under a target they are the settings, and their n means nothing."""
    goal: int | Target
    """The number of trials in each cell, or the target to search for."""
    store: str
    """An absolute path or a URL."""
    timeout: float | None
    repeatable: bool
    """False if the user has declared that the code cannot repeat."""
    cluster: ClusterOptions
    study: Study
    shipped: bytes
    """The study, from `pickled`. Loading it here would overwrite the user's classes with copies."""
    importer: Importer
    searched: list[Path]
    """The folders in which the user's modules were looked for."""
    config: dict[str, Any]
    """The resolved settings, as JSON."""

    @property
    def labels(self) -> list[str]:
        """The estimators' labels, in the order of the study."""
        return list(self.identity.estimators)

    @property
    def folders(self) -> list[Path]:
        """The folders in which the user's modules were found."""
        return self.importer.used

    @contextmanager
    def opened(self) -> Iterator[Study]:
        """Yield the study, with the modules that it imports late within reach."""
        with self.importer, global_generators.borrowed():
            yield self.study
