"""The four operations on whole arrays, on either device. A device array has no operators of its own."""

from scratchnet.kernels.elementwise import elementwise


@elementwise
def add(a: float, b: float) -> float:
    return a + b


@elementwise
def subtract(a: float, b: float) -> float:
    return a - b


@elementwise
def multiply(a: float, b: float) -> float:
    return a * b


@elementwise
def divide(a: float, b: float) -> float:
    return a / b
