"""Random streams that are a function of a trial's coordinates, and of nothing else.

Stored results depend on every byte of these keys. Golden values in the tests pin them.
"""

import ctypes
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import shake_128
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import DTypeLike, NDArray

from ratesweep.tasks.protocol import Value

_Wide: TypeAlias = tuple[NDArray[Any], NDArray[Any]]
"""128-bit numbers, as their low and high words."""

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_AHEAD = 256  # trials
_set_global = np.random.mtrand.set_bit_generator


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


def global_generator() -> np.random.RandomState:
    """The one behind `np.random.normal`, and behind SciPy's and scikit-learn's defaults."""
    return np.random.mtrand._rand


class Streams:
    """`stream(key, trial)` for trial after trial, from one generator that is set anew each time.

    Building a generator takes 5 µs, which a trial of 100 µs would pay twice.
    """

    def __init__(self, key: bytes, trials: range) -> None:
        self._key, self._trials, self._seed = key, trials, _HashedSeed(key)
        seed: Any = self._seed
        self._bits = np.random.PCG64(seed)
        self._rng = np.random.Generator(self._bits)
        self._memory = _state_memory(self._bits)
        self._states: dict[int, bytes] = {}

    def at(self, trial: int) -> np.random.Generator:
        """The global generator draws from it too, so that code which ignores `rng` repeats."""
        state = self._states.get(trial) or self._prepare(trial)
        self._seed.trial = trial
        if self._memory:
            self._memory[:] = state
        else:
            step, start = divmod(int.from_bytes(state[16:], "little"), 2**128)
            own: Any = {"state": {"state": start, "inc": step}, "has_uint32": 0, "uinteger": 0}
            self._bits.state = own | {"bit_generator": "PCG64"}
        _set_global(self._bits)
        return self._rng

    def _prepare(self, trial: int) -> bytes:
        self._states = _states(self._key, self._trials[self._trials.index(trial) :][:_AHEAD])
        return self._states[trial]


def _states(key: bytes, trials: range) -> dict[int, bytes]:
    """PCG64's seeding, in bulk: two words start the state, and two more give its increment."""
    digests = b"".join([shake_128(b"%b#%d" % (key, trial)).digest(32) for trial in trials])
    a, b, c, d = np.frombuffer(digests, np.uint64).reshape(-1, 4).T
    step = d << 1 | 1, c << 1 | d >> 63
    state = _sum(_product(_sum((b, a), step)), step)
    states = np.stack([0 * a, 0 * a, *state, *step], axis=1).astype("<u8").view("V48")
    return dict(zip(trials, states.ravel().tolist(), strict=True))


def _sum(left: _Wide, right: _Wide) -> _Wide:
    low = left[0] + right[0]
    return low, left[1] + right[1] + (low < left[0])


def _product(value: _Wide) -> _Wide:
    """Times PCG64's multiplier."""
    (low, high), (by_high, by_low) = value, divmod(_MULTIPLIER, 2**64)
    (a, b), (c, d) = divmod(low, 2**32), divmod(by_low, 2**32)
    middle = a * d + (b * d >> 32)
    carry = a * c + (middle >> 32) + (b * c + (middle & 0xFFFFFFFF) >> 32)
    return low * by_low, carry + low * by_high + high * by_low


def _state_memory(bits: np.random.PCG64) -> memoryview | None:
    """Its spare half word, padding and state, if they lie so in NumPy's struct."""
    address, known = bits.ctypes.state_address, bits.state["state"]
    if ctypes.c_size_t.from_address(address).value != address + 24 or (address + 24) % 16:
        return None
    memory = memoryview((ctypes.c_ubyte * 48).from_address(address + 8)).cast("B")
    expected = (known["inc"] << 256 | known["state"] << 128).to_bytes(48, "little")
    return memory if memory == expected else None


@contextmanager
def borrowing_global() -> Iterator[None]:
    """For trials in the caller's own process: its global generator is put back as it was."""
    before, state = np.random.mtrand.get_bit_generator(), global_generator().get_state(legacy=False)
    try:
        yield
    finally:
        _set_global(before)
        global_generator().set_state(state)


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
        self._spawned: dict[int, int] = {}  # for the latest trial

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
        word = np.dtype(dtype)
        key = b"%b#%d%b" % (self._key, self.trial, self._path)
        return np.frombuffer(shake_128(key).digest(n_words * word.itemsize), word)

    def spawn(self, n_children: int) -> list[Self]:
        first = self._spawned.get(self.trial, 0)
        self._spawned = {self.trial: first + n_children}
        paths = (b"%b/%d" % (self._path, k) for k in range(first, first + n_children))
        return [type(self)(self._key, self.trial, path) for path in paths]
