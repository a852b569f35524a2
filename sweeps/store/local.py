"""A store on a file system: durable writes, and a lock that dies with its holder."""

import fcntl
import glob
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from ratesweep.tasks.errors import InputError

LOCK = "status/writer.lock"  # inside an array: Zarr warns of a foreign file in the root

_PATIENCE = 1.0  # seconds; `has_writer` holds the lock for an instant
_SYNCS_AT_ONCE = 4


class LocalFolder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def __str__(self) -> str:
        return str(self._path)

    def read(self, keys: Sequence[str]) -> Iterator[bytes | None]:
        for key in keys:
            try:
                with open(f"{self._path}/{key}", "rb", buffering=0) as file:  # noqa: PTH123
                    content = file.read()
            except (FileNotFoundError, NotADirectoryError):
                content = None
            yield content

    def write(self, files: Mapping[str, bytes | None]) -> None:
        """Zarr's own store renames without fsync, so a power cut could empty a committed chunk."""
        paths = [self._path / key for key in files]
        try:
            folders = {path.parent for path in paths}
            for folder in [folder for folder in folders if not folder.is_dir()]:
                folder.mkdir()
                folders.add(self._path)
            with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
                list(pool.map(_replace, paths, files.values()))
                list(pool.map(_sync, folders))
        except OSError as error:
            raise OSError(
                f"Cannot write to the store {self}: {error.strerror}. What it holds is safe: put "
                "that right, and the same command resumes."
            ) from error

    def names(self, array: str) -> list[str]:
        return os.listdir(folder) if (folder := self._path / array).is_dir() else []  # noqa: PTH208

    def is_vacant(self) -> bool:
        return not self._path.exists() or (self._path.is_dir() and not any(self._path.iterdir()))

    def create(self, files: Mapping[str, bytes]) -> None:
        draft = self._path.with_name(f".{self._path.name}.{uuid.uuid4().hex[:8]}.partial")
        try:
            draft.mkdir(parents=True)
            LocalFolder(draft).write(files)
            draft.rename(self._path)
            _sync(self._path.parent)
        except OSError as error:
            shutil.rmtree(draft, ignore_errors=True)
            if self.is_vacant():  # otherwise another run made it first, and the lock decides
                reason = getattr(error.__cause__ or error, "strerror", None)
                raise InputError(f"Cannot create the store {self}: {reason}.") from error

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        try:
            (self._path / LOCK).parent.mkdir(exist_ok=True)
            lock = (self._path / LOCK).open("a")
        except OSError as error:
            raise InputError(f"Cannot write to the store {self}: {error.strerror}.") from error
        with lock:
            deadline = time.monotonic() + _PATIENCE
            while not _try_lock(lock.fileno(), fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise InputError(f"Another run is writing to {self}. Wait for it, or stop it.")
                time.sleep(0.05)
            for draft in self._path.parent.glob(
                f".{glob.escape(self._path.name)}.????????.partial"
            ):
                shutil.rmtree(draft, ignore_errors=True)
            yield

    def has_writer(self) -> bool:
        if not (self._path / LOCK).is_file():
            return False
        with (self._path / LOCK).open() as lock:
            return not _try_lock(lock.fileno(), fcntl.LOCK_SH)


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _replace(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink(missing_ok=True)
        return
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        partial.unlink(missing_ok=True)
        raise
    partial.replace(path)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
