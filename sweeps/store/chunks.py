"""One Zarr array, chunk by chunk.

Zarr parses the metadata and names the chunks. A chunk in the store's own codecs goes straight to
zstd, without Zarr's pipeline: `reader.py` says what that gains.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import zarr
from numcodecs import VLenUTF8, Zstd
from numpy.typing import NDArray
from zarr.buffer import default_buffer_prototype
from zarr.core.metadata import ArrayV3Metadata
from zarr.storage import MemoryStore

from ratesweep.analysis.schema import REMEDY
from ratesweep.sweeps.store.catalog import Document
from ratesweep.sweeps.store.folder import Files, Folder
from ratesweep.sweeps.store.geometry import Chunk, Selection, chunk_grid, corner, parts, region
from ratesweep.tasks.errors import InputError

type OnTorn = Callable[[str], None]
"""It gets the key of a chunk that fails its checksum. If it returns, the chunk reads as empty."""

_ZSTD = Zstd(level=1, checksum=True)  # as `catalog.array_document` declares
_CHUNK_FILE = re.compile(r"(c|\d+)([./]\d+)*(\.partial)?")  # under any encoding of keys


def refuse(key: str) -> None:
    """Raise the error that a reader gives for a torn chunk."""
    raise InputError(f"The store is damaged: the chunk {key} cannot be read. {REMEDY}")


class Listing(NamedTuple):
    """The files of chunks in an array's folder."""

    chunks: list[Chunk]
    """The chunks that are stored, in rising order."""
    leftovers: list[str]
    """The keys of the files that another layout or a kill has left."""


class Chunked:
    """An array in a folder. It reads chunks and encodes them, and its caller writes the files."""

    def __init__(
        self, folder: Folder, name: str, document: Document, on_torn: OnTorn = refuse
    ) -> None:
        self.name = name
        self._folder = folder
        self._document = document
        self._on_torn = on_torn
        try:
            grid = document["chunk_grid"]
            if grid["name"] != "regular":
                raise ValueError(f"its chunk grid is {grid['name']}, and a store's is regular.")
            self.chunk_shape: tuple[int, ...] = tuple(grid["configuration"]["chunk_shape"])
            self._metadata = ArrayV3Metadata.from_dict(document)
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"The metadata of {folder}/{name} cannot be read: {error}") from error
        self.dims: list[str] = list(document.get("dimension_names") or ())
        self.shape: tuple[int, ...] = tuple(document["shape"])
        dtype = self._metadata.dtype.to_native_dtype()
        self._is_text = dtype.kind in "TU"
        self.dtype = np.dtype(object) if self._is_text else dtype
        self.fill: Any = self._metadata.fill_value

    @property
    def separator(self) -> str:
        """The character between the indices in a chunk's key."""
        return "/" if "/" in self._metadata.encode_chunk_key((0, 0)) else "."

    @property
    def has_plain_codecs(self) -> bool:
        """Whether a chunk is its values under zstd and nothing more, as the store writes it."""
        serializer, *compressors = self._document["codecs"]
        return (
            serializer["name"] == ("vlen-utf8" if self._is_text else "bytes")
            and serializer.get("configuration", {}).get("endian") != "big"
            and [codec["name"] for codec in compressors] == ["zstd"]
        )

    def key(self, chunk: Chunk) -> str:
        """Return the path of a chunk's file, from the store's root."""
        return f"{self.name}/{self._metadata.encode_chunk_key(chunk)}"

    def filled(self, shape: Sequence[int]) -> NDArray[Any]:
        """Return new values of this shape, all of them the fill value."""
        return np.full(shape, self.fill, self.dtype)

    def listing(self) -> Listing:
        """Return what the array's folder holds, without reading any chunk."""
        chunks, leftovers = [], []
        for name in self._folder.names(self.name):
            if not _CHUNK_FILE.fullmatch(name):
                continue
            key = f"{self.name}/{name}"
            is_scalar = not self.shape  # its one chunk has no index, though its key can be "0"
            chunk = () if is_scalar else tuple(map(int, re.findall(r"\d+", name)))
            if len(chunk) == len(self.shape) and self.key(chunk) == key:
                chunks.append(chunk)
            else:
                leftovers.append(key)
        return Listing(sorted(chunks), leftovers)

    def read(self, chunks: Sequence[Chunk]) -> Iterator[NDArray[Any] | None]:
        """Yield the values of whole chunks, read-only, or None for a chunk that holds nothing."""
        keys = [self.key(chunk) for chunk in chunks]
        for key, content in zip(keys, self._folder.read(keys), strict=True):
            try:
                values = None if content is None else self._decoded(content)
            except RuntimeError, ValueError, MemoryError:
                values = None
                self._on_torn(key)
            yield values

    def editable(self, chunks: Sequence[Chunk]) -> Iterator[NDArray[Any]]:
        """Yield a copy of the values of each chunk, even of one that holds nothing."""
        for values in self.read(chunks):
            yield self.filled(self.chunk_shape) if values is None else values.copy()

    def gather(self, selection: Selection) -> NDArray[Any]:
        """Return the selected values."""
        (values,) = self.gather_each([selection])
        return values

    def gather_each(self, selections: Sequence[Selection]) -> Iterator[NDArray[Any]]:
        """Yield the values of each selection. They take one read, which S3 serves in parallel."""
        parts_of_each = [parts(selection, self.chunk_shape) for selection in selections]
        contents = self.read([part.chunk for its_parts in parts_of_each for part in its_parts])
        for selection, its_parts in zip(selections, parts_of_each, strict=True):
            selected = self.filled([len(positions) for positions in selection])
            for part in its_parts:
                values = next(contents)
                if values is not None:
                    selected[part.in_selection] = values[part.in_chunk]
            yield selected

    def whole(self) -> NDArray[Any]:
        """Return all the array's values."""
        return self.gather([np.arange(length) for length in self.shape])

    def encoded(self, values: NDArray[Any]) -> bytes:
        """Return the file's content for the values of a whole chunk."""
        flat = values.reshape(-1)
        return bytes(_ZSTD.encode(VLenUTF8().encode(flat) if self._is_text else flat))

    def changes(self, old: NDArray[Any], new: NDArray[Any]) -> Files:
        """Return the files that turn the whole array from `old` into `new`."""
        files: Files = {}
        for chunk in self._chunks_that_differ(old, new):
            part = new[region(chunk, self.chunk_shape, self.shape)]
            values = self.filled(self.chunk_shape)
            values[corner(part.shape)] = part
            files[self.key(chunk)] = self.encoded(values)
        return files

    def _chunks_that_differ(self, old: NDArray[Any], new: NDArray[Any]) -> list[Chunk]:
        differs = (old != new) & ~(np.isnan(old) & np.isnan(new))
        if not differs.any():
            return []
        chunk_of_each = np.argwhere(differs) // self.chunk_shape
        # Flat indices are made unique far faster than rows of indices are.
        grid = chunk_grid(self.shape, self.chunk_shape)
        numbers = np.unique(np.ravel_multi_index(tuple(chunk_of_each.T), grid))
        return [tuple(map(int, np.unravel_index(number, grid))) for number in numbers]

    def _decoded(self, content: bytes) -> NDArray[Any]:
        if not self.has_plain_codecs:
            return self._decoded_by_zarr(content)
        raw = _ZSTD.decode(content)
        flat = VLenUTF8().decode(raw) if self._is_text else np.frombuffer(raw, self.dtype)
        return np.asarray(flat.reshape(self.chunk_shape))

    def _decoded_by_zarr(self, content: bytes) -> NDArray[Any]:
        """Return a chunk's values, by letting Zarr read it as an array of one chunk in memory."""
        files = {
            "zarr.json": json.dumps(self._document | {"shape": self.chunk_shape}).encode(),
            self._metadata.encode_chunk_key((0,) * len(self.shape)): content,
        }
        as_buffer = default_buffer_prototype().buffer.from_bytes
        store = MemoryStore({key: as_buffer(file) for key, file in files.items()})
        try:
            return np.asarray(zarr.open_array(store, mode="r")[...]).astype(self.dtype)
        except Exception as error:  # each codec has its own error for a torn chunk
            raise ValueError(error) from error


class Column(Chunked):
    """One position along the last axis of a vector, as an array with one dimension less."""

    def __init__(self, vector: Chunked, position: int) -> None:
        self._vector, self._position = vector, position
        self.name = f"{vector.name}/{position}"
        self.dims, self.shape = vector.dims[:-1], vector.shape[:-1]
        self.chunk_shape = vector.chunk_shape[:-1]
        self.dtype, self.fill = vector.dtype, vector.fill

    def key(self, chunk: Chunk) -> str:
        return self._vector.key((*chunk, self._position))

    def read(self, chunks: Sequence[Chunk]) -> Iterator[NDArray[Any] | None]:
        for values in self._vector.read([(*chunk, self._position) for chunk in chunks]):
            yield None if values is None else values[..., 0]

    def encoded(self, values: NDArray[Any]) -> bytes:
        return self._vector.encoded(values)
