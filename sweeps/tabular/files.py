"""Reading a file's bytes, and the limits on its size."""

import gzip
import zlib
from pathlib import Path

from ratesweep.tasks.errors import InputError

# The limits of docs/data.md. They are arbitrary round numbers, there to refuse a damaged or
# mistaken file before it fills the memory.
MOST_BYTES = 2**30
MOST_XML_BYTES = 2**28  # lower, as networkx takes about 20 times a file's size in memory
MOST_VERTICES = 5_000_000
MOST_ENTRIES = 200_000_000  # stored in a sparse matrix, or held in memory for a dense one
MOST_DENSE_ROWS = 100_000  # of a .npy file, which is mapped and not loaded


def refuse_above(most: int, size: int, what: str) -> None:
    """Refuse a size that is over its limit. `what` is the unit, as in "vertices"."""
    if size > most:
        raise InputError(f"Too large: {size:,} {what}, and the limit is {most:,}.")


def format_suffix(path: Path) -> str:
    """Return the suffix that names the file's format.

    >>> format_suffix(Path("roads.MTX.gz"))
    '.mtx'
    """
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path, most: int = MOST_BYTES) -> bytes:
    """Return the file's content, unpacked if its name ends in .gz."""
    try:
        refuse_above(most, path.stat().st_size, "bytes")
        gzipped = path.suffix.lower() == ".gz"
        with gzip.open(path) if gzipped else path.open("rb") as stream:
            content = stream.read(most + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable("a file", error) from error
    refuse_above(most, len(content), "bytes or more when unpacked")
    return content


def unreadable(what: str, error: Exception) -> InputError:
    """Return the error for a file that a library cannot read, with its complaint on one line."""
    complaint = getattr(error, "strerror", None) or error  # an OSError's, without the path again
    cause = " ".join(str(complaint).split())
    return InputError(f"Cannot read it as {what}: {cause[:200].rstrip('.')}.")
