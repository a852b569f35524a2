"""A run's options, and its entry in the store's provenance."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.sweeps.store import provenance
from ratesweep.sweeps.store.writer import Store


class Flags(NamedTuple):
    """The options of `ratesweep run` that are no part of the sweep."""

    redo: Sequence[str] = ()
    keep: bool = False
    retry_failed: bool = False


class RunRecord:
    """The entry of one run. It is written only if the run changes the store."""

    def __init__(self, store: Store, sweep: Sweep, flags: Flags) -> None:
        self._store, self._sweep, self._flags = store, sweep, flags
        self._entry: provenance.Run | None = None

    def begin(self) -> None:
        """Write the entry, unless that has been done."""
        if self._entry is None:
            sweep = self._sweep
            self._entry = provenance.of_sweep(sweep.config, sweep.searched)
            self.add({"estimators": sweep.labels, **self._flags._asdict()})

    def add(self, facts: Mapping[str, Any]) -> None:
        """Add facts to the entry, if there is one."""
        if self._entry is not None and facts:
            self._entry |= facts
            provenance.record(self._store.cube, self._entry)

    def end(self, results: int, cpu_seconds: float) -> None:
        """Record that the run has ended, and how much it computed."""
        with suppress(OSError):  # it would hide the error that ended the run
            self.add({"ended": provenance.now(), "results": results, "cpu_seconds": cpu_seconds})
