"""Selection and tuning for the classifier presets, with the ranges that are worth searching in each."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from optim.selection import select_features
from optim.spaces import Choice, Integer, Range, Real
from optim.tuning import BUDGET, Trial, tune_classifier
from optim.validation import Map, labelled_rows
from scratchnet import classic
from scratchnet.classic.inputs import feature_count
from scratchnet.classic.svm import gamma_of_width


@dataclass(frozen=True)
class Refinement:
    """Use it as `preset(name, seed, **settings).fit(X[:, kept], y)`."""

    kept: np.ndarray  # the numbers of the columns
    settings: dict[str, Any]
    trials: list[Trial]  # of the tuning, the best first


def refine_preset(
    name: str,
    X: ArrayLike,
    y: ArrayLike,
    groups: ArrayLike,
    *,
    select: str | None = None,
    objective: str = "distance",
    tune: str | None = None,
    budget: int | None = None,
    seed: int = 0,
    map: Map = map,
) -> Refinement:
    """Select features with the search named `select`, then tune the preset on them with the one named `tune`.

    `budget` counts the candidates of a wrapper, and again those of the tuning. The preset's own settings are
    tried first, and win a tie. Give it training rows only.
    """
    rows, labels = labelled_rows(X, y)
    classifier, kept = partial(classic.preset, name, seed), np.arange(rows.shape[1])
    if select:
        wrapper = objective == "wrapper"
        selection = select_features(
            rows,
            labels,
            groups,
            objective=objective,
            method=select,
            classifier=classifier if wrapper else None,
            budget=budget if wrapper else None,
            seed=seed,
            map=map,
        )
        kept = kept[selection.mask]
    if not tune:
        return Refinement(kept, {}, [])
    space, own = preset_space(name, len(kept))
    found = tune_classifier(
        classifier,
        space,
        rows[:, kept],
        labels,
        groups,
        method=tune,
        budget=BUDGET if budget is None else budget,
        start=own,
        seed=seed,
        map=map,
    )
    return Refinement(kept, found.settings, sorted(found.trials, key=lambda trial: trial.cost))


def preset_space(name: str, features: int) -> tuple[dict[str, Range], dict[str, Any]]:
    """The ranges of a preset's settings for so many features, and its own values in them."""
    whole = classic.preset(name)
    model = whole.classifier if isinstance(whole, classic.Standardized) else whole
    space, own = _space(model, features), model.get_params()
    if "max_features" in space:
        own["max_features"] = feature_count(own["max_features"], features)
    if "gamma" in space:
        own["gamma"] = gamma_of_width(own["gamma"], features)
    return space, {setting: own[setting] for setting in space}


def _space(model: classic.Classifier, features: int) -> dict[str, Range]:
    neighbours, splits, leaf = Integer(1, 100, log=True), Integer(1, 300, log=True), Integer(1, 30, log=True)
    match model:
        case classic.SVM(kernel="rbf"):
            return {"C": Real(0.01, 1000, log=True), "gamma": Real(0.02 / features, 50 / features, log=True)}
        case classic.SVM():
            return {"C": Real(0.01, 100, log=True)}
        case classic.KNN():
            return {"k": neighbours, "weights": Choice(["uniform", "distance", "squared_distance"])}
        case classic.RandomForest():
            return {"max_features": Integer(1, features, log=True), "min_samples_leaf": leaf}
        case classic.DecisionTree():
            return {"max_splits": splits, "min_samples_leaf": leaf}
        case classic.AdaBoost() | classic.RUSBoost():
            return {"learning_rate": Real(0.01, 1, log=True), "max_splits": splits}
        case classic.SubspaceKNN() | classic.SubspaceDiscriminant():
            return {"max_features": Integer(1, features)}
        case classic.GaussianNB():
            return {"var_smoothing": Real(1e-9, 10, log=True)}
        case classic.KernelNB():
            return {"smoothing": Real(0.1, 10, log=True)}
    return {"alpha": Choice([0.0, 0.001, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0])}  # the networks
