"""What a pipeline says of scans, and how the answers for several batches or folds become one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Answers:
    """A row for each of n scans."""

    probabilities: np.ndarray  # (n, classes); (n, 0) if it was trained without labels
    masks: np.ndarray | None = (
        None  # (n, h, w) over what the pipeline saw: bool, or the probability of tumour
    )
    notes: Sequence[str] | None = None  # what went amiss with each, such as "no head found"; mostly ""
    stages: Mapping[str, np.ndarray] = field(default_factory=dict)  # probabilities of parts: "CNN alone"
    deviations: np.ndarray | None = None  # (n, d) from the training scans (out_of_distribution.py)

    @property
    def predicted(self) -> np.ndarray:
        """(n,) the likeliest class; 0 if there are none."""
        rows, classes = self.probabilities.shape
        return self.probabilities.argmax(axis=1) if classes else np.zeros(rows, int)

    def compact(self) -> "Answers":
        """With masks as bytes, 255 P(tumour)."""
        if self.masks is None or self.masks.dtype == np.uint8:
            return self
        return replace(self, masks=np.rint(self.masks * np.float32(255)).astype(np.uint8))


def join_answers(parts: Sequence[Answers], order: Any = slice(None)) -> Answers:
    """The rows of all `parts`, one after another, and then put in `order`."""

    def join(columns: list[Any]) -> Any:
        return None if columns[0] is None else np.concatenate(columns)[order]

    return Answers(
        join([part.probabilities for part in parts]),
        join([part.masks for part in parts]),
        join([part.notes or [""] * len(part.probabilities) for part in parts]).tolist(),
        {name: join([part.stages[name] for part in parts]) for name in parts[0].stages},
        join([part.deviations for part in parts]),
    )


def join_notes(*columns: Sequence[str] | None) -> list[str]:
    """For each scan, its notes from all `columns` as one text."""
    return ["; ".join(filter(None, notes)) for notes in zip(*filter(None, columns), strict=True)]


def count_notes(notes: Sequence[str]) -> dict[str, int]:
    """How many scans have each of the notes that `join_notes` joined."""
    return dict(Counter(part for note in notes for part in note.split("; ") if part))
