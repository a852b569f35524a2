"""Read a store that another program has written, as `Dataset.to_zarr` does.

Such a copy has the same numbers in another layout: other chunks, keys, codecs and integer types,
axes in another order, and scalars for the axes that have one value. Readers see it through
`Adapted`. The first writer rewrites it, so all other code knows one layout.
"""

import base64
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ratesweep.sweeps.store import shapes
from ratesweep.sweeps.store.catalog import Catalog, Document, array_document
from ratesweep.sweeps.store.chunks import Chunked, Listing, OnTorn
from ratesweep.sweeps.store.folder import Folder
from ratesweep.sweeps.store.geometry import Chunk, corner, region
from ratesweep.sweeps.store.identity import Identity
from ratesweep.tasks.errors import InputError

XARRAY_ATTRIBUTES = ("_FillValue", "coordinates")
"""What xarray adds to an array to describe its own layout."""

_RECODING_ATTRIBUTES = ("scale_factor", "add_offset", "missing_value", "_Unsigned")
_KINDS = {"float64": "f", "float32": "f", "bool": "b", "string": "O"}
_KINDS |= dict.fromkeys(["int64", "uint32", "uint8"], "iu")
"""The kinds of NumPy type that a copy may have in place of each of ours."""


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
    lengths = {name: math.prod(stored[name].shape) for name in shapes.coordinate_kinds(identity)}
    forms = {name: shapes.form(name, identity) for name in stored}
    for name, array in stored.items():
        flaw = _flaw_in_shape(array, forms[name], lengths)
        flaw = flaw or _flaw_in_values(array, forms[name], catalog.arrays[name])
        if flaw:
            raise _unusable(folder, f"{name!r} {flaw}")

    lead = stored["status"].chunk_shape
    chunks_match = all(
        stored[name].chunk_shape in (lead, (*lead, 1))
        for name in shapes.per_trial(identity, stored)
    )
    if chunks_match and all(
        _has_our_layout(stored[name], forms[name], catalog.arrays[name]) for name in stored
    ):
        return False
    if (stored["trial"].whole() != np.arange(lengths["trial"])).any():
        raise _unusable(folder, "its trials are not numbered 0, 1, 2, …, and each number is a seed")
    return True


def _unusable(folder: Folder, cause: str) -> InputError:
    return InputError(
        f"{folder} cannot be used as a store: {cause}. If it is a copy, make it again without "
        "that change, or open it with xarray.open_zarr."
    )


def _flaw_in_shape(array: Chunked, form: shapes.Form, lengths: Mapping[str, int]) -> str | None:
    """Return the end of a sentence that says why an array's shape will not do, or None."""
    sizes = dict(zip(array.dims, array.shape, strict=False))  # an axis may have no name
    if len(sizes) != len(array.shape) or sizes.keys() - form.dims:
        return f"has the dimensions {array.dims}, not {form.dims}"
    for dim in form.dims:
        if sizes.get(dim, 1) != lengths[dim]:
            return f"has {sizes.get(dim, 1):,} value(s) along {dim!r}, which has {lengths[dim]:,}"
    return None


def _flaw_in_values(array: Chunked, form: shapes.Form, document: Document) -> str | None:
    """Return the end of a sentence that says why an array would be misread, or None."""
    kind = array.dtype.kind
    has_lost_digits = kind == "f" and not np.can_cast(form.dtype, array.dtype)
    if kind not in _KINDS[form.dtype] or has_lost_digits:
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
    """Return whether a `_FillValue` is NaN. xarray writes a float's eight bytes, in base 64."""
    try:
        return math.isnan(struct.unpack("<d", base64.b64decode(fill))[0])
    except TypeError, ValueError, struct.error:
        return False


def _has_our_layout(array: Chunked, form: shapes.Form, document: Document) -> bool:
    """Return whether an array is stored as we would write it, in chunks of any shape."""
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
    """Return whether an array has our fill value. Any value suits an axis, which has no gaps."""
    return form.fill is None or np.array_equal(array.fill, form.fill, equal_nan=True)


class Adapted(Chunked):
    """An array of a copy, for reading, with the dimensions, type and fill value of our layout."""

    def __init__(
        self,
        folder: Folder,
        name: str,
        catalog: Catalog,
        identity: Identity,
        on_torn: OnTorn,
    ) -> None:
        form, document = shapes.form(name, identity), catalog.arrays[name]
        if not _has_our_fill(Chunked(folder, name, document), form):
            on_torn = _refuse_copy  # a torn chunk would read as a fill that passes for results
        self._stored = Chunked(folder, name, document, on_torn)
        self._trials = math.prod(catalog.arrays["trial"]["shape"])
        # The per-trial arrays are read side by side, so all take the chunks of `status`.
        is_per_trial = name in shapes.per_trial(identity, [name])
        lead = Chunked(folder, "status", catalog.arrays["status"]) if is_per_trial else self._stored
        shape = _reordered(self._stored.shape, self._stored.dims, form.dims, default=1)
        chunk_shape = _reordered(lead.chunk_shape, lead.dims, form.dims, default=1)
        ours = array_document(form.dims, shape, chunk_shape, form.dtype, form.fill)
        super().__init__(folder, name, ours)

    def listing(self) -> Listing:
        """Return the stored files. Only those of `status` are the chunks that `read` takes."""
        chunks, leftovers = self._stored.listing()
        chunks = [_reordered(chunk, self._stored.dims, self.dims, default=0) for chunk in chunks]
        return Listing(sorted(chunks), leftovers)

    def read(self, chunks: Sequence[Chunk]) -> Iterator[NDArray[Any] | None]:
        """Yield chunks of our layout, each gathered from the stored chunks that it overlaps."""
        stored = self._stored
        regions = [self._positions(chunk) for chunk in chunks]
        parts = stored.gather_each([[by_dim[dim] for dim in stored.dims] for by_dim in regions])
        our_order = [stored.dims.index(dim) for dim in self.dims if dim in stored.dims]
        for by_dim, part in zip(regions, parts, strict=True):
            sizes = [len(positions) for positions in by_dim.values()]
            values = self.filled(self.chunk_shape)
            if 0 not in sizes:
                values[corner(sizes)] = part.transpose(our_order).reshape(sizes)
            if self.name in ("requested", "completed"):  # the copy may have the first trials alone
                values = values.clip(max=self._trials)
            yield values

    def _positions(self, chunk: Chunk) -> dict[str, NDArray[np.intp]]:
        """Return the positions that a chunk covers along each dimension."""
        slices = zip(self.dims, region(chunk, self.chunk_shape, self.shape), strict=True)
        return {dim: np.arange(along.start, along.stop) for dim, along in slices}


def _reordered(
    values: Sequence[int], dims: list[str], new_dims: list[str], default: int
) -> tuple[int, ...]:
    """Return values for `dims` in the order of `new_dims`, with `default` for one that is new."""
    by_dim = dict(zip(dims, values, strict=True))
    return tuple(by_dim.get(dim, default) for dim in new_dims)


def _refuse_copy(key: str) -> None:
    raise InputError(f"The copy is damaged: the chunk {key} cannot be read. Copy the store again.")
