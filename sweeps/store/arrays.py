"""The store's arrays and their shapes. Consolidating the metadata is the commit for a shape."""

import math
import shutil
import uuid
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import ZstdCodec
from zarr.errors import ZarrUserWarning

from ratesweep.analysis import layout
from ratesweep.sweeps.store.files import DurableStore, is_vacant, sync_directory
from ratesweep.sweeps.store.identity import Identity
from ratesweep.tasks.errors import InputError
from ratesweep.tasks.protocol import Value

_CHUNK = 2**16  # slots, when the grid fills them
_ROOMY_CHUNK = 2**15  # slots, up to which a small grid's chunks leave room to grow
_AXIS_CHUNK = 2**18
_DTYPES = {"int": "int64", "float": "float64", "bool": "bool", "str": str}


def create(path: Path, identity: Identity, lengths: Mapping[str, int], trials: int) -> None:
    """An empty store, chunked for a grid with axes of these lengths. It appears all at once."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        draft.mkdir(parents=True)
        _create_arrays(draft, identity, lengths, trials)
        draft.rename(path)
        sync_directory(path.parent)
    except OSError as error:
        shutil.rmtree(draft, ignore_errors=True)
        if is_vacant(path):  # otherwise another run made it first, and the lock decides
            raise InputError(f"Cannot create the store {path}: {error.strerror}.") from error


def chunk_shape(lengths: Sequence[int], numeric: Sequence[bool], trials: int) -> tuple[int, ...]:
    """For (estimator, *parameters, trial). A chunk spans many cells: a file costs a millisecond."""
    chunk = [1] * len(lengths) + [64]

    def double(limits: Sequence[float], slots: int) -> None:
        while growing := [axis for axis, limit in enumerate(limits) if chunk[axis] < limit]:
            for axis in growing:
                if 2 * math.prod(chunk) > slots:
                    return
                chunk[axis] *= 2

    double([min(lengths[0], 8), *[1] * (len(lengths) - 1), min(trials, 1024)], _CHUNK)
    double([*lengths, 1], _CHUNK)
    double([*lengths, trials], _CHUNK)
    double([math.inf if grows else 1 for grows in (*numeric, False)], _ROOMY_CHUNK)
    return tuple(chunk)


class Arrays:
    """A store at its committed shape, for the one writer."""

    _group: zarr.Group
    _arrays: dict[str, zarr.Array[Any]]

    def __init__(self, path: Path) -> None:
        self._store = DurableStore(path)
        self._open()

    def __getitem__(self, name: str) -> zarr.Array[Any]:
        return self._arrays[name]

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(self._group.attrs)

    def annotate(self, changes: Mapping[str, Any]) -> None:
        if any(self.attributes.get(name) != value for name, value in changes.items()):
            # Through the consolidated group: any other would erase the consolidated metadata.
            self._group = self._group.update_attributes(dict(changes))

    def axis(self, name: str) -> list[Value]:
        return list(np.asarray(self[name][:]).tolist())

    def grow(self, axes: Mapping[str, Sequence[Value]], trials: int, theory: Sequence[str]) -> None:
        """Lengthen the axes to `axes`, which start with what is stored, and add theory's arrays.

        A kill may leave arrays ahead of the commit. Every size is absolute, so this repairs them.
        """
        sizes = {name: len(values) for name, values in axes.items()}
        sizes["trial"] = max(trials, self["trial"].shape[0])
        committed = {name: self[name].shape[0] for name in sizes}
        group = zarr.open_group(self._store, mode="r+", use_consolidated=False)
        with warnings.catch_warnings(action="ignore", category=ZarrUserWarning):  # foreign files
            arrays = dict(group.arrays())
        for name in set(theory) - arrays.keys():
            counts = self["requested"]
            arrays[name] = _array(group, name, _dims(counts), counts.chunks, "float64", math.nan)
        changed = committed != sizes or arrays.keys() != self._arrays.keys()
        for array in arrays.values():
            if array.shape != (shape := tuple(sizes[dim] for dim in _dims(array))):
                array.resize(shape)
        for name, values in axes.items():
            if committed[name] < sizes[name]:
                arrays[name][committed[name] :] = np.array(
                    values[committed[name] :], arrays[name].dtype
                )
        for start in range(committed["trial"], sizes["trial"], _AXIS_CHUNK):
            stop = min(start + _AXIS_CHUNK, sizes["trial"])
            arrays["trial"][start:stop] = np.arange(start, stop)
        if changed:
            _commit(self._store)
            self._open()

    def _open(self) -> None:
        self._group = zarr.open_group(self._store, mode="r+", use_consolidated=True)
        self._arrays = dict(self._group.arrays())


def _create_arrays(path: Path, identity: Identity, lengths: Mapping[str, int], trials: int) -> None:
    store = DurableStore(path)
    attributes = {
        "format_version": layout.FORMAT_VERSION,
        **identity.attributes(),
        "failures": "[]",
    }
    group = zarr.create_group(store, zarr_format=3, attributes=attributes)
    kinds = {"estimator": "str", **identity.parameters}
    cell_dims, sizes = list(kinds), [lengths[name] for name in kinds]
    numeric = [kind in ("int", "float") for kind in kinds.values()]
    for name, kind in (kinds | {"trial": "int"}).items():
        _array(
            group, name, [name], (_AXIS_CHUNK if name == "trial" else 4096,), _DTYPES[kind], None
        )
    for name in ("requested", "completed"):
        _array(group, name, cell_dims, chunk_shape(sizes, numeric, 1)[:-1], "int64", 0)
    chunks = chunk_shape(sizes, numeric, trials)
    variables = dict.fromkeys(identity.metrics, "float64") | {"seconds": "float32"}
    for name, dtype in variables.items():
        _array(group, name, [*cell_dims, "trial"], chunks, dtype, math.nan)
    _array(group, "status", [*cell_dims, "trial"], chunks, "uint8", layout.NOT_RUN)
    _commit(store)


def _array(
    group: zarr.Group, name: str, dims: list[str], chunks: tuple[int, ...], dtype: Any, fill: Any
) -> zarr.Array[Any]:
    return group.create_array(
        name,
        shape=(0,) * len(dims),
        chunks=chunks,
        dtype=dtype,
        fill_value=fill,
        dimension_names=dims,
        compressors=ZstdCodec(level=1, checksum=True),
        chunk_key_encoding={"name": "default", "separator": "."},  # one folder to fsync, not a tree
    )


def _dims(array: zarr.Array[Any]) -> list[str]:
    metadata: Any = array.metadata
    return list(metadata.dimension_names)


def _commit(store: DurableStore) -> None:
    # Zarr warns that consolidation is not yet in its specification. xarray warns without it.
    with warnings.catch_warnings(action="ignore", category=ZarrUserWarning):
        zarr.consolidate_metadata(store)
