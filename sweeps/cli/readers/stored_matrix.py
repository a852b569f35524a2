"""Matrices in NumPy's, SciPy's and Matrix Market's formats. Headers are checked before data."""

import io
import math
import re
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from scipy import io as scipy_io
from scipy import sparse

from ratesweep.sweeps.cli.readers import files
from ratesweep.tasks.errors import InputError

_DAMAGE = (OSError, EOFError, ValueError, KeyError, TypeError, OverflowError, RuntimeError)
_DAMAGE_IN_NUMPY = (*_DAMAGE, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error)


def read_numpy(path: Path) -> Any:
    """An array, which is mapped, or an archive of a sparse matrix or of one array."""
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as stream:
                files.refuse_above(files.MOST_DENSE_ROWS, max(_shape(stream), default=0), "rows")
            return np.load(path, mmap_mode="r", allow_pickle=False)
        return _archive(path)
    except InputError:
        raise
    except _DAMAGE_IN_NUMPY as error:
        raise files.unreadable(f"a {path.suffix} file", error) from error


def read_market(content: bytes) -> Any:
    try:
        rows, columns, entries, form, field, _ = scipy_io.mminfo(io.BytesIO(content))
        files.refuse_above(files.MOST_VERTICES, max(rows, columns), "vertices")
        files.refuse_above(files.MOST_ENTRIES, entries, "entries")
        if rows != columns or not rows:
            raise InputError(f"An adjacency matrix is square, and this is {rows} by {columns}.")
        _check_values(content, form, field)
        matrix: Any = scipy_io.mmread(io.BytesIO(content + b"\n"))
    except InputError:
        raise
    except _DAMAGE as error:
        raise files.unreadable("Matrix Market", error) from error
    return matrix.astype(bool) if field == "pattern" else matrix


def _check_values(content: bytes, form: str, field: str) -> None:
    """SciPy reads a number as far as it can, so that 0,5 is 0, and so is 0.5 as an integer."""
    heading = re.match(rb"(\s*%.*\n)*", content)
    allowed = rb"[^-+\d\s.eE]" if field in ("real", "double", "complex") else rb"[^-+\d\s]"
    if stray := re.compile(allowed).search(content, heading.end() if heading else 0):
        line = content.count(b"\n", 0, stray.start()) + 1
        raise InputError(f"Line {line} is not what the banner declares: {form} {field}.")


def _archive(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as stream:
                files.refuse_above(files.MOST_ENTRIES + 1, math.prod(_shape(stream)), "entries")
    with np.load(path, allow_pickle=False) as arrays:
        if len(arrays) == 1:
            return arrays[arrays.files[0]]
        if "format" not in arrays:
            raise InputError(f"It holds {len(arrays)} arrays. Save one, or use sparse.save_npz.")
        files.refuse_above(files.MOST_VERTICES, int(arrays["shape"].max()), "vertices")
    matrix: Any = sparse.load_npz(path)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


def _shape(stream: IO[bytes]) -> tuple[int, ...]:
    old = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise InputError("It holds pickled objects, which are never loaded. Save plain numbers.")
    files.refuse_above(64, dtype.itemsize, "bytes an entry")
    return shape
