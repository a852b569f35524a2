"""Tell a real difference between two runs of a trial from rounding."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ratesweep.analysis.rounding import tolerance
from ratesweep.tasks.observation import Observation, Place

_DATA, _ESTIMATE = "a checksum of the data", "the estimate"


class Difference(NamedTuple):
    """A quantity that came out differently in two runs of one trial."""

    place: Place
    quantity: str
    """A metric's column, or words for a checksum."""
    first: float
    second: float
    in_draw: bool = False
    """Whether the two runs already differed in their data."""


def between(
    first: Mapping[Place, Observation], second: Mapping[Place, Observation], metrics: Sequence[str]
) -> list[Difference]:
    """Return where two runs of the same trials differ.

    A metric such as a test's 0 or 1 seldom shows a difference, so there the checksums count too.
    """

    def compare(quantity: str, value_of: Callable[[Observation], float]) -> list[Difference]:
        before = {place: value_of(seen) for place, seen in first.items()}
        after = {place: value_of(seen) for place, seen in second.items()}
        return list(_differences(quantity, before, after))

    differences = []
    for column, metric in enumerate(metrics):
        differences += compare(metric, partial(_metric, column))
    in_draws = compare(_DATA, lambda seen: seen.draw.checksum)
    in_estimates = compare(_ESTIMATE, lambda seen: seen.estimate.checksum)
    coarse = _with_coarse_metrics(first)
    differences += [each for each in in_draws + in_estimates if each.place.estimator in coarse]
    redrawn = {each.place for each in in_draws}
    return [each._replace(in_draw=each.place in redrawn) for each in differences]


def from_stored(
    stored: Mapping[Place, Sequence[float]],
    again: Mapping[Place, Observation],
    metrics: Sequence[str],
) -> list[Difference]:
    """Return where trials that ran again differ from the store, which may hold more of them."""
    differences: list[Difference] = []
    for column, metric in enumerate(metrics):
        before = {place: values[column] for place, values in stored.items()}
        now = {place: again[place].metrics[column] for place in stored.keys() & again.keys()}
        differences += _differences(metric, before, now)
    return differences


def from_stored_draws(
    checksums: Mapping[Place, float], again: Mapping[Place, Observation]
) -> list[Difference]:
    """Return where trials that ran again drew other data than an earlier run recorded."""
    now = {place: seen.draw.checksum for place, seen in again.items()}
    return list(_differences(_DATA, checksums, now))


def identical(observations: Mapping[Place, Observation]) -> list[tuple[Place, Observation]]:
    """Return a trial of each cell and estimator whose trials are alike and drew nothing."""
    examples = []
    for trials in _by_row(observations).values():
        (place, seen), *others = trials
        # As text, NaN equals NaN.
        alike = bool(others) and all(repr(other) == repr(seen) for _, other in others)
        if alike and seen.metrics and not (seen.draw.used_rng or seen.estimate.used_rng):
            examples.append((place, seen))
    return examples


def drew_nothing(observations: Mapping[Place, Observation]) -> dict[int, bool]:
    """Return, for each estimator, whether neither it nor its draws touched any generator."""
    verdicts: dict[int, bool] = {}
    for place, seen in observations.items():
        drew = any(trace.used_rng or trace.moved for trace in (seen.draw, seen.estimate))
        verdicts[place.estimator] = verdicts.get(place.estimator, True) and not drew
    return verdicts


def has_fixed_data(observations: Mapping[Place, Observation]) -> bool:
    """Return whether, in some cell, every trial had the same data and drew nothing for it."""
    for trials in _by_row(observations).values():
        draws = [seen.draw for _, seen in trials]
        is_alike = len(draws) > 1 and len({repr(draw) for draw in draws}) == 1
        if is_alike and not draws[0].used_rng:
            return True
    return False


def _metric(column: int, seen: Observation) -> float:
    return seen.metrics[column]


def _differences(
    quantity: str, first: Mapping[Place, float], second: Mapping[Place, float]
) -> Iterator[Difference]:
    """Yield the values that differ by more than rounding. NaN differs from nothing."""
    sizes = defaultdict(list)
    for place, value in first.items():
        sizes[place.estimator].append(abs(value))
    for (_, estimator), trials in _by_row(first).items():
        size = float(np.median(np.nan_to_num(sizes[estimator])))
        allowed = tolerance([value for _, value in trials], size)
        for place, value in trials:
            if place in second and abs(second[place] - value) > allowed:
                yield Difference(place, quantity, value, second[place])


def _with_coarse_metrics(observations: Mapping[Place, Observation]) -> set[int]:
    """Return the estimators whose every metric has ties or takes whole values only."""
    rows: dict[int, list[list[float]]] = defaultdict(list)
    for place, seen in observations.items():
        rows[place.estimator].append(seen.metrics)
    return {
        estimator
        for estimator, trials in rows.items()
        if all(_is_coarse(metric) for metric in zip(*trials, strict=True))
    }


def _is_coarse(values: Sequence[float]) -> bool:
    values = [value for value in values if not math.isnan(value)]
    has_ties = len(set(values)) < len(values)
    return has_ties or all(value.is_integer() for value in values)


def _by_row[Item](
    values: Mapping[Place, Item],
) -> dict[tuple[int, int], list[tuple[Place, Item]]]:
    """Group trials by their cell and estimator."""
    rows = defaultdict(list)
    for place, value in values.items():
        rows[place.cell, place.estimator].append((place, value))
    return rows
