"""A file's bytes, within the size limits."""

import gzip
import zlib
from pathlib import Path

from ratesweep.tasks.errors import InputError

MOST_BYTES = 2**30
MOST_VERTICES = 5_000_000
MOST_ENTRIES = 200_000_000  # stored in a sparse matrix, or held in memory for a dense one
MOST_DENSE_ROWS = 100_000  # of a .npy file, which is mapped and not loaded


def refuse_above(most: int, size: int, what: str) -> None:
    if size > most:
        raise InputError(f"Too large: {size:,} {what}, and the limit is {most:,}.")


def kind(path: Path) -> str:
    """The suffix that names the format.

    >>> kind(Path("roads.MTX.gz"))
    '.mtx'
    """
    return Path(path.name.lower().removesuffix(".gz")).suffix


def content(path: Path, most: int = MOST_BYTES) -> bytes:
    try:
        refuse_above(most, path.stat().st_size, "bytes")
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            found = stream.read(most + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable("a file", error) from error
    refuse_above(most, len(found), "bytes or more when unpacked")
    return found


def unreadable(form: str, error: Exception) -> InputError:
    """A library's complaint, on one line."""
    cause = " ".join(str(getattr(error, "strerror", None) or error).split())
    return InputError(f"Cannot read it as {form}: {cause[:200].rstrip('.')}.")
