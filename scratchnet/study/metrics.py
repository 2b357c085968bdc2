"""Scores of a classifier. Classes are indices from 0, and a score whose denominator is 0 is NaN."""

from typing import Any

import numpy as np


def confusion_matrix(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """C[i, j] counts the scans of class i that were called j."""
    cells = np.asarray(labels, np.int64) * classes + predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def class_scores(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Each class against all others, from its true and false positives and negatives."""
    tp = np.diag(confusion).astype(np.float64)
    fp = confusion.sum(axis=0) - tp
    fn = confusion.sum(axis=1) - tp
    tn = confusion.sum() - tp - fp - fn
    with np.errstate(invalid="ignore"):
        return {
            "precision": tp / (tp + fp),
            "sensitivity": tp / (tp + fn),
            "specificity": tn / (tn + fp),
            "npv": tn / (tn + fn),
            "false_negative_rate": fn / (fn + tp),
            "false_discovery_rate": fp / (fp + tp),
            "f1": 2 * tp / (2 * tp + fp + fn),
            "jaccard": tp / (tp + fp + fn),
            "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
        }


def matthews(confusion: np.ndarray) -> float:
    """MCC over all classes: (c s - p.t) / sqrt((s^2 - p.p) (s^2 - t.t)).

    Of s scans c are right; t counts each class's scans, and p its predictions.
    """
    t, p = confusion.sum(axis=1, dtype=np.float64), confusion.sum(axis=0, dtype=np.float64)
    c, s = np.trace(confusion), t.sum()
    with np.errstate(invalid="ignore"):
        return float((c * s - p @ t) / np.sqrt((s**2 - p @ p) * (s**2 - t @ t)))


def roc_curve(positive: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false- and true-positive rates as the threshold falls past each distinct score, from (0, 0)."""
    rank = np.unique(-score, return_inverse=True)[1]
    fp, tp = (np.append(0, np.bincount(rank, side).cumsum()) for side in (~positive, positive))
    with np.errstate(invalid="ignore"):
        return fp / fp[-1], tp / tp[-1]


def auc(positive: np.ndarray, score: np.ndarray) -> float:
    """The area under the ROC curve: the chance that a positive outscores a negative, a tie counting half."""
    false_rate, true_rate = roc_curve(positive, score)
    return float(np.trapezoid(true_rate, false_rate))


def majority_share(labels: Any) -> float:
    """The baseline of any accuracy on these labels: that of always answering the commonest one."""
    return float(np.unique(labels, return_counts=True)[1].max() / len(labels))


def accuracy_interval(
    correct: np.ndarray, groups: np.ndarray, seed: int = 0, resamples: int = 2000
) -> tuple[float, float]:
    """The middle 95% of the accuracies of data sets that draw whole groups with replacement.

    A patient's slices tend to be right or wrong together, so drawing slices would give too narrow a range.
    """
    index = np.unique(groups, return_inverse=True)[1]
    hits, sizes = np.bincount(index, correct), np.bincount(index)
    if len(sizes) < 2:
        return 0.0, 1.0  # one patient says nothing of the spread between patients
    if correct.all() or not correct.any():  # every draw would agree; this is the exact binomial bound
        bound = 0.025 ** (1 / len(sizes))
        return (bound, 1.0) if correct.all() else (0.0, 1 - bound)
    drawn = np.random.default_rng(seed).integers
    draws = (drawn(len(sizes), size=len(sizes)) for _ in range(resamples))
    low, high = np.percentile([hits[draw].sum() / sizes[draw].sum() for draw in draws], [2.5, 97.5])
    return float(low), float(high)


def summarise(
    labels: np.ndarray, probabilities: np.ndarray, groups: np.ndarray, classes: list[str], seed: int = 0
) -> dict[str, Any]:
    """Every score, over all tested scans at once. Means over classes leave out those with no tested scan."""
    predicted = probabilities.argmax(axis=1)
    confusion = confusion_matrix(labels, predicted, len(classes))
    scores = {"scans": confusion.sum(axis=1), **class_scores(confusion)}
    scores["auc"] = np.array([auc(labels == k, probabilities[:, k]) for k in range(len(classes))])
    tested = scores["scans"] > 0
    return {
        "accuracy": float(np.mean(predicted == labels)),
        "accuracy_interval": accuracy_interval(predicted == labels, groups, seed),
        "majority_class": classes[scores["scans"].argmax()],
        "majority_accuracy": majority_share(labels),
        "balanced_accuracy": float(scores["sensitivity"][tested].mean()),
        "f1": float(scores["f1"][tested].mean()),
        "auc": float(scores["auc"][tested].mean()),
        "mcc": matthews(confusion),
        "classes": classes,
        "confusion_matrix": confusion.tolist(),
        "per_class": {
            name: {score: values[k].item() for score, values in scores.items()}
            for k, name in enumerate(classes)
        },
    }
