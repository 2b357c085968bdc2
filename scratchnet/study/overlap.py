"""How well a predicted mask matches the true one, for a slice or a volume. An undefined score is NaN."""

from collections.abc import Sequence

import numpy as np


def pixel_counts(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """(TP, FP, FN, TN). Those of a patient's slices add up to those of the volume."""
    _require_one_shape(truth, predicted)
    tp = np.count_nonzero(np.logical_and(truth, predicted))
    fp, fn = np.count_nonzero(predicted) - tp, np.count_nonzero(truth) - tp
    return np.array([tp, fp, fn, truth.size - tp - fp - fn])


def overlap_scores(counts: np.ndarray, empty: float = np.nan) -> dict[str, np.ndarray]:
    """The scores of (..., 4) `pixel_counts`. Two empty masks have the Dice and Jaccard `empty`."""
    tp, fp, fn, tn = np.moveaxis(np.asarray(counts, np.float64), -1, 0)
    nothing = tp + fp + fn == 0
    with np.errstate(invalid="ignore"):
        return {
            "dice": np.where(nothing, empty, 2 * tp / (2 * tp + fp + fn)),
            "jaccard": np.where(nothing, empty, tp / (tp + fp + fn)),
            "pixel_accuracy": (tp + tn) / (tp + fp + fn + tn),
            "sensitivity": tp / (tp + fn),
            "specificity": tn / (tn + fp),
        }


def hausdorff95(truth: np.ndarray, predicted: np.ndarray, spacing: Sequence[float] | float = 1.0) -> float:
    """max(d(A, B), d(B, A)) for the masks' borders A and B, in the unit of `spacing`.

    d(A, B) is the 95th percentile, over the pixels of A, of the distance to the nearest pixel of B. The plain
    Hausdorff distance takes the maximum, and so is decided by one stray pixel. NaN if a mask is empty.
    """
    from scipy.spatial import KDTree

    _require_one_shape(truth, predicted)
    if not (truth.any() and predicted.any()):
        return np.nan
    A, B = _border(truth) * spacing, _border(predicted) * spacing
    return float(max(np.percentile(KDTree(to).query(points)[0], 95) for points, to in ((A, B), (B, A))))


def rim(mask: np.ndarray) -> np.ndarray:
    """The bool mask's pixels that have a side on the background, or on the image's edge."""
    framed, within = np.pad(mask, 1), mask.copy()
    for axis in range(mask.ndim):
        for side in (slice(None, -2), slice(2, None)):
            within &= framed[tuple(side if a == axis else slice(1, -1) for a in range(mask.ndim))]
    return mask & ~within


def _border(mask: np.ndarray) -> np.ndarray:
    """The coordinates of the mask's rim."""
    from scipy import ndimage

    (box,) = ndimage.find_objects((mask != 0).view(np.uint8))
    return np.argwhere(rim(mask[box] != 0)) + [side.start for side in box]


def _require_one_shape(truth: np.ndarray, predicted: np.ndarray) -> None:
    if truth.shape != predicted.shape:
        raise ValueError(f"the true mask is {truth.shape}, but the predicted one is {predicted.shape}")
