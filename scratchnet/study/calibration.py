"""How sure a classifier is: making its probabilities mean what they say, and measuring whether they do.

A scan's confidence is the probability of its predicted class. A classifier is calibrated if, of the scans
that it answers with the confidence c, the share c is right.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

BINS = 15  # of equal width, from 0 to 1
SURER, LESS_SURE = 0.5, 1.5  # the prior's standard deviation of log T, below 0 and above
SHARES_ANSWERED = (1.0, 0.95, 0.9, 0.8, 0.7, 0.5)


def fit_temperature(logits: np.ndarray, labels: np.ndarray, groups: np.ndarray | None = None) -> float:
    """The T for which softmax(logits / T) best explains `labels`. Dividing by it changes no predicted class.

    Give it patients that the network was not trained on. With n of them, it minimises

        n · mean cross-entropy(logits / T) + (log T / σ)² / 2

    Alone, the first term would drive T to 0 whenever all rows are right, as a few patients often are. The
    second holds T near 1 until there is evidence, and asks for more before it lets the network grow surer.
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    logits, labels = np.asarray(logits, np.float64), np.asarray(labels)
    if logits.ndim != 2 or labels.shape != logits.shape[:1] or not np.isfinite(logits).all():
        shapes = f"{logits.shape} and {labels.shape}"
        raise ValueError(f"fit_temperature: needs finite logits (N, classes) and labels (N,), not {shapes}")
    if not len(labels):
        return 1.0
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= logits.shape[1]:
        raise ValueError(f"fit_temperature: labels must be whole numbers from 0 to {logits.shape[1] - 1}")
    if groups is not None and len(groups) != len(labels):
        raise ValueError(f"fit_temperature: needs a group for each of {len(labels)} rows, not {len(groups)}")
    n = len(labels) if groups is None else len(np.unique(groups))

    def cost(log_T: float) -> float:
        log_p = log_softmax(logits / np.exp(log_T), axis=1)[np.arange(len(labels)), labels]
        return -n * log_p.mean() + (log_T / (SURER if log_T < 0 else LESS_SURE)) ** 2 / 2

    return float(np.exp(minimize_scalar(cost, bounds=(-5, 5), method="bounded").x))


@dataclass(frozen=True)
class Calibration:
    """Turns any classifier's probabilities p, over K classes, into calibrated ones:

        q = (1 - ε) softmax(log p / T) + ε / K

    The temperature T (Guo et al. 2017) makes it more or less sure. But no T can lift a probability of 0, as
    trees and votes give, so the share ε is spread over all classes. The order of the classes stays the same.
    """

    temperature: float = 1.0
    smoothing: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.temperature < np.inf and 0 <= self.smoothing < 1):
            raise ValueError(f"no calibration has these values: {self}")

    @classmethod
    def fit(cls, probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> "Calibration":
        """On the answers for patients whom the classifier was not trained on."""
        n, K = probabilities.shape
        possible = probabilities[np.arange(n), labels] > 0
        T = fit_temperature(_logarithm(probabilities[possible]), labels[possible], groups[possible])
        ruled_out = (np.sum(~possible) + 1) / (n + 2)  # how often the true class gets 0, by Laplace's rule
        return cls(T, float(min(ruled_out * K / (K - 1), 0.99)))

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        from scipy.special import softmax

        tempered = softmax(_logarithm(probabilities) / self.temperature, axis=1)
        return (1 - self.smoothing) * tempered + self.smoothing / probabilities.shape[1]


def _logarithm(probabilities: np.ndarray) -> np.ndarray:
    """With a number in place of log 0, so far below all others that no temperature lifts it."""
    p = probabilities.astype(np.float64)
    return np.log(p, out=np.full_like(p, -1e6), where=p > 0)


def reliability(confidence: np.ndarray, correct: np.ndarray, bins: int = BINS) -> list[dict[str, Any]]:
    """For each bin (low, high] of confidence that holds scans: their number, mean confidence and accuracy."""
    edges = np.arange(bins + 1) / bins
    index = np.searchsorted(edges[1:-1], confidence)
    return [
        {
            "low": float(edges[b]),
            "high": float(edges[b + 1]),
            "scans": int(np.sum(index == b)),
            "confidence": float(confidence[index == b].mean()),
            "accuracy": float(correct[index == b].mean()),
        }
        for b in np.unique(index)
    ]


def calibration_error(confidence: np.ndarray, correct: np.ndarray, bins: int = BINS) -> float:
    """The expected calibration error: Σ_b (n_b / n) |accuracy_b - confidence_b|, over the bins."""
    gaps = (b["scans"] * abs(b["accuracy"] - b["confidence"]) for b in reliability(confidence, correct, bins))
    return sum(gaps) / len(confidence)


def accuracy_by_share(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """(n,): the accuracy if only the surest 1, 2, ... n scans are answered.

    Scans of equal confidence have no order, so each counts with the mean of them all.
    """
    _, level, scans = np.unique(-confidence, return_inverse=True, return_counts=True)
    hits = np.repeat(np.bincount(level, correct) / scans, scans)
    return hits.cumsum() / np.arange(1, len(hits) + 1)


def summarise_confidence(confidence: np.ndarray, correct: np.ndarray) -> dict[str, Any]:
    curve, surest_first = accuracy_by_share(confidence, correct), np.sort(confidence)[::-1]
    last_rows = {share: max(round(share * len(curve)), 1) - 1 for share in SHARES_ANSWERED}
    return {
        "calibration_error": calibration_error(confidence, correct),
        "calibration": {
            "bins": BINS,
            "mean_confidence": float(confidence.mean()),
            "reliability": reliability(confidence, correct),
            "answered": [
                {"share": share, "least_confidence": float(surest_first[row]), "accuracy": float(curve[row])}
                for share, row in last_rows.items()
            ],
        },
    }
