"""A store as a directory: where it is, what it holds, who writes to it, and durable writes."""

import asyncio
import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zarr.core.buffer import Buffer
from zarr.storage import LocalStore

from ratesweep.analysis.layout import FORMAT_VERSION
from ratesweep.tasks.errors import InputError

_LOCK = "status/writer.lock"  # inside an array: Zarr warns of a foreign file in the root
_PATIENCE = 1.0  # seconds; `has_writer` holds the lock for an instant


def local_path(store: Any, folder: Path | None = None) -> Path:
    if not isinstance(store, str | os.PathLike) or not os.fspath(store):
        raise InputError(f"store must be a path, not {store!r}.")
    if "://" in os.fspath(store):
        raise InputError(f"store={store} is a URL. A store is a folder on a file system.")
    return ((folder or Path.cwd()) / Path(store).expanduser()).resolve()


def is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def check_is_store(path: Path) -> None:
    if not path.exists():
        raise InputError(f"There is no store at {path}.")
    try:
        attributes = json.loads((path / "zarr.json").read_bytes())["attributes"]
        version, _ = attributes["format_version"], attributes["definitions"]
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is not a ratesweep store: it holds something else.") from error
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has store format {version}, but this release reads {FORMAT_VERSION}. Upgrade."
        )


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """The system frees the lock when its holder dies, however it dies."""
    with (path / _LOCK).open("a") as lock:
        deadline = time.monotonic() + _PATIENCE
        while not _try_lock(lock.fileno(), fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise InputError(f"Another run is writing to {path}. Wait for it, or stop it.")
            time.sleep(0.05)
        for leftover in path.glob("**/*.partial"):
            leftover.unlink()
        yield


def has_writer(path: Path) -> bool:
    if not (path / _LOCK).is_file():
        return False
    with (path / _LOCK).open() as lock:
        return not _try_lock(lock.fileno(), fcntl.LOCK_SH)


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class DurableStore(LocalStore):
    """Zarr renames without fsync, so a power cut could empty a chunk of committed results."""

    async def set(self, key: str, value: Buffer) -> None:
        await asyncio.to_thread(_replace, self.root / key, value.to_bytes())


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    sync_directory(path.parent)


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
