"""Cutting long work into several launches. Python notices Ctrl-C only between two calls of compiled code."""

STEPS_PER_LAUNCH = 1 << 29  # a step is about a nanosecond of one thread


def launches(count: int, steps_each: float, threads: int = 1) -> list[slice]:
    """`range(count)` in slices that `threads` threads finish within about half a second."""
    size = threads * max(int(STEPS_PER_LAUNCH / max(steps_each, 1)), 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
