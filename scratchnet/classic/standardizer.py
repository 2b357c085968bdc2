"""Putting features on one scale, so that none dominates a distance."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from scratchnet.classic.estimator import Estimator, checked_rows


class Standardizer(Estimator):
    """z = (x - mean_) / scale_, with each feature's mean and standard deviation (over n) in training.

    A feature that is constant there gets the scale 1. `mean_` and `scale_` are the whole fitted state.
    """

    mean_: np.ndarray
    scale_: np.ndarray

    @property
    def n_features_in_(self) -> int:  # type: ignore[override]
        return len(self.mean_)

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        rows = checked_rows(X)
        shifted = rows - rows[0]  # a constant feature is now exactly zero, whatever the rounding of its mean
        self.mean_, deviation = rows[0] + shifted.mean(axis=0), shifted.std(axis=0)
        # A spread of a few roundings is noise, which must not be blown up into a feature.
        self.scale_ = np.where(deviation > 1e-14 * np.abs(self.mean_), deviation, 1.0)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        return (self._new_rows(X) - self.mean_) / self.scale_

    def fit_transform(self, X: ArrayLike, y: Any = None) -> np.ndarray:
        return self.fit(X).transform(X)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        return self._new_rows(X) * self.scale_ + self.mean_
