"""A store's metadata. The root document holds all of it, so writing that one file is the commit."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import zarr
from zarr.codecs import ZstdCodec
from zarr.core.buffer import Buffer
from zarr.storage import MemoryStore

from ratesweep.analysis.schema import FORMAT_VERSION
from ratesweep.sweeps.store import attributes
from ratesweep.sweeps.store.folder import Folder
from ratesweep.tasks.errors import InputError

type Document = dict[str, Any]
"""The JSON of a `zarr.json`, as Zarr's specification defines it."""

type KeyEncoding = Literal["default", "v2"]
"""How chunks are named: as `c.0.0`, or as `0.0`."""

_ROOT = "zarr.json"


@dataclass
class Catalog:
    """A store's attributes, and the document of each of its arrays."""

    attributes: dict[str, Any]
    arrays: dict[str, Document]
    _written: dict[str, bytes] = field(default_factory=dict)
    """The files as this object last committed them."""

    @classmethod
    def read(cls, folder: Folder) -> Self:
        """Return the catalog of the store in a folder, or refuse what is there."""
        root = _read_root(folder)
        if not root.get("consolidated_metadata"):
            raise InputError(
                f"{folder} has lost its consolidated metadata. Restore it with "
                "zarr.consolidate_metadata(path)."
            )
        try:
            arrays = dict(root["consolidated_metadata"]["metadata"])
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{folder} has malformed consolidated metadata.") from error
        try:
            return cls(attributes.checked(root["attributes"]), arrays)
        except ValueError as error:
            raise InputError(f"{folder} has malformed attributes: {error}.") from error

    def files(self) -> dict[str, bytes]:
        """Return the content of each array's `zarr.json`, and of the root's."""
        documents = {f"{name}/{_ROOT}": document for name, document in self.arrays.items()}
        documents[_ROOT] = {
            "attributes": self.attributes,
            "zarr_format": 3,
            "node_type": "group",
            "consolidated_metadata": {
                "kind": "inline",
                "must_understand": False,
                "metadata": self.arrays,
            },
        }
        return {
            key: json.dumps(document, allow_nan=False).encode()
            for key, document in documents.items()
        }

    def commit(self, folder: Folder) -> None:
        """Write the documents that have changed, and the root last.

        The first commit writes them all, since a kill may have left any of them ahead of the root.
        """
        files = self.files()
        changed = {key: text for key, text in files.items() if self._written.get(key) != text}
        root = changed.pop(_ROOT, None)
        if changed:
            folder.write(changed)
        if root:
            folder.write({_ROOT: root})
        self._written = files


def _read_root(folder: Folder) -> Document:
    """Return the root document, if it is that of a store in a format that this release knows."""
    (content,) = folder.read([_ROOT])
    if content is None:
        if folder.is_vacant():
            raise InputError(f"There is no store at {folder}.")
        if next(folder.read([".zgroup"])) is not None:
            raise InputError(
                f"{folder} is in Zarr's format 2, and a store is in 3. If it is a copy of one, "
                "make it again with zarr_format=3."
            )
    try:
        root: Document = json.loads(content or b"")
        version = root["attributes"]["format_version"]
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{folder} is not a ratesweep store: it holds something else.") from error
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{folder} has store format {version!r}, but this release reads up to "
            f"{FORMAT_VERSION}. Upgrade."
        )
    return root


def array_document(
    dims: Sequence[str],
    shape: Sequence[int],
    chunks: Sequence[int],
    dtype: str,
    fill: Any,
    keys: KeyEncoding = "default",
) -> Document:
    """Return the document that Zarr writes for an empty array in the store's own codecs."""
    files: dict[str, Buffer] = {}
    zarr.create_array(
        MemoryStore(files),
        shape=tuple(shape),
        chunks=tuple(chunks),
        dtype=str if dtype == "string" else dtype,
        fill_value=fill,
        dimension_names=list(dims),
        compressors=ZstdCodec(level=1, checksum=True),
        chunk_key_encoding={"name": keys, "separator": "."},
    )
    return dict(json.loads(files[_ROOT].to_bytes()))
