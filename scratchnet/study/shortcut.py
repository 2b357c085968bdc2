"""The shortcut control: how well can the class be told without the tumour?

Whoever made a data set chose its slices, and a slice's plane and height may betray its class. So a black box
is put over each tumour, and the test scans are classified again in three ways:

    by the pipeline     It never saw such boxes in training. A high score shows that it reads more than the
                        tumour; a low one may only show that it is confused.
    by thumbnails       Nearest neighbours among the blanked training scans: what the data give away.
    by the box          Nearest neighbours by the box's place and size, which both of the above can see too.

A box, unlike a blank in the tumour's shape, hides the outline. A scan without tumour borrows another's box,
or the lack of one would name its class. None of this reaches the pipeline's training or its real answers.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scratchnet.data import Dataset, Scan
from scratchnet.study.metrics import accuracy_interval, majority_share
from scratchnet.study.pipeline import Pipeline
from scratchnet.study.reading import describe_scans

MARGIN = 0.03  # of the scan's side, about the tumour
NEIGHBOURS = 15


@dataclass(frozen=True)
class Control:
    rows: np.ndarray  # (N,) those of the data set's scans that have a class
    boxes: np.ndarray  # (N, 4) top, bottom, left and right, as shares of the scan's sides
    thumbnails: np.ndarray  # (N, 32, 32) blanked
    inputs: np.ndarray  # rows of `Pipeline.describe`, for the tested scans alone, blanked

    def metrics(
        self,
        predicted: np.ndarray,
        labels: np.ndarray,
        groups: np.ndarray,
        fold: np.ndarray,
        tested: np.ndarray,
    ) -> dict[str, Any]:
        """`predicted` has the pipeline's class for each of `inputs`. The others are of the whole data set."""
        labels, groups, fold = labels[self.rows], groups[self.rows], fold[self.rows]
        tested = np.searchsorted(self.rows, tested)
        pixels = self.thumbnails.reshape(len(labels), -1).astype(np.float32)
        pixels /= np.maximum(np.linalg.norm(pixels, axis=1, keepdims=True), 1)  # the tumour set their scale
        truth = labels[tested]
        return {
            "accuracy": float(np.mean(predicted == truth)),
            "accuracy_interval": accuracy_interval(predicted == truth, groups[tested]),
            "thumbnail_accuracy": float(np.mean(_by_neighbours(pixels, labels, fold, tested) == truth)),
            "box_accuracy": float(np.mean(_by_neighbours(self.boxes, labels, fold, tested) == truth)),
            "largest_class_share": majority_share(truth),
            "margin": MARGIN,
        }


def prepare_control(
    pipeline: Pipeline, dataset: Dataset, thumbnails: np.ndarray, tested: np.ndarray
) -> Control | None:
    """None unless scans with a class are `tested`, and all that have one also have a mask."""
    rows = np.flatnonzero([scan.label != "" for scan in dataset.scans])
    if not (len(tested) and len(rows) and all(dataset.scans[row].has_mask for row in rows)):
        return None
    boxes = np.array([box_about(np.asarray(dataset.scans[row].mask())) for row in rows])
    bare = np.isnan(boxes[:, 0])
    if bare.all():
        return None
    boxes[bare] = np.random.default_rng(0).choice(boxes[~bare], bare.sum())
    scans = [_blanked_scan(dataset.scans[row], boxes[np.searchsorted(rows, row)]) for row in tested]
    small = np.stack([blank(thumbnail, box) for thumbnail, box in zip(thumbnails[rows], boxes, strict=True)])
    return Control(rows, boxes, small, describe_scans(pipeline, scans).inputs)


def box_about(mask: np.ndarray) -> np.ndarray:
    """Top, bottom, left and right, as shares of the sides and with the margin. NaN for an empty mask."""
    if not mask.any():
        return np.full(4, np.nan)
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    tight = np.array([rows[0], rows[-1] + 1, columns[0], columns[-1] + 1]) / np.repeat(mask.shape, 2)
    return np.clip(tight + MARGIN * np.array([-1, 1, -1, 1]), 0, 1)


def blank(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """A copy in which every pixel that the box touches is as dark as the darkest one outside it."""
    top, bottom, left, right = box * np.repeat(image.shape, 2)
    inside = np.zeros(image.shape, bool)
    inside[math.floor(top) : math.ceil(bottom), math.floor(left) : math.ceil(right)] = True
    return np.where(inside, image.min(where=~inside, initial=image.max()), image)


def _blanked_scan(scan: Scan, box: np.ndarray) -> Scan:
    return replace(scan, source=lambda: blank(scan.image(), box), mask_source=None)


def _by_neighbours(X: np.ndarray, labels: np.ndarray, fold: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """The class of each tested row, by its neighbours in the other folds."""
    from scratchnet.classic import KNN

    predicted = np.empty_like(labels)
    for test in (fold == k for k in np.unique(fold[tested])):
        neighbours = min(NEIGHBOURS, np.bincount(labels[~test]).min())
        predicted[test] = KNN(int(neighbours)).fit(X[~test], labels[~test]).predict(X[test])
    return predicted[tested]
