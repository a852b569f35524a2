"""This module compiles the hot loops with Numba, and gives them explicit vectors.

A vector, or *line*, is one cache line: 8 doubles or 16 floats. LLVM unrolls a loop over so few
lanes instead of vectorising it. The intrinsics at the end spell the vectors out, and LLVM lowers
them to whatever the processor has. They check no bounds. Numba's cache does not notice an edit to
this file: delete the `__pycache__` folders after one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, models, register_model

_LINE_BITS = 512


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function when it is first called, and cache it on disk where that is possible."""
    return _compile(function)


def jit_sums[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function as `jit` does, but let its sums be reordered, and so vectorised."""
    return _compile(function, fastmath={"reassoc"})


def _compile[Function: Callable[..., Any]](
    function: Function, fastmath: set[str] | bool = False
) -> Function:
    njit = partial(numba.njit, function, nogil=True, error_model="numpy", fastmath=fastmath)
    compiled: Function
    try:
        compiled = njit(cache=True)
    except RuntimeError:
        # Numba can write neither beside the source nor in the user's cache folder. A shared
        # temporary folder would not do: a cache is code, and another user could plant one there.
        compiled = njit(cache=False)
    return compiled


class _Line(numba.types.Type):  # type: ignore[misc]
    """This is Numba's type for a line."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Line({dtype})")


class _LineModel(models.PrimitiveModel):  # type: ignore[misc]
    """This tells Numba to hold a line as an LLVM vector."""

    def __init__(self, manager: Any, line: _Line) -> None:
        lane = manager.lookup(line.dtype).get_value_type()
        super().__init__(manager, line, ir.VectorType(lane, _LINE_BITS // line.dtype.bitwidth))


register_model(_Line)(_LineModel)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a pointer to a line, for an intrinsic whose arguments begin with (array, offset)."""
    array_type = signature.args[0]
    array, offset = arguments[:2]
    start = context.make_array(array_type)(context, builder, array).data
    pointer_type = context.get_value_type(_Line(array_type.dtype)).as_pointer()
    return builder.bitcast(builder.gep(start, [offset]), pointer_type)


# Numba calls each function below with the types of an intrinsic's arguments. It returns the
# signature, written `result(arguments)`, and a function that emits the LLVM instructions.


def _lanes(_: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(numba.intp, _LINE_BITS // array.dtype.bitwidth)

    return numba.intp(array), emit


def _load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return _Line(array.dtype)(array, numba.intp), emit


def _store(_: Any, array: Any, offset: Any, line: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return numba.void(array, numba.intp, _Line(array.dtype)), emit


def _add(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments)

    return left(left, left), emit


def _scale_add(_: Any, line: Any, factor: Any, addend: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, scalar, other = arguments
        repeated = ir.Constant(vector.type, ir.Undefined)
        for lane in range(vector.type.count):
            repeated = builder.insert_element(repeated, scalar, ir.IntType(32)(lane))
        product = builder.fmul(vector, repeated, flags=["contract"])
        return builder.fadd(product, other, flags=["contract"])

    return line(line, line.dtype, line), emit


lanes = intrinsic(_lanes)
"""`lanes(array)` returns how many of its entries make a line, as a constant."""
load = intrinsic(_load)
"""`load(array, offset)` returns the line that starts at a flat offset in a C-contiguous array."""
store = intrinsic(_store)
"""`store(array, offset, line)` writes a line where `load` would read it."""
add = intrinsic(_add)
"""`add(left, right)` returns the sum of two lines."""
scale_add = intrinsic(_scale_add)
"""`scale_add(line, scalar, other)` returns `line * scalar + other`."""
