"""Share a loop among the cores. In a sweep each trial has one, and these run inline."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

_Result = TypeVar("_Result")
_SHARED_FROM = 3000  # vertices; under this, handing work over costs more than it saves


def thread_count(n: int) -> int:
    """The cores that this process may use, within OMP_NUM_THREADS and NUMBA_NUM_THREADS."""
    if n < _SHARED_FROM:
        return 1
    cores, limit = int(numba.config.NUMBA_NUM_THREADS), os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit)) if limit.isdigit() and int(limit) else cores


def in_threads(function: Callable[[int], _Result], count: int) -> list[_Result]:
    if count == 1:
        return [function(0)]
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, range(count)))


def serial_blas(n: int) -> AbstractContextManager[Any]:
    """BLAS's idle threads spin, and would take the cores from ours."""
    return _libraries().limit(limits=1, user_api="blas") if thread_count(n) > 1 else nullcontext()


@cache
def _libraries() -> Any:
    return ThreadpoolController()
