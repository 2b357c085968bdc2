"""Calibration: making a classifier's probabilities mean what they say, and measuring whether they do.

A prediction's confidence is the probability of its class. A classifier is calibrated if, of its predictions
with the confidence c, the share c is correct. Networks that have overfitted are usually overconfident.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

BINS = 15  # of equal width, from 0 to 1
SHARPER, SOFTER = 0.5, 1.5  # the prior's standard deviation of log T, below 0 and above
COVERAGES = (1.0, 0.95, 0.9, 0.8, 0.7, 0.5)


def fit_temperature(logits: np.ndarray, labels: np.ndarray, groups: np.ndarray | None = None) -> float:
    """Temperature scaling: find the T for which softmax(logits / T) best explains the labels.

    Dividing by T changes no predicted class. With n patients, T minimises

        n · mean cross-entropy(logits / T) + (log T / σ)² / 2

    Alone, the first term would drive T to 0 whenever all rows are correct, as those of a few patients often
    are. The second is a prior that holds T near 1. Its σ is smaller for T < 1, so making the network more
    confident takes more evidence than making it less so.

    Parameters
    ----------
    logits : ndarray, shape (N, K)
        For patients that the network was not trained on.
    labels : ndarray of int, shape (N,)
    groups : ndarray, shape (N,), optional
        Each row's patient. By default, each row counts as one.

    Returns
    -------
    float
        Above 1 if the network was overconfident.

    References
    ----------
    Guo, Pleiss, Sun and Weinberger, "On calibration of modern neural networks", ICML 2017. It has no prior.

    Examples
    --------
    A network that is 99.97% confident, and right three times in four:

    >>> import numpy as np
    >>> from scipy.special import softmax
    >>> from scratchnet.study import fit_temperature
    >>> logits, labels = np.tile([8.0, 0.0], (400, 1)), np.tile([0, 0, 0, 1], 100)
    >>> T = fit_temperature(logits, labels)
    >>> softmax(logits[0] / T).round(2).tolist()
    [0.75, 0.25]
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
        return -n * log_p.mean() + (log_T / (SHARPER if log_T < 0 else SOFTER)) ** 2 / 2

    return float(np.exp(minimize_scalar(cost, bounds=(-5, 5), method="bounded").x))


@dataclass(frozen=True)
class Calibration:
    """Turns any classifier's probabilities p, over K classes, into calibrated ones:

        q = (1 - ε) softmax(log p / T) + ε / K

    No temperature can lift a probability of 0, as trees and votes give, so the share ε is spread over all
    classes. The order of the classes stays the same.

    Parameters
    ----------
    temperature : float
        T. Above 1, it lowers the confidence.
    smoothing : float
        ε, from 0 to below 1.

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet.study.calibration import Calibration
    >>> Calibration(temperature=2.0).apply(np.array([[0.9, 0.1]])).round(2).tolist()
    [[0.75, 0.25]]
    """

    temperature: float = 1.0
    smoothing: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.temperature < np.inf and 0 <= self.smoothing < 1):
            raise ValueError(f"no calibration has these values: {self}")

    @classmethod
    def fit(cls, probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> "Calibration":
        """Fit T and ε on (N, K) probabilities for patients whom the classifier was not trained on."""
        n, K = probabilities.shape
        possible = probabilities[np.arange(n), labels] > 0
        T = fit_temperature(_logarithm(probabilities[possible]), labels[possible], groups[possible])
        ruled_out = (np.sum(~possible) + 1) / (n + 2)  # how often the true class gets 0, by Laplace's rule
        return cls(T, float(min(ruled_out * K / (K - 1), 0.99)))

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        """The calibrated (N, K) probabilities."""
        from scipy.special import softmax

        tempered = softmax(_logarithm(probabilities) / self.temperature, axis=1)
        return (1 - self.smoothing) * tempered + self.smoothing / probabilities.shape[1]


def _logarithm(probabilities: np.ndarray) -> np.ndarray:
    """With a number in place of log 0, so far below all others that no temperature lifts it."""
    p = probabilities.astype(np.float64)
    return np.log(p, out=np.full_like(p, -1e6), where=p > 0)


def reliability(confidence: np.ndarray, correct: np.ndarray, bins: int = BINS) -> list[dict[str, Any]]:
    """The points of a reliability diagram: accuracy against confidence, in bins of equal width.

    Parameters
    ----------
    confidence : ndarray, shape (N,)
        The probability of each predicted class.
    correct : ndarray of bool, shape (N,)
    bins : int

    Returns
    -------
    list of dict
        For each bin that holds rows: its edges ("low", "high"], their number "scans", their mean
        "confidence" and their "accuracy".

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet.study.calibration import reliability
    >>> reliability(np.array([0.75, 1.0]), np.array([False, True]), bins=2)
    [{'low': 0.5, 'high': 1.0, 'scans': 2, 'confidence': 0.875, 'accuracy': 0.5}]
    """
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
    """The expected calibration error: Σ_b (n_b / N) |accuracy_b - confidence_b|, over the bins b.

    Parameters
    ----------
    confidence : ndarray, shape (N,)
    correct : ndarray of bool, shape (N,)
    bins : int

    Returns
    -------
    float
        0 for a perfectly calibrated classifier.

    References
    ----------
    Naeini, Cooper and Hauskrecht, "Obtaining well calibrated probabilities using Bayesian binning",
    AAAI 2015.

    Examples
    --------
    Always certain, and right three times in four:

    >>> import numpy as np
    >>> from scratchnet.study.calibration import calibration_error
    >>> calibration_error(np.ones(4), np.array([True, True, True, False]))
    0.25
    """
    gaps = (b["scans"] * abs(b["accuracy"] - b["confidence"]) for b in reliability(confidence, correct, bins))
    return sum(gaps) / len(confidence)


def accuracy_by_share(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Accuracy against coverage, for a classifier that abstains on its least confident rows.

    Rows of equal confidence have no order, so each counts with the mean accuracy of them all.

    Parameters
    ----------
    confidence : ndarray, shape (N,)
    correct : ndarray of bool, shape (N,)

    Returns
    -------
    ndarray, shape (N,)
        The accuracy on the most confident 1, 2, ... N rows.

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet.study.calibration import accuracy_by_share
    >>> accuracy_by_share(np.array([0.5, 0.9, 0.8, 0.7]), np.array([False, True, True, True])).tolist()
    [1.0, 1.0, 1.0, 0.75]
    """
    _, level, ties = np.unique(-confidence, return_inverse=True, return_counts=True)
    hits = np.repeat(np.bincount(level, correct) / ties, ties)
    return hits.cumsum() / np.arange(1, len(hits) + 1)


def summarise_confidence(confidence: np.ndarray, correct: np.ndarray) -> dict[str, Any]:
    """Every measure of this module, by the names of metrics.json.

    Parameters
    ----------
    confidence : ndarray, shape (N,)
    correct : ndarray of bool, shape (N,)

    Returns
    -------
    dict
        "calibration_error", and under "calibration" the reliability diagram and the accuracy by coverage.

    Examples
    --------
    >>> import numpy as np
    >>> from scratchnet.study.calibration import summarise_confidence
    >>> summary = summarise_confidence(np.array([0.5, 0.9]), np.array([False, True]))
    >>> summary["calibration"]["answered"][-1]
    {'share': 0.5, 'least_confidence': 0.9, 'accuracy': 1.0}
    """
    curve, descending = accuracy_by_share(confidence, correct), np.sort(confidence)[::-1]
    last_rows = {share: max(round(share * len(curve)), 1) - 1 for share in COVERAGES}
    return {
        "calibration_error": calibration_error(confidence, correct),
        "calibration": {
            "bins": BINS,
            "mean_confidence": float(confidence.mean()),
            "reliability": reliability(confidence, correct),
            "answered": [
                {"share": share, "least_confidence": float(descending[row]), "accuracy": float(curve[row])}
                for share, row in last_rows.items()
            ],
        },
    }
