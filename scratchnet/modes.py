"""Switches for a `with` block or a decorated function. Each holds for the current thread alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Value = TypeVar("Value")

recording = ContextVar("recording", default=True)
fast_methods = ContextVar("fast_methods", default=True)
frozen: ContextVar[frozenset[int]] = ContextVar("frozen", default=frozenset())  # ids that get no gradient


@contextmanager
def switched(switch: ContextVar[Value], value: Value) -> Iterator[None]:
    before = switch.set(value)
    try:
        yield
    finally:
        switch.reset(before)


def no_grad() -> Any:
    """Record nothing on the tape: less time and memory where no gradient is needed."""
    return switched(recording, False)


def reference_mode() -> Any:
    """Compute float32 convolutions by their definition, as float64 ones always are."""
    return switched(fast_methods, False)
