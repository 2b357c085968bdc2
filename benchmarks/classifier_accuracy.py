"""Each classifier's accuracy beside scikit-learn's, on the same five folds of standardised features.

Three data sets come with scikit-learn. If the folder that SCRATCHNET_DATA names holds `figshare-256`, its 108
texture features are scored too, with patients kept apart. Seeds 0 to 4 change the folds and the models.
"""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from benchmarks._timing import wanted
from features import glcm_features, hog_descriptor, lbp_histogram
from scratchnet import classic
from scratchnet.data import find_groups, load_dataset, resize, scale_to_bytes, stratified_folds, thumbnail

PAIRS = {
    "RBF SVM": (classic.SVM(), SVC()),
    "linear SVM": (classic.SVM(kernel="linear"), SVC(kernel="linear")),
    "polynomial SVM": (classic.SVM(kernel="poly"), SVC(kernel="poly")),
    "tree": (classic.DecisionTree(), DecisionTreeClassifier()),
    "forest": (classic.RandomForest(), RandomForestClassifier()),
    "AdaBoost": (classic.AdaBoost(), AdaBoostClassifier()),
    "Gaussian naive Bayes": (classic.GaussianNB(), GaussianNB()),
    "LDA": (classic.LDA(), LinearDiscriminantAnalysis()),
    "softmax regression": (classic.SoftmaxRegression(), LogisticRegression()),
    "network by L-BFGS": (classic.ShallowNetwork(solver="lbfgs"), MLPClassifier(solver="lbfgs")),
    "network by Adam": (classic.ShallowNetwork(), MLPClassifier()),
}


def tables() -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """A name, rows, labels and groups."""
    for name in ("wine", "breast_cancer", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, X, y, np.arange(len(y))
    folder = Path(os.environ.get("SCRATCHNET_DATA", ""), "figshare-256")
    if folder.is_dir():
        data = load_dataset(folder)
        images = np.stack([resize(scale_to_bytes(scan.image()), 256) for scan in data.scans])
        X = np.hstack([glcm_features(images), hog_descriptor(images, cell=128), lbp_histogram(images)])
        groups = find_groups([*map(thumbnail, images)], [scan.patient for scan in data.scans])
        yield folder.name, X, data.labels, groups.index


def accuracies(model: Any, X: np.ndarray, y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """In percent, for each seed."""
    scores = []
    for seed in range(5):
        model.set_params(**dict.fromkeys({"seed", "random_state"} & model.get_params().keys(), seed))
        folds = PredefinedSplit(stratified_folds(y, groups, 5, seed))
        predicted = cross_val_predict(make_pipeline(classic.Standardizer(), model), X, y, cv=folds)
        scores.append(100 * np.mean(predicted == y))
    return np.array(scores)


def run() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    for table, *data in tables():
        for name, models in PAIRS.items():
            if wanted(label := f"{table}, {name}"):
                ours, theirs = (accuracies(model, *data) for model in models)
                spread = f"{theirs.min():.1f} to {theirs.max():.1f}"
                print(
                    f"  {label:<40}{ours.mean():6.1f}%, scikit-learn {theirs.mean():.1f}% ({spread})",
                    flush=True,
                )
