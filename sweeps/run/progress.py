"""Progress on standard error: a bar on a terminal, and a line now and then anywhere else."""

import math
import sys
import time
from datetime import timedelta
from typing import Self

from rich import progress
from rich.console import Console

_SHOW_EVERY, _LINE_EVERY = 0.25, 10.0  # seconds


def say(message: str) -> None:
    """Tell the user something, on standard error."""
    print(message, file=sys.stderr, flush=True)


class Progress:
    """A run's counts of results, and their display, which lasts as long as a `with` block."""

    def __init__(self) -> None:
        self.total = self.finished = self.failed = 0
        self.stage = ""
        """What to show in place of the time left, which a search cannot know."""
        self._next_show = 0.0
        self._began = self._last_line = time.monotonic()
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.TextColumn("{task.description}"),
            console=Console(stderr=True),
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("starting", total=None)

    def __enter__(self) -> Self:
        self._began = self._last_line = time.monotonic()
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
        say(f"{self._counts()} in {_clock(self.seconds)}")

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def reset(self) -> None:
        """Count no result as finished, since none has been kept."""
        self.finished = self.failed = 0

    def show(self, seconds_left: float) -> None:
        """Bring the bar or the line up to date, unless that was done a moment ago."""
        if time.monotonic() < self._next_show:
            return
        self._next_show = time.monotonic() + _SHOW_EVERY
        if self.stage:
            text = f"{self._counts()}, {self.stage}"
        elif math.isfinite(seconds_left):
            text = f"{self._counts()}, about {_clock(seconds_left)} left"
        else:
            text = f"{self._counts()}, timing trials"
        self._bar.update(self._task, completed=self.finished, total=self.total, description=text)
        if self._bar.disable and time.monotonic() - self._last_line >= _LINE_EVERY:
            self._last_line = time.monotonic()
            say(text)

    def _counts(self) -> str:
        failed = f" ({self.failed:,} failed)" if self.failed else ""
        return f"{self.finished:,} of {self.total:,} results{failed}"


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e12))))
