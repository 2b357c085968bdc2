"""Random subspace ensembles (Ho): the mean probabilities of learners that each see some of the features."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.arguments import whole_number
from scratchnet.classic.estimator import Classifier, softmax
from scratchnet.classic.knn import KNN
from scratchnet.classic.linear import LDA
from scratchnet.classic.saving import require_indices
from scratchnet.classic.settings import feature_count
from scratchnet.kernels.threads import in_threads, one_blas_thread


class Subspaces(Classifier):
    """Row l of `subspaces_` lists the features of learner l."""

    learned: ClassVar = {"subspaces_": "int learners chosen"}
    n_estimators: int
    max_features: float | str
    seed: int

    def _draw_subspaces(self, features: int) -> None:
        rng, chosen = np.random.default_rng(self.seed), feature_count(self.max_features, features)
        self.subspaces_ = np.sort([rng.permutation(features)[:chosen] for _ in range(self.n_estimators)])

    def _check_settings(self) -> None:
        whole_number("n_estimators", self.n_estimators, 1)
        whole_number("seed", self.seed, 0)

    def _check_state(self) -> None:
        if self.subspaces_.size == 0:
            raise ValueError("subspaces_ is empty")
        require_indices("subspaces_", self.subspaces_, self.n_features_in_)


class SubspaceDiscriminant(Subspaces):
    """Each learner is an `LDA`."""

    learned: ClassVar = Subspaces.learned | {
        "coef_": "float learners classes chosen",
        "intercept_": "float learners classes",
    }

    def __init__(
        self, n_estimators: int = 30, max_features: float | str = "ceil_half", seed: int = 0
    ) -> None:
        self.n_estimators, self.max_features, self.seed = n_estimators, max_features, seed

    def _fit(self, rows: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> None:
        self._draw_subspaces(rows.shape[1])

        def learner(subspace: np.ndarray) -> LDA:
            return LDA().fit(rows.take(subspace, axis=1), classes)

        learners = in_threads(learner, list(self.subspaces_), work=10 * len(rows) * self.subspaces_.size)
        self.coef_ = np.array([lda.coef_ for lda in learners])
        self.intercept_ = np.array([lda.intercept_ for lda in learners])

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        rows = self._new_rows(X)
        learners = zip(self.subspaces_, self.coef_, self.intercept_, strict=True)
        with one_blas_thread():
            return np.mean([softmax(rows[:, subspace] @ W.T + b) for subspace, W, b in learners], axis=0)


class SubspaceKNN(Subspaces):
    """Each learner is a `KNN`. Those are nothing but their rows, so the ensemble keeps one copy for all."""

    learned: ClassVar = Subspaces.learned | {"rows_": "float rows features", "row_classes_": "int rows"}

    def __init__(
        self, n_estimators: int = 30, max_features: float | str = "ceil_half", k: int = 1, seed: int = 0
    ) -> None:
        self.n_estimators, self.max_features, self.k, self.seed = n_estimators, max_features, k, seed

    def _fit(self, rows: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> None:
        self._draw_subspaces(rows.shape[1])
        self.rows_, self.row_classes_ = rows.copy(), classes
        self._learner(self.subspaces_[0])  # refuses a k that cannot be used

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        rows = self._new_rows(X)
        each = (self._learner(own).predict_proba(rows.take(own, axis=1)) for own in self.subspaces_)
        return np.asarray(sum(each)) / len(self.subspaces_)

    def _learner(self, subspace: np.ndarray) -> KNN:
        return KNN(self.k).fit(self.rows_.take(subspace, axis=1), self.row_classes_)

    def _check_state(self) -> None:
        super()._check_state()
        if not np.array_equal(np.unique(self.row_classes_), np.arange(len(self.classes_))):
            raise ValueError("row_classes_ must name every class, and no other")
        self._learner(self.subspaces_[0])
