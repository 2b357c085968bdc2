"""The k-nearest-neighbour classifier."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.arguments import one_of, positive_number, whole_number
from scratchnet.classic.estimator import Classifier
from scratchnet.classic.neighbors import nearest
from scratchnet.classic.saving import require_indices
from scratchnet.classic.shortlist import TIE
from scratchnet.kernels import require_device

VOTE_POWERS = {"uniform": 0, "distance": 1, "squared_distance": 2}


class KNN(Classifier):
    """A row gets the class for which its k nearest training rows vote.

        metric    "euclidean"   sqrt(Σ (a - b)²)
                  "minkowski"   (Σ |a - b|^p)^(1/p); p = inf gives max |a - b|
                  "cosine"      1 - a·b / (|a| |b|); a row of zeros is at distance 1 from all
        weights   "uniform", "distance" (a vote counts 1/d) or "squared_distance" (1/d²).
                  With the last two, neighbours at distance 0 take all the votes.

    Ties go to the class that comes first in the sorted `classes_`, both among equally distant rows and among
    equal votes. So the order of the training rows never changes a prediction.
    """

    learned: ClassVar = {"rows_": "float rows features", "row_classes_": "int rows", "order_": "int rows"}

    def __init__(
        self,
        k: int = 5,
        metric: str = "euclidean",
        p: float = 2,
        weights: str = "uniform",
        device: str = "cpu",
    ) -> None:
        self.k, self.metric, self.p, self.weights, self.device = k, metric, p, weights, device

    def _fit(self, rows: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> None:
        """Keep a copy of the rows, sorted by class: of two equally near rows, the earlier one wins."""
        self.order_ = np.argsort(classes, kind="stable")
        self.rows_, self.row_classes_ = rows[self.order_], classes[self.order_]
        self._voters()  # refuses a k above the number of rows

    def kneighbors(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The distances to the k nearest training rows, and their indices, nearest first: (rows, k) each."""
        distances, neighbors = self._search(X)
        return distances, self.order_[neighbors]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each class's share of the votes."""
        distances, neighbors = self._search(X)
        # 1/d in units of the nearest neighbour's, so that no vote is infinite.
        closeness = np.divide(distances[:, :1], distances, out=np.ones_like(distances), where=distances > 0)
        weights = closeness ** VOTE_POWERS[self.weights]
        count, classes = len(distances), len(self.classes_)
        cell = np.arange(count)[:, None] * classes + self.row_classes_[neighbors]  # of each vote, in `votes`
        votes = np.bincount(cell.ravel(), weights.ravel(), count * classes).reshape(count, classes)
        most = votes.max(axis=1, keepdims=True)
        votes = np.where(votes * TIE >= most, most, votes)  # ties but for rounding become exact
        return votes / votes.sum(axis=1, keepdims=True)

    def _search(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        queries = self._new_rows(X)
        self._check_settings()
        k = self._voters()
        if self.metric != "cosine":
            p = 2.0 if self.metric == "euclidean" else float(self.p)
            return nearest(self.rows_, queries, k, p, self.device)
        # Between unit vectors, |a - b|² = 2 (1 - cos).
        rows, queries = _unit(self.rows_, spare_axis=0), _unit(queries, spare_axis=1)
        chords, neighbors = nearest(rows, queries, k, 2.0, self.device)
        return chords**2 / 2, neighbors

    def _voters(self) -> int:
        if self.k > len(self.rows_):
            raise ValueError(f"k is {self.k}, but there are only {len(self.rows_)} training rows")
        return int(self.k)

    def _check_state(self) -> None:
        require_indices("row_classes_", self.row_classes_, len(self.classes_))
        require_indices("order_", self.order_, len(self.rows_))
        self._voters()

    def _check_settings(self) -> None:
        whole_number("k", self.k, 1)
        one_of("metric", self.metric, ("euclidean", "cosine", "minkowski"))
        one_of("weights", self.weights, VOTE_POWERS)
        if self.p != math.inf:
            positive_number("p", self.p)
        if self.p != 2 and self.metric != "minkowski":
            raise ValueError(f"p={self.p} needs metric='minkowski', not {self.metric!r}")
        require_device(self.device)


class CappedKNN(KNN):
    """The presets' KNN: if there are fewer than k training rows, all of them vote."""

    def _voters(self) -> int:
        return min(int(self.k), len(self.rows_))


def _unit(rows: np.ndarray, spare_axis: int) -> np.ndarray:
    """The rows at length 1. A row of zeros points along one of two added axes, away from all others."""
    length = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return np.hstack([rows / np.where(length > 0, length, 1), (length == 0) * np.eye(2)[spare_axis]])
