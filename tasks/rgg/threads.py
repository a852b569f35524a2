"""A loop shared among the cores. In a sweep each trial has one core, and the loop runs inline."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

# The fewest vertices for which threads are started: on a small graph, handing work over costs more
# than it saves. No benchmark fixes the exact value.
_SHARED_FROM = 3000


def thread_count(n: int) -> int:
    """Return the threads to use on n vertices, within OMP_NUM_THREADS and NUMBA_NUM_THREADS."""
    if n < _SHARED_FROM:
        return 1
    cores = int(numba.config.NUMBA_NUM_THREADS)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit() and int(limit) > 0:
        return min(cores, int(limit))
    return cores


def in_threads[Result](function: Callable[[int], Result], count: int) -> list[Result]:
    """Return `function(0)` to `function(count - 1)`, each computed in a thread of its own."""
    if count == 1:
        return [function(0)]
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, range(count)))


def serial_blas(n: int) -> AbstractContextManager[Any]:
    """Return a context that holds BLAS to one thread, if work on n vertices uses threads of ours.

    BLAS's idle threads spin, and would take the cores from them.
    """
    if thread_count(n) == 1:
        return nullcontext()
    limited: AbstractContextManager[Any] = _libraries().limit(limits=1, user_api="blas")
    return limited


@cache
def _libraries() -> Any:
    return ThreadpoolController()
