"""What all estimators share: their settings, and the checks of their input.

They follow scikit-learn's protocol, so its `Pipeline`, `clone` and `cross_val_score` accept them. A
constructor only stores its arguments, `fit` checks them, and the names of what `fit` learns end in `_`.
"""

import inspect
import sys
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike


class Estimator:
    n_features_in_: int

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **settings: Any) -> Self:
        if unknown := settings.keys() - self.get_params().keys():
            raise ValueError(f"{type(self).__name__} has no setting {', '.join(sorted(unknown))}")
        vars(self).update(settings)
        return self

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{type(self).__name__}({settings})"

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this, so it is loaded already."""
        utils, classifies = sys.modules["sklearn.utils"], isinstance(self, Classifier)
        return utils.Tags(
            estimator_type="classifier" if classifies else None,
            target_tags=utils.TargetTags(required=classifies),
            classifier_tags=utils.ClassifierTags() if classifies else None,
            transformer_tags=utils.TransformerTags() if hasattr(self, "transform") else None,
        )

    def _new_rows(self, X: ArrayLike) -> np.ndarray:
        """Rows to predict or transform, checked against those that `fit` saw."""
        name = type(self).__name__
        if not hasattr(self, "n_features_in_"):
            raise ValueError(f"this {name} is not fitted yet: call fit first")
        rows = checked_rows(X)
        if rows.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {rows.shape[1]} features, but {name} was fitted on {self.n_features_in_}"
            )
        return rows


class Classifier(Estimator):
    """A subclass writes `fit` and `predict_proba`."""

    classes_: np.ndarray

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
        labels = _checked_labels(y, len(predicted))
        if isinstance(labels[0], str) != isinstance(predicted[0], str):  # no row could ever be right
            raise ValueError(f"y holds labels like {labels[:1]}, but fit was given ones like {predicted[:1]}")
        return float(np.mean(predicted == labels))

    def _training_set(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The checked rows, and each one's index into `classes_`, which this sets."""
        rows = checked_rows(X)
        try:
            self.classes_, classes = np.unique(_checked_labels(y, len(rows)), return_inverse=True)
        except TypeError:
            raise ValueError("y must hold labels of one kind, and none may be missing") from None
        self.n_features_in_ = rows.shape[1]
        return rows, classes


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


def _checked_labels(y: ArrayLike, count: int) -> np.ndarray:
    labels = np.asarray(y)
    if labels.shape not in ((count,), (count, 1)):
        raise ValueError(f"y must hold one label for each of the {count} rows; its shape is {labels.shape}")
    if (labels != labels).any():
        raise ValueError("y holds NaN: every row needs a label")
    return labels.reshape(count)
