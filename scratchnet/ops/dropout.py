"""Dropout (Srivastava et al. 2014)."""

from typing import Any

import numpy as np

from scratchnet import random
from scratchnet.kernels import Array, jit, kernel, prange
from scratchnet.kernels.arrays.layout import arrange, empty_like
from scratchnet.kernels.arrays.strides import flat, order_of
from scratchnet.kernels.scalar import ZERO
from scratchnet.ops.checks import alike
from scratchnet.tensor import Tensor


def dropout(x: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """In training, zero each element with probability p, and divide the others by 1 - p.

    Whether an element is dropped is a hash of its position and of one random key. So threads share no state,
    both devices drop the same elements, and the gradient needs no stored mask: it is dropout of dy.
    """
    alike("dropout", x)
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p must be between 0 and 1, not {p}")
    if not training or p == 0:
        return x
    key, threshold = np.uint64(random.generator().bit_generator.random_raw()), np.uint64(p * 2**53)
    scale, order = x.dtype.type(1 / (1 - p) if p < 1 else 0), order_of(x.array.strides)

    def drop(values: Array) -> Array:
        values = arrange(values, order)
        kept = empty_like(values)
        _drop(flat(kept), flat(values), key, threshold, scale)
        return kept

    return Tensor.from_op("dropout", drop(x.array), (x, drop), keeps_inputs=False)


@jit
def _random_bits(key: Any, position: int) -> Any:
    """53 bits of the SplitMix64 generator's output at any position (Steele et al. 2014)."""
    z = key + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (z ^ (z >> np.uint64(31))) >> np.uint64(11)


@kernel(serial_below=1 << 14)
def _drop(y: Array, x: Array, key: Any, threshold: Any, scale: float) -> None:
    for i in prange(len(x)):
        y[i] = x[i] * (scale if _random_bits(key, i) >= threshold else ZERO)
