"""Classifiers that work on rows of features, with scikit-learn's `fit`, `predict` and `predict_proba`."""

from scratchnet.classic.knn import KNN
from scratchnet.classic.standardizer import Standardizer

__all__ = ["KNN", "Standardizer"]
