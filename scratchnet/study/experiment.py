"""Cross-validation: each fold is tested by a pipeline that was fitted on the other folds alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from scratchnet.data import Dataset, Groups
from scratchnet.study.metrics import summarise
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.training import Training


@dataclass(frozen=True)
class Results:
    dataset: Dataset
    groups: Groups
    fold: np.ndarray  # (N,) the fold of every scan
    tested: np.ndarray  # (n,) the scans whose fold was run
    probabilities: np.ndarray  # (n, classes) for those

    def metrics(self, seed: int) -> dict[str, Any]:
        labels, fold = self.dataset.labels[self.tested], self.fold[self.tested]
        scores = summarise(
            labels, self.probabilities, self.groups.index[self.tested], self.dataset.classes, seed
        )
        correct = self.probabilities.argmax(axis=1) == labels
        return {
            **scores,
            "fold_accuracy": {str(k): float(correct[fold == k].mean()) for k in np.unique(fold)},
        }


def cross_validate(
    new_pipeline: Callable[[], Pipeline], everything: Training, fold: np.ndarray, to_run: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The scans in the folds `to_run`, and their class probabilities."""
    inputs, labels, groups = everything.inputs, everything.labels, everything.groups
    probabilities = np.zeros((len(labels), labels.max() + 1))
    for k in to_run:
        train, test = fold != k, fold == k
        pipeline = new_pipeline().fit(Training(inputs[train], labels[train], groups[train]))
        probabilities[test] = pipeline.predict(inputs[test]).probabilities
        accuracy = np.mean(probabilities[test].argmax(axis=1) == labels[test])
        print(f"  fold {k}: {accuracy:.1%} of {test.sum()} scans right, after training on {train.sum()}")
    tested = np.flatnonzero(np.isin(fold, to_run))
    return tested, probabilities[tested]
