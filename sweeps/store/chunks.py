"""One Zarr array, chunk by chunk.

Zarr reads the metadata and names the chunks. Their bytes go straight to the codecs, which takes a
tenth of the time that a chunk takes through Zarr's pipeline.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numcodecs import VLenUTF8, Zstd
from numpy.typing import NDArray
from zarr.core.metadata import ArrayV3Metadata

from ratesweep.analysis.layout import REMEDY
from ratesweep.sweeps.store.catalog import Document
from ratesweep.sweeps.store.folder import Folder
from ratesweep.tasks.errors import InputError

Chunk: TypeAlias = tuple[int, ...]
"""A position in an array's grid of chunks."""

_ZSTD = Zstd(level=1, checksum=True)


def refuse(key: str) -> None:
    raise InputError(f"The store is damaged: the chunk {key} cannot be read. {REMEDY}")


class Chunked:
    def __init__(
        self, folder: Folder, name: str, document: Document, torn: Callable[[str], None] = refuse
    ) -> None:
        """`torn` is told of a chunk that fails its checksum. If it returns, the chunk is empty."""
        if [codec["name"] for codec in document["codecs"]][1:] != ["zstd"] or not document["shape"]:
            raise InputError(
                f"{folder}/{name} has been rewritten, with other codecs or as a scalar. Open the "
                "store with xarray.open_zarr."
            )
        self._folder, self._torn = folder, torn
        self._metadata = ArrayV3Metadata.from_dict(document)
        self.name = name
        self.dims: list[str] = list(document["dimension_names"])
        self.shape: tuple[int, ...] = tuple(document["shape"])
        self.chunks: tuple[int, ...] = tuple(document["chunk_grid"]["configuration"]["chunk_shape"])
        self._is_text = document["data_type"] == "string"
        self.dtype = np.dtype(object if self._is_text else document["data_type"])
        self.fill: Any = self._metadata.fill_value

    def key(self, chunk: Chunk) -> str:
        return f"{self.name}/{self._metadata.encode_chunk_key(chunk)}"

    def listed(self) -> tuple[list[Chunk], list[str]]:
        """The chunks that are stored, and the keys of those left from another layout or a kill."""
        own, leftovers = [], []
        for name in self._folder.names(self.name):
            parts = name.removeprefix("c.").removesuffix(".partial").split(".")
            if all(part.isdigit() for part in parts):
                chunk, key = tuple(map(int, parts)), f"{self.name}/{name}"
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
            except (RuntimeError, ValueError, MemoryError):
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
        raw = _ZSTD.decode(content)
        flat = VLenUTF8().decode(raw) if self._is_text else np.frombuffer(raw, self.dtype)
        return np.asarray(flat.reshape(self.chunks))

    def gather(self, indices: Sequence[NDArray[np.intp]]) -> NDArray[Any]:
        """The outer product of one list of positions for each axis."""
        found = np.full([len(index) for index in indices], self.fill, self.dtype)
        axes = [_pieces(index, size) for index, size in zip(indices, self.chunks, strict=True)]
        boxes = [tuple(zip(*box, strict=True)) for box in itertools.product(*axes)]
        for (_, inside, outside), values in zip(
            boxes, self.read([box[0] for box in boxes]), strict=True
        ):
            if values is not None:
                found[_outer(outside)] = values[_outer(inside)]
        return found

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
            part = new[tuple(map(slice, starts, starts + self.chunks))]
            values = np.full(self.chunks, self.fill, self.dtype)
            values[tuple(map(slice, part.shape))] = part
            files[self.key(chunk)] = self.encoded(values)
        return files


def grouped(keys: NDArray[Any]) -> list[tuple[int, NDArray[np.intp]]]:
    """Each distinct key, and where it stands."""
    order = np.argsort(keys, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []
    return [(int(keys[part[0]]), part) for part in parts]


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
