"""The saved state of searches: a `Stop` code for each target, estimator and setting.

The store does not search. It keeps these codes, and withdraws those whose trials have changed.
"""

import json

import numpy as np
from numpy.typing import NDArray

from ratesweep.analysis import targets
from ratesweep.analysis.targets import FOUND, Stop, Target
from ratesweep.sweeps.store.cube import ABSENT, Cube
from ratesweep.sweeps.store.editor import Editor
from ratesweep.sweeps.store.placement import rows_of
from ratesweep.sweeps.store.request import Indices, Space

_NOT_AT_A_LIMIT = (Stop.NOT_SEARCHED, Stop.UNFINISHED, *FOUND)


def read(cube: Cube, target: Target, space: Space, settings: Indices) -> NDArray[np.uint8]:
    """Return a target's codes as (estimator, setting). A setting is named by any of its cells."""
    codes = np.full((len(space.labels), len(settings)), Stop.NOT_SEARCHED, np.uint8)
    for name, stored_target in targets.stored(cube.catalog.attributes).items():
        if stored_target == target:
            rows = rows_of(cube, space, settings, name)
            codes[rows != ABSENT] = cube.per_cell(name).ravel()[rows[rows != ABSENT]]
    return codes


def write(
    cube: Editor, target: Target, space: Space, settings: Indices, codes: NDArray[np.uint8]
) -> None:
    """Save a target's codes, given as `read` returns them."""
    name = variable(cube, target)
    everywhere = cube.per_cell(name).copy()
    everywhere.reshape(-1)[rows_of(cube, space, settings, name)] = codes
    cube.save({name: everywhere})


def variable(cube: Editor, target: Target) -> str:
    """Return the name of the variable that holds a target's codes. It is made if need be."""
    known = list(targets.stored(cube.catalog.attributes).values())
    if target not in known:
        known.append(target)
    name = targets.variable(known.index(target))
    cube.grow({}, 0, [name])
    cube.annotate({"targets": json.dumps([each._asdict() for each in known])})
    return name


def reopen(cube: Editor, estimators: Indices | slice, metric: str | None = None) -> None:
    """Mark these estimators' searches, on one metric or any, as unfinished."""
    for name, target in targets.stored(cube.catalog.attributes).items():
        if metric not in (None, target.metric):
            continue
        codes = cube.per_cell(name).copy()
        was_searched = codes[estimators] != Stop.NOT_SEARCHED
        codes[estimators] = np.where(was_searched, Stop.UNFINISHED, Stop.NOT_SEARCHED)
        cube.save({name: codes})


def forget(cube: Editor, estimator: int) -> None:
    """Mark an estimator as never searched."""
    for name in targets.stored(cube.catalog.attributes):
        codes = cube.per_cell(name).copy()
        codes[estimator] = Stop.NOT_SEARCHED
        cube.save({name: codes})


def lift_limits(cube: Editor, space: Space, cells: Indices, grows: NDArray[np.bool_]) -> None:
    """Where a search ended at a limit and more trials come, leave N* to the trials again.

    `grows` says which estimators get more trials in which of the `cells`.
    """
    for name in targets.stored(cube.catalog.attributes):
        codes = cube.per_cell(name).copy()
        rows = rows_of(cube, space, cells, name)[grows]
        rows = rows[rows != ABSENT]
        at_a_limit = ~np.isin(codes.ravel()[rows], _NOT_AT_A_LIMIT)
        codes.reshape(-1)[rows[at_a_limit]] = Stop.NOT_SEARCHED
        cube.save({name: codes})
