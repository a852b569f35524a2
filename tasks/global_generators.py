"""A global generator is one that a library keeps for a process, as for `np.random.normal`.

Each is seeded from a trial's coordinates through its public interface, apart from the trial's own
`rng` and from the others. So code that ignores `rng` repeats, and code that seeds one of them
changes nothing else.
"""

import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from hashlib import shake_128
from typing import Any, NamedTuple

import numpy as np


class GlobalGenerator(NamedTuple):
    """This is the way to seed one library's generator, and to draw a number from it."""

    module: str
    """The generator exists once this module has been imported."""
    seed: Callable[[bytes], object]
    """It is given 16 random bytes, and uses as many as the library takes."""
    draw: Callable[[], float]


def numpy_generator() -> np.random.RandomState:
    """Return the generator behind `np.random.normal`, and behind SciPy's and scikit-learn's."""
    return np.random.mtrand._rand


def _seed_numpy(entropy: bytes) -> None:
    if not isinstance(np.random.mtrand.get_bit_generator(), np.random.MT19937):  # a trial set it
        np.random.mtrand.set_bit_generator(np.random.MT19937())
    numpy_generator().seed(np.frombuffer(entropy, "<u4"))


def _seed_python(entropy: bytes) -> None:
    random.seed(int.from_bytes(entropy))


def _seed_torch(entropy: bytes) -> None:
    sys.modules["torch"].manual_seed(int.from_bytes(entropy[:8]))


def _draw_torch() -> float:
    torch = sys.modules["torch"]
    devices: list[str | int] = ["cpu"]
    if torch.cuda.is_initialized():  # each GPU has a generator of its own
        devices += range(torch.cuda.device_count())
    return sum(torch.rand((), device=device).item() for device in devices)


def _seed_numba(entropy: bytes) -> None:
    _compiled(_seed_both)(int.from_bytes(entropy[:4]), int.from_bytes(entropy[4:8]))


def _draw_numba() -> float:
    return float(_compiled(_draw_both)())


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function, as Numba's two generators can be reached from compiled code only."""
    from ratesweep.tasks.compiled import jit  # late, so that only its users import Numba

    return jit(function)


def _seed_both(for_numpy: int, for_python: int) -> None:
    np.random.seed(for_numpy)  # noqa: NPY002
    random.seed(for_python)


def _draw_both() -> float:
    return np.random.random() + random.random()  # noqa: NPY002


_ALL = (
    GlobalGenerator("numpy", _seed_numpy, lambda: numpy_generator().random()),
    GlobalGenerator("random", _seed_python, random.random),
    GlobalGenerator("numba", _seed_numba, _draw_numba),
    GlobalGenerator("torch", _seed_torch, _draw_torch),
)


def loaded() -> list[GlobalGenerator]:
    """Return the generators whose libraries this process has imported."""
    return [generator for generator in _ALL if sys.modules.get(generator.module)]


def seed(generators: Iterable[GlobalGenerator], key: bytes, trial: int) -> None:
    """Seed each generator from a stream's key, a trial's number and its own name."""
    for generator in generators:
        name = b"%b#%d@%b" % (key, trial, generator.module.encode())
        generator.seed(shake_128(name).digest(16))


def moved(generators: list[GlobalGenerator], key: bytes, trial: int) -> dict[str, float]:
    """Return the next number of each generator that has moved since this seeding, by module.

    Finding that out moves them all.
    """
    numbers = [generator.draw() for generator in generators]
    seed(generators, key, trial)
    return {
        generator.module: number
        for generator, number in zip(generators, numbers, strict=True)
        if number != generator.draw()
    }


@contextmanager
def borrowed() -> Iterator[None]:
    """Put the generators back after trials in the caller's process. Numba's cannot be read."""
    # The callbacks run last first, so NumPy has its bit generator back before its state is set.
    with ExitStack() as stack:
        stack.callback(numpy_generator().set_state, numpy_generator().get_state(legacy=False))
        stack.callback(np.random.mtrand.set_bit_generator, np.random.mtrand.get_bit_generator())
        stack.callback(random.setstate, random.getstate())
        torch = sys.modules.get("torch")
        if torch:
            stack.callback(torch.set_rng_state, torch.get_rng_state())
        yield
