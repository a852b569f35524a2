"""Reading matrices in NumPy's, SciPy's and Matrix Market's formats.

The size that a header declares is checked before any data is read.
"""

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

from ratesweep.sweeps.tabular import files
from ratesweep.tasks.errors import InputError

# What the libraries raise on a damaged file.
_DAMAGE = (OSError, EOFError, ValueError, KeyError, TypeError, OverflowError, RuntimeError)
_DAMAGE_IN_NUMPY = (*_DAMAGE, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error)
_MOST_BYTES_AN_ENTRY = 64  # so that a limit on entries limits the memory too; arbitrary


def read_numpy(path: Path) -> Any:
    """Return the array in a .npy file, mapped, or the array or sparse matrix in a .npz file."""
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as stream:
                shape = _declared_shape(stream)
            files.refuse_above(files.MOST_DENSE_ROWS, max(shape, default=0), "rows")
            return np.load(path, mmap_mode="r", allow_pickle=False)
        return _read_archive(path)
    except InputError:  # our own, which is a ValueError too
        raise
    except _DAMAGE_IN_NUMPY as error:
        raise files.unreadable(f"a {path.suffix} file", error) from error


def read_matrix_market(content: bytes) -> Any:
    """Return the square matrix in a Matrix Market file, sparse or dense as the file has it."""
    try:
        rows, columns, entries, storage, field, _ = scipy_io.mminfo(io.BytesIO(content))
        files.refuse_above(files.MOST_VERTICES, max(rows, columns), "vertices")
        files.refuse_above(files.MOST_ENTRIES, entries, "entries")
        if rows != columns or rows == 0:
            raise InputError(f"An adjacency matrix is square, and this is {rows} by {columns}.")
        _check_values(content, storage, field)
        # SciPy crashes the process on a last line that ends in a space and has no newline.
        matrix: Any = scipy_io.mmread(io.BytesIO(content + b"\n"), spmatrix=False)
    except InputError:  # our own, which is a ValueError too
        raise
    except _DAMAGE as error:
        raise files.unreadable("Matrix Market", error) from error
    if field == "pattern":
        return matrix.astype(bool)  # so that an entry listed twice does not add up to a weight of 2
    return matrix


def _check_values(content: bytes, storage: str, field: str) -> None:
    """Refuse a character that is no part of the declared kind of number.

    SciPy reads a number as far as it can, so that 0,5 is 0, and so is 0.5 as an integer.
    """
    if field in ("real", "double", "complex"):
        forbidden = re.compile(rb"[^-+\d\s.eE]")
    else:
        forbidden = re.compile(rb"[^-+\d\s]")
    comments = re.match(rb"(\s*%.*\n)+", content)
    stray = forbidden.search(content, comments.end() if comments else 0)
    if stray:
        line = content.count(b"\n", 0, stray.start()) + 1
        raise InputError(f"Line {line} is not what the banner declares: {storage} {field}.")


def _read_archive(path: Path) -> Any:
    """Return the only array in a .npz file, or the sparse matrix that its arrays make up."""
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as stream:
                entries = math.prod(_declared_shape(stream))
            files.refuse_above(files.MOST_ENTRIES + 1, entries, "entries")
    with np.load(path, allow_pickle=False) as arrays:
        if len(arrays) == 1:
            return arrays[arrays.files[0]]
        if "format" not in arrays:
            raise InputError(f"It holds {len(arrays)} arrays. Save one, or use sparse.save_npz.")
        files.refuse_above(files.MOST_VERTICES, int(arrays["shape"].max()), "vertices")
    matrix: Any = sparse.load_npz(path)
    if hasattr(matrix, "check_format"):  # the compressed formats trust their indices until asked
        matrix.check_format(full_check=True)
    return matrix


def _declared_shape(stream: IO[bytes]) -> tuple[int, ...]:
    """Return the shape in an array's header. Pickles and oversized entries are refused."""
    if npy.read_magic(stream) == (1, 0):
        shape, _, dtype = npy.read_array_header_1_0(stream)
    else:
        shape, _, dtype = npy.read_array_header_2_0(stream)
    if dtype.hasobject:
        raise InputError("It holds pickled objects, which are never loaded. Save plain numbers.")
    files.refuse_above(_MOST_BYTES_AN_ENTRY, dtype.itemsize, "bytes an entry")
    return shape
