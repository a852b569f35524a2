"""Where a store is: a set of named files, on a file system or on S3."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from ratesweep.sweeps.store.local import LocalFolder
from ratesweep.tasks.errors import InputError

type Files = dict[str, bytes | None]
"""The new content of files, by their paths from the store's root. None deletes a file."""


class Folder(Protocol):
    """The files of one store. `str` gives its absolute path or its URL."""

    def read(self, keys: Sequence[str]) -> Iterator[bytes | None]:
        """Yield the content of each file, or None for one that is not there."""

    def write(self, files: Mapping[str, bytes | None]) -> None:
        """Replace each file whole, or delete it for None. On return all survive a power cut.

        The files are written in no particular order. It raises outside `sole_writer`, and once the
        lease is lost.
        """

    def names(self, array: str) -> list[str]:
        """Return the files inside one array, at any depth, by their paths from there."""

    def confuses(self, first: str, second: str) -> bool:
        """Return whether two names that differ only in case or Unicode form may be one folder."""

    def is_vacant(self) -> bool:
        """Return whether a new store can be made here."""

    def create(self, files: Mapping[str, bytes]) -> None:
        """Make a store of these files appear all at once, unless another run does so first."""

    def sole_writer(self) -> AbstractContextManager[None]:
        """Return a context in which this object alone may write. It refuses a second writer."""

    def has_writer(self) -> bool:
        """Return whether any process, on any host, is writing."""


def address(store: Any, base: Path | None = None) -> str:
    """Return a store's absolute path or S3 URL. A relative path starts from `base`."""
    if not isinstance(store, str | os.PathLike) or not (text := os.fspath(store)):
        raise InputError(f"store must be a path, not {store!r}.")
    scheme, is_url, rest = text.partition("://")
    if not is_url:
        return str(((base or Path()) / Path(store).expanduser()).resolve())
    if scheme.lower() != "s3" or "/" not in rest.strip("/"):
        raise InputError(f"store={text}: the only URL that a store can have is s3://bucket/name.")
    return f"s3://{rest.strip('/')}"


def folder_at(store: Any) -> Folder:
    """Return the folder at a path or an S3 URL, whether or not a store is there."""
    place = address(store)
    if not place.startswith("s3://"):
        return LocalFolder(Path(place))
    try:
        from ratesweep.sweeps.store.s3 import S3Folder
    except ModuleNotFoundError as error:
        raise InputError(
            "A store on S3 needs the `s3` extra: pip install '.[s3]' in a clone, or add s3fs."
        ) from error
    return S3Folder(place)
