"""Using every core, with results that do not depend on how many there are.

A sum that is cut among threads is rounded differently for each number of them. So whole jobs (a tree, a pair
of classes, a block of rows) go to the threads, and within a job everything runs on one.
"""

import contextlib
import contextvars
import functools
import importlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numba
import numpy as np

from scratchnet.kernels.compiler import jit

Result = TypeVar("Result")
WORTH_THREADS = 1 << 20  # about the nanoseconds of work that repay starting them
PER_JOB = 50_000  # and those that a job loses in waiting for Python's lock
STEPS_PER_LAUNCH = 1 << 29  # a step is about a nanosecond of one thread
BUSY_WARPS = 4096  # about as many as a large GPU runs at once

_lock = threading.Lock()
_users = 0  # of `one_blas_thread`, in all threads
_limit = contextlib.ExitStack()
_this_thread = threading.local()


class ThreadPool(ThreadPoolExecutor):
    """A pool whose jobs see the switches of the thread that gave them, such as `reference_mode` and `use`."""

    def submit(self, function: Callable[..., Result], /, *arguments: Any, **options: Any) -> Future[Result]:
        return super().submit(contextvars.copy_context().run, lambda: function(*arguments, **options))


def in_threads(function: Callable[[Any], Result], jobs: Sequence[Any], work: float) -> list[Result]:
    """`[function(job) for job in jobs]`, on as many threads as Numba has. `work` guesses the nanoseconds."""
    threads = min(numba.get_num_threads(), len(jobs))
    if threads < 2 or work < WORTH_THREADS + PER_JOB * len(jobs):
        return [function(job) for job in jobs]
    abandoned = threading.Event()
    with ThreadPool(threads, initializer=_start_thread, initargs=(abandoned,)) as pool:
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


def launches(count: int, steps_each: float, threads: int = 1) -> list[slice]:
    """`range(count)` in slices that `threads` threads finish within about half a second.

    Python notices Ctrl-C only between two calls of compiled code, so long work takes a call for each slice.
    """
    return blocks(count, threads * max(int(STEPS_PER_LAUNCH / max(steps_each, 1)), 1))


def worker_count(jobs: int, device: str) -> int:
    """For a kernel whose workers each need scratch memory: threads on the CPU, warps on CUDA."""
    return min(jobs, numba.config.NUMBA_NUM_THREADS if device == "cpu" else BUSY_WARPS)


@jit
def share(jobs: int, worker: Any, workers: int) -> tuple[Any, Any]:
    """The first of a worker's jobs, and the end."""
    k = np.int64(worker)  # the index of a `prange` is unsigned
    return jobs * k // workers, jobs * (k + 1) // workers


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
