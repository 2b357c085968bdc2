"""The rows that a network is trained or validated on."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from scratchnet import random
from scratchnet.arguments import refuse_masked
from scratchnet.nn.inference import Arrays, as_tuple, count_rows
from scratchnet.nn.truth import refuse_not_finite


class Examples:
    """Inputs and targets with one row for each example; either may be a tuple of arrays.

    `groups` names each row's patient, so that `fit` can refuse to validate on a patient that it trains on.
    `examples[rows]` picks rows, by numbers, a slice or a mask.
    """

    def __init__(self, inputs: Arrays, targets: Arrays, groups: Any = None) -> None:
        self.inputs = as_tuple("Examples: an input", inputs)
        self.targets = as_tuple("Examples: a target", targets)
        refuse_masked("Examples: groups", groups)
        self.groups = None if groups is None else np.asarray(groups)
        count_rows("Examples", (*self.inputs, *self.targets, *([] if self.groups is None else [self.groups])))
        for target in self.targets:
            refuse_not_finite("Examples: a target", target)
        if self.groups is not None:
            refuse_not_finite("Examples: groups", self.groups)

    def __len__(self) -> int:
        return len(self.inputs[0])

    def __getitem__(self, rows: Any) -> "Examples":
        if isinstance(rows, int | np.integer):  # it would drop the rows' axis, and make rows of the next
            raise TypeError(f"Examples: pick rows by a list, a slice or a mask, as in examples[[{rows}]]")
        refuse_masked("Examples: the choice of rows", rows)
        inputs, targets = (tuple(array[rows] for array in arrays) for arrays in (self.inputs, self.targets))
        return Examples(inputs, targets, None if self.groups is None else self.groups[rows])

    def count_batches(self, size: int) -> int:
        """A lone last row joins the batch before it: batch norm cannot take the variance of one value."""
        return len(self._starts(size))

    def batches(self, size: int, order: np.ndarray) -> Iterator["Examples"]:
        return (self[rows] for rows in self.rows_of_batches(size, order))

    def rows_of_batches(self, size: int, order: np.ndarray) -> list[np.ndarray]:
        return np.split(order, self._starts(size)[1:])

    def augmented(self, augment: Callable[..., Any] | None) -> "Examples":
        return Examples(*augment(self.inputs, self.targets, random.generator())) if augment else self

    def _starts(self, size: int) -> range:
        return range(0, max(len(self) - (size > 1), 1), size)

    def checksum(self) -> int:
        """Tells these rows from those of another fold or data set."""
        checksum = 0
        for array in (*self.inputs, *self.targets):
            for start in range(0, len(array), 256):  # a little at a time, since `tobytes` copies
                checksum = zlib.crc32(array[start : start + 256].tobytes(), checksum)
        return checksum
