"""Two switches for a `with` block or a decorated function. Each holds for the current thread alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

recording = ContextVar("recording", default=True)
fast_methods = ContextVar("fast_methods", default=True)


@contextmanager
def _switched_off(switch: ContextVar[bool]) -> Iterator[None]:
    before = switch.set(False)
    try:
        yield
    finally:
        switch.reset(before)


def no_grad() -> Any:
    """Record nothing on the tape: less time and memory where no gradient is needed."""
    return _switched_off(recording)


def reference_mode() -> Any:
    """Compute float32 convolutions by their definition, as float64 ones always are."""
    return _switched_off(fast_methods)
