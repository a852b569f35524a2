"""What the two commands print besides their results."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ratesweep.tasks.errors import InputError


@contextmanager
def notes_on(path: Path) -> Iterator[list[str]]:
    """Collect notes and warnings for standard error. An error names the file and stands alone."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            yield notes
        except InputError as error:
            raise InputError(" ".join(f"{path}: {error}".splitlines())) from error
        except MemoryError as error:
            raise InputError(f"{path}: It needs more memory than this machine has.") from error
    for note in [*notes, *(warning.message for warning in caught)]:
        print(note, file=sys.stderr)
