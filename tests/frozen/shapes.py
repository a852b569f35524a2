"""The study of format2.zarr, which has all that format 2 adds.

It ran on `POINTS` with steps 10 and 20, and 6 trials. Then `late` was added to the metrics,
and a run of `whole` alone scored it. So the trials of `partial`, which kept too little, lack it.
"""

from dataclasses import dataclass

import numpy as np

POINTS = [{"a": 2.0, "kind": "é"}, {"a": 0.5, "kind": "x"}]


@dataclass(frozen=True)
class Shapes:
    steps: int
    a: float
    kind: str
    metrics = {"draw": {}, "path": {"lam": [0.5, 2.0]}, "small": {}, "late": {}}  # noqa: RUF012
    size = "steps"

    def sample(self, rng):
        return rng.random(), 1

    def score(self, estimate, truth):
        draw = estimate["draw"]
        small = draw if draw < 0.5 else None
        return {"draw": draw, "path": estimate["path"], "small": small, "late": draw - truth}


def whole(data):
    return {"draw": data, "path": data * np.array([0.5, 2.0])}


def partial(data):
    return whole(data) | {"note": "text is not kept"}
