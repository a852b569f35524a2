"""Random streams that are a function of a trial's coordinates, and of nothing else.

Stored results depend on every byte of these keys. Golden values in the tests pin them.
"""

import json
from collections.abc import Mapping
from hashlib import shake_128
from typing import Any, Self

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import DTypeLike, NDArray

from ratesweep.tasks.protocol import Value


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
    seed: Any = _HashedSeed(b"%b#%d" % (key, trial))
    return np.random.Generator(np.random.PCG64(seed))


def global_generator() -> np.random.RandomState:
    """The one behind `np.random.normal`, and behind SciPy's and scikit-learn's defaults."""
    return np.random.mtrand._rand


def adopted(rng: np.random.Generator) -> np.random.Generator:
    """Make the global generator draw from `rng` too, so that code which ignores `rng` repeats."""
    np.random.mtrand.set_bit_generator(rng.bit_generator)
    return rng


def canonical(value: Any) -> Any:
    """One spelling for numbers that count as equal, such as 1 and 1.0."""
    if isinstance(value, float):
        value = rounded(value)
        return int(value) if value.is_integer() else value
    return value


class _HashedSeed(ISpawnableSeedSequence):
    """SHAKE-128 of a key as a generator's state: a fifth of the set-up time of `SeedSequence`."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._spawned = 0

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
        word = np.dtype(dtype)
        return np.frombuffer(shake_128(self._key).digest(n_words * word.itemsize), word)

    def spawn(self, n_children: int) -> list[Self]:
        first, self._spawned = self._spawned, self._spawned + n_children
        return [type(self)(b"%b/%d" % (self._key, k)) for k in range(first, self._spawned)]
