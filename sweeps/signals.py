"""Put SIGINT and SIGTERM off, so that neither lands inside Ray or a write."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupted(KeyboardInterrupt):
    """A signal ended the run. What had finished is stored."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.number = number


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """The signals received so far. On exit, the first becomes an `Interrupted`."""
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
