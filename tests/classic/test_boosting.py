import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.ensemble import AdaBoostClassifier

from scratchnet.classic import AdaBoost, RUSBoost
from tests.classic.tables import overlapping


@pytest.mark.usefixtures("both_modes")
def test_matlabs_m2_on_iris():
    """From the MATLAB-parity tests of Octave's statistics package."""
    model = AdaBoost(4, algorithm="M2").fit(*load_iris(return_X_y=True))
    assert_allclose(model.errors_, [0.25, 0.270139, 0.270568, 0.286254], atol=1e-6)
    assert model.tree_weights_[0] == pytest.approx(np.log(3) / 2)


@pytest.mark.parametrize(
    ("classes", "algorithm", "rate"), [(4, "SAMME", 1), (3, "SAMME", 0.1), (2, "M2", 0.5)]
)
@pytest.mark.usefixtures("both_modes")
def test_samme_and_m1_are_sklearns(classes, algorithm, rate):
    X, y = overlapping(300, classes=classes)
    ours = AdaBoost(20, rate, algorithm=algorithm).fit(X, y)
    theirs = AdaBoostClassifier(n_estimators=20, learning_rate=rate, random_state=0).fit(X, y)
    assert_allclose(ours.errors_, theirs.estimator_errors_)
    assert_allclose(ours.tree_weights_, theirs.estimator_weights_)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_rusboost_grows_on_equal_classes_and_finds_the_rare_one():
    rng = np.random.default_rng(0)
    y = np.arange(4000) % 25 == 0
    X = rng.normal(size=(4000, 2)) + y[:, None]
    rus, ada = (kind(30, 0.1).fit(X[:1000], y[:1000]) for kind in (RUSBoost, AdaBoost))
    assert_allclose(rus.shares_[rus.roots_], 0.5)
    assert rus.size_.max() <= 80
    rare = X[1000:][y[1000:]]
    assert ada.predict(rare).mean() < 0.2 < 0.6 < rus.predict(rare).mean()


@pytest.mark.parametrize("model", [AdaBoost(max_splits=2), AdaBoost(max_splits=2, algorithm="M2")], ids=repr)
def test_a_perfect_tree_ends_boosting(model):
    assert len(model.fit([[0], [1], [2]], [0, 1, 2]).roots_) == 1
    assert model.predict([[0], [1], [2]]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("model", [AdaBoost(200, 50), AdaBoost(200, 50, 3, "M2"), RUSBoost(50, 50)], ids=repr)
def test_extreme_weights_stay_finite(model):
    X, y = overlapping(100)
    assert_allclose(model.fit(X, y).predict_proba(X).sum(axis=1), 1)


def test_a_rate_that_would_overflow_the_weights_is_refused():
    with pytest.raises(ValueError, match="learning_rate must be at most"):
        AdaBoost(learning_rate=1e307).fit([[0], [1]], [0, 1])
