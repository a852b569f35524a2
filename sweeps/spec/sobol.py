"""Sobol's sequence in the unit cube, with a random digital shift.

Stored results depend on every bit of these points, and `scipy.stats.qmc` neither promises to keep
its scrambling nor imports in under 0.7 s. The tests hold the unshifted sequence against SciPy's.
"""

from collections.abc import Sequence
from hashlib import shake_128

import numpy as np
from numpy.typing import NDArray

_BITS = 32

# Joe and Kuo (2008), as SciPy has them. For each dimension after the first, the key is a primitive
# polynomial with a bit for each coefficient, and the value holds the initial direction numbers.
_INITIAL_NUMBERS = {
    3: (1,),
    7: (1, 3),
    11: (1, 3, 1),
    13: (1, 1, 1),
    19: (1, 1, 3, 3),
    25: (1, 3, 5, 13),
    37: (1, 1, 5, 5, 17),
    41: (1, 1, 5, 5, 5),
    47: (1, 1, 7, 11, 19),
    55: (1, 1, 5, 1, 1),
    59: (1, 1, 1, 3, 11),
    61: (1, 3, 5, 5, 31),
    67: (1, 3, 3, 9, 7, 49),
    91: (1, 1, 1, 15, 21, 21),
    97: (1, 3, 1, 13, 27, 49),
    103: (1, 1, 1, 15, 7, 5),
    109: (1, 3, 1, 15, 13, 25),
    115: (1, 1, 5, 5, 19, 61),
    131: (1, 3, 7, 11, 23, 15, 103),
    137: (1, 3, 7, 13, 13, 15, 69),
    143: (1, 1, 3, 13, 7, 35, 63),
    145: (1, 3, 5, 9, 1, 25, 53),
    157: (1, 3, 1, 13, 9, 35, 107),
    167: (1, 3, 1, 5, 27, 61, 31),
    171: (1, 1, 5, 11, 19, 41, 61),
    185: (1, 3, 5, 3, 3, 13, 69),
    191: (1, 1, 7, 13, 1, 19, 1),
    193: (1, 3, 7, 5, 13, 19, 59),
    203: (1, 1, 3, 9, 25, 29, 41),
    211: (1, 3, 5, 13, 23, 1, 55),
    213: (1, 3, 7, 3, 13, 59, 17),
}
MOST_DIMENSIONS = len(_INITIAL_NUMBERS) + 1


def shifted(count: int, names: Sequence[str], seed: int) -> NDArray[np.float64]:
    """Return the first points as (point, name). Each is uniform on the open unit cube."""
    digests = [shake_128(f"sobol {seed} {name}".encode()).digest(_BITS // 8) for name in names]
    shifts = np.array([int.from_bytes(digest) for digest in digests], np.uint32)
    return np.asarray(((digits(count, len(names)) ^ shifts) + 0.5) / 2**_BITS)


def digits(count: int, dimensions: int) -> NDArray[np.uint32]:
    """Return the first points as (point, dimension), each as the binary digits of a fraction."""
    polynomials = list(_INITIAL_NUMBERS)[: dimensions - 1]
    numbers = np.array([[1] * _BITS, *map(_direction_numbers, polynomials)], np.uint32)
    directions = numbers << np.arange(_BITS, dtype=np.uint32)[::-1]
    # In Gray code order, a point differs from the one before by the direction of its lowest 1 bit.
    position = np.arange(1, count)
    lowest_bit = np.bitwise_count(position ^ (position - 1)) - 1
    steps = np.vstack([np.zeros(dimensions, np.uint32), directions.T[lowest_bit]])
    return np.bitwise_xor.accumulate(steps)


def _direction_numbers(polynomial: int) -> list[int]:
    """Return a dimension's direction numbers, by the recurrence that its polynomial defines."""
    numbers = list(_INITIAL_NUMBERS[polynomial])
    degree = len(numbers)
    while len(numbers) < _BITS:
        following = numbers[-degree]
        for lag in range(1, degree + 1):
            if polynomial >> (degree - lag) & 1:
                following ^= numbers[-lag] << lag
        numbers.append(following)
    return numbers
