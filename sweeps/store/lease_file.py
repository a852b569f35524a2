"""A lease on a file system, which needs no locks: only that a rename is atomic.

The lease is the one file in a folder of its own. Its name is the tag, and it says who holds it.
"""

import errno
import json
import math
import os
import shutil
import socket
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from ratesweep.sweeps.store.lease import Signature

_TRIES = 10  # to read a lease that renewals keep renaming; arbitrary


class LeaseFile:
    """The `Register` of a store on a file system."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def look(self) -> Signature | None:
        for _ in range(_TRIES):
            with suppress(FileNotFoundError):  # a renewal has renamed the file while we looked
                files = list(self._folder.iterdir()) if self._folder.is_dir() else []
                return self._signature(max(files)) if files else None
        return None

    def sign(self, owner: str, replacing: str | None) -> str | None:
        tag = f"{owner}.{uuid.uuid4().hex}"
        try:
            if replacing and _owner(replacing) == owner:  # a renewal
                os.utime(self._folder / replacing)
                (self._folder / replacing).rename(self._folder / tag)
            else:
                if replacing:
                    self.remove(replacing)
                self._begin(tag)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ESTALE, errno.ENOTEMPTY, errno.EEXIST):
                return None  # another writer came first
            raise
        return tag

    def remove(self, tag: str) -> None:
        (self._folder / tag).unlink()
        with suppress(OSError):  # the next writer may be there already
            self._folder.rmdir()

    def _signature(self, file: Path) -> Signature:
        age = time.time() - file.stat().st_mtime
        if self._is_gone(file.read_bytes()):
            return Signature(file.name, _owner(file.name), math.inf, age_is_sure=True)
        return Signature(file.name, _owner(file.name), age, age_is_sure=False)

    def _begin(self, tag: str) -> None:
        """Rename a new folder into place, which fails if a folder with a file in it is there."""
        draft = self._folder.with_name(f"{self._folder.name}.{tag}")
        holder = {"host": _host(), "process": os.getpid(), "array": str(self._folder.parent)}
        try:
            draft.mkdir()
            (draft / tag).write_text(json.dumps(holder))
            draft.rename(self._folder)
        except OSError:
            shutil.rmtree(draft, ignore_errors=True)
            raise
        for abandoned in self._folder.parent.glob(f"{self._folder.name}.*"):
            shutil.rmtree(abandoned, ignore_errors=True)

    def _is_gone(self, content: bytes) -> bool:
        """Return whether the holder surely writes here no more. Only its own host can tell."""
        with suppress(ValueError, LookupError, TypeError, OSError):  # it is unknown, then
            holder = json.loads(content)
            if holder["host"] == _host():
                if _has_ended(holder["process"]):
                    return True
                # A copy of a live store has the lease of the original.
                return not self._folder.parent.samefile(holder["array"])
        return False


def _owner(tag: str) -> str:
    return tag.partition(".")[0]


def _host() -> list[str]:
    """Return what two processes share if a process number means the same to both.

    Machines and containers can share a name, so on Linux the boot and the namespace count too.
    """
    marks = [socket.gethostname()]
    with suppress(OSError):
        marks.append(Path("/proc/sys/kernel/random/boot_id").read_text().strip())
        marks.append(str(Path("/proc/self/ns/pid").readlink()))
    return marks


def _has_ended(process: int) -> bool:
    try:
        os.kill(process, 0)  # no signal is sent
        return psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    except ProcessLookupError:
        return True
    except PermissionError, psutil.Error:  # it is another user's
        return False
