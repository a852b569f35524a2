"""Random streams that are a function of a trial's coordinates, and of nothing else.

Stored results depend on every byte of these keys. Golden values in the tests pin them.
"""

import json
from collections.abc import Mapping
from hashlib import shake_128
from struct import Struct
from typing import Any, Self

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import DTypeLike, NDArray

from ratesweep.tasks.protocol import Value

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645  # PCG64's
_128_BITS = 2**128 - 1
_FOUR_WORDS = Struct("=4Q")


def rounded(value: float) -> float:
    """A float to the 12 significant digits that identify it, with -0.0 as 0.0."""
    return float(f"{value:.12g}") + 0.0


def cell_key(
    seed: int, experiment: str, cell: Mapping[str, Value], defaults: Mapping[str, Value]
) -> bytes:
    """The identity of a cell. Fields at their defaults stay out, so a new field changes nothing."""
    values = {
        name: canonical(value)
        for name, value in cell.items()
        if canonical(value) != canonical(defaults.get(name))
    }
    return json.dumps([seed, experiment, values], sort_keys=True).encode()


def estimator_key(cell: bytes, label: str) -> bytes:
    return cell + json.dumps(label).encode()


def stream(key: bytes, trial: int) -> np.random.Generator:
    # NumPy takes any ISeedSequence; its stubs name only SeedSequence.
    seed: Any = _HashedSeed(key, trial)
    return np.random.Generator(np.random.PCG64(seed))


class Streams:
    """`stream(key, trial)` for trial after trial, from one generator that is set anew each time.

    Building a generator takes 5 µs, which a trial of 100 µs would pay twice.
    """

    def __init__(self, key: bytes) -> None:
        self.key = key
        self._seed = _HashedSeed(key)
        self._bits = np.random.PCG64(self._seed)  # type: ignore[arg-type]  # see `stream`
        self._rng = np.random.Generator(self._bits)
        self._start: Any = self._bits.state

    def at(self, trial: int) -> np.random.Generator:
        """Return the generator, in the state in which PCG64's own seeding would leave it."""
        digest = shake_128(b"%b#%d" % (self.key, trial)).digest(32)
        seed_high, seed_low, sequence_high, sequence_low = _FOUR_WORDS.unpack(digest)
        increment = (sequence_high << 65 | sequence_low << 1 | 1) & _128_BITS
        state = ((seed_high << 64 | seed_low) + increment) * _MULTIPLIER + increment
        self._start["state"] = {"state": state & _128_BITS, "inc": increment}
        self._bits.state = self._start
        self._seed.trial, self._seed.children = trial, 0
        return self._rng

    def was_used(self) -> bool:
        """Say whether the latest trial drew from the generator, or spawned another from it."""
        return bool(self._bits.state != self._start or self._seed.children)


def canonical(value: Any) -> Any:
    """One spelling for numbers that count as equal, such as 1 and 1.0."""
    if isinstance(value, float):
        value = rounded(value)
        return int(value) if value.is_integer() else value
    return value


class _HashedSeed(ISpawnableSeedSequence):
    """SHAKE-128 of a key as a generator's state: a fifth of the set-up time of `SeedSequence`."""

    def __init__(self, key: bytes, trial: int = 0, path: bytes = b"") -> None:
        self._key, self.trial, self._path = key, trial, path
        self.children = 0

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
        word = np.dtype(dtype)
        key = b"%b#%d%b" % (self._key, self.trial, self._path)
        return np.frombuffer(shake_128(key).digest(n_words * word.itemsize), word)

    def spawn(self, n_children: int) -> list[Self]:
        first = self.children
        self.children += n_children
        paths = (b"%b/%d" % (self._path, k) for k in range(first, first + n_children))
        return [type(self)(self._key, self.trial, path) for path in paths]
