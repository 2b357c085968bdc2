"""Switches for a `with` block or a decorated function. Each holds for the current thread alone."""

from collections.abc import Iterator
from contextlib import _GeneratorContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

Value = TypeVar("Value")
Switch: TypeAlias = "_GeneratorContextManager[None]"  # for a `with` block, or to decorate a function

recording = ContextVar("recording", default=True)
frozen: ContextVar[frozenset[int]] = ContextVar("frozen", default=frozenset())  # ids that get no gradient


@contextmanager
def switched(switch: ContextVar[Value], value: Value) -> Iterator[None]:
    before = switch.set(value)
    try:
        yield
    finally:
        switch.reset(before)


def no_grad() -> Switch:
    """Record nothing for backpropagation, which saves time and memory where no gradient is needed.

    Use it in a `with` block, or to decorate a function. It holds for the current thread.

    Examples
    --------
    >>> from scratchnet import Tensor, no_grad
    >>> x = Tensor(1.0, requires_grad=True)
    >>> with no_grad():
    ...     (x * 2).requires_grad
    False
    """
    return switched(recording, False)
