"""Exact order statistics of a sample that need not fit in memory."""

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis.measures.samples import Sample
from ratesweep.tasks.protocol import Floats

_MOST_BINS = 2**21  # over all rows and ranks, in one pass; arbitrary, and bounds only the memory
_SIGN = np.uint64(1 << 63)


def at_ranks(sample: Sample, ranks: Floats) -> Floats:
    """Return each row's values at `ranks`, which are (row, any) and start at 0.

    Between two ranks the value is interpolated. No rank may lie past a row's last value.
    """
    whole = np.concatenate([np.floor(ranks), np.ceil(ranks)], axis=1).astype(np.intp)
    if sample.held:
        (values,) = sample
        ordered = np.sort(values, axis=1) if values.size else np.full((len(values), 1), np.nan)
        chosen = np.take_along_axis(ordered, whole, axis=1)
    else:
        chosen = _selected(sample, whole)
    below, above = np.split(chosen, 2, axis=1)
    with np.errstate(invalid="ignore"):
        between = below + (above - below) * (ranks % 1)
    return np.asarray(np.where((below == above) | np.isinf(below), below, between))


def _selected(sample: Sample, ranks: NDArray[np.intp]) -> Floats:
    """Return the values at whole ranks, by radix selection: each pass finds more of their bits."""
    most_bits = int(np.clip(np.log2(_MOST_BINS / ranks.size), 4, 16))
    prefixes = np.zeros(ranks.shape, np.uint64)
    unknown_bits = 64
    while unknown_bits:
        bits = min(most_bits, unknown_bits)
        unknown_bits -= bits
        reached = _digit_counts(sample, prefixes, bits, unknown_bits).cumsum(axis=-1)
        passed = reached <= ranks[..., None]
        ranks = ranks - np.where(passed, reached, 0).max(axis=-1)
        digits = passed[..., :-1].sum(axis=-1).astype(np.uint64)
        prefixes = (prefixes << np.uint64(bits)) | digits
    return _floats(prefixes)


def _digit_counts(
    sample: Sample, prefixes: NDArray[np.uint64], bits: int, later_bits: int
) -> NDArray[np.intp]:
    """Count, as (row, rank, digit), the next `bits` of the values that start with each prefix."""
    counts = np.zeros((*prefixes.shape, 2**bits), np.intp)
    # Most values lie outside the range of a row's prefixes, and that is quicker to see.
    open_bits = np.uint64(bits + later_bits)
    least = _floats(prefixes.min(axis=1) << open_bits)
    beyond = _floats((prefixes.max(axis=1) + np.uint64(1)) << open_bits)
    least[np.isnan(least)], beyond[np.isnan(beyond)] = -np.inf, np.inf
    for piece in sample:
        for row, values in enumerate(piece):
            near = values[(values >= least[row]) & (values <= beyond[row])]
            leading = _sortable_bits(near) >> np.uint64(later_bits)
            starts = leading >> np.uint64(bits)
            for prefix in np.unique(prefixes[row]):
                digits = (leading[starts == prefix] & np.uint64(2**bits - 1)).astype(np.intp)
                counts[row, prefixes[row] == prefix] += np.bincount(digits, minlength=2**bits)
    return counts


def _sortable_bits(values: Floats) -> NDArray[np.uint64]:
    """Return integers in the same order as the floats: a negative one has all its bits flipped."""
    flips = (values.view(np.int64) >> 63).view(np.uint64) | _SIGN
    return values.view(np.uint64) ^ flips


def _floats(sortable: NDArray[np.uint64]) -> Floats:
    """Return the floats that `_sortable_bits` turns into these integers."""
    return np.where(sortable >= _SIGN, sortable ^ _SIGN, ~sortable).view(np.float64)
