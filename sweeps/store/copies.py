"""Read a store that another program has written, as `Dataset.to_zarr` does.

Such a copy has the same numbers in another layout: other chunks, keys, codecs and integer types,
axes in another order, and scalars for the axes that have one value. Readers see it through
`Adapted`. The first writer rewrites it, so all other code knows one layout.
"""

import base64
import math
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.sweeps.store import shapes
from ratesweep.sweeps.store.catalog import Catalog, Document, array_document
from ratesweep.sweeps.store.chunks import Chunk, Chunked
from ratesweep.sweeps.store.folder import Folder
from ratesweep.sweeps.store.identity import Identity
from ratesweep.tasks.errors import InputError

XARRAY_ATTRIBUTES = ("_FillValue", "coordinates")
"""What xarray adds to an array to describe its own layout."""

_RECODING_ATTRIBUTES = ("scale_factor", "add_offset", "missing_value", "_Unsigned")
_KINDS = {"int64": "iu", "uint8": "iu", "float64": "f", "float32": "f", "bool": "b", "string": "O"}


def is_copy(folder: Folder, catalog: Catalog, identity: Identity) -> bool:
    """Return whether the store is in another layout than ours. Refuse one that cannot be read."""
    for name in shapes.required(identity, catalog.attributes):
        if name not in catalog.arrays:
            raise _unusable(folder, f"it has no {name!r}")
    stored = {
        name: Chunked(folder, name, document)
        for name, document in catalog.arrays.items()
        if shapes.is_known(name, identity)
    }
    lengths = {name: math.prod(stored[name].shape) for name in (*identity.kinds, "trial")}
    has_our_layout = True
    for name, array in stored.items():
        form, document = shapes.form(name, identity), catalog.arrays[name]
        if flaw := _flaw_in_shape(array, form, lengths) or _flaw_in_values(array, form, document):
            raise _unusable(folder, f"{name!r} {flaw}")
        has_our_layout &= _has_our_layout(array, form, document)
        if form.dims[-1] == "trial" and name != "trial":
            has_our_layout &= array.chunks == stored["status"].chunks
    if not has_our_layout and (stored["trial"].whole() != np.arange(lengths["trial"])).any():
        raise _unusable(folder, "its trials are not numbered 0, 1, 2, …, and each number is a seed")
    return not has_our_layout


def _unusable(folder: Folder, cause: str) -> InputError:
    return InputError(
        f"{folder} cannot be used as a store: {cause}. If it is a copy, make it again without "
        "that change, or open it with xarray.open_zarr."
    )


def _flaw_in_shape(array: Chunked, form: shapes.Form, lengths: Mapping[str, int]) -> str | None:
    sizes = dict(zip(array.dims, array.shape, strict=False))
    if len(sizes) != len(array.shape) or sizes.keys() - form.dims:
        return f"has the dimensions {array.dims}, not {form.dims}"
    for dim in form.dims:
        if sizes.get(dim, 1) != lengths[dim]:
            return f"has {sizes.get(dim, 1):,} value(s) along {dim!r}, which has {lengths[dim]:,}"
    return None


def _flaw_in_values(array: Chunked, form: shapes.Form, document: Document) -> str | None:
    kind = array.dtype.kind
    if kind not in _KINDS[form.dtype] or (kind == "f" and not np.can_cast(form.dtype, array.dtype)):
        return f"is {array.dtype}, not {form.dtype}"
    attributes = document.get("attributes", {})
    for name in _RECODING_ATTRIBUTES:
        if name in attributes:
            return f"is recoded with the attribute {name}"
    if "_FillValue" in attributes and not _is_nan(attributes["_FillValue"]):
        return "has a _FillValue other than NaN"
    if array.name == "status" and array.fill != 0:
        return f"has the fill value {array.fill}, not 0"
    return None


def _is_nan(fill: Any) -> bool:
    """xarray writes a float's `_FillValue` as its eight bytes, in base 64."""
    try:
        return math.isnan(struct.unpack("<d", base64.b64decode(fill))[0])
    except TypeError, ValueError, struct.error:
        return False


def _has_our_layout(array: Chunked, form: shapes.Form, document: Document) -> bool:
    return (
        array.dims == form.dims
        and document["data_type"] == form.dtype
        and _has_our_fill(array, form)
        and array.separator == "."
        and array.has_plain_codecs
        and document["codecs"][-1]["configuration"].get("checksum", False)
        and not document.get("attributes", {}).keys() & XARRAY_ATTRIBUTES
    )


def _has_our_fill(array: Chunked, form: shapes.Form) -> bool:
    """An axis has no gaps, so any fill value suits it."""
    return form.fill is None or np.array_equal(array.fill, form.fill, equal_nan=True)


class Adapted(Chunked):
    """An array of a copy, for reading, with the dimensions, type and fill value of our layout."""

    def __init__(
        self,
        folder: Folder,
        name: str,
        catalog: Catalog,
        identity: Identity,
        torn: Callable[[str], None],
    ) -> None:
        form, document = shapes.form(name, identity), catalog.arrays[name]
        if not _has_our_fill(Chunked(folder, name, document), form):
            torn = _unmendable  # a torn chunk reads as the fill value, and would pass for results
        self._stored = Chunked(folder, name, document, torn)
        self._trials = math.prod(catalog.arrays["trial"]["shape"])
        # The per-trial arrays are read side by side, so all take the chunks of `status`.
        model = self._stored
        if name in shapes.per_trial(identity, [name]):
            model = Chunked(folder, "status", catalog.arrays["status"])
        shape = _along(form.dims, self._stored.dims, self._stored.shape, 1)
        chunks = _along(form.dims, model.dims, model.chunks, 1)
        super().__init__(
            folder, name, array_document(form.dims, shape, chunks, form.dtype, form.fill)
        )

    def listed(self) -> tuple[list[Chunk], list[str]]:
        """Only for `status`, whose chunks are the stored ones, are the positions of use."""
        own, leftovers = self._stored.listed()
        return sorted(_along(self.dims, self._stored.dims, chunk, 0) for chunk in own), leftovers

    def read(self, chunks: Sequence[Chunk]) -> Iterator[NDArray[Any] | None]:
        regions = [self._region(chunk) for chunk in chunks]
        stored = self._stored
        parts = stored.gather_each([[region[dim] for dim in stored.dims] for region in regions])
        order = [stored.dims.index(dim) for dim in self.dims if dim in stored.dims]
        for region, part in zip(regions, parts, strict=True):
            sizes = [len(positions) for positions in region.values()]
            values = np.full(self.chunks, self.fill, self.dtype)
            if all(sizes):
                values[tuple(map(slice, sizes))] = part.transpose(order).reshape(sizes)
            if self.name in ("requested", "completed"):  # the copy may have the first trials alone
                values = values.clip(max=self._trials)
            yield values

    def _region(self, chunk: Chunk) -> dict[str, NDArray[np.intp]]:
        return {
            dim: np.arange(at * size, min((at + 1) * size, end))
            for dim, at, size, end in zip(self.dims, chunk, self.chunks, self.shape, strict=True)
        }


def _along(dims: list[str], given: list[str], values: Sequence[int], default: int) -> Chunk:
    """Return values, which are for the `given` dimensions, in the order of `dims`."""
    by_dim = dict(zip(given, values, strict=True))
    return tuple(by_dim.get(dim, default) for dim in dims)


def _unmendable(key: str) -> None:
    raise InputError(f"The copy is damaged: the chunk {key} cannot be read. Copy the store again.")
