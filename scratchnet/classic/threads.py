"""Using every core, with results that do not depend on how many there are.

A sum that is cut among threads is rounded differently for each number of them. So whole jobs (a tree, a pair
of classes, a block of rows) go to the threads, and within a job everything runs on one.
"""

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, TypeVar

import numba

Result = TypeVar("Result")
WORTH_THREADS = 1 << 20  # about the nanoseconds of work that repay starting them
PER_JOB = 50_000  # and those that a job loses in waiting for Python's lock

_lock = threading.Lock()
_users = 0  # of `one_blas_thread`, in all threads
_limit = contextlib.ExitStack()
_this_thread = threading.local()


def in_threads(function: Callable[[Any], Result], jobs: Sequence[Any], work: float) -> list[Result]:
    """`[function(job) for job in jobs]`, on as many threads as Numba has. `work` guesses the nanoseconds."""
    threads = min(numba.get_num_threads(), len(jobs))
    if threads < 2 or work < WORTH_THREADS + PER_JOB * len(jobs):
        return [function(job) for job in jobs]
    abandoned = threading.Event()
    with ThreadPoolExecutor(threads, initializer=_start_thread, initargs=(abandoned,)) as pool:
        try:
            return list(pool.map(function, jobs))
        finally:
            abandoned.set()  # after Ctrl-C or an error, the pool waits for the jobs that have begun


def _start_thread(abandoned: threading.Event) -> None:
    numba.set_num_threads(1)
    _this_thread.abandoned = abandoned


def stop_if_abandoned() -> None:
    """A long job of `in_threads` calls this now and then, since Ctrl-C reaches only the main thread."""
    if hasattr(_this_thread, "abandoned") and _this_thread.abandoned.is_set():
        raise CancelledError


def blocks(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit holds for the whole process, so the first to enter sets it and the last to leave lifts it."""
    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(_blas_libraries().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()


@functools.cache
def _blas_libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    importlib.import_module("scipy.linalg")  # SciPy has a BLAS of its own, which must be loaded to be found
    return ThreadpoolController().select(user_api="blas")
