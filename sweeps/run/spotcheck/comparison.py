"""Tell a real difference between two runs of a trial from rounding."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ratesweep.analysis.rounding import tolerance
from ratesweep.tasks.observation import Observation, Place

_Item = TypeVar("_Item")

_DATA = "a checksum of the data"


class Difference(NamedTuple):
    place: Place
    quantity: str
    """A metric's name, or words for a checksum."""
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

    def compare(quantity: str, column: int) -> list[Difference]:
        values = [
            {place: _columns(seen)[column] for place, seen in run.items()}
            for run in (first, second)
        ]
        return list(_differences(quantity, *values))

    draws, estimates = compare(_DATA, -2), compare("the estimate", -1)
    found = [one for column, metric in enumerate(metrics) for one in compare(metric, column)]
    coarse = _with_coarse_metrics(first)
    found += [one for one in draws + estimates if one.place.estimator in coarse]
    redrawn = {one.place for one in draws}
    return [one._replace(in_draw=one.place in redrawn) for one in found]


def from_stored(
    stored: Mapping[Place, Sequence[float]],
    again: Mapping[Place, Observation],
    metrics: Sequence[str],
) -> list[Difference]:
    """Return where trials that ran again differ from the store, which may hold more of them."""
    found: list[Difference] = []
    for column, metric in enumerate(metrics):
        before = {place: values[column] for place, values in stored.items()}
        now = {place: again[place].metrics[column] for place in stored.keys() & again.keys()}
        found += _differences(metric, before, now)
    return found


def from_stored_draws(
    checksums: Mapping[Place, float], again: Mapping[Place, Observation]
) -> list[Difference]:
    """Return where trials that ran again drew other data than an earlier run recorded."""
    now = {place: seen.draw.checksum for place, seen in again.items()}
    return list(_differences(_DATA, checksums, now))


def identical(observations: Mapping[Place, Observation]) -> list[tuple[Place, Observation]]:
    """Return a trial of each cell and estimator whose trials are alike and drew nothing."""
    found = []
    for trials in _by_row(observations).values():
        (place, seen), *others = trials
        # As text, NaN equals NaN.
        alike = bool(others) and all(repr(other) == repr(seen) for _, other in others)
        if alike and seen.metrics and not (seen.draw.used_rng or seen.estimate.used_rng):
            found.append((place, seen))
    return found


def drew_nothing(observations: Mapping[Place, Observation]) -> dict[int, bool]:
    """Say, for each estimator, whether neither it nor its draws touched any generator."""
    verdicts: dict[int, bool] = {}
    for place, seen in observations.items():
        drew = any(trace.used_rng or trace.moved for trace in (seen.draw, seen.estimate))
        verdicts[place.estimator] = verdicts.get(place.estimator, True) and not drew
    return verdicts


def has_fixed_data(observations: Mapping[Place, Observation]) -> bool:
    """Say whether, in some cell, every trial had the same data and drew nothing for it."""
    return any(
        len(trials) > 1
        and not trials[0][1].draw.used_rng
        and len({repr(seen.draw) for _, seen in trials}) == 1
        for trials in _by_row(observations).values()
    )


def _columns(seen: Observation) -> list[float]:
    return [*seen.metrics, seen.draw.checksum, seen.estimate.checksum]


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
        for estimator, own in rows.items()
        if all(
            len(set(values)) < len(values) or all(value.is_integer() for value in values)
            for values in zip(*own, strict=True)
        )
    }


def _by_row[Item](
    values: Mapping[Place, _Item],
) -> dict[tuple[int, int], list[tuple[Place, _Item]]]:
    """Group trials by their cell and estimator."""
    rows = defaultdict(list)
    for place, value in values.items():
        rows[place.cell, place.estimator].append((place, value))
    return rows
