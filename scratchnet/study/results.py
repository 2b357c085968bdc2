"""Answers beside the truth: their scores, and their rows in predictions.csv."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from scratchnet.data import Scan
from scratchnet.study.answers import Answers
from scratchnet.study.calibration import summarise_confidence
from scratchnet.study.metrics import accuracy_interval, summarise
from scratchnet.study.outlines import Outlines, score_outlines
from scratchnet.study.outputs import csv_text, predictions_csv
from scratchnet.study.verdicts import Verdict, find_verdicts, true_verdicts, verdict_columns


@dataclass(frozen=True)
class Results:
    """n tested scans."""

    scans: list[Scan]
    classes: list[str]
    labels: np.ndarray  # (n,) indices into `classes`
    groups: np.ndarray  # (n,) names
    fold: np.ndarray  # (n,)
    answers: Answers
    thumbnails: np.ndarray

    @cached_property
    def outlines(self) -> Outlines | None:
        """None unless there are both predicted masks and true ones."""
        if self.answers.masks is None or not any(scan.has_mask for scan in self.scans):
            return None
        return score_outlines(self.scans, self.answers.masks)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return find_verdicts(self.scans, self.answers, self.classes, self.thumbnails) if self.classes else []

    def metrics(self, seed: int) -> dict[str, Any]:
        metrics = self._class_metrics(seed) if self.classes else {"classes": []}
        if self.outlines:
            metrics |= self.outlines.metrics()
        notes = Counter(part for note in self.answers.notes or () for part in note.split("; ") if part)
        return metrics | {"notes": dict(notes)}

    def _class_metrics(self, seed: int) -> dict[str, Any]:
        _, first_row, group = np.unique(self.groups, return_index=True, return_inverse=True)
        groups = first_row[group]  # numbered in the scans' order, so that names do not affect the interval
        correct = self.answers.probabilities.argmax(axis=1) == self.labels
        return summarise(self.labels, self.answers.probabilities, groups, self.classes, seed) | {
            **summarise_confidence(self.answers.probabilities.max(axis=1), correct),
            "fold_accuracy": {str(k): float(correct[self.fold == k].mean()) for k in np.unique(self.fold)},
            "stage_accuracy": {
                name: float(np.mean(probabilities.argmax(axis=1) == self.labels))
                for name, probabilities in self.answers.stages.items()
            },
        }

    def patient_metrics(self, seed: int) -> dict[str, Any]:
        """Of the verdicts, where there are patient ids."""
        if not self.verdicts:
            return {}
        correct = np.array([verdict.predicted for verdict in self.verdicts]) == true_verdicts(self.scans)
        interval = accuracy_interval(correct, np.arange(len(correct)), seed)
        scores = {"patients": len(correct), "accuracy": float(correct.mean()), "accuracy_interval": interval}
        return {"per_patient": scores}

    def patient_table(self) -> str:
        return csv_text(verdict_columns(self.verdicts) | {"label": true_verdicts(self.scans)})

    def table(self) -> str:
        before: dict[str, Any] = {
            "file": [scan.file for scan in self.scans],
            "group": self.groups.tolist(),
            "fold": self.fold.tolist(),
            "label": [scan.label for scan in self.scans],
        }
        after = slice_column(self.scans)
        if self.outlines:
            after["dice"] = self.outlines.dice.tolist()
        if any(self.answers.notes or ()):
            after["note"] = self.answers.notes
        probabilities = self.answers.probabilities
        labels = np.array(self.classes)[probabilities.argmax(axis=1) if self.classes else []]
        return predictions_csv(before, labels, probabilities, self.classes, after)


def slice_column(scans: list[Scan]) -> dict[str, Any]:
    """Only where some scan has a slice number."""
    numbers = [scan.slice for scan in scans]
    return {"slice": numbers} if set(numbers) != {None} else {}
