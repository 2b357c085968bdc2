"""One live run to a folder. The lock is the operating system's, so it ends if its process is killed."""

import contextlib
import threading
from pathlib import Path

import filelock

LOCK = ".lock"


class _Held(threading.local):
    """Two threads of one process may each be running a command."""

    def __init__(self) -> None:
        self.locks: dict[Path, filelock.BaseFileLock] = {}


_held = _Held()


def try_to_lock(folder: Path) -> bool:
    """Lock `folder` until `unlock_folders`, unless another run has it. Says whether this run has it now."""
    path = folder.resolve() / LOCK
    if path not in _held.locks:
        lock = filelock.FileLock(path)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            return False
        _held.locks[path] = lock
    return True


def unlock_folders() -> None:
    """The lock file goes first: filelock tells a waiting run that it has locked a deleted file."""
    while _held.locks:
        path, lock = _held.locks.popitem()
        with contextlib.suppress(OSError):  # on Windows, filelock deletes it
            path.unlink()
        lock.release()
