"""What a code object does, apart from how its source was laid out in lines.

Stores hold digests of this, and tests/sweeps/test_fingerprint.py fixes what counts.
"""

import dis
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from types import CodeType
from typing import Any

_LOAD = "LOAD_FAST"
_BORROW = "LOAD_FAST_BORROW"  # a load with no reference counting, which has the same effect
_STORE = "STORE_FAST"

_FUSED = {
    "LOAD_FAST_LOAD_FAST": (_LOAD, _LOAD),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": (_BORROW, _BORROW),
    "STORE_FAST_LOAD_FAST": (_STORE, _LOAD),
    "STORE_FAST_STORE_FAST": (_STORE, _STORE),
}
"""Python makes one instruction of two uses of local variables, but only within a line."""

_CONSTANT_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT")
_CLASS_NOTES = ("__firstlineno__", "__doc__")
"""The body of a class assigns its line number and its docstring to these names."""

_INSTRUCTION_BYTES = 2


@dataclass
class Instruction:
    name: str
    argument: Any
    """A name, a constant, a count, or the offset that a jump leads to."""
    is_jump: bool = False
    handler: int | None = None
    """The offset at which an exception that it raises is handled, if it is inside a `try`."""


def instructions(code: CodeType) -> list[Instruction]:
    """Return the instructions of `code`, with fused ones split and the notes of a class dropped."""
    compiled = list(dis.get_instructions(code))
    handlers = _handlers(code)
    notes = _offsets_of_class_notes(compiled)
    kept: list[Instruction] = []
    new_offsets = {}
    shift = 0
    for instruction in compiled:
        new_offsets[instruction.offset] = instruction.offset + shift
        replacements = [] if instruction.offset in notes else _split(instruction)
        shift += _INSTRUCTION_BYTES * (len(replacements) - 1)
        for replacement in replacements:
            replacement.handler = handlers.get(instruction.offset)
        kept += replacements
    for step in kept:
        if step.is_jump:
            step.argument = new_offsets[step.argument]
        if step.handler is not None:
            step.handler = new_offsets[step.handler]
    _unify_loads(kept)
    return kept


def with_nested(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of `code` as compiled, then those of all that is defined inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_nested(constant)


def _handlers(code: CodeType) -> dict[int, int]:
    """Return the offset of the handler that covers each offset, where there is one."""
    entries = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    return {offset: entry.target for entry in entries for offset in range(entry.start, entry.end)}


def _offsets_of_class_notes(compiled: list[dis.Instruction]) -> set[int]:
    offsets = set()
    for load, store in pairwise(compiled):
        assigns_constant = load.opname in _CONSTANT_LOADS and store.opname == "STORE_NAME"
        if assigns_constant and store.argval in _CLASS_NOTES:
            offsets |= {load.offset, store.offset}
    return offsets


def _split(compiled: dis.Instruction) -> list[Instruction]:
    if compiled.opname in _FUSED:
        halves = zip(_FUSED[compiled.opname], compiled.argval, strict=True)
        return [Instruction(name, variable) for name, variable in halves]
    return [Instruction(compiled.opname, compiled.argval, compiled.opcode in dis.hasjump)]


def _unify_loads(split: list[Instruction]) -> None:
    """Rename each load that could have been fused, since fusing decides whether it may borrow."""
    for first, second in pairwise(split):
        if first.name in (_LOAD, _BORROW, _STORE) and second.name in (_LOAD, _BORROW):
            second.name = _BORROW
            if first.name == _LOAD:
                first.name = _BORROW
