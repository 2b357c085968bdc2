import itertools

import numpy as np
import pytest
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from optim import SEARCHES, class_distances, select_features
from scratchnet.data import stratified_folds

GROUPS = np.arange(90) // 3
Y = np.array(["glioma", "meningioma", "pituitary"])[GROUPS % 3]


def table(features, informative):
    rng = np.random.default_rng(features)
    means = rng.normal(size=(3, features)) * 2 * (np.arange(features) < informative)
    return (means[GROUPS % 3] + rng.normal(size=(90, features))) * rng.uniform(0.01, 100, features)


def test_class_distances_by_hand_and_over_pairs():
    X = [[0, 0, 5], [0, 2, 5], [10, 0, 5], [10, 2, 5]]
    np.testing.assert_allclose(class_distances(X, [0, 0, 1, 1]), [4, 0, 0])
    X = table(6, 3)
    means = [StandardScaler().fit_transform(X)[name == Y].mean(axis=0) for name in set(Y)]
    pairs = [(a - b) ** 2 for a, b in itertools.combinations(means, 2)]
    np.testing.assert_allclose(class_distances(X, Y), np.mean(pairs, axis=0))


@pytest.mark.parametrize(("method", "agreement"), [("mfo", 1), ("eo", 1), ("hho", 0.9)])
@pytest.mark.parametrize(("features", "keep"), [(20, 0.25), (108, 0.62)])
def test_the_distance_objective_reaches_its_known_optimum(method, agreement, features, keep):
    X = table(features, features)
    distances = class_distances(X, Y)
    price = np.quantile(distances, 1 - keep) - distances
    found = select_features(X, Y, method=method, keep=keep)
    assert np.mean(found.mask == (price < 0)) >= agreement
    assert found.cost == pytest.approx(price[found.mask].sum())
    assert (np.diff(found.history) <= 0).all()


@pytest.mark.parametrize("method", SEARCHES)
def test_the_wrapper_s_cost_is_scikit_learn_s_on_whole_groups(method):
    X, sent = table(12, 2), []

    def counting_map(function, masks):
        sent.extend(mask.tobytes() for mask in masks)
        return map(function, masks)

    def cost(mask):
        peer = make_pipeline(StandardScaler(), KNeighborsClassifier(5))
        folds = PredefinedSplit(stratified_folds(Y, GROUPS, 3, 0))
        return 0.99 * np.mean(cross_val_predict(peer, X[:, mask], Y, cv=folds) != Y) + 0.01 * mask.mean()

    found = select_features(X, Y, GROUPS, objective="wrapper", method=method, budget=60, map=counting_map)
    assert found.cost == pytest.approx(cost(found.mask))
    assert found.cost < cost(np.ones(12, bool))
    assert 10 <= len(sent) == len(set(sent)) <= found.evaluations == 60


@pytest.mark.parametrize("objective", ["distance", "wrapper"])
@pytest.mark.parametrize("budget", [1, 6, 50])
@pytest.mark.parametrize("X", [np.ones((90, 40)), table(1, 1), table(40, 0)])
def test_something_is_always_kept_and_the_budget_is_exact(objective, budget, X):
    found = select_features(X, Y, GROUPS, objective=objective, keep=1e-6, budget=budget)
    assert found.mask.any()
    assert found.evaluations == budget


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.full((90, 2), np.nan)}, "NaN"),
        ({"y": Y[:5]}, "one label for each"),
        ({"y": ["same"] * 90}, "one class, same"),
        ({"y": np.where(GROUPS > 3, 1, np.nan)}, "y holds NaN"),
        ({"y": [None, *Y[1:]]}, "missing"),
        ({"keep": 0}, "keep"),
        ({"keep": 62}, "keep"),
        ({"classifier": KNeighborsClassifier}, "needs objective='wrapper'"),
        ({"objective": "wrapper", "classifier": KNeighborsClassifier()}, "function that makes one"),
        ({"objective": "wrapper", "groups": np.where(GROUPS > 3, GROUPS, np.nan)}, "groups holds NaN"),
        ({"method": "pso"}, "'mfo', 'eo'"),
        ({"objective": "best"}, "objective"),
        ({"objective": "wrapper"}, "groups must name the patient"),
        ({"objective": "wrapper", "groups": Y == "glioma"}, "too few groups"),
        ({"objective": "wrapper", "groups": [0] * 90}, "too few groups"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        select_features(**{"X": table(4, 2), "y": Y} | change)
