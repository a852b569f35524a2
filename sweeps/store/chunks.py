"""One Zarr array, chunk by chunk.

Zarr reads the metadata and names the chunks. With the store's own codecs their bytes go straight to
those, which takes a tenth of the time that a chunk takes through Zarr's pipeline.
"""

import itertools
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
from ratesweep.sweeps.store.folder import Folder
from ratesweep.tasks.errors import InputError

type Chunk = tuple[int, ...]
"""A position in an array's grid of chunks."""

_ZSTD = Zstd(level=1, checksum=True)
_CHUNK_FILE = re.compile(r"(c|\d+)([./]\d+)*(\.partial)?")  # under any encoding of keys


def refuse(key: str) -> None:
    raise InputError(f"The store is damaged: the chunk {key} cannot be read. {REMEDY}")


class Chunked:
    def __init__(
        self, folder: Folder, name: str, document: Document, torn: Callable[[str], None] = refuse
    ) -> None:
        """`torn` is told of a chunk that fails its checksum. If it returns, the chunk is empty."""
        self._folder, self._document, self._torn = folder, document, torn
        self.name = name
        try:
            self._metadata = ArrayV3Metadata.from_dict(document)
            self.chunks: Chunk = tuple(document["chunk_grid"]["configuration"]["chunk_shape"])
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
        return "/" if "/" in self._metadata.encode_chunk_key((0, 0)) else "."

    @property
    def has_plain_codecs(self) -> bool:
        """Whether a chunk is its values under zstd and nothing more, as the store writes it."""
        first, *others = self._document["codecs"]
        return (
            first["name"] == ("vlen-utf8" if self._is_text else "bytes")
            and first.get("configuration", {}).get("endian") != "big"
            and [codec["name"] for codec in others] == ["zstd"]
        )

    def key(self, chunk: Chunk) -> str:
        return f"{self.name}/{self._metadata.encode_chunk_key(chunk)}"

    def listed(self) -> tuple[list[Chunk], list[str]]:
        """The chunks that are stored, and the keys of those left from another layout or a kill."""
        own, leftovers = [], []
        for name in self._folder.names(self.name):
            if _CHUNK_FILE.fullmatch(name):
                chunk, key = tuple(map(int, re.findall(r"\d+", name))), f"{self.name}/{name}"
                chunk = chunk if self.shape else ()  # a scalar's key can be "0"
                if len(chunk) == len(self.chunks) and self.key(chunk) == key:
                    own.append(chunk)
                else:
                    leftovers.append(key)
        return sorted(own), leftovers

    def read(self, chunks: Sequence[Chunk]) -> Iterator[NDArray[Any] | None]:
        """Whole chunks, read-only. None for one that holds nothing."""
        keys = list(map(self.key, chunks))
        for key, content in zip(keys, self._folder.read(keys), strict=True):
            try:
                values = None if content is None else self._decoded(content)
            except RuntimeError, ValueError, MemoryError:
                values = None
                self._torn(key)
            yield values

    def editable(self, chunks: Sequence[Chunk]) -> Iterator[NDArray[Any]]:
        for values in self.read(chunks):
            yield np.full(self.chunks, self.fill, self.dtype) if values is None else values.copy()

    def encoded(self, values: NDArray[Any]) -> bytes:
        """Of a whole chunk."""
        flat = values.reshape(-1)
        return bytes(_ZSTD.encode(VLenUTF8().encode(flat) if self._is_text else flat))

    def _decoded(self, content: bytes) -> NDArray[Any]:
        if not self.has_plain_codecs:
            return self._decoded_by_zarr(content)
        raw = _ZSTD.decode(content)
        flat = VLenUTF8().decode(raw) if self._is_text else np.frombuffer(raw, self.dtype)
        return np.asarray(flat.reshape(self.chunks))

    def _decoded_by_zarr(self, content: bytes) -> NDArray[Any]:
        """Read the chunk as an array of its own, in memory."""
        files = {
            "zarr.json": json.dumps(self._document | {"shape": self.chunks}).encode(),
            self._metadata.encode_chunk_key((0,) * len(self.chunks)): content,
        }
        buffer = default_buffer_prototype().buffer
        store = MemoryStore({key: buffer.from_bytes(one) for key, one in files.items()})
        try:
            return np.asarray(zarr.open_array(store, mode="r")[...]).astype(self.dtype)
        except Exception as error:  # each codec has its own for a torn chunk
            raise ValueError(error) from error

    def gather(self, indices: Sequence[NDArray[np.intp]]) -> NDArray[Any]:
        """The outer product of one list of positions for each axis."""
        (found,) = self.gather_each([indices])
        return found

    def gather_each(
        self, selections: Sequence[Sequence[NDArray[np.intp]]]
    ) -> Iterator[NDArray[Any]]:
        """Gather several times in one read, which S3 serves in parallel."""
        boxes = [_boxes(indices, self.chunks) for indices in selections]
        contents = self.read([box.chunk for own in boxes for box in own])
        for indices, own in zip(selections, boxes, strict=True):
            found = np.full([len(index) for index in indices], self.fill, self.dtype)
            for box in own:
                if (values := next(contents)) is not None:
                    found[_outer(box.outside)] = values[_outer(box.inside)]
            yield found

    def whole(self) -> NDArray[Any]:
        return self.gather([np.arange(size) for size in self.shape])

    def changes(self, old: NDArray[Any], new: NDArray[Any]) -> dict[str, bytes | None]:
        """The files that turn the whole array from `old` into `new`."""
        differs = np.argwhere((old != new) & ((old == old) | (new == new))) // self.chunks
        grid = [-(-size // chunk) for size, chunk in zip(self.shape, self.chunks, strict=True)]
        touched = np.unique(np.ravel_multi_index(tuple(differs.T), grid)) if len(differs) else ()
        files: dict[str, bytes | None] = {}
        for chunk in (tuple(map(int, np.unravel_index(at, grid))) for at in touched):
            starts = np.multiply(chunk, self.chunks)
            part = new[tuple(map(slice, starts, starts + self.chunks, strict=True))]
            values = np.full(self.chunks, self.fill, self.dtype)
            values[tuple(map(slice, part.shape))] = part
            files[self.key(chunk)] = self.encoded(values)
        return files


def grouped(keys: NDArray[Any]) -> list[tuple[int, NDArray[np.intp]]]:
    """Each distinct key, and where it stands."""
    order = np.argsort(keys, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []
    return [(int(keys[part[0]]), part) for part in parts]


class _Box(NamedTuple):
    """The part of a selection that lies in one chunk."""

    chunk: Chunk
    inside: tuple[Any, ...]
    """Its positions in the chunk."""
    outside: tuple[Any, ...]
    """Its positions in the selection."""


def _boxes(indices: Sequence[NDArray[np.intp]], chunks: Sequence[int]) -> list[_Box]:
    if not chunks:  # a scalar
        return [_Box((), (), ())]
    axes = [_pieces(index, size) for index, size in zip(indices, chunks, strict=True)]
    return [_Box(*zip(*pieces, strict=True)) for pieces in itertools.product(*axes)]


def _pieces(index: NDArray[np.intp], size: int) -> list[tuple[int, Any, Any]]:
    """For each chunk along one axis: its number, the positions inside it, and those in `index`."""

    def compact(positions: NDArray[np.intp]) -> Any:
        first, count = int(positions[0]), len(positions)
        return slice(first, first + count) if (np.diff(positions) == 1).all() else positions

    return [(at, compact(index[own] % size), compact(own)) for at, own in grouped(index // size)]


def _outer(parts: tuple[Any, ...]) -> tuple[Any, ...]:
    """An index that crosses its arrays. Trailing slices stay slices, which copy much faster."""
    arrays = [at for at, part in enumerate(parts) if not isinstance(part, slice)]
    if len(arrays) < 2:
        return parts
    middle = (np.r_[part] for part in parts[arrays[0] : arrays[-1] + 1])
    return (*parts[: arrays[0]], *np.ix_(*middle), *parts[arrays[-1] + 1 :])
