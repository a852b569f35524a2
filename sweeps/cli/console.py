"""The notes and errors that `direction` and `recover` print besides their results."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ratesweep.tasks.errors import InputError


@contextmanager
def notes_on(path: Path) -> Iterator[list[str]]:
    """Yield a list for notes on a file. At the end they go to standard error, with any warnings.

    After an error nothing is printed, so that the error stands alone: one line that names the file.
    """
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            yield notes
        except InputError as error:
            raise InputError(" ".join(f"{path}: {error}".splitlines())) from error
        except MemoryError as error:
            raise InputError(f"{path}: It needs more memory than this machine has.") from error
    for note in notes:
        print(note, file=sys.stderr)
    for warning in caught:
        print(warning.message, file=sys.stderr)
