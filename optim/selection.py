"""Feature selection. A position in [-1, 1]^d keeps the features whose coordinates are above 0.

The box is centred so that an optimiser's pull toward the origin favours neither keeping nor dropping.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from optim.methods import Method, search_method
from optim.validation import Map, inner_folds, labelled_rows, validation_error
from scratchnet.arguments import one_of
from scratchnet.classic import KNN, Standardizer

MaskCost = Callable[[np.ndarray], np.ndarray]  # (n, features) bool -> (n,)
BUDGETS = {"distance": 15_000, "wrapper": 300}
POPULATIONS = {"distance": 30, "wrapper": 10}
SIZE_WEIGHT = 0.01


@dataclass(frozen=True)
class Selection:
    mask: np.ndarray  # (features,) bool: use X[:, mask]. It keeps at least one
    cost: float
    history: np.ndarray  # the best cost at the end of each iteration
    evaluations: int


def select_features(
    X: ArrayLike,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    objective: str = "distance",
    method: str | Method = "mfo",
    keep: float = 0.62,
    classifier: Callable[[], Any] | None = None,
    folds: int = 3,
    budget: int | None = None,
    population: int | None = None,
    seed: int = 0,
    map: Map = map,
) -> Selection:
    """Search for the columns of X that tell the classes y apart. Give it training rows only.

        "distance"  Σ (λ - d_j²) over the kept features, with d_j² from `class_distances`. Distance alone
                    would keep them all, so each pays λ, which the share `keep` of them exceed.
        "wrapper"   0.99 error + 0.01 share of features kept, as in EvoloPy-FS. The error is that of
                    `classifier()`, by default 5-NN on standardised features, over `folds` folds that keep
                    the `groups` whole. Each generation's new subsets are scored through `map`.

    The first candidate keeps every feature, so the result never costs more than that.
    """
    rows, labels = labelled_rows(X, y)
    search = search_method(method)
    if one_of("objective", objective, BUDGETS) == "distance":
        cost = _distance_cost(class_distances(rows, labels), keep)
    else:
        cost = _wrapper_cost(
            classifier or _FiveNeighbours, rows, labels, inner_folds(labels, groups, folds, seed), map
        )
    found = search(
        lambda positions: cost(positions > 0),
        -1,
        1,
        POPULATIONS[objective] if population is None else population,
        seed=seed,
        budget=BUDGETS[objective] if budget is None else budget,
        start=np.full(rows.shape[1], 0.5),
    )
    return Selection(found.position > 0, found.cost, found.history, found.evaluations)


def class_distances(X: ArrayLike, y: ArrayLike) -> np.ndarray:
    """d_j²: the squared gap between two classes' means of standardised feature j, averaged over all pairs."""
    rows, labels = labelled_rows(X, y)
    z = Standardizer().fit_transform(rows)
    means = np.array([z[labels == label].mean(axis=0) for label in np.unique(labels)])
    return 2 * means.var(axis=0, ddof=1)  # equals the mean of (a - b)² over pairs


def _distance_cost(distances: np.ndarray, keep: float) -> MaskCost:
    if not 0 < keep <= 1:
        raise ValueError(f"keep must be a share above 0 and at most 1, not {keep}")
    price = np.quantile(distances, 1 - keep) - distances
    return lambda masks: np.where(masks.any(axis=1), np.einsum("ij,j->i", masks, price), math.inf)


def _wrapper_cost(
    classifier: Callable[[], Any], X: np.ndarray, y: np.ndarray, fold: np.ndarray, map: Map
) -> MaskCost:
    known = {bytes(X.shape[1]): math.inf}  # costs by mask, at first only that of keeping nothing

    def score(mask: np.ndarray) -> float:
        error = validation_error(classifier, X[:, mask], y, fold)
        return (1 - SIZE_WEIGHT) * error + SIZE_WEIGHT * mask.mean()

    def cost(masks: np.ndarray) -> np.ndarray:
        if new := {mask.tobytes(): mask for mask in masks if mask.tobytes() not in known}:
            known.update(zip(new, map(score, list(new.values())), strict=True))
        return np.array([known[mask.tobytes()] for mask in masks])

    return cost


class _FiveNeighbours:
    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.standardizer = Standardizer().fit(X)
        self.knn = KNN(min(5, len(X))).fit(self.standardizer.transform(X), y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.knn.predict(self.standardizer.transform(X))
