"""One writer at a time, wherever the writers run: a lease that its holder keeps renewing."""

import math
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, Protocol, Self

from ratesweep.tasks.errors import InputError

LEASE_SECONDS = 30.0
"""A lease that has not been renewed for this long is free. Its holder trusts it for half of it."""

_RENEWALS = 15  # in that time; arbitrary, but several must fit in the half that is trusted
_LOOKS = 4  # in the time of one renewal, while waiting for a holder to show itself; arbitrary


class Signature(NamedTuple):
    """A lease as anyone can see it."""

    tag: str
    """A text that changes with every renewal."""
    owner: str
    """A text that stays the same for as long as one writer holds the lease."""
    age: float
    """Seconds since the last renewal, or infinity if the holder is known to be gone."""
    age_is_sure: bool
    """Whether the age is by one clock, and not the difference between two machines' clocks."""


class Register(Protocol):
    """Where a store keeps its lease."""

    def look(self) -> Signature | None:
        """Return the lease as it stands, or None if there is none."""

    def sign(self, owner: str, replacing: str | None) -> str | None:
        """Replace the lease that has this tag, or make the first one, and return the new tag.

        Of several that try at once, one succeeds. The others get None.
        """

    def remove(self, tag: str) -> None:
        """Give up the lease that has this tag."""


class _Instant(NamedTuple):
    """A time by two clocks: the first stands still during a suspend, and the second can be set."""

    monotonic: float
    wall: float

    @classmethod
    def now(cls) -> Self:
        return cls(time.monotonic(), time.time())

    def age(self) -> float:
        """Return the seconds since, by whichever clock says more."""
        return max(time.monotonic() - self.monotonic, time.time() - self.wall)


def refusal(store: str) -> InputError:
    """Return the error that a second writer gets."""
    return InputError(f"Another run is writing to {store}. Wait for it, or stop it.")


class Lease:
    """One process's hold on a store."""

    def __init__(self, register: Register, store: str) -> None:
        self._register = register
        self._store = store
        self._owner = ""
        self._tag: str | None = None
        """The tag of our latest signature, or None unless the lease is held."""
        self._signed_at = _Instant(-math.inf, -math.inf)
        self._signing = threading.RLock()

    def is_live(self) -> bool:
        """Return whether any writer holds the lease and renews it."""
        seen = self._register.look()
        return seen is not None and seen.age < LEASE_SECONDS / 2

    @contextmanager
    def held(self) -> Iterator[None]:
        """Take the lease, renew it in a thread while the context lasts, and give it up."""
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
        expired = self._wait_until_free()
        self._owner = uuid.uuid4().hex
        self._sign(expired.tag if expired else None)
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

    def _wait_until_free(self) -> Signature | None:
        """Return the signature that has run out, or None if there is none. Refuse a live one."""
        first = self._register.look()
        if first is None or _has_run_out(first, seconds_watched=0):
            return first
        began = time.monotonic()
        print(f"{self._store} is leased. Waiting to see if its writer lives.", file=sys.stderr)
        while True:
            time.sleep(LEASE_SECONDS / _RENEWALS / _LOOKS)
            seen = self._register.look()
            if seen is None:
                return None
            if seen.tag != first.tag:
                raise refusal(self._store)
            if _has_run_out(seen, time.monotonic() - began):
                return seen

    def _is_fresh(self) -> bool:
        return self._tag is not None and self._signed_at.age() <= LEASE_SECONDS / 2

    def _sign(self, replacing: str | None) -> None:
        began = _Instant.now()
        tag = self._register.sign(self._owner, replacing)
        # A request that was sent again can be refused on account of its own first copy.
        if tag is None and (seen := self._register.look()) and seen.owner == self._owner:
            tag = self._register.sign(self._owner, seen.tag)
        self._tag, self._signed_at = tag, began


def _has_run_out(seen: Signature, seconds_watched: float) -> bool:
    if seen.age_is_sure and seen.age > LEASE_SECONDS + 1:  # a server's times are whole seconds
        return True
    return seconds_watched > LEASE_SECONDS
