"""What feature selection and tuning share: the searches by name, and a classifier's cross-validated error.

The folds keep each group, such as a patient, whole. Otherwise data leakage would reward the features and
settings that recognise patients.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optim.baselines import random_search
from optim.eo import equilibrium
from optim.hho import harris_hawks
from optim.mfo import moth_flame
from optim.search import SearchResult
from scratchnet.arguments import one_of, whole_number
from scratchnet.classic.inputs import checked_rows, numbered, numbered_classes

Map = Callable[..., Iterable[Any]]  # the builtin `map`, or a pool's
Method = Callable[..., SearchResult]

SEARCHES: dict[str, Method] = {
    "mfo": moth_flame,
    "eo": equilibrium,
    "hho": harris_hawks,
    "random": random_search,
}


def search_method(method: str | Method) -> Method:
    return method if callable(method) else SEARCHES[one_of("method", method, SEARCHES)]


def labelled_rows(X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """X as finite rows, and y with a label for each, of two classes or more."""
    rows = checked_rows(X)
    names, classes = numbered_classes(y, len(rows))
    if len(names) < 2:
        raise ValueError(f"y holds one class, {names[0]}; two or more are needed")
    return rows, names[classes]


def require_maker(classifier: Any) -> None:
    """Every fit needs a new classifier, where scikit-learn's users are used to giving one to copy."""
    if not callable(classifier):
        raise ValueError(f"classifier must be a class or a function that makes one, not {classifier!r}")


def inner_folds(labels: np.ndarray, groups: ArrayLike | None, folds: int, seed: int) -> np.ndarray:
    """A fold for each row, with no group split. Fewer groups than `folds` get a fold each."""
    from scratchnet.data import InputError, stratified_folds  # here, since that package loads the readers

    if groups is None:
        raise ValueError(
            f"groups must name the patient of each of the {len(labels)} rows;"
            f" if no two rows belong together, give range({len(labels)})"
        )
    names, groups = numbered("groups", groups, len(labels))
    folds = min(whole_number("folds", folds, 2), len(names))
    fold = stratified_folds(labels, groups, folds, seed) if folds > 1 else np.ones(len(labels), int)
    if any(len(np.unique(labels[fold != k])) < 2 for k in np.unique(fold)):
        raise InputError("too few groups to validate on: a fold would leave under two classes to train on")
    return fold


def validation_error(
    new_classifier: Callable[[], Any], X: np.ndarray, y: np.ndarray, fold: np.ndarray
) -> float:
    """The share of rows that are misclassified, each by a classifier fitted on the other folds."""
    wrong = 0
    for k in np.unique(fold):
        train, test = fold != k, fold == k
        classifier = new_classifier()
        classifier.fit(X[train], y[train])
        wrong += int(np.count_nonzero(classifier.predict(X[test]) != y[test]))
    return wrong / len(y)
