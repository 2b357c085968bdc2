"""Staying usable in a process that was forked, as `multiprocessing` does by default on Linux before 3.14.

The child gets a copy of the parent's memory, but only the thread that forked. An OpenMP pool would wait for
ever for its missing threads, and so would anyone who needs a lock that one of them held.
"""

import os
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

CAN_FORK = hasattr(os, "register_at_fork")
is_forked_child = False  # then every kernel runs on one thread


def hold_during_fork(lock: Any) -> None:
    """Let a fork wait for `lock`, so that the child finds it free and what it guards whole."""
    if CAN_FORK:
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def _note_fork() -> None:
    global is_forked_child
    is_forked_child = True


hold_during_fork(global_compiler_lock)
if CAN_FORK:
    os.register_at_fork(after_in_child=_note_fork)
