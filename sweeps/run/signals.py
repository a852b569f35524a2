"""SIGINT and SIGTERM: neither lands inside Ray or a flush, and a run ends soon after either.

Any other write may be cut short by one, which is as safe as a kill.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

from ratesweep.sweeps.executors import abandon

if TYPE_CHECKING:
    from ratesweep.sweeps.store.writer import Store

_DEADLINE = 3.5  # seconds from a signal

saving = threading.Lock()
"""Held while results are being stored, which no deadline cuts short."""

has_dropped_stale = threading.Event()
"""Set once a run has carried out its `--redo`, which the command that resumes must then omit."""


def note_dropped(store: Store) -> None:
    """Set `has_dropped_stale`, unless the store still has something to drop."""
    if not (store.stale or store.outdated_metrics):
        has_dropped_stale.set()


class Interrupted(KeyboardInterrupt):
    """A signal ended the run. What had finished is stored, unless the spot check still held it."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield a list in which signals are only noted. On exit, the first raises `Interrupted`."""
    received: list[int] = []
    on_main_thread = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in ((signal.SIGINT, signal.SIGTERM) if on_main_thread else ())
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:  # also in place of an error: a signal to the whole group ends Ray as well
            raise Interrupted(received[0])


def end_promptly(announce: Callable[[int], int]) -> None:
    """Make sure that this process, which must be ours alone, ends soon after a signal.

    `announce` takes the signal's number, tells the user, and returns the exit code.

    A signal to a whole job ends Ray's processes too, and Ray then waits for them, deaf to signals.
    """
    reader, writer = os.pipe()
    os.set_blocking(writer, False)

    def watch() -> None:
        while (number := os.read(reader, 1)[0]) not in (signal.SIGINT, signal.SIGTERM):
            continue
        time.sleep(_DEADLINE)
        with saving:
            try:
                for cleanup in abandon.cleanups:
                    cleanup()
            finally:
                os._exit(announce(number))

    def interrupt(number: int, _: object) -> NoReturn:
        raise Interrupted(number)

    signal.signal(signal.SIGTERM, interrupt)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    threading.Thread(target=watch, daemon=True).start()
