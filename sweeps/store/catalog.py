"""A store's metadata. The root document holds all of it, so writing that one file is the commit."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import zarr
from zarr.codecs import ZstdCodec
from zarr.core.buffer import Buffer
from zarr.storage import MemoryStore

from ratesweep.analysis.schema import FORMAT_VERSION
from ratesweep.sweeps.store import attributes
from ratesweep.sweeps.store.folder import Folder
from ratesweep.tasks.errors import InputError

type Document = dict[str, Any]

_ROOT = "zarr.json"


@dataclass
class Catalog:
    attributes: dict[str, Any]
    arrays: dict[str, Document]
    _written: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Folder) -> Self:
        (content,) = folder.read([_ROOT])
        if content is None and folder.is_vacant():
            raise InputError(f"There is no store at {folder}.")
        if content is None and next(folder.read([".zgroup"])) is not None:
            raise InputError(
                f"{folder} is in Zarr's format 2, and a store is in 3. If it is a copy of one, "
                "make it again with zarr_format=3."
            )
        try:
            root = json.loads(content or b"")
            version = root["attributes"]["format_version"]
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{folder} is not a ratesweep store: it holds something else."
            ) from error
        if version != FORMAT_VERSION:
            raise InputError(
                f"{folder} has store format {version!r}, but this release reads {FORMAT_VERSION}. "
                "Upgrade."
            )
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
        consolidated = {"kind": "inline", "must_understand": False, "metadata": self.arrays}
        root = {"attributes": self.attributes, "zarr_format": 3, "node_type": "group"}
        documents = {f"{name}/{_ROOT}": document for name, document in self.arrays.items()}
        documents[_ROOT] = root | {"consolidated_metadata": consolidated}
        return {key: json.dumps(one, allow_nan=False).encode() for key, one in documents.items()}

    def commit(self, folder: Folder) -> None:
        """A kill may leave an array's own document ahead of the root, so none is trusted."""
        files = self.files()
        changed = {key: text for key, text in files.items() if self._written.get(key) != text}
        root = changed.pop(_ROOT, None)
        if changed:
            folder.write(changed)
        if root:
            folder.write({_ROOT: root})
        self._written = files


def array_document(
    dims: Sequence[str],
    shape: Sequence[int],
    chunks: Sequence[int],
    dtype: str,
    fill: Any,
    keys: str = "default",
) -> Document:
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
