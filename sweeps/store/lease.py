"""One writer at a time, wherever the writers run: a lease that its holder keeps renewing."""

import math
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, Protocol

from ratesweep.tasks.errors import InputError

LEASE_SECONDS = 30.0
"""A lease that has not been renewed for this long is free. Its holder trusts it for half of it."""

_RENEWALS = 15  # in that time


class Signature(NamedTuple):
    """A lease as anyone can see it."""

    tag: str
    """It changes with every renewal."""
    owner: str
    age: float
    """Seconds since the last renewal, or infinity if the holder is known to be gone."""
    age_is_sure: bool
    """False if the age is the difference between two machines' clocks."""


class Register(Protocol):
    """Where a store keeps its lease."""

    def look(self) -> Signature | None: ...

    def sign(self, owner: str, replacing: str | None) -> str | None:
        """Replace the lease that has this tag, or make the first one, and return the new tag.

        Of several that try at once, one succeeds. The others get None.
        """

    def remove(self, tag: str) -> None: ...


def refusal(store: str) -> InputError:
    return InputError(f"Another run is writing to {store}. Wait for it, or stop it.")


class Lease:
    def __init__(self, register: Register, store: str) -> None:
        self._register, self._store = register, store
        self._owner = ""
        self._tag: str | None = None
        """None unless the lease is held."""
        self._signed_at = (-math.inf, -math.inf)
        self._signing = threading.RLock()

    def is_live(self) -> bool:
        """Return whether any writer holds the lease and renews it."""
        seen = self._register.look()
        return seen is not None and seen.age < LEASE_SECONDS / 2

    @contextmanager
    def held(self) -> Iterator[None]:
        self.take()
        ended = threading.Event()

        def keep_renewing() -> None:
            while not ended.wait(LEASE_SECONDS / _RENEWALS):
                with suppress(OSError):  # an outage; `confirm` stops the writes in time
                    self.renew()

        renewer = threading.Thread(target=keep_renewing, daemon=True)
        renewer.start()
        try:
            yield
        finally:
            ended.set()
            renewer.join()
            with suppress(OSError):  # a lease that stays behind runs out
                self.confirm()
                self._register.remove(str(self._tag))
            self._tag = None

    def take(self) -> None:
        """Take a lease that is free or runs out. A live holder shows itself by renewing."""
        first = seen = self._register.look()
        since = time.monotonic()
        if first and not _has_run_out(first, 0):
            print(f"{self._store} is leased. Waiting to see if its writer lives.", file=sys.stderr)
        while first and seen:
            if seen.tag != first.tag:
                raise refusal(self._store)
            if _has_run_out(seen, time.monotonic() - since):
                break
            time.sleep(LEASE_SECONDS / _RENEWALS / 4)
            seen = self._register.look()
        self._owner = uuid.uuid4().hex
        self._sign(seen.tag if seen else None)
        if self._tag is None:
            raise refusal(self._store)

    def renew(self) -> None:
        """Renew the lease, or find that another writer has taken it."""
        with self._signing:
            if self._tag is not None:
                self._sign(self._tag)

    def confirm(self) -> None:
        """Raise unless this writer may write now. Call it before each file."""
        if self._is_fresh():
            return
        with self._signing:
            if not self._is_fresh():  # after a pause, a renewal proves that nobody came between
                with suppress(OSError):
                    self.renew()
            if not self._is_fresh():
                self._tag = None
                raise ConnectionError(
                    f"The lease on {self._store} could not be renewed, so this run has stopped. "
                    "What the store holds is safe, and the same command resumes."
                )

    def _is_fresh(self) -> bool:
        age = max(now - then for now, then in zip(_clocks(), self._signed_at, strict=True))
        return self._tag is not None and age <= LEASE_SECONDS / 2

    def _sign(self, replacing: str | None) -> None:
        began = _clocks()
        tag = self._register.sign(self._owner, replacing)
        # A request that was sent again can be refused on account of its own first copy.
        if tag is None and (seen := self._register.look()) and seen.owner == self._owner:
            tag = self._register.sign(self._owner, seen.tag)
        self._tag, self._signed_at = tag, began


def _has_run_out(seen: Signature, seconds_watched: float) -> bool:
    if seen.age_is_sure and seen.age > LEASE_SECONDS + 1:  # a server's times are whole seconds
        return True
    return seconds_watched > LEASE_SECONDS


def _clocks() -> tuple[float, float]:
    """The first stands still while the machine sleeps, and the second can be set back."""
    return time.monotonic(), time.time()
