"""Answers beside the truth: their scores, and their rows in predictions.csv."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from scratchnet.data import Scan
from scratchnet.study.answers import Answers, count_notes, join_notes
from scratchnet.study.calibration import summarise_confidence
from scratchnet.study.masks import Masks, make_masks
from scratchnet.study.metrics import accuracy_interval, majority_share, summarise
from scratchnet.study.out_of_distribution import FAR, UNLIKE, is_constant
from scratchnet.study.outlines import Outlines, score_outlines
from scratchnet.study.outputs import csv_text, predictions_csv
from scratchnet.study.training import NO_CLASS
from scratchnet.study.verdicts import Verdict, find_verdicts, true_verdicts, verdict_columns


@dataclass(frozen=True)
class Results:
    """n tested scans. Classes are scored on those that have one, and masks on all."""

    scans: list[Scan]
    classes: list[str]
    labels: np.ndarray  # (n,) indices into `classes`, or NO_CLASS
    groups: np.ndarray  # (n,) names
    fold: np.ndarray  # (n,)
    answers: Answers
    thumbnails: np.ndarray
    frames: np.ndarray
    unfamiliar: np.ndarray  # (n,) bool: the scans that --predict would find too far from the training scans

    @cached_property
    def classified(self) -> np.ndarray:
        """The rows that have a class."""
        return np.flatnonzero(self.labels != NO_CLASS)

    @cached_property
    def masks(self) -> Masks | None:
        if self.answers.masks is None:
            return None
        withheld = self.unfamiliar | is_constant(self.thumbnails)
        return make_masks(self.scans, self.frames, self.answers.masks, withheld)

    @cached_property
    def outlines(self) -> Outlines | None:
        """None unless there are both predicted masks and true ones."""
        if self.masks is None or not any(scan.has_mask for scan in self.scans):
            return None
        return score_outlines(self.scans, self.masks)

    @cached_property
    def notes(self) -> list[str]:
        far = [f"{UNLIKE} ({FAR})" * is_far for is_far in self.unfamiliar.tolist()]
        return join_notes(
            far, self.masks.with_notes(self.answers.notes) if self.masks else self.answers.notes
        )

    @cached_property
    def verdicts(self) -> list[Verdict]:
        if not self.classes:
            return []
        found = self.scans, self.answers.predicted, self.classes, self.thumbnails, self.masks
        return find_verdicts(*found, self.unfamiliar)

    def metrics(self, seed: int) -> dict[str, Any]:
        metrics = self._class_metrics(seed) if self.classes else {"classes": []}
        if self.outlines:
            metrics |= self.outlines.metrics()
        return metrics | {"notes": count_notes(self.notes)}

    def _class_metrics(self, seed: int) -> dict[str, Any]:
        rows = self.classified
        labels, fold, probabilities = self.labels[rows], self.fold[rows], self.answers.probabilities[rows]
        _, first_row, group = np.unique(self.groups[rows], return_index=True, return_inverse=True)
        groups = first_row[group]  # numbered in the scans' order, so that names do not affect the interval
        correct = probabilities.argmax(axis=1) == labels
        return summarise(labels, probabilities, groups, self.classes, seed) | {
            **summarise_confidence(probabilities.max(axis=1), correct),
            "accuracy_counting_refusals": float(np.mean(correct & ~self.unfamiliar[rows])),
            "fold_accuracy": {str(k): float(correct[fold == k].mean()) for k in np.unique(fold)},
            "fold_majority_accuracy": {str(k): majority_share(labels[fold == k]) for k in np.unique(fold)},
            "stage_accuracy": {
                name: float(np.mean(stage[rows].argmax(axis=1) == labels))
                for name, stage in self.answers.stages.items()
            },
        }

    def patient_metrics(self, seed: int) -> dict[str, Any]:
        """Of the patient-level votes. If all patients are of one class, there is nothing to tell apart."""
        truth = np.array(true_verdicts(self.scans))
        if not self.verdicts or len(set(truth) - {""}) < 2:
            return {}
        correct = (np.array([verdict.predicted for verdict in self.verdicts]) == truth)[truth != ""]
        scores = {
            "patients": len(correct),
            "accuracy": float(correct.mean()),
            "accuracy_interval": accuracy_interval(correct, np.arange(len(correct)), seed),
            "majority_accuracy": majority_share(truth[truth != ""]),
        }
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
        if any(self.notes):
            after["note"] = self.notes
        probabilities = self.answers.probabilities
        labels = np.array(self.classes)[probabilities.argmax(axis=1) if self.classes else []]
        return predictions_csv(before, labels, probabilities, self.classes, after)


def slice_column(scans: list[Scan]) -> dict[str, Any]:
    """Only where some scan has a slice number."""
    numbers = [scan.slice for scan in scans]
    return {"slice": numbers} if set(numbers) != {None} else {}
