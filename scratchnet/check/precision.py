"""How much rounding a right function may show.

    tolerance = min(margin · ε · (3 + √n), ⅛) · magnitude

ε is the gap between 1 and the dtype's next number. A few roundings happen in any formula: hence the 3. Those
in a sum of n terms point either way, and so grow like √n. An input of large `magnitude` is itself known only
to ε times that. The margin leaves room for methods such as Winograd's, where the dtype has bits to spare.
And however long its sums, a result must have three bits right, or anything would pass in half precision.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from scratchnet.arguments import one_of


class Precision(NamedTuple):
    epsilon: float
    margin: int


PRECISIONS = {
    "float64": Precision(2.0**-52, 256),
    "float32": Precision(2.0**-23, 16),
    "float16": Precision(2.0**-10, 1),
    "bfloat16": Precision(2.0**-7, 1),
}
LOOSEST = 1 / 8
PIXELS = ("uint8", "uint16")


def tolerance_for(dtype: Any, terms: float = 1, magnitude: float = 1) -> float:
    """The relative error allowed in `dtype`, for sums of `terms` numbers."""
    epsilon, margin = PRECISIONS[one_of("dtype", dtype_name(dtype), PRECISIONS)]
    return min(margin * epsilon * (3 + math.sqrt(terms)), LOOSEST) * magnitude


def dtype_name(dtype: Any) -> str:
    """The name of a dtype of NumPy, PyTorch or JAX."""
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")


def storage(dtype: str) -> np.dtype:
    """NumPy has no bfloat16, so its numbers travel as float32."""
    return np.dtype("float32" if dtype == "bfloat16" else dtype)


def rounded(values: Any, dtype: str) -> np.ndarray:
    """A copy that holds the nearest numbers of `dtype`."""
    if dtype == "bfloat16":
        fraction, exponent = np.frexp(values)
        values = np.ldexp(np.rint(fraction * 256) / 256, exponent)
    return np.array(values, storage(dtype))


def narrowest(arrays: Any) -> str:
    """The name of the least precise float dtype among `arrays` of any framework; float64 if there is none."""
    names = PRECISIONS.keys() & {dtype_name(getattr(x, "dtype", None)) for x in arrays}
    return max(names, key=lambda name: PRECISIONS[name].epsilon, default="float64")
