"""What all estimators share: their settings, their saved state, and the checks of their input.

They follow scikit-learn's protocol, so its `Pipeline`, `clone` and `cross_val_score` accept them. A
constructor only stores its arguments, `fit` checks them, and the names of what `fit` learns end in `_`.
"""

import inspect
import sys
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.classic import saving


class Estimator:
    n_features_in_: int
    learned: ClassVar[dict[str, str]] = {}  # each array that `fit` sets: its kind, and the names of its axes

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **settings: Any) -> Self:
        known = self.get_params(deep=False)
        if unknown := settings.keys() - known.keys():
            raise ValueError(
                f"{type(self).__name__} has no setting {', '.join(sorted(unknown))}; "
                f"it has {', '.join(known) or 'none'}"
            )
        vars(self).update(settings)
        return self

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.get_params(deep=False).items())
        return f"{type(self).__name__}({settings})"

    def state_dict(self) -> dict[str, np.ndarray]:
        """The settings and all that `fit` learned, as plain arrays for `np.savez`."""
        self._require_fitted()
        return saving.state_of(self)

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> Self:
        """Become the estimator that gave `state`. A damaged state raises, and changes nothing."""
        vars(self).update(vars(saving.restored(self, state)))
        return self

    def _check_settings(self) -> None:
        """Raise a ValueError that names a setting which cannot be used."""

    def _check_state(self) -> None:
        """Raise a ValueError if the loaded arrays, whose shapes are right, cannot have come from `fit`."""

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this, so it is loaded already."""
        utils, classifies = sys.modules["sklearn.utils"], isinstance(self, Classifier)
        return utils.Tags(
            estimator_type="classifier" if classifies else None,
            target_tags=utils.TargetTags(required=classifies),
            classifier_tags=utils.ClassifierTags() if classifies else None,
            transformer_tags=utils.TransformerTags() if hasattr(self, "transform") else None,
        )

    def _require_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise ValueError(f"this {type(self).__name__} is not fitted yet: call fit first")

    def _new_rows(self, X: ArrayLike) -> np.ndarray:
        """Rows to predict or transform, checked against those that `fit` saw."""
        self._require_fitted()
        rows = checked_rows(X)
        name, features = type(self).__name__, self.n_features_in_
        if rows.shape[1] != features:
            raise ValueError(f"X has {rows.shape[1]} features, but {name} was fitted on {features}")
        return rows


class Classifier(Estimator):
    """A subclass writes `_fit` and `predict_proba`."""

    classes_: np.ndarray

    def fit(self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Learn from rows X and labels y. Inner folds, where there are any, keep each of `groups` whole."""
        self._check_settings()
        rows = checked_rows(X)
        names, classes = _numbered("y", y, len(rows))
        members = np.arange(len(rows)) if groups is None else _numbered("groups", groups, len(rows))[1]
        vars(self).pop("n_features_in_", None)  # if `_fit` fails, no mixture of two fits may be used
        self.classes_ = names
        self._fit(rows, classes, members)
        self.n_features_in_ = rows.shape[1]
        return self

    def _fit(self, rows: np.ndarray, classes: np.ndarray, groups: np.ndarray) -> None:
        """Learn from checked rows. `classes` holds each row's index into `classes_`."""
        raise NotImplementedError

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """A probability for each row and each of `classes_`."""
        raise NotImplementedError

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class of each row. Of equally probable ones, the first in `classes_`."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """The share of rows that are predicted correctly."""
        predicted = self.predict(X)
        labels = _checked_labels("y", y, len(predicted))
        if isinstance(labels[0], str) != isinstance(predicted[0], str):  # no row could ever be right
            raise ValueError(f"y holds labels like {labels[:1]}, but fit was given ones like {predicted[:1]}")
        return float(np.mean(predicted == labels))


def softmax(scores: np.ndarray) -> np.ndarray:
    """pₖ = exp(sₖ) / Σⱼ exp(sⱼ) along the last axis. Subtracting the largest score prevents overflow."""
    top = scores.max(axis=-1, keepdims=True)
    if not np.isfinite(top).all():
        raise ValueError("the scores overflow: X holds values far outside the range of the training rows")
    powers = np.exp(scores - top)
    return powers / powers.sum(axis=-1, keepdims=True)


def checked_rows(X: ArrayLike) -> np.ndarray:
    """X as finite float64 in C order."""
    try:
        rows = np.asarray(X)
        rows = rows.astype(
            np.float64, order="C", casting="unsafe" if rows.dtype == object else "same_kind", copy=False
        )
    except (TypeError, ValueError):
        raise ValueError("X must be a table of real numbers, with rows of equal length") from None
    if rows.ndim != 2 or rows.size == 0:
        raise ValueError(
            f"X must have the shape (rows, features), with at least one of each; it has {rows.shape}"
        )
    if not np.isfinite(rows).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise ValueError(f"X holds NaN or infinity, first in row {row}, column {column}")
    return rows


def _checked_labels(name: str, values: ArrayLike, count: int) -> np.ndarray:
    labels = np.asarray(values)
    if labels.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{name} must hold one label for each of the {count} rows; its shape is {labels.shape}"
        )
    if (labels != labels).any():
        raise ValueError(f"{name} holds NaN: every row needs a label")
    return labels.reshape(count)


def _numbered(name: str, values: ArrayLike, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels in order, and each row's index into them."""
    try:
        return np.unique(_checked_labels(name, values, count), return_inverse=True)
    except TypeError:
        raise ValueError(f"{name} must hold labels of one kind, and none may be missing") from None
