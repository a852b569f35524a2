"""What runs inside a Ray worker."""

import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import lru_cache, singledispatch
from pathlib import Path
from typing import Any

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


def cached(function: Callable[..., Any], parameters: Mapping[str, Any]) -> Any:
    """Rebuild a function under `functools.cache`, while unpickling."""
    return lru_cache(**parameters)(function)


def dispatching(registry: Mapping[type, Callable[..., Any]]) -> Any:
    """Rebuild a function under `functools.singledispatch`, while unpickling."""
    function = singledispatch(registry[object])
    for kind, implementation in registry.items():
        function.register(kind, implementation)
    return function
