"""Noticing that an array was changed between the forward pass and `backward`.

Ops keep the arrays that their gradients need, not copies. So each block of memory has a guard. An op notes
the guard's state when it is recorded, and `backward` refuses to start if that state has changed.

Our own writers, such as the optimisers, count their writes. NumPy tells nobody of a write, so an array that
the user's code can reach is compared by a checksum. Most arrays never leave the engine, and cost nothing.
"""

import zlib
from typing import Any, TypeAlias

import numpy as np

from scratchnet.kernels import Array, jit

State: TypeAlias = tuple[int, int]
SMALL = 1 << 10  # elements whose checksum is not worth a compiled loop


class Guard:
    """Watches the memory of a tensor and of its views."""

    writes = 0
    shared: np.ndarray | None = None  # the memory, once the user's code can reach it
    noted = False  # whether an op has noted the state
    first_checksum = 0

    def share(self, array: Array) -> None:
        """Call this before the user's code gets the array. NumPy cannot write to one on CUDA."""
        if self.shared is None and isinstance(array, np.ndarray):
            self.first_checksum = checksum(array) if self.noted else 0
            self.shared = array

    def state(self) -> State:
        """The same value for as long as the memory is unchanged, even if it is shared in the meantime."""
        self.noted = True
        return self.writes, 0 if self.shared is None else checksum(self.shared) - self.first_checksum


def checksum(array: np.ndarray) -> int:
    if array.size < SMALL:
        return zlib.crc32(array.tobytes())
    with np.errstate(over="ignore"):  # the sum is meant to wrap round
        return int(_sum_of_hashes(array.ravel("K").view(np.uint32)))


@jit
def _sum_of_hashes(words: np.ndarray) -> Any:
    """Each word is scrambled together with its position, so that moving a value changes the sum too."""
    total = np.uint64(0)
    for position in range(len(words)):
        z = (np.uint64(position) << np.uint64(32)) | np.uint64(words[position])
        z = (z ^ (z >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        total += z ^ (z >> np.uint64(32))
    return total
