"""Where a command's table goes: in any format, to standard output or to a file."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from ratesweep.analysis.measures import tables
from ratesweep.tasks.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_FORMAT_OF_SUFFIX = {".txt": "table", ".md": "markdown", ".tex": "latex"}


def chosen_format(format: str | None, file: str | None, formats: Iterable[str]) -> str:
    """Return the format that was asked for, or else that of the file's suffix, or else text."""
    if file is not None:
        check_writable(Path(file))
    suffix = Path(file or "").suffix.lower()
    implied = _FORMAT_OF_SUFFIX.get(suffix, suffix.removeprefix("."))
    if format is None and implied and implied not in formats:
        raise InputError(f"-o {file} names no format. Give --format: {', '.join(formats)}.")
    if format == "parquet" and file is None and sys.stdout.isatty():
        raise InputError("Parquet is not for a terminal. Give -o FILE.")
    return format or implied or "table"


def check_writable(file: Path) -> None:
    """Refuse an output that cannot be written, before any time goes into what it is to hold."""
    if file.is_dir() or not file.parent.is_dir():
        raise InputError(f"-o {file} must be a file in a folder that exists.")
    if not os.access(file if file.exists() else file.parent, os.W_OK):
        raise InputError(f"-o {file} cannot be written: permission denied.")


def write(
    pieces: Iterable[pd.DataFrame],
    format: str,
    *,
    for_people: Mapping[str, Callable[[], str]],
    file: str | None = None,
    notes: Iterable[str] = (),
) -> None:
    """Write a table, and then its notes to standard error.

    `for_people` makes the text of some formats. The others are for programs, and are written a
    piece at a time, so that the table need not fit in memory.
    """
    if format == "parquet":
        with _opened(file) as stream:
            _write_parquet(pieces, stream)
    else:
        if format in for_people:
            lines: Iterable[str] = [for_people[format](), "\n"]
        else:
            lines = tables.csv(pieces) if format == "csv" else tables.json_list(pieces)
        if file is None:
            sys.stdout.writelines(lines)
        else:
            with _opened(file) as stream:
                stream.writelines(line.encode() for line in lines)
    sys.stdout.flush()
    for note in notes:
        print(note, file=sys.stderr)


@contextmanager
def _opened(file: str | None) -> Iterator[BinaryIO]:
    """Yield a stream to a file, which takes the place of any old one only once it is whole."""
    if file is None:
        yield sys.stdout.buffer
        return
    if Path(file).exists() and not Path(file).is_file():  # a pipe or a device cannot be replaced
        with Path(file).open("wb") as stream:
            yield stream
        return
    path = Path(file).resolve()
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _write_parquet(pieces: Iterable[pd.DataFrame], stream: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    parts = (pa.Table.from_pandas(piece, preserve_index=False) for piece in pieces)
    first = next(parts)
    with pq.ParquetWriter(stream, first.schema) as writer:
        if len(first):
            writer.write_table(first)
        for part in parts:
            writer.write_table(part)
