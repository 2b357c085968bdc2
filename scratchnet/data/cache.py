"""An LRU cache for what is slow to decode and too large to keep: a volume, or an archive in an archive."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class LruCache(Generic[T]):
    """The last two values, and earlier ones while all fit in `budget` bytes.

    Unlike `functools.lru_cache`, it makes a value once, however many threads ask for it at the same time.
    """

    def __init__(self, budget: int = 0) -> None:
        self.budget = budget
        self._lock = threading.Lock()
        self._entries: dict[Hashable, tuple[Any, list[T], int]] = {}  # a lock, the value once made, its size

    def get(self, key: Hashable, make: Callable[[], T], size: int = 1) -> T:
        with self._lock:
            entries = self._entries
            lock, made, _ = entries[key] = entries.pop(key, (threading.Lock(), [], size))
            while len(entries) > 2 and sum(entry[2] for entry in entries.values()) > self.budget:
                del entries[next(iter(entries))]
        with lock:
            if not made:
                made.append(make())
            return made[0]
