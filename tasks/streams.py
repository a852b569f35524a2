"""A random stream is a function of a trial's coordinates, and of nothing else.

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
    """Return a float to the 12 significant digits that identify it, with -0.0 as 0.0."""
    return float(f"{value:.12g}") + 0.0


def cell_key(
    seed: int, experiment: str, cell: Mapping[str, Value], defaults: Mapping[str, Value]
) -> bytes:
    """Return the key of a cell's draws. Defaults stay out, so that a new field changes nothing."""
    values = {
        name: canonical(value)
        for name, value in cell.items()
        if canonical(value) != canonical(defaults.get(name))
    }
    return json.dumps([seed, experiment, values], sort_keys=True).encode()


def estimator_key(cell: bytes, label: str) -> bytes:
    """Return the key of an estimator's streams, given that of its cell."""
    return cell + json.dumps(label).encode()


def stream(key: bytes, trial: int) -> np.random.Generator:
    """Return a new generator for one trial."""
    # NumPy takes any ISeedSequence; its stubs name only SeedSequence.
    seed: Any = _HashedSeed(key, trial)
    return np.random.Generator(np.random.PCG64(seed))


class Streams:
    """This gives `stream(key, trial)` for trial after trial, by resetting one generator.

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
        # PCG64 makes its increment odd, and then takes one step before and after adding the seed.
        increment = (sequence_high << 65 | sequence_low << 1 | 1) & _128_BITS
        state = ((seed_high << 64 | seed_low) + increment) * _MULTIPLIER + increment
        self._start["state"] = {"state": state & _128_BITS, "inc": increment}
        self._bits.state = self._start
        self._seed.trial = trial
        self._seed.children = 0
        return self._rng

    def was_used(self) -> bool:
        """Say whether the latest trial drew from the generator, or spawned another from it."""
        return bool(self._bits.state != self._start or self._seed.children > 0)


def canonical(value: Any) -> Any:
    """Return one spelling for numbers that count as equal, such as 1 and 1.0."""
    if isinstance(value, float):
        value = rounded(value)
        return int(value) if value.is_integer() else value
    return value


class _HashedSeed(ISpawnableSeedSequence):
    """This seeds a generator with SHAKE-128 of a key, in a fifth of `SeedSequence`'s time."""

    def __init__(self, key: bytes, trial: int = 0, path: bytes = b"") -> None:
        self._key = key
        self._path = path  # b"/2/0" for the first child of the third child
        self.trial = trial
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
