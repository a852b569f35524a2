"""A store on a file system: durable writes, by one writer at a time."""

import errno
import fcntl
import glob
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import repeat
from pathlib import Path
from typing import Any

from ratesweep.sweeps.store.lease import Lease, refusal
from ratesweep.sweeps.store.lease_file import LeaseFile
from ratesweep.tasks.errors import InputError

# These are inside an array, as Zarr warns of a foreign file in the root.
LOCK = "status/writer.lock"
LEASE = "status/writer.lease"

_PATIENCE = 1.0  # seconds to wait for the lock, which `has_writer` holds for an instant; arbitrary
_SYNCS_AT_ONCE = 4  # threads that wait for the disk; arbitrary
_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY}


class LocalFolder:
    """A `Folder` on a file system."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lease = Lease(LeaseFile(path / LEASE), str(path))

    def __str__(self) -> str:
        return str(self._path)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the path alone, so that open results can be sent to another process."""
        return LocalFolder, (self._path,)

    def read(self, keys: Sequence[str]) -> Iterator[bytes | None]:
        for key in keys:
            try:
                # A text path, since making a `Path` takes about as long as reading a small file.
                with open(f"{self._path}/{key}", "rb", buffering=0) as file:  # noqa: PTH123
                    content = file.read()
            except FileNotFoundError, NotADirectoryError:
                content = None
            yield content

    def write(self, files: Mapping[str, bytes | None]) -> None:
        try:
            self._lease.renew()  # it is cheap here, and shows at once if the lease was removed
            self._lease.confirm()
            _write(self._path, files, self._lease.confirm)
        except ConnectionError:  # the lease is lost, and its message says so
            raise
        except OSError as error:
            raise OSError(
                f"Cannot write to the store {self}: {error.strerror}. What it holds is safe: put "
                "that right, and the same command resumes."
            ) from error

    def names(self, array: str) -> list[str]:
        return list(_files_below(f"{self._path}/{array}"))

    def confuses(self, first: str, second: str) -> bool:
        if (self._path / "ZARR.JSON").exists():  # it is the root's `zarr.json`
            return True
        with suppress(FileNotFoundError):  # some tell case apart, but not the forms of an accent
            return (self._path / first).samefile(self._path / second)
        return False

    def is_vacant(self) -> bool:
        """Return whether nothing is here, but for what a killed `create` or a volume leaves."""
        if not self._path.is_dir():
            return not self._path.exists()
        entries = {entry.name for entry in self._path.iterdir()}
        if entries - {"status", "zarr.json.partial", "lost+found"}:
            return False
        return all(name.startswith("writer.") for name in self.names("status"))

    def create(self, files: Mapping[str, bytes]) -> None:
        """Write the store as a draft beside its path, and rename that into place.

        A folder that exists is filled instead: it may be a mount point, or all that the user may
        write.
        """
        if self._path.is_dir():
            with self.sole_writer():
                if self.is_vacant():  # the root alone describes the store
                    self.write({"zarr.json": files["zarr.json"]})
            return
        draft = self._path.with_name(f".{self._path.name}.{uuid.uuid4().hex[:8]}.partial")
        try:
            draft.mkdir(parents=True)
            _write(draft, files, confirm=lambda: None)  # nobody else knows of the draft
            draft.rename(self._path)
            _sync_folder(self._path.parent)
        except OSError as error:
            shutil.rmtree(draft, ignore_errors=True)
            if self.is_vacant():  # otherwise another run made it first, and the lock decides
                raise InputError(f"Cannot create the store {self}: {error.strerror}.") from error

    @contextmanager
    def sole_writer(self) -> Iterator[None]:
        """Hold the lock, which refuses at once where it works, and the lease, which always does."""
        with ExitStack() as stack:
            try:
                (self._path / LOCK).parent.mkdir(exist_ok=True)
                lock = stack.enter_context((self._path / LOCK).open("a"))
                self._take_lock(lock.fileno())
                stack.enter_context(self._lease.held())
            except OSError as error:
                raise InputError(f"Cannot write to the store {self}: {error.strerror}.") from error
            self._remove_drafts()
            yield

    def has_writer(self) -> bool:
        if (self._path / LOCK).is_file():
            with (self._path / LOCK).open() as lock:
                if _lock_is_refused(lock.fileno(), fcntl.LOCK_SH):
                    return True
        return self._lease.is_live()

    def _take_lock(self, descriptor: int) -> None:
        deadline = time.monotonic() + _PATIENCE
        while _lock_is_refused(descriptor, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise refusal(str(self))
            time.sleep(_PATIENCE / 20)

    def _remove_drafts(self) -> None:
        """Delete the folders that a kill during `create` has left beside the store."""
        for draft in self._path.parent.glob(f".{glob.escape(self._path.name)}.????????.partial"):
            shutil.rmtree(draft, ignore_errors=True)


def _lock_is_refused(descriptor: int, kind: int) -> bool:
    """Try to take the lock, and return whether that was refused. Without locks, it never is."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError as error:
        if error.errno not in (*_UNSUPPORTED, errno.ENOLCK):
            raise
    return False


def _files_below(folder: str) -> Iterator[str]:
    """Yield the files at any depth. Unlike `os.walk`, it raises for a folder it cannot read."""
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                yield from (f"{entry.name}/{name}" for name in _files_below(entry.path))
            else:
                yield entry.name


def _write(root: Path, files: Mapping[str, bytes | None], confirm: Callable[[], None]) -> None:
    """Write files durably, calling `confirm` before each.

    Zarr's own store renames without a sync, so a power cut could empty a committed chunk.
    """
    paths = [root / key for key in files]
    folders = {path.parent for path in paths}
    for folder in [folder for folder in folders if not folder.is_dir()]:
        folder.mkdir()
        folders.add(root)
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as pool:
        list(pool.map(_replace, paths, files.values(), repeat(confirm)))
        list(pool.map(_sync_folder, folders))
    for folder in folders:
        _remove_if_empty(folder, root)


def _remove_if_empty(folder: Path, root: Path) -> None:
    """Remove the folders inside an array that deleting a chunk such as `c/0/0` has left empty."""
    with suppress(OSError):
        while root not in (folder, folder.parent):
            folder.rmdir()
            folder = folder.parent


def _replace(path: Path, content: bytes | None, confirm: Callable[[], None]) -> None:
    """Write one file under a temporary name, sync it and rename it. For None, delete it."""
    confirm()
    if content is None:
        path.unlink(missing_ok=True)
        return
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            _sync(file.fileno())
    except OSError:
        partial.unlink(missing_ok=True)
        raise
    confirm()  # a sync can hang for longer than the lease lasts
    partial.replace(path)


def _sync(descriptor: int) -> None:
    """Flush a file to the disk. On macOS, `fsync` alone would leave it in the drive's cache."""
    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        with _if_supported():
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with _if_supported():
            _sync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _if_supported() -> Iterator[None]:
    """Ignore the error of a file system that lacks an operation."""
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
