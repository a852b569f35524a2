"""The function that a Ray worker runs."""

import os
import pickle
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ratesweep.tasks.protocol import Value
from ratesweep.tasks.trials import Outcomes, Span, Study, run_block


@dataclass(frozen=True)
class Launch:
    """A pickled `Study`, and the surroundings that the user's code had in the driver."""

    study: bytes
    home: str
    directory: str
    path: tuple[str, ...]


def work(
    launch: Launch, spans: Sequence[Span], cells: Mapping[int, dict[str, Value]], seconds: float
) -> Outcomes:
    with redirect_stdout(sys.stderr):  # standard output is for results
        return run_block(_study(launch), spans, cells, seconds)


@lru_cache(maxsize=1)
def _study(launch: Launch) -> Study:
    os.environ["HOME"] = launch.home
    if Path(launch.directory).is_dir():
        os.chdir(launch.directory)
    sys.path += [folder for folder in launch.path if folder not in sys.path]
    study: Study = pickle.loads(launch.study)
    return study
